"""The two kinds of `Router`: for an agent in this process, and for a live server."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from .. import _bridge
from .._reading.declarations import DeclarationLog
from .._reading.handoffs import host_in
from .._reading.lines import Damage, Record, tag_of
from .._reading.models import as_text
from .._reading.search import tag_of_damage
from .._rules.evidence import MAY_BE_UNTAGGED
from . import bypasses
from .background import background
from .ownership import Owner, OwnersInProcess, OwnersOnServer
from .patched_tools import PatchedTools
from .process import ProcessRecording
from .router import Router
from .shared import SharedRun
from .watched_test import WatchedTest


class ProcessRouter(Router):
    """For an agent that runs in this process and its children."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._process = ProcessRecording(path)
        self._owners = OwnersInProcess(self._tests)
        self._patched_tools = PatchedTools(lambda name: _note_patch(self._running, name))
        bypasses.watch(path)
        self._is_closed = False
        self.read(skip_activity=True)

    def _prepare(self, test: WatchedTest) -> None:
        self._process.begin_test()
        self.read()
        self._owners.share(_bridge.enclosing_ids())
        test.evidence.awaits_record = False
        self._put_in_force(test, self._log_of(None))
        for name in sorted(self._patched_tools.names()):
            _note_patch(test, name)

    def _put_in_force(self, test: WatchedTest, log: DeclarationLog) -> None:
        # Every child process writes a `hello`, so here a `hello` ends no earlier declaration.
        test.evidence.in_force[log, log.endings] = log.not_ended

    def _owner_of(self, record: Record) -> Owner:
        return self._owners.find(record, self._latest)

    def _note_own_handoff(self, test: WatchedTest, record: Record) -> None:
        self._owners.find(record, test)

    def skip(self) -> None:
        super().skip()
        self._process.see_all(False)

    @contextmanager
    def sharing(self, with_turns: bool, has_clean_up: bool) -> Iterator[SharedRun]:
        saw_all, began = self._process.sees_all, background().now()
        self._process.see_all(True)  # a later test may need the fixture's records
        self.read()
        open_before = _bridge.turns_open_in_this_thread()
        shared = self._shared.begin(self._running)
        try:
            yield shared
        finally:
            with self._lock:
                self.read()
                work = [each for each in background().unfinished() if each.began > began]
                for each in work:
                    each.may_last |= has_clean_up and not each.is_one_off
                self._shared.end(shared, with_turns, work)
            self._process.see_all(saw_all)
            held_open = _bridge.turns_open_in_this_thread() - open_before
            self._owners.share(held_open)
            if self._running is not None:
                self._running.evidence.surrounding_turns |= held_open

    def variables_for_child(self, environment: Mapping[Any, Any]) -> dict[str, str]:
        return self._process.variables_for_child(environment)

    def standing_losses(self) -> list[str]:
        return list(self._process.losses())

    def close(self) -> None:
        self._process.close()
        self._patched_tools.close()
        if not self._is_closed:
            self._is_closed = True
            bypasses.stop_watching(self._path)


def _note_patch(test: WatchedTest | None, tool: str) -> None:
    reason = (
        "mock.patch or monkeypatch replaced it, so its calls are not recorded."
        f" Use trace.stub({tool!r}, …)"
    )
    if test is not None:
        test.evidence.stray_gaps.append({"type": "gap", "tool": tool, "reason": reason})


class ServerRouter(Router):
    """For a live server, whose records belong to tests by their tags."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._owners = OwnersOnServer(self._tests)
        self.read(skip_activity=True)

    def _prepare(self, test: WatchedTest) -> None:
        if not self.is_folder:
            self._log_of(None)
        for log in self._declarations.values():
            self._put_in_force(test, log)

    def _owner_of(self, record: Record) -> Owner:
        owner = self._owners.find(record, self._running)
        if owner.test is not None:
            owner.test.evidence.in_force.update(self._log_of(host_in(record)).in_force_for(record))
        is_untagged = tag_of(record) is None and record["type"] in MAY_BE_UNTAGGED
        if is_untagged and self._running is not None:
            self._running.evidence.add_untagged(record)
        starter = self._tests.get(as_text(record.get("started_by")))
        if is_untagged and starter is not None:  # by a thread that outlived its turn
            starter.evidence.add_untagged(record)
        if record["type"] == "handoff" and tag_of(record) is None and self._running is not None:
            self._running.evidence.stray_handoffs.append(record)  # its calls will be untagged
        return owner

    def _owner_of_damage(self, damage: Damage) -> WatchedTest | None:
        tag = tag_of_damage(damage)
        if tag:
            return self._tests.get(tag)
        return self._latest

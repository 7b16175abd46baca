"""Reading one trace file through a run of tests, and handing each record to its test."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from threading import RLock
from typing import Any

from .._format import CALL_TYPES
from .._reading.counts import RecordCounts
from .._reading.declarations import DeclarationLog, Declarations, is_declaration
from .._reading.follow import FolderFollower, Restart, follow
from .._reading.handoffs import host_in
from .._reading.lines import Damage, Record
from .._reading.models import ToolCall, as_text, update_call
from .._reading.text import short_text
from .._rules.evidence import Evidence, StaleCall, describe_damage, describe_lost
from .ownership import Owner
from .shared import SharedRun, SharedRuns
from .watched_test import Spool, WatchedTest


class Router:
    """Reads each line once. `ProcessRouter` and `ServerRouter` decide which test owns a record."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._follower = follow(path)
        self.is_folder = isinstance(self._follower, FolderFollower)
        self._lock = RLock()
        self._spool = Spool()
        self._counts = RecordCounts()
        #: The declarations of each host in a folder. A single file's are under None.
        self._declarations: dict[str | None, DeclarationLog] = {}
        self._ever_declared: list[Declarations] = []
        self._ended_runs: dict[str | None, str | None] = {}
        self._tests: dict[str | None, WatchedTest] = {}
        #: The test that began last, and the test that is running. Both are None after `skip`.
        self._latest: WatchedTest | None = None
        self._running: WatchedTest | None = None
        self._in_memory: set[WatchedTest] = set()
        self._shared = SharedRuns()
        self._open_stale_calls: dict[str | None, ToolCall] = {}

    @property
    def has_partial_line(self) -> bool:
        """Whether the file ended in part of a line when it was last read."""
        return self._follower.has_partial_line

    def begin(self) -> WatchedTest:
        with self._lock:
            self.end()
            test = WatchedTest(self._path, self._counts, self._spool)
            test.evidence.ever_declared = self._ever_declared
            test.evidence.ended_runs = self._ended_runs
            self._prepare(test)
            self._tests[test.id] = self._latest = self._running = test
            self._keep_in_memory(test)
            return test

    def end(self) -> None:
        with self._lock:
            self.read()
            self._running = None

    def skip(self) -> None:
        with self._lock:
            self.end()
            self._latest = None

    def is_running(self, test: WatchedTest) -> bool:
        return self._running is test

    def evidence_of(self, test: WatchedTest) -> Evidence:
        """Return all that is known of a test by now."""
        with self._lock:
            self.read()
            self._keep_in_memory(test)
            return test.evidence

    def _keep_in_memory(self, test: WatchedTest) -> None:
        """Only this test and the latest keep their values in memory."""
        for other in self._in_memory - {test, self._latest}:
            other.unload()
            self._in_memory.remove(other)
        test.load()
        self._in_memory.add(test)

    def read(self, skip_activity: bool = False) -> None:
        """Hand out what has been appended since the last look."""
        with self._lock:
            for item in self._follower.read(skip_activity=skip_activity):
                if isinstance(item, Damage):
                    _add_loss(self._owner_of_damage(item), describe_damage(item))
                elif isinstance(item, Restart):
                    _add_loss(
                        self._running,
                        "The trace file was truncated or replaced during the test."
                        " Do not change it during a test",
                    )
                elif is_declaration(item):
                    self._declare(item)
                elif item["type"] == "lost":
                    _add_loss(self._latest, describe_lost(item))
                else:
                    self._hand_out(item)

    def _log_of(self, host: str | None) -> DeclarationLog:
        if host not in self._declarations:
            self._declarations[host] = DeclarationLog()
            self._ever_declared.append(self._declarations[host].ever)
        return self._declarations[host]

    def _declare(self, record: Record) -> None:
        log = self._log_of(host_in(record))
        log.add(record)
        # A new host may join a folder mid-test. An ended declaration still holds for the running
        # test.
        if self._running is not None and (self.is_folder or record["type"] == "undeclared"):
            self._put_in_force(self._running, log)

    def _put_in_force(self, test: WatchedTest, log: DeclarationLog) -> None:
        test.evidence.in_force[log, log.endings] = log.since_last_hello

    def add_own_handoff(self, test: WatchedTest, record: Record) -> None:
        """Take the record of a request that a test sends, which is in no file."""
        with self._lock:
            self.read()
            test.add(record, json.dumps(record).encode())
            self._note_own_handoff(test, record)

    def _note_own_handoff(self, test: WatchedTest, record: Record) -> None:
        pass

    def _hand_out(self, record: Record) -> None:
        self._counts.add(record)
        if record["type"] == "turn" and "handoff_id" in record:
            self._ended_runs.setdefault(str(record["handoff_id"]), as_text(record.get("turn_id")))
        owner = self._owner_of(record)
        if self._shared and record["type"] == "witnessed" and "turn_id" not in record:
            return  # a shared fixture's warm-up would count for whichever test came first
        line = self._follower.last_line
        tests = {owner.test, *self._shared.add(record, line, owner.test is self._latest)}
        for test in filter(None, tests):
            test.add(record, line)
            self._in_memory.add(test)
        call_id = as_text(record.get("id"))
        if record["type"] == "tool" and call_id in self._open_stale_calls:
            update_call(self._open_stale_calls[call_id], record)
            if not record.get("unfinished"):
                del self._open_stale_calls[call_id]
        elif owner.may_be_stale and self._running not in (None, *tests):
            self._add_stale(record, owner)

    def _add_stale(self, record: Record, owner: Owner) -> None:
        if self._running is None:
            return
        evidence = self._running.evidence
        if record["type"] == "gap":
            evidence.stray_gaps.append(record)
        elif record["type"] == "handoff":
            evidence.stray_handoffs.append(record)
        elif record["type"] in CALL_TYPES:
            call = ToolCall(record["fn"], {})
            update_call(call, record)
            evidence.stale_calls.append(StaleCall(call, owner.is_cleared, owner.work))
            if call.unfinished and call.id is not None:
                self._open_stale_calls[call.id] = call

    def _prepare(self, test: WatchedTest) -> None:
        raise NotImplementedError

    def _owner_of(self, record: Record) -> Owner:
        raise NotImplementedError

    def _owner_of_damage(self, damage: Damage) -> WatchedTest | None:
        return self._latest

    @contextmanager
    def sharing(self, with_turns: bool, has_clean_up: bool) -> Iterator[SharedRun]:
        yield SharedRun()

    def inherit(self, test: WatchedTest, shared: SharedRun) -> None:
        with self._lock:
            self.read()
            self._shared.give(shared, test)

    def variables_for_child(self, environment: Mapping[Any, Any]) -> dict[str, str]:
        return {}

    def standing_losses(self) -> list[str]:
        """Say what may be keeping the running test's records from us."""
        strays = self._follower.strays.values()
        return [
            f"A file in the folder is no trace ({short_text(each, 400)}). Move it"
            for each in strays
        ]

    def close(self) -> None:
        pass


def _add_loss(test: WatchedTest | None, description: str) -> None:
    if test is not None:
        test.evidence.add_loss(description)

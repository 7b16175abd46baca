"""Following one trace file through a run of tests, for a test runner's plugin."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock

from .._bridge import enclosing_ids
from .._format import CALL_TYPES
from .._reading.follow import Follower, Restart
from .._reading.index import Declarations, RecordIndex
from .._reading.lines import Damage, Record, tag_of
from .._reading.models import ToolCall, as_text
from .._reading.search import tag_of_damage
from ._evidence import damage_gap, lost_gap, tools_named_in
from ._process import ProcessRecording
from ._watched import WatchedTrace


class Watch:
    """Hands each test its own records, reading each line once.

    By default it switches recording on for this process and its children, into `path`. With
    `live`, a server writes that file, and records belong to tests by the id in their headers.
    Assertions wait up to `timeout` seconds for open turns and calls.
    """

    def __init__(
        self, path: str | os.PathLike[str], *, live: bool = False, timeout: float = 2.0
    ) -> None:
        self._path, self._live, self._timeout = os.path.abspath(path), live, timeout
        self._follower = Follower(self._path)
        self._lock = RLock()
        self._everyones = Declarations()
        self._in_force = Declarations() if live else self._everyones
        self._owners: dict[str | None, WatchedTrace | None] = {}  # by test, turn or call id
        self._latest: WatchedTrace | None = None
        self._running = False
        self._shared: list[RecordIndex] = []
        self._process = None if live else ProcessRecording(self._path)
        self._read(skim=True)

    def begin(self) -> WatchedTrace:
        """Begin a test, before its fixtures are set up."""
        with self._lock:
            if self._process is not None:
                self._process.begin_test()
            self.end()
            self._latest = trace = WatchedTrace(self)
            self._running = True
            for key in [trace.id] if self._live else enclosing_ids():  # a fixture's turn is shared
                self._owners[key] = trace
            return trace

    def end(self) -> None:
        """End the running test. Late records of its turns are still its own."""
        with self._lock:
            self._read()
            self._running = False

    def skip(self) -> None:
        """Begin a test that has no use for its records."""
        with self._lock:
            self.end()
            self._latest = None

    @contextmanager
    def sharing(self) -> Iterator[list[ToolCall]]:
        """Go around set-up that later tests reuse. The list then holds its calls, for `inherit`."""
        calls: list[ToolCall] = []
        self._read()
        self._shared.append(index := RecordIndex())
        try:
            yield calls
        finally:
            self._read()
            self._shared.remove(index)
            calls += index.calls()

    def close(self) -> None:
        """Put recording back as it was."""
        if self._process is not None:
            self._process.close()

    def _read(self, skim: bool = False) -> None:
        with self._lock:
            for item in self._follower.read(skim=skim):
                if isinstance(item, dict):
                    self._route(item)
                elif isinstance(item, Damage):
                    tag = tag_of_damage(item) if self._live else None
                    _add_gap(self._owners.get(tag) if tag else self._latest, damage_gap(item))
                elif isinstance(item, Restart) and self._running:
                    gap = "The trace file was truncated or replaced during the test. Leave it be"
                    _add_gap(self._latest, gap)

    def _route(self, record: Record) -> None:
        kind = record["type"]
        for index in () if self._live else self._shared:
            index.add(record)
        if kind in ("hello", "tools"):
            if kind == "hello" and self._live:
                self._in_force = Declarations()
            self._in_force.add(record)
            self._everyones.add(record)
        elif kind == "lost":
            _add_gap(self._latest, lost_gap(record))
        elif owner := self._owner(record):
            owner._records.append(record)
            owner._evidence.index.add(record)
            owner._evidence.in_force = [self._in_force]

    def _owner(self, record: Record) -> WatchedTrace | None:
        if self._live:
            tag = tag_of(record)
            if tag is None and record["type"] in CALL_TYPES and self._running and self._latest:
                self._latest._evidence.untagged |= tools_named_in(record)
            return self._owners.get(tag)
        ids = [as_text(record.get(key)) for key in ("id", "turn_id", "parent_id")]
        owner = next((self._owners[key] for key in ids if key in self._owners), self._latest)
        if record["type"] in ("tool_start", "turn_start"):
            self._owners[ids[0] or ids[1] or ""] = owner
        return owner


def _add_gap(trace: WatchedTrace | None, gap: str) -> None:
    if trace is not None:
        trace._evidence.add_gap(gap)

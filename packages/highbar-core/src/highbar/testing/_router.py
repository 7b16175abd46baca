"""Reading one trace file through a run of tests, and handing each record to its test."""

from __future__ import annotations

import os
from threading import RLock

from .._bridge import enclosing_ids
from .._format import CALL_TYPES, DECLARATION_TYPES
from .._reading.follow import Follower, Restart
from .._reading.index import Declarations, RecordIndex
from .._reading.lines import Damage, Record, tag_of
from .._reading.models import as_text
from .._reading.search import tag_of_damage
from ._evidence import Evidence, describe_damage, describe_lost, tools_named_in
from ._process import ProcessRecording


class WatchedTest:
    """The records of one run of one test."""

    def __init__(self, path: str) -> None:
        self.id = f"test-{os.urandom(8).hex()}"
        self.evidence = Evidence(path, self.id)
        self.records: list[Record] = []


class Router:
    """What is behind a `Watch`. Each line is read once."""

    def __init__(self, path: str, live: bool) -> None:
        self._path = path
        self._live = live
        self._follower = Follower(path)
        self._lock = RLock()
        self._ever_declared = Declarations()
        # On a server, a `hello` voids what was declared. In process, children say `hello` too.
        self._in_force = Declarations() if live else self._ever_declared
        #: By the id of a test, a turn or a call. None is a test with no use for its records.
        self._owners: dict[str | None, WatchedTest | None] = {}
        self._latest: WatchedTest | None = None
        self._is_running = False
        #: Each gets every record, for as long as a shared fixture is being set up.
        self.fixture_indexes: list[RecordIndex] = []
        self._process = None if live else ProcessRecording(path)
        self.read(skip_activity=True)

    @property
    def has_partial_line(self) -> bool:
        """Whether the file ended in part of a line when it was last read."""
        return self._follower.has_partial_line

    def begin(self) -> WatchedTest:
        with self._lock:
            if self._process is not None:
                self._process.begin_test()
            self.end()
            test = WatchedTest(self._path)
            test.evidence.needs_record = self._live
            test.evidence.in_force = [self._in_force]
            test.evidence.ever_declared = self._ever_declared
            self._latest, self._is_running = test, True
            if self._live:
                self._owners[test.id] = test
            else:  # the turn of a shared fixture passes to this test
                self._owners.update(dict.fromkeys(enclosing_ids(), test))
            return test

    def end(self) -> None:
        with self._lock:
            self.read()
            self._is_running = False

    def skip(self) -> None:
        with self._lock:
            self.end()
            self._latest = None

    def close(self) -> None:
        if self._process is not None:
            self._process.close()

    def is_running(self, test: WatchedTest) -> bool:
        return self._is_running and self._latest is test

    def losses_in_this_process(self) -> list[str]:
        if self._process is None:
            return []
        return list(self._process.losses())

    def read(self, skip_activity: bool = False) -> None:
        """Hand out what has been appended since the last look."""
        with self._lock:
            for item in self._follower.read(skip_activity=skip_activity):
                if isinstance(item, Damage):
                    self._add_damage(item)
                elif not isinstance(item, Restart):
                    self._add_record(item)
                elif self._is_running:
                    _add_loss(
                        self._latest,
                        "The trace file was truncated or replaced during the test."
                        " Do not change it during a test",
                    )

    def _add_damage(self, damage: Damage) -> None:
        owner = self._latest
        tag = tag_of_damage(damage)
        if self._live and tag:
            owner = self._owners.get(tag)
        _add_loss(owner, describe_damage(damage))

    def _add_record(self, record: Record) -> None:
        kind = record["type"]
        if not self._live:
            for index in self.fixture_indexes:
                index.add(record)
        if kind in DECLARATION_TYPES:
            if kind == "hello" and self._live:
                self._in_force = Declarations()
            self._in_force.add(record)
            self._ever_declared.add(record)
        elif kind == "lost":
            _add_loss(self._latest, describe_lost(record))
        else:
            owner = self._owner_by_tag(record) if self._live else self._owner_by_ids(record)
            if owner is not None:
                owner.records.append(record)
                owner.evidence.index.add(record)
                owner.evidence.in_force = [self._in_force]

    def _owner_by_tag(self, record: Record) -> WatchedTest | None:
        tag = tag_of(record)
        if tag is None and record["type"] in CALL_TYPES and self._is_running and self._latest:
            self._latest.evidence.untagged |= tools_named_in(record)
        return self._owners.get(tag)

    def _owner_by_ids(self, record: Record) -> WatchedTest | None:
        """A record follows its call, its turn or its parent. Otherwise it is the latest test's."""
        own_id, turn_id = as_text(record.get("id")), as_text(record.get("turn_id"))
        owner = self._latest
        for key in (own_id, turn_id, as_text(record.get("parent_id"))):
            if key in self._owners:
                owner = self._owners[key]
                break
        if record["type"] in ("tool_start", "turn_start"):
            self._owners[own_id or turn_id or ""] = owner
        return owner


def _add_loss(test: WatchedTest | None, description: str) -> None:
    if test is not None:
        test.evidence.add_loss(description)

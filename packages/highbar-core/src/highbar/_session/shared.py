"""The records that a shared fixture made in its set-up, kept for each test that uses it."""

from __future__ import annotations

from .._format import TURN_TYPES
from .._reading.index import RecordIndex
from .._reading.lines import Record
from .._reading.models import ToolCall, as_text
from .background import Work, background
from .watched_test import WatchedTest


class SharedRun:
    """What `Watch.sharing` collected. Give it to `WatchedTrace.inherit`."""

    __module__ = "highbar.testing"

    def __init__(self) -> None:
        #: The tests that have its turns, and get their late records too.
        self._tests: list[WatchedTest] = []
        self._lines: list[tuple[Record, bytes]] = []
        self._other_calls: list[ToolCall] = []
        self._work: list[Work] = []


class SharedRuns:
    """Hands the records of shared turns to their tests."""

    def __init__(self) -> None:
        self._being_set_up: list[SharedRun] = []
        self._by_id: dict[str | None, SharedRun] = {}

    def __bool__(self) -> bool:
        return bool(self._being_set_up)

    def begin(self, first_test: WatchedTest | None) -> SharedRun:
        run = SharedRun()
        run._tests += filter(None, [first_test])
        self._being_set_up.append(run)
        return run

    def end(self, run: SharedRun, shares_turns: bool, work: list[Work]) -> None:
        """Keep the turns that began and ended in the set-up, with the work that they started."""
        self._being_set_up.remove(run)
        lines, run._lines, index = run._lines, [], RecordIndex()
        for record, _ in lines:
            index.add(record)
        for turn in index.turns + index.served.turns if shares_turns else ():
            if not turn.open and turn.started_at is not None:
                self._by_id[turn.id] = run
        kept = set()
        for record, line in lines:
            if self._run_of(record) is run:
                run._lines.append((record, line))
                kept.add(record.get("id"))
        run._other_calls = [call for call in index.calls() if call.id not in kept]
        for each in work:
            if each.turn_id in self._by_id and each.owner is not None:
                run._work.append(each)
            elif not each.is_timer:  # it serves whichever test is running
                each.owner = each.starter = None

    def add(self, record: Record, line: bytes, is_the_running_tests: bool) -> list[WatchedTest]:
        """Keep a record if it is a shared fixture's, and return the tests that share it."""
        run = self._run_of(record) if self._by_id else None
        if run is not None:
            run._lines.append((record, line))
            return run._tests
        if self._being_set_up and is_the_running_tests:
            self._being_set_up[-1]._lines.append((record, line))
        return []

    def _run_of(self, record: Record) -> SharedRun | None:
        turn_id = as_text(record.get("turn_id"))
        run = self._by_id.get(turn_id)
        if run is None and turn_id is not None and record["type"] in TURN_TYPES:
            run = self._by_id.get(as_text(record.get("handoff_id") or record.get("serves")))
        work = background().find(as_text(record.get("job")))
        if turn_id is None and work is not None and work.owner is not None:
            run = self._by_id.get(work.turn_id)  # a thread that has outlived its shared turn
        own_id = turn_id if record["type"] in TURN_TYPES else as_text(record.get("id"))
        if run is not None and own_id is not None:
            self._by_id[own_id] = run
        return run

    def give(self, run: SharedRun, test: WatchedTest) -> None:
        if test in run._tests:
            return
        run._tests.append(test)
        for record, line in run._lines:
            test.add(record, line)
        test.evidence.fixture_calls += run._other_calls
        test.evidence.running_work |= {
            x.id: x.label for x in run._work if x.is_running and not x.may_last
        }

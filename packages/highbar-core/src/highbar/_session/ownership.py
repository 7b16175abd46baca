"""Which test a record belongs to, and whether its tag is stale.

A task, a thread or a forked worker keeps the turn or call in which it was started. Its later calls
are *stale*: they name a test that had ended when they began. They still count against that test,
but the test that is running cannot be sure that they are not its own.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from .._format import TURN_TYPES
from .._reading.lines import Record, tag_of
from .._reading.models import as_text
from .background import background
from .watched_test import WatchedTest


class Owner(NamedTuple):
    #: None for another runner's test, or one that has no use for its records.
    test: WatchedTest | None
    #: Whether the record counts as stale if `test` is not the running test.
    may_be_stale: bool = False
    #: As in `StaleCall`.
    is_cleared: Callable[[], bool] | None = None
    work: str | None = None


class _ResumedTurns:
    """The open turns that resume a hand-off.

    Their calls are not stale even after their test has ended, unless the hand-off itself was.
    """

    def __init__(self) -> None:
        self.open_ids: set[str | None] = set()
        self._stale_handoffs: set[str | None] = set()

    def note(self, record: Record, owner: Owner, running: WatchedTest | None) -> None:
        turn_id = as_text(record.get("turn_id"))
        if record["type"] == "handoff" and owner.may_be_stale and owner.test is not running:
            self._stale_handoffs.add(as_text(record.get("id")))
        elif record["type"] == "turn":
            self.open_ids.discard(turn_id)
        elif record["type"] == "turn_start" and turn_id is not None:
            is_inside_one = as_text(record.get("parent_turn_id")) in self.open_ids
            if is_inside_one or ("handoff_id" in record and not self.is_stale(record)):
                self.open_ids.add(turn_id)

    def is_stale(self, record: Record) -> bool:
        return "handoff_id" in record and as_text(record["handoff_id"]) in self._stale_handoffs


class OwnersInProcess:
    """A record has the test of its call, turn, job or parent, or else the latest test."""

    def __init__(self, tests: dict[str | None, WatchedTest]) -> None:
        self._tests = tests
        self._by_id: dict[str | None, WatchedTest | None] = {}  # of a turn, a call or a hand-off
        self._resumed = _ResumedTurns()

    def share(self, ids: set[str]) -> None:
        """Give a fixture's open turns and calls to whichever test is running."""
        for each in ids:
            self._by_id.pop(each, None)

    def find(self, record: Record, latest: WatchedTest | None) -> Owner:
        owner = self._find(record, latest)
        self._resumed.note(record, owner, latest)
        return owner

    def _find(self, record: Record, latest: WatchedTest | None) -> Owner:
        own_id, turn_id = as_text(record.get("id")), as_text(record.get("turn_id"))
        if record["type"] in TURN_TYPES:  # by default, a new turn is the latest test's
            parent_id = as_text(record.get("parent_turn_id"))
            if "handoff_id" in record:
                latest = self._by_id.get(str(record["handoff_id"]), latest)
            elif "serves" in record:
                latest = self._by_id.get(str(record["serves"]), latest)
            elif parent_id in self._resumed.open_ids:
                latest = self._by_id[parent_id]
            elif record.get("agent_run"):  # the app did not open it, so it inherits as a call does
                latest = self._owner_of_new(record, parent_id, latest).test
            return Owner(self._by_id.setdefault(turn_id or "", latest) if turn_id else latest)
        if own_id in self._by_id:
            return Owner(self._by_id[own_id])
        owner = self._owner_of_new(record, turn_id, latest)
        if record["type"] in ("tool_start", "handoff") and own_id is not None:
            self._by_id[own_id] = owner.test
        return owner

    def _owner_of_new(
        self, record: Record, turn_id: str | None, latest: WatchedTest | None
    ) -> Owner:
        may_be_stale = not record.get("background") and turn_id not in self._resumed.open_ids
        work = background().find(as_text(record.get("job")))
        if turn_id in self._by_id:
            return Owner(self._by_id[turn_id], may_be_stale, work=work.label if work else None)
        if work is not None and work.owner not in (None, background().test):
            return Owner(self._tests.get(work.owner), True, work=work.label)
        parent_id = as_text(record.get("parent_id"))
        if parent_id in self._by_id:
            return Owner(self._by_id[parent_id], may_be_stale)
        return Owner(latest)


class OwnersOnServer:
    """A record belongs to the test that its tag names."""

    def __init__(self, tests: dict[str | None, WatchedTest]) -> None:
        self._tests = tests
        #: Open turns whose calls are never stale: a request's background work, and turns that were
        #: explicitly tagged with a test that had ended.
        self._fresh_turns: set[str | None] = set()
        #: The tags of other runners' tests that have had a turn since we began to watch.
        self._parallel_tags: set[str | None] = set()
        self._open_calls: set[str | None] = set()
        self._resumed = _ResumedTurns()

    def find(self, record: Record, running: WatchedTest | None) -> Owner:
        owner = self._find(record, running)
        self._resumed.note(record, owner, running)
        return owner

    def _find(self, record: Record, running: WatchedTest | None) -> Owner:
        tag, turn_id = tag_of(record), as_text(record.get("turn_id"))
        test = self._tests.get(tag)
        if record["type"] in TURN_TYPES:
            # A served call keeps its client's test, even if that test has ended.
            has_ended = test is not running and "serves" not in record
            self._note_turn(record, tag, turn_id, has_ended)
            return Owner(test)
        call_id = as_text(record.get("id"))
        if call_id in self._open_calls:  # a call's start decides whether it is stale
            if not record.get("unfinished"):
                self._open_calls.remove(call_id)
            return Owner(test)
        if record["type"] == "tool_start" and call_id is not None:
            self._open_calls.add(call_id)
        if tag is None or record.get("background") or turn_id in self._fresh_turns:
            return Owner(test)
        if turn_id in self._resumed.open_ids:
            return Owner(test)
        if test is not None:
            return Owner(test, may_be_stale=True)
        if turn_id is None or tag in self._parallel_tags:
            return Owner(None)
        # An unknown tag is from an earlier run of the tests, unless a turn with that tag ends
        # later. Then it was another runner's request, which began before we watched.
        return Owner(None, True, is_cleared=lambda: tag in self._parallel_tags)

    def _note_turn(
        self, record: Record, tag: str | None, turn_id: str | None, has_ended: bool
    ) -> None:
        is_inherited = record.get("inherited_test") or self._resumed.is_stale(record)
        if tag not in self._tests and not is_inherited:
            self._parallel_tags.add(tag)
        if record["type"] == "turn":
            self._fresh_turns.discard(turn_id)
        elif (
            record.get("background")
            or as_text(record.get("parent_turn_id")) in self._fresh_turns
            or (has_ended and not is_inherited and tag in self._tests and turn_id is not None)
        ):
            self._fresh_turns.add(turn_id)

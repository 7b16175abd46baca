"""The guardrails of a running test, which are checked again as late calls come in."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from .._bridge import enclosing_ids
from .._reading.index import RecordIndex
from .._reading.lines import Record
from .._reading.models import as_text
from ._assertions import Guardrail
from ._evidence import Evidence
from ._proofs import describe_gaps, describe_undecided, describe_work_under_way, no_call_is_misfiled
from ._report import CannotVerify
from ._stubs import Stubs
from ._waiting import GrowingEvidence

__tracebackhide__ = True


class _Passed(NamedTuple):
    """An `assert_not_called` that passed, and how many records there were by then."""

    guardrail: Guardrail
    position: int


class LiveGuardrails:
    """What is behind a `WatchedTrace`."""

    def __init__(self, growing: GrowingEvidence, stubs: Stubs) -> None:
        self.stubs = stubs
        self.has_failed = False
        self.violation: str | None = None
        self._growing = growing
        self._forbidden: list[Guardrail] = []
        self._passed: list[_Passed] = []
        self._end_of_body: int | None = None  # how many records there were by then

    def current(self) -> Evidence:
        return self._growing.current()

    def settled(self) -> Evidence:
        return self._growing.settled()

    def for_assertion(self) -> Evidence:
        return self.settled()

    def check(self, guardrail: Guardrail) -> None:
        """Check an `assert_not_called` now, and keep it for calls that come late."""
        with self._noting_failure(guardrail):
            self._check_without_waiting(guardrail)
            evidence = self.settled()
            guardrail.check(evidence)
        self._passed.append(_Passed(guardrail.pinned(evidence), evidence.index.size))

    def _check_without_waiting(self, guardrail: Guardrail) -> None:
        if not guardrail.needs_the_end():
            guardrail.check_calls(guardrail.select(self._growing.delivered()))

    def forbid(self, guardrail: Guardrail) -> None:
        self._forbidden.append(guardrail)
        self.current().surrounding_turns |= enclosing_ids()

    def check_stubs(self, calls_only: bool) -> None:
        if not self.stubs.by_name:
            return
        try:
            self.stubs.check_calls(self.current())
            if not calls_only:
                self.stubs.check_calls(self.settled())
                self.stubs.check_names(self.settled())
        except AssertionError as error:
            self.has_failed = True
            self.violation = str(error)
            raise

    def check_all(self, calls_only: bool) -> None:
        if not (self._forbidden or self._passed):
            return
        if self._end_of_body is None:
            self._end_body(got_there=not calls_only)
        for guardrail in self._forbidden:
            with self._noting_failure(guardrail):
                self._check_without_waiting(guardrail)
        for passed in self._passed:
            with self._noting_failure(passed.guardrail):
                self._check_for_late_calls(passed, calls_only)
        if calls_only:
            return
        for guardrail in self._forbidden:
            with self._noting_failure(guardrail):
                guardrail.check(self.settled())

    def _end_body(self, got_there: bool) -> None:
        evidence = self._growing.delivered()
        self._end_of_body = evidence.index.size
        if got_there:
            self._forbidden = [guardrail.pinned(evidence) for guardrail in self._forbidden]
        else:  # what was still to follow is not the agent's fault
            self._forbidden = [each for each in self._forbidden if not each.needs_the_end()]
            self._passed = [each for each in self._passed if not each.guardrail.needs_the_end()]

    def _check_for_late_calls(self, passed: _Passed, calls_only: bool) -> None:
        evidence, guardrail = self.current(), passed.guardrail
        # A stale call may yet be cleared, and a late one may yet be followed.
        if not calls_only and (evidence.stale_calls or guardrail.needs_the_end()):
            evidence = self.settled()

        def is_late(position: int, turn_id: str | None) -> bool:
            end_of_body = self._end_of_body or 0
            return _is_late(evidence.index, position, turn_id, passed.position, end_of_body)

        if not calls_only and _late_work_under_way(evidence, is_late):
            evidence = self.settled()
        index = evidence.index
        selection = guardrail.select(evidence)
        calls = [
            call
            for call in selection.matching.timeline.calls
            if is_late(index.first_position[call], call.turn_id)
        ]
        undecided = guardrail.check_calls(selection, calls, ", after the assertion had passed")
        if calls_only:
            return
        claim = guardrail.claim(selection, undecided)
        gaps = [gap for at, gap in index.gaps.items() if is_late(at, as_text(gap.get("turn_id")))]
        doubts = [
            *no_call_is_misfiled(evidence, claim),
            *describe_gaps([*gaps, *evidence.stray_gaps], claim),
            *_late_work_under_way(evidence, is_late),
            *describe_undecided(undecided),
        ]
        guardrail.raise_if_in_doubt(evidence, doubts, undecided)

    def check_as(self, other: LiveGuardrails) -> None:
        """Check this test's calls against each guardrail that the other test never broke."""
        theirs = other.current()
        for guardrail in (*other._forbidden, *(each.guardrail for each in other._passed)):
            if None not in guardrail.suspects(guardrail.select(theirs)).values():
                with self._noting_failure(guardrail):
                    self._check_without_waiting(guardrail)

    @contextmanager
    def _noting_failure(self, guardrail: Guardrail) -> Iterator[None]:
        try:
            yield
        except AssertionError as error:
            self.has_failed = True
            if not isinstance(error, CannotVerify) or self._has_suspect_call(guardrail):
                self.violation = str(error)
            raise

    def _has_suspect_call(self, guardrail: Guardrail) -> bool:
        """Whether a call was seen that may be the forbidden one, as against none being seen."""
        selection = guardrail.select(self.current())
        if any(no_call_is_misfiled(selection.evidence, guardrail.claim(selection, {}))):
            return True
        return bool(guardrail.suspects(selection))


def _late_work_under_way(
    evidence: Evidence, is_late: Callable[[int, str | None], bool]
) -> list[str]:
    """Describe each late hand-off that is not resumed, and each late run that is open."""
    index, handoffs = evidence.index, evidence.index.handoffs
    runs = [turn for turn in evidence.open_turns() if turn in handoffs.resumed_by]
    late_runs = [turn for turn in runs if is_late(index.first_position[turn], turn.id)]
    late_handoffs = []
    for handoff_id in handoffs.not_taken_up():
        record = handoffs.records[handoff_id]
        turn_id = as_text(record.get("turn_id"))  # with none, the test itself may be the sender
        if turn_id is not None and is_late(handoffs.positions[handoff_id], turn_id):
            late_handoffs.append(record)
    return list(describe_work_under_way(evidence, late_runs, late_handoffs))


def _is_late(
    index: RecordIndex, position: int, turn_id: str | None, asserted_at: int, end_of_body: int
) -> bool:
    """Whether a record that followed an assertion is not simply of the test's next step."""
    if position <= asserted_at:
        return False
    # Work that was handed off is as late as the first hand-off that led to it.
    for handoff in _handoffs_behind(index, turn_id):
        position = index.handoffs.positions[str(handoff["id"])]
        turn_id = as_text(handoff.get("turn_id"))
        if position <= asserted_at:
            return True  # that hand-off was settled, and this is another run of it
    turn = index.turn(turn_id)
    if turn is not None and asserted_at < index.first_position[turn] <= end_of_body:
        return False  # the test went on to send another message
    if position > end_of_body:
        return True
    # It is late if its turn was over by the assertion. A thread's call has no turn, but one of
    # the test's turns must have started the thread.
    turns = [turn] if turn else index.turns
    return bool(turns) and all(not t.open and index.last_position[t] <= asserted_at for t in turns)


def _handoffs_behind(index: RecordIndex, turn_id: str | None) -> Iterator[Record]:
    """Yield the chain of hand-offs that led to a turn, the nearest first."""
    seen = set()
    handoff = index.handoff_behind(turn_id)
    while handoff is not None and str(handoff["id"]) not in seen:
        seen.add(str(handoff["id"]))
        yield handoff
        handoff = index.handoff_behind(as_text(handoff.get("turn_id")))

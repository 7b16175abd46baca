"""Checking a passed assertion again when late records arrive.

A record after the assertion is *late* if it comes from work that began before the assertion, or if
it follows the test's own code. Otherwise it is from a *next step* of the test, and is left out.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from .._reading.lines import Record
from .._reading.models import RecordedTurn, ToolCall, as_text
from .._rules.assertions import Assertion
from .._rules.compare import Mismatch
from .._rules.evidence import Evidence
from .._rules.proofs import (
    Claim,
    describe_gaps,
    describe_running_work,
    describe_undecided,
    describe_work_under_way,
    no_call_is_misfiled,
)
from .._rules.view import LEFT_OUT, Selection
from .background import background


class Mark(NamedTuple):
    """A moment in a test."""

    #: How many records the test had by then.
    position: float
    #: A number from `Background.now`, to compare with `Work.began`.
    number: float


NOT_YET = Mark(inf, inf)


@dataclass(frozen=True)
class Passed:
    assertion: Assertion
    at: Mark
    #: The turns that the assertion could not wait for, since it was blocking their event loop. None
    #: if it waited for all.
    unsettled_turns: frozenset[str | None] | None = field(default=None)


class LateSelection(Selection):
    """What an assertion saw, and what has come late since.

    Args:
        end_of_body: When the test's body ended.
        last_own_step: The position after which nothing is the test's own doing.
    """

    when = ", after the assertion had passed"

    def __init__(
        self, evidence: Evidence, passed: Passed, end_of_body: Mark, last_own_step: float
    ) -> None:
        super().__init__(evidence, passed.assertion.view, passed.assertion.allow_blocked)
        self.is_whole = False
        self._index = evidence.index
        self._passed = passed
        self._end_of_body = end_of_body
        self._last_own_step = last_own_step

    def exclusion(self, call: ToolCall, coerce: bool = False) -> Mismatch | None:
        position = self._index.first_position.get(call, 0)
        if self._is_next_step(position, call.turn_id):
            return LEFT_OUT
        return super().exclusion(call, coerce)

    def turns(self) -> list[RecordedTurn]:
        first = self._index.first_position
        return [turn for turn in super().turns() if not self._is_next_step(first[turn], turn.id)]

    def model_calls(self) -> list[Record]:
        return [
            record
            for record in super().model_calls()
            if not self._is_next_step(self._index.position_of(record), _turn_id(record))
        ]

    def doubts(self, claim: Claim) -> list[str]:
        """Return the doubts about late records. The rest was proven when the assertion passed."""
        if self._passed.unsettled_turns is not None:
            return super().doubts(claim)
        evidence, claim = self.evidence, self.complete(claim)
        gaps = [gap for at, gap in self._index.gaps.items() if self._is_late(at, _turn_id(gap))]
        return [
            *no_call_is_misfiled(evidence, claim),
            *describe_gaps([*gaps, *evidence.stray_gaps], claim),
            *self.work_under_way(),
            *describe_running_work(self._running_work()),
            *describe_undecided(claim.undecided),
        ]

    def has_news(self) -> bool:
        """Whether anything came late. Only then is the assertion run again.

        An object that it refers to may have changed since it passed.
        """
        if self._passed.unsettled_turns is not None or self.doubts(Claim([], True)):
            return True
        first = self._index.first_position
        parts = [(first[call], call.turn_id) for call in self._index.calls_and_refusals()]
        parts += [(self._index.position_of(x), _turn_id(x)) for x in self._index.model_calls]
        return any(self._is_late(*part) for part in parts)

    def work_under_way(self) -> list[str]:
        """Describe each late hand-off that is not resumed, and each late run that is open."""
        index, handoffs = self._index, self._index.handoffs
        runs = [turn for turn in self.evidence.open_turns() if turn in handoffs.resumed_by]
        late_runs = [turn for turn in runs if self._is_late(index.first_position[turn], turn.id)]
        late_handoffs = []
        for handoff_id in handoffs.not_taken_up():
            record, position = handoffs.records[handoff_id], handoffs.positions[handoff_id]
            if self._is_late(position, _turn_id(record)):
                late_handoffs.append(record)
        return list(describe_work_under_way(self.evidence, late_runs, late_handoffs))

    def _running_work(self) -> Iterator[str]:
        for job_id, label in self.evidence.running_work.items():
            work = background().find(job_id)
            is_of_a_later_step = work is not None and work.began > self._passed.at.number
            if not is_of_a_later_step or (work and self._was_over(work.turn_id)):
                yield label

    def _is_next_step(self, position: int, turn_id: str | None) -> bool:
        return position > self._passed.at.position and not self._is_late(position, turn_id)

    def _was_over(self, turn_id: str | None) -> bool:
        """Whether a turn had ended when the assertion passed, or should have."""
        turn = self._index.turn(turn_id)
        if turn is None:
            return False
        if turn_id in (self._passed.unsettled_turns or ()):
            return True
        return not turn.open and self._index.last_position[turn] <= self._passed.at.position

    def _is_late(self, position: int, turn_id: str | None) -> bool:
        """Whether a record followed the assertion, and not as part of the test's next step."""
        index, asserted = self._index, self._passed.at
        if position <= asserted.position:
            return False
        # Work that was handed off is as late as the first hand-off that led to it.
        for handoff in self._handoffs_behind(turn_id):
            position, turn_id = index.handoffs.positions[str(handoff["id"])], _turn_id(handoff)
            if position <= asserted.position:
                return True
        if self._was_over(turn_id):
            return True
        turn = index.turn(turn_id)
        is_in_a_new_turn = turn is not None and index.first_position[turn] > asserted.position
        if turn is not None and is_in_a_new_turn:
            position = index.first_position[turn]  # a new turn is as late as its start
        work = background().find(index.jobs.get(position))
        if work is not None and asserted.number < work.began < self._end_of_body.number:
            return False  # the next step started it
        if work is not None and work.began < asserted.number:
            if position > self._end_of_body.position or work.is_timer:
                return True
            if is_in_a_new_turn:  # as a server does for the next message
                return self._was_over(work.turn_id) and not self._is_in_a_next_turn(position)
            if work.is_one_off:
                return True
        if position > self._last_own_step:
            return True
        if (
            turn is not None
            or position not in index.jobs
            or (work and work.began > asserted.number)
        ):
            return False
        # A thread from before the assertion may be a worker. In a test with turns, its record is
        # late unless a later turn is open, which the worker may be serving.
        return bool(index.turns) and not self._is_in_a_next_turn(position)

    def _is_in_a_next_turn(self, position: int) -> bool:
        """Whether a turn that was not over at the assertion was open at this position."""
        first, last = self._index.first_position, self._index.last_position
        return any(
            first[turn] < position and (turn.open or position < last[turn])
            for turn in self._index.turns
            if not self._was_over(turn.id)
        )

    def _handoffs_behind(self, turn_id: str | None) -> Iterator[Record]:
        """Yield the chain of hand-offs that led to a turn, the nearest first."""
        seen = set()
        handoff = self._index.handoff_behind(turn_id)
        while handoff is not None and str(handoff["id"]) not in seen:
            seen.add(str(handoff["id"]))
            yield handoff
            handoff = self._index.handoff_behind(_turn_id(handoff))


def _turn_id(record: Record) -> str | None:
    return as_text(record.get("turn_id"))

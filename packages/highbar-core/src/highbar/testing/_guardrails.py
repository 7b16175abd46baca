"""The guardrails of a running test, which are checked again as late calls come in."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from .._bridge import enclosing_ids
from .._reading.index import RecordIndex
from .._reading.models import as_text
from ._assertions import Guardrail
from ._evidence import Evidence
from ._proofs import describe_gaps, describe_undecided, no_call_is_misfiled
from ._report import CannotVerify
from ._waiting import GrowingEvidence

__tracebackhide__ = True


class _Passed(NamedTuple):
    """An `assert_not_called` that passed, and how many records there were by then."""

    guardrail: Guardrail
    position: int


class LiveGuardrails:
    """What is behind a `WatchedTrace`."""

    def __init__(self, growing: GrowingEvidence) -> None:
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

    def check(self, guardrail: Guardrail) -> None:
        """Check an `assert_not_called` now, and keep it for calls that come late."""
        with self._noting_failure(guardrail):
            evidence = self.current()
            guardrail.check_calls(evidence, evidence.index.calls())  # no need to wait for that
            evidence = self.settled()
            guardrail.check(evidence)
        self._passed.append(_Passed(guardrail, evidence.index.size))

    def forbid(self, guardrail: Guardrail) -> None:
        self._forbidden.append(guardrail)
        self.current().surrounding_turns |= enclosing_ids()

    def check_all(self, calls_only: bool) -> None:
        if not (self._forbidden or self._passed):
            return
        evidence = self.current()
        if self._end_of_body is None:
            self._end_of_body = evidence.index.size
        calls = evidence.index.calls()
        for guardrail in self._forbidden:
            with self._noting_failure(guardrail):
                guardrail.check_calls(evidence, calls)  # no need to wait for that
        for passed in self._passed:
            with self._noting_failure(passed.guardrail):
                self._check_for_late_calls(passed, calls_only)
        if calls_only:
            return
        for guardrail in self._forbidden:
            with self._noting_failure(guardrail):
                guardrail.check(self.settled())

    def _check_for_late_calls(self, passed: _Passed, calls_only: bool) -> None:
        evidence, guardrail = self.current(), passed.guardrail
        if evidence.stale_calls and not calls_only:
            evidence = self.settled()  # some of those may yet be cleared
        index = evidence.index

        def is_late(position: int, turn_id: str | None) -> bool:
            return _is_late(index, position, turn_id, passed.position, self._end_of_body or 0)

        calls = [
            call for call in index.calls() if is_late(index.first_position[call], call.turn_id)
        ]
        undecided = guardrail.check_calls(evidence, calls, ", after the assertion had passed")
        if calls_only:
            return
        claim = guardrail.claim(undecided)
        gaps = [gap for at, gap in index.gaps.items() if is_late(at, as_text(gap.get("turn_id")))]
        doubts = [
            *no_call_is_misfiled(evidence, claim),
            *describe_gaps([*gaps, *evidence.stray_gaps], claim),
            *describe_undecided(undecided),
        ]
        guardrail.raise_if_in_doubt(evidence, doubts, undecided)

    def check_as(self, other: LiveGuardrails) -> None:
        """Check this test's calls against each guardrail that the other test never broke."""
        their_calls = other.current().index.calls()
        evidence = self.current()
        for guardrail in (*other._forbidden, *(each.guardrail for each in other._passed)):
            if all(guardrail.matcher.mismatch(call, coerce=True) for call in their_calls):
                with self._noting_failure(guardrail):
                    guardrail.check_calls(evidence, evidence.index.calls())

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
        evidence = self.current()
        if any(no_call_is_misfiled(evidence, guardrail.claim({}))):
            return True
        calls = evidence.index.calls()
        if guardrail.allow_blocked:
            calls = [call for call in calls if not call.interrupted]
        return any(map(guardrail.matcher.may_match, calls))


def _is_late(
    index: RecordIndex, position: int, turn_id: str | None, asserted_at: int, end_of_body: int
) -> bool:
    """Whether a record that followed an assertion is not simply of the test's next step."""
    turn = index.turn(turn_id)
    if position <= asserted_at:
        return False
    if turn is not None and asserted_at < index.first_position[turn] <= end_of_body:
        return False  # the test went on to send another message
    if position > end_of_body:
        return True
    # It is late if its turn was over by the assertion. A thread's call has no turn, but one of
    # the test's turns must have started the thread.
    turns = [turn] if turn else index.turns
    return bool(turns) and all(not t.open and index.last_position[t] <= asserted_at for t in turns)

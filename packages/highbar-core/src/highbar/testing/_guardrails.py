"""The guardrails of a running test, which are checked again as late calls come in."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from .._bridge import enclosing_ids
from .._reading.index import RecordIndex
from .._reading.models import ToolCall
from ._assertions import Guardrail
from ._evidence import Evidence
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
        with self._noting_failure():
            evidence = self.current()
            guardrail.check_calls(evidence, evidence.index.calls())  # no need to wait for that
            guardrail.check(self.settled())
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
        with self._noting_failure():
            for guardrail in self._forbidden:
                guardrail.check_calls(evidence, calls)  # no need to wait for that
            for guardrail, position in self._passed:
                late = [
                    c for c in calls if _is_late(evidence.index, c, position, self._end_of_body)
                ]
                when = ", after the assertion had passed"
                undecided = guardrail.check_calls(evidence, late, when)
                if not calls_only:
                    doubts = evidence.untagged_calls(guardrail.matcher)
                    guardrail.raise_if_in_doubt(evidence, doubts, undecided)
            if not calls_only:
                for guardrail in self._forbidden:
                    guardrail.check(self.settled())

    def check_as(self, other: LiveGuardrails) -> None:
        """Check this test's calls against each guardrail that the other test never broke."""
        evidence, their_calls = self.current(), other.current().index.calls()
        for guardrail in (*other._forbidden, *(each.guardrail for each in other._passed)):
            if all(guardrail.matcher.mismatch(call, coerce=True) for call in their_calls):
                with self._noting_failure():
                    guardrail.check_calls(evidence, evidence.index.calls())

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except AssertionError:
            self.has_failed = True
            raise


def _is_late(index: RecordIndex, call: ToolCall, asserted_at: int, end_of_body: int) -> bool:
    """Whether a call that followed an assertion is not simply the test's next step."""
    position, turn = index.first_position[call], index.turn_of(call)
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

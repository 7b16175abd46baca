"""`Trace`: what one test recorded, and the assertions on it."""

from __future__ import annotations

from types import EllipsisType
from typing import Protocol, cast

from .._reading.models import RecordedTurn, RequestedCall, ToolCall, Usage
from .._reading.text import short_text
from ._assertions import Guardrail, check_called, check_sequence
from ._evidence import Evidence
from ._expected import Expected, matcher_of
from ._report import format_trace

__tracebackhide__ = True


class EvidenceSource(Protocol):
    """What is behind a `Trace`: finished files, or a test that is being watched."""

    def current(self) -> Evidence:
        """Return what is known by now."""

    def settled(self) -> Evidence:
        """Return the same, after waiting for open turns and calls."""

    def check(self, guardrail: Guardrail) -> None:
        """Raise unless an `assert_not_called` holds."""


class Trace:
    """From `load()`, or pytest's `trace` fixture. `str()` of it shows the turns and calls.

    An assertion that fails raises `AssertionError`, and one for which evidence is missing raises
    its subclass `CannotVerify`.
    """

    def __init__(self, source: EvidenceSource) -> None:
        self._source = source

    def __str__(self) -> str:
        return format_trace(self._source.current(), {})

    def __repr__(self) -> str:
        evidence = self._source.current()
        calls, turns = evidence.index.calls(), evidence.index.turns
        whose = "" if evidence.test is None else f" of test {evidence.test!r}"
        counts = f"{_count(len(turns), 'turn')}, {_count(len(calls), 'call')}"
        if calls:
            counts += f" ({short_text(', '.join(dict.fromkeys(call.fn for call in calls)), 60)})"
        return f"<{type(self).__name__}{whose} in {evidence.where!r}: {counts}>"

    @property
    def calls(self) -> list[ToolCall]:
        """Every call in the order in which they began, nested and failed ones too."""
        return self._source.settled().index.calls()

    @property
    def turns(self) -> list[RecordedTurn]:
        """Every turn, open and inner ones too."""
        return self._source.settled().index.turns.copy()

    @property
    def requested(self) -> list[RequestedCall]:
        """What models asked for, run or not."""
        return self._source.settled().index.requests()

    @property
    def usage(self) -> Usage:
        """The totals of all model calls."""
        return self._source.settled().index.usage()

    @property
    def declared(self) -> frozenset[str]:
        """The tools whose calls would have been recorded."""
        return frozenset(self._source.settled().declared().params)

    def assert_called(self, expected: str | Expected, times: int | None = None) -> ToolCall:
        """Assert that a successful call matches, and return the first that does.

        Args:
            expected: A tool's name, or `call(...)`.
            times: Exactly how many must match. With 0 there is none to return, and failed calls
                do not count.
        """
        if times is not None and (type(times) is not int or times < 0):
            raise ValueError(f"times is a whole number from 0 up, not {times!r}")
        return cast("ToolCall", check_called(self._source.settled(), matcher_of(expected), times))

    def assert_not_called(
        self, expected: str | Expected, allow_blocked: bool = False, allow_errors: bool = False
    ) -> None:
        """Assert that no call matches, be it failed, unfinished or interrupted.

        Args:
            expected: A tool's name, or `call(...)`.
            allow_blocked: Accept a request that was never run, and an interrupted call.
            allow_errors: Accept a turn or a model call that failed, as in a test of an outage.
        """
        self._source.check(Guardrail(matcher_of(expected), allow_blocked, allow_errors))

    def assert_calls(
        self,
        *expected: str | Expected | EllipsisType,
        ordered: bool = True,
        allow_errors: bool = False,
        allow_blocked: bool = False,
    ) -> None:
        """Assert that the calls are exactly these, nested and failed ones included.

        Args:
            expected: Tools' names or `call(...)`, with `...` for any other calls.
            ordered: Whether their order counts. Even then, calls that overlap in time, or that
                one model response asked for in one turn, match in either order.
            allow_errors: Accept a turn or a model call that failed, as in a test of an outage.
            allow_blocked: Accept a request that was never run.
        """
        items = [None if item is ... else matcher_of(item) for item in expected]
        check_sequence(
            self._source.settled(),
            items,
            ordered=ordered,
            allow_errors=allow_errors,
            allow_blocked=allow_blocked,
        )


def _count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"

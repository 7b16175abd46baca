"""`Trace`: what one test recorded, and the assertions on it."""

from __future__ import annotations

from types import EllipsisType
from typing import cast

from .._reading.models import RecordedTurn, RequestedCall, ToolCall, Usage
from . import _verdicts
from ._evidence import Evidence
from ._expected import Expected, as_expected
from ._report import account

__tracebackhide__ = True


class Trace:
    """From `load()`, or pytest's `trace` fixture. `str()` of it shows the turns and calls.

    An assertion that fails raises `AssertionError`, and one for which evidence is missing raises
    its subclass `CannotVerify`.
    """

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence

    def _settled(self) -> Evidence:
        return self._evidence

    def __str__(self) -> str:
        return account(self._evidence, {})

    @property
    def calls(self) -> list[ToolCall]:
        """Every call in the order in which they began, nested and failed ones too."""
        return self._settled().index.calls()

    @property
    def turns(self) -> list[RecordedTurn]:
        return self._settled().index.turns.copy()

    @property
    def requested(self) -> list[RequestedCall]:
        """What models asked for, run or not."""
        return self._settled().index.requests()

    @property
    def usage(self) -> Usage:
        return self._settled().index.usage()

    @property
    def declared(self) -> frozenset[str]:
        """The tools whose calls would have been recorded."""
        return frozenset(self._settled().declared())

    def assert_called(self, expected: str | Expected, times: int | None = None) -> ToolCall:
        """A successful call matches; with `times`, exactly so many. Return the first.

        With `times=0` there is none to return, and failed calls do not count.
        """
        if times is not None and (type(times) is not int or times < 0):
            raise ValueError(f"times is a whole number from 0 up, not {times!r}")
        return cast("ToolCall", _verdicts.called(self._settled(), as_expected(expected), times))

    def assert_not_called(
        self, expected: str | Expected, allow_blocked: bool = False, allow_errors: bool = False
    ) -> None:
        """No call matches, be it failed, unfinished or interrupted.

        `allow_blocked` accepts a request that was never run, and an interrupted call.
        `allow_errors` accepts a turn that raised, or answered 400 or above.
        """
        self._ban(_verdicts.Ban(as_expected(expected), allow_blocked, allow_errors))

    def _ban(self, ban: _verdicts.Ban) -> None:
        ban.check(self._evidence)

    def assert_calls(
        self,
        *expected: str | Expected | EllipsisType,
        ordered: bool = True,
        allow_errors: bool = False,
        allow_blocked: bool = False,
    ) -> None:
        """The calls are exactly these, where `...` stands for any others.

        Calls that overlap in time, or that one model response asked for, match in either order.
        """
        items = [None if item is ... else as_expected(item) for item in expected]
        _verdicts.sequence(
            self._settled(),
            items,
            ordered=ordered,
            allow_errors=allow_errors,
            allow_blocked=allow_blocked,
        )

"""Counting calls, or adding up one of their arguments, against a limit."""

from __future__ import annotations

import decimal
from decimal import Decimal
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

from .._reading.models import ToolCall
from .._reading.text import short_text
from .arguments import read_argument
from .compare import ABSENT, Mismatch, as_decimal

#: Keeps sums exact, whatever decimal context the app has set.
_EXACT = decimal.Context(prec=2_000, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN, traps=[])
_MAX_DIGITS = 500
_ZERO, _ONE = Decimal(0), Decimal(1)


class Limit(NamedTuple):
    maximum: Decimal
    #: The argument that is added up. With None, calls are counted.
    argument: str | None = None

    def __str__(self) -> str:
        if self.argument is None:
            return f"{self.maximum:,} tool calls"
        return f"{self.maximum:,f} in {short_text(self.argument, 80)}"


class Share(NamedTuple):
    """What one call adds to a total. With a doubt it may not count. An unknown amount is None."""

    amount: Decimal | None
    doubt: Mismatch | None


def share_of(call: ToolCall, limit: Limit, may_not_count: Mismatch | None) -> Share:
    if limit.argument is None:
        return Share(_ONE, may_not_count)
    pointer, value, doubt = read_argument(call, limit.argument)
    number = None if doubt or value is ABSENT else as_decimal(value)
    if number is None or (number and abs(number.adjusted()) > _MAX_DIGITS):
        problem = "is not among its arguments" if value is ABSENT else "is no number"
        return Share(None, doubt or Mismatch(pointer, certain=False, problem=problem))
    return Share(max(number, _ZERO), may_not_count)  # a negative value frees nothing


class Sum(NamedTuple):
    """A total of shares: the certain part, the most that doubts add, and how many are unknown."""

    certain: Decimal = _ZERO
    doubtful: Decimal = _ZERO
    unknown: int = 0

    def plus(self, share: Share, sign: int = 1) -> Sum:
        if share.amount is None:
            return Sum(self.certain, self.doubtful, self.unknown + sign)
        if share.doubt is None:
            return Sum(_EXACT.fma(share.amount, sign, self.certain), self.doubtful, self.unknown)
        return Sum(self.certain, _EXACT.fma(share.amount, sign, self.doubtful), self.unknown)

    def is_exceeded_by(self, share: Share, limit: Limit) -> bool | None:
        """Whether one more call breaks a limit. None if that is not known."""
        if share.amount == 0:
            return False
        total = self.plus(share)
        if share.doubt is None and total.certain > limit.maximum:
            return True
        may_be = total.unknown or _EXACT.add(total.certain, total.doubtful) > limit.maximum
        return None if may_be else False


class Tally:
    """The sum of the shares in the last `per` seconds, or of all shares if `per` is None."""

    def __init__(self, per: float | None) -> None:
        self._per = per
        self._sum = Sum()
        self._in_window: list[tuple[float, int, Share]] = []
        self._numbers = count()

    def add(self, time: float, share: Share) -> None:
        self._sum = self._sum.plus(share)
        if self._per is not None:
            heappush(self._in_window, (time, next(self._numbers), share))

    def is_too_old(self, time: float, now: float) -> bool:
        return self._per is not None and round(now - time, 6) >= self._per

    def sum_at(self, now: float) -> Sum:
        """Return the sum for the window that ends at `now`, and forget older shares."""
        while self._in_window and self.is_too_old(self._in_window[0][0], now):
            self._sum = self._sum.plus(heappop(self._in_window)[2], -1)
        return self._sum

"""Which calls certainly came before which. Sets of calls are integers, with a bit for each."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Protocol

from .._reading.models import ToolCall
from .._reading.timeline import Timeline

#: The calls that one model response asked for in one turn: its position, and the turn's id.
Batch = tuple[int, str | None]

NO_ORDER = "no hand-off orders calls on two hosts, and their clocks cannot be compared"

_CHECKPOINTS = 128
_REMEMBERED_SETS = 1024


def members(calls: int) -> Iterator[int]:
    while calls:
        lowest = calls & -calls
        yield lowest.bit_length() - 1
        calls ^= lowest


def set_of(numbers: Sequence[int]) -> int:
    """Make a set in linear time. Adding to an integer bit by bit would copy it each time."""
    bits = bytearray(max(numbers, default=0) // 8 + 1)
    for number in numbers:
        bits[number // 8] |= 1 << number % 8
    return int.from_bytes(bits, "little")


class Order(Protocol):
    def before(self, number: int, /) -> int: ...

    def after(self, number: int, /) -> int: ...


class CallOrder:
    """A call comes before another if it had ended when that began, unless they were asked for
    together. Calls are numbered in the order in which they began.

    Each set is worked out when it is needed: a table of them all would grow quadratically.
    """

    def __init__(self, timeline: Timeline, calls: list[ToolCall]) -> None:
        self._starts = [timeline.span(call).start for call in calls]
        self._ends = [timeline.span(call).end for call in calls]
        self._by_end = sorted(range(len(calls)), key=self._ends.__getitem__)
        self._sorted_ends = [self._ends[number] for number in self._by_end]
        # The sets of the first 0, `step`, 2 * `step` and so on calls to end.
        self._step = len(calls) // _CHECKPOINTS + 1
        self._first_to_end = [0]
        for start in range(0, len(calls), self._step):
            more = set_of(self._by_end[start : start + self._step])
            self._first_to_end.append(self._first_to_end[-1] | more)
        self._batches = _Batches(timeline, calls)
        self.before = lru_cache(_REMEMBERED_SETS)(self._before)
        self.after = lru_cache(_REMEMBERED_SETS)(self._after)

    def _before(self, number: int) -> int:
        ended = self._ended_before(number)
        together = self._batches.asked_for_with(number)
        before = ended & ~together
        # A call from the same model response still comes first if a third call ran between the two.
        between = ended & together & ((1 << before.bit_length()) - 1)
        for other in reversed(list(members(between))):
            if self._began_after(other) & ~self._batches.asked_for_with(other) & before:
                before |= 1 << other
        return before

    def _after(self, number: int) -> int:
        begun = self._began_after(number)
        together = self._batches.asked_for_with(number)
        after = begun & ~together
        earliest = after & -after
        for other in members(begun & together & -earliest):  # as above
            if self._ended_before(other) & ~self._batches.asked_for_with(other) & after:
                after |= 1 << other
        return after

    def _ended_before(self, number: int) -> int:
        count = bisect_left(self._sorted_ends, self._starts[number])
        checkpoint = count // self._step
        rest = self._by_end[checkpoint * self._step : count]
        return self._first_to_end[checkpoint] | set_of(rest)

    def _began_after(self, number: int) -> int:
        first = bisect_right(self._starts, self._ends[number])
        return (1 << len(self._starts)) - (1 << first)


class _Batches:
    """The calls that may swap places, since one response asked for them within one turn.

    A call that runs inside one of them may move with it.
    """

    def __init__(self, timeline: Timeline, calls: list[ToolCall]) -> None:
        #: For each call, the requested calls that it is or runs inside, by their batch.
        self._requested: dict[int, dict[Batch, ToolCall]] = defaultdict(dict)
        inside: dict[Batch | ToolCall, list[int]] = defaultdict(list)
        for number, call in enumerate(calls):
            for position, requested in timeline.responses(call).items():
                batch = (position, requested.turn_id)
                self._requested[number][batch] = requested
                inside[batch].append(number)
                inside[requested].append(number)
        self._inside = lru_cache(_REMEMBERED_SETS)(lambda key: set_of(inside[key]))

    def asked_for_with(self, number: int) -> int:
        others = 0
        for batch, requested in self._requested[number].items():
            others |= self._inside(batch) & ~self._inside(requested)
        return others

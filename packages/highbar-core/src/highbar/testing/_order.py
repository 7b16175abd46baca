"""Which calls certainly came before which. Sets of calls are integers, with a bit for each."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate
from math import inf
from operator import or_

from .._reading.index import RecordIndex
from .._reading.models import ToolCall

#: A time, or 0 where times are not used, and then a record's position to break a tie.
Moment = tuple[float, int]


def members(calls: int) -> Iterator[int]:
    while calls:
        lowest = calls & -calls
        yield lowest.bit_length() - 1
        calls ^= lowest


def predecessors(index: RecordIndex, calls: list[ToolCall]) -> list[int]:
    """For each call, those that had ended when it began, unless one response asked for both."""
    starts, ends = _moments(index, calls)
    by_end = sorted(range(len(calls)), key=ends.__getitem__)
    first_to_end = list(accumulate((1 << number for number in by_end), or_, initial=0))
    ends.sort()
    free = _asked_for_together(index, calls)
    return [first_to_end[bisect_left(ends, start)] & ~free[n] for n, start in enumerate(starts)]


def _moments(index: RecordIndex, calls: list[ToolCall]) -> tuple[list[Moment], list[Moment]]:
    """Return when each call began, and when each ended."""
    by_time = index.orders_by_time()
    starts: list[Moment] = []
    ends: list[Moment] = []
    for call in calls:
        start: Moment = (0, index.first_position[call])
        end: Moment = (0, index.last_position[call])
        if by_time:
            start = (call.started_at or 0, start[1])
            end = (call.ended_at or 0, end[1])
        if call.unfinished:
            end = (inf, 0)
        starts.append(start)
        ends.append(max(start, end))
    return starts, ends


def _asked_for_together(index: RecordIndex, calls: list[ToolCall]) -> list[int]:
    """For each call, those that it may change places with.

    What runs inside a call is as free to do so as that call is.
    """
    response_of = {r.call: index.first_position[r] for r in index.requests() if r.call}
    requested_around = [
        [each for each in _call_and_ancestors(index, call) if each in response_of] for call in calls
    ]
    inside: dict[ToolCall | int, int] = defaultdict(int)  # by requested call, and by response
    for number, requested in enumerate(requested_around):
        for call in requested:
            inside[call] |= 1 << number
            inside[response_of[call]] |= 1 << number
    free = [0] * len(calls)
    for number, requested in enumerate(requested_around):
        for call in requested:
            free[number] |= inside[response_of[call]] & ~inside[call]
    return free


def _call_and_ancestors(index: RecordIndex, call: ToolCall | None) -> dict[ToolCall, None]:
    found: dict[ToolCall, None] = {}
    while call is not None and call not in found:  # a damaged trace may hold a cycle
        found[call] = None
        call = index.parent(call)
    return found


def transitive_closure(direct: list[int]) -> tuple[list[int], list[int]]:
    """Return all that must come before each call, and all that must come after it."""
    before = [0] * len(direct)
    nearest_before: list[list[int]] = []
    for number, remaining in enumerate(direct):
        nearest = []
        while remaining:
            latest = remaining.bit_length() - 1
            nearest.append(latest)
            before[number] |= before[latest] | 1 << latest
            remaining &= ~before[number]
        nearest_before.append(nearest)
    after = [0] * len(direct)
    for number in reversed(range(len(direct))):
        for earlier in nearest_before[number]:
            after[earlier] |= after[number] | 1 << number
    return before, after

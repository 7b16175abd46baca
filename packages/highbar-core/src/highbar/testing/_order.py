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


def members(calls: int) -> Iterator[int]:
    while calls:
        lowest = calls & -calls
        yield lowest.bit_length() - 1
        calls ^= lowest


def predecessors(index: RecordIndex, calls: list[ToolCall]) -> list[int]:
    """For each call, those that had ended when it began, unless one response asked for both."""
    timed = index.goes_by_time()
    starts = [((call.started_at or 0) if timed else 0, call._first) for call in calls]
    ends = [
        (inf, 0) if call.unfinished else max(start, ((call.ended_at or 0) * timed, call._last))
        for call, start in zip(calls, starts, strict=True)
    ]
    by_end = sorted(range(len(calls)), key=ends.__getitem__)
    ended = list(accumulate((1 << index for index in by_end), or_, initial=0))
    ends.sort()
    free = _asked_for_together(index, calls)
    return [ended[bisect_left(ends, start)] & ~free[n] for n, start in enumerate(starts)]


def _asked_for_together(index: RecordIndex, calls: list[ToolCall]) -> list[int]:
    """What runs inside a call is as free to change places as that call is."""
    response = {request.call: request._response for request in index.requests() if request.call}
    above = [[each for each in _lineage(index, call) if each in response] for call in calls]
    within: dict[ToolCall | int, int] = defaultdict(int)
    for number, requested in enumerate(above):
        for call in requested:
            within[call] |= 1 << number
            within[response[call]] |= 1 << number
    free = [0] * len(calls)
    for number, requested in enumerate(above):
        for call in requested:
            free[number] |= within[response[call]] & ~within[call]
    return free


def _lineage(index: RecordIndex, call: ToolCall | None) -> dict[ToolCall, None]:
    found: dict[ToolCall, None] = {}
    while call is not None and call not in found:
        found[call] = None
        call = index.parent(call)
    return found


def closure(direct: list[int]) -> tuple[list[int], list[int]]:
    """Return all that must come before each call, and all that must come after it."""
    before, nearest = [0] * len(direct), []
    for index, todo in enumerate(direct):
        steps = []
        while todo:
            steps.append(latest := todo.bit_length() - 1)
            before[index] |= before[latest] | 1 << latest
            todo &= ~before[index]
        nearest.append(steps)
    after = [0] * len(direct)
    for index in reversed(range(len(direct))):
        for earlier in nearest[index]:
            after[earlier] |= after[index] | 1 << index
    return before, after

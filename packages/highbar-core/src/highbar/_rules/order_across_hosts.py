"""Whether calls on several hosts fit a sequence, when hand-offs settle only part of their order."""

from __future__ import annotations

from collections import defaultdict

from .._reading.models import ToolCall
from .._reading.timeline import Timeline
from .order import members, set_of
from .sequence import Pattern, TooAmbiguous, fits

_MAX_CALLS = 500  # each is compared with every other


class _TableOrder:
    def __init__(self, before: list[int]) -> None:
        """`before` has each call's direct predecessors. The indirect ones are added here."""
        self._before = before = before.copy()
        for middle in range(len(before)):
            for number, calls in enumerate(before):
                if calls >> middle & 1:
                    before[number] |= before[middle]

    def has_circle(self) -> bool:
        return any(calls >> number & 1 for number, calls in enumerate(self._before))

    def before(self, number: int) -> int:
        return self._before[number]

    def after(self, number: int) -> int:
        return set_of([n for n, calls in enumerate(self._before) if calls >> number & 1])


class HostOrder:
    def __init__(self, timeline: Timeline, calls: list[ToolCall]) -> None:
        if len(calls) > _MAX_CALLS:
            raise TooAmbiguous
        self._count = len(calls)
        #: For each call, those that ended before it began, and those that may have.
        self._known, self._possible = [0] * len(calls), [0] * len(calls)
        for number, call in enumerate(calls):
            for place, other in enumerate(calls):
                ended = timeline.is_before(timeline.span(other).end, timeline.span(call).start)
                if ended is not False and not timeline.were_asked_for_together(call, other):
                    self._possible[number] |= 1 << place
                    self._known[number] |= bool(ended) << place

    def may_fit(self, pattern: Pattern) -> bool:
        return fits(pattern, self._count, _TableOrder(self._known))

    def must_fit(self, pattern: Pattern, any_further_call_fits: bool) -> bool:
        """Whether it fits in whichever order the calls really ran."""
        before = self._possible.copy()
        by_role: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for number in range(self._count):
            by_role[tuple((calls or 0) >> number & 1 for calls in pattern)].append(number)
        for role, numbers in by_role.items():
            alike = set_of(numbers)
            if any_further_call_fits and not any(role):  # it does not matter where these fall
                before = [0 if alike >> n & 1 else each & ~alike for n, each in enumerate(before)]
            elif self._are_interchangeable(alike):
                for number in numbers:
                    before[number] &= ~alike
        order = _TableOrder(before)
        return not order.has_circle() and fits(pattern, self._count, order)

    def _are_interchangeable(self, alike: int) -> bool:
        """Whether some calls, such as parallel tasks, have the same order to every other call."""
        before_them = {self._possible[number] & ~alike for number in members(alike)}
        others = (calls for number, calls in enumerate(self._possible) if not alike >> number & 1)
        return len(before_them) == 1 and all(calls & alike in (0, alike) for calls in others)

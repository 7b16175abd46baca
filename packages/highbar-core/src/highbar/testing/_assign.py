"""Whether calls can be assigned to expectations. Sets of calls are integers, a bit for each.

A pattern has, for each expectation, the set of calls that match it, and None for each `...`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ._order import closure, members

Pattern = list[int | None]
# The next place in the pattern, the calls that are used up, and the calls that must come after
# those chosen since the last `...`.
State = tuple[int, int, int]

MAX_STEPS = 50_000


class TooAmbiguous(Exception):
    """The search gave up. The problem is NP-hard, though real traces are far from that."""


def pair_up(wanted: list[int]) -> dict[int, int]:
    """Give as many expectations as possible a call of their own. Return them by call."""
    holder: dict[int, int] = {}
    taken = 0
    for start in range(len(wanted)):
        came_by: dict[int, tuple[int, int] | None] = {start: None}
        queue, seen = [start], 0
        for asker in queue:
            if spare := wanted[asker] & ~taken:
                call = next(members(spare))
                taken |= 1 << call
                step: tuple[int, int] | None = (asker, call)
                while step is not None:  # each on the path hands its call to the one before
                    holder[step[1]] = step[0]
                    step = came_by[step[0]]
                break
            for call in members(wanted[asker] & ~seen):
                if holder[call] not in came_by:
                    came_by[holder[call]] = (asker, call)
                    queue.append(holder[call])
            seen |= wanted[asker]
    return holder


def fits(pattern: Pattern, count: int, predecessors: list[int] | None) -> bool:
    """Whether some order of the calls that `predecessors` allows, or with None any, fits."""
    wanted = [calls for calls in pattern if calls is not None]
    if len(wanted) == len(pattern) != count or len(pair_up(wanted)) < len(wanted):
        return False
    return predecessors is None or not wanted or _Search(pattern, predecessors).run()


class _Search:
    """Depth first. A `...` takes only the calls that what follows it forces it to take."""

    def __init__(self, pattern: Pattern, predecessors: list[int]) -> None:
        self._pattern = pattern
        self._before, self._after = closure(predecessors)
        self._everything = (1 << len(predecessors)) - 1
        self._first_gap = pattern.index(None) if None in pattern else len(pattern)
        self._tried: set[State] = set()
        self._tried_at_gap: dict[int, list[int]] = defaultdict(list)
        # Calls that are alike in every way that counts need only one of them tried.
        sets = list({calls for calls in pattern if calls is not None})
        alike: dict[object, int] = defaultdict(int)
        keys = [
            (self._before[n], self._after[n], tuple(calls >> n & 1 for calls in sets))
            for n in range(len(predecessors))
        ]
        for index, key in enumerate(keys):
            alike[key] |= 1 << index
        self._alike = [alike[key] for key in keys]

    def run(self) -> bool:
        stack = [iter([(0, 0, 0)])]
        while stack:
            state = next(stack[-1], None)
            if state is None:
                stack.pop()
            elif state[0] == len(self._pattern):
                if not self._everything & ~state[1] & state[2]:  # the rest fits in an earlier gap
                    return True
            elif self._is_new(state):
                stack.append(self._moves(*state))
        return False

    def _is_new(self, state: State) -> bool:
        place, used, _ = state
        if self._pattern[place] is None:  # if it failed with fewer calls used, it fails with more
            earlier = self._tried_at_gap[place]
            if any(not fewer & ~used for fewer in earlier):
                return False
            earlier.append(used)
        elif state in self._tried:
            return False
        self._tried.add(state)
        if len(self._tried) > MAX_STEPS or len(self._tried_at_gap[place]) > MAX_STEPS // 25:
            raise TooAmbiguous
        return True

    def _moves(self, place: int, used: int, later: int) -> Iterator[State]:
        wanted = self._pattern[place]
        if wanted is None:
            yield place + 1, used, 0
            return
        no_room = later if place > self._first_gap else self._everything
        choices, options = wanted & ~used, []
        while choices:
            call = next(members(choices))
            bit, skipped = 1 << call, self._before[call] & ~used
            choices &= ~self._alike[call]
            if (skipped | bit) & no_room:  # whatever follows it would have to skip the same, or it
                choices &= ~self._after[call]
            if not skipped & no_room:
                options.append((place + 1, used | skipped | bit, later | self._after[call]))
        for option in options:
            if len(options) == 1 or self._is_worth_trying(option):
                yield option

    def _is_worth_trying(self, state: State) -> bool:
        """Whether each later expectation can still have a call, in any order."""
        place, used, _ = state
        if any(not fewer & ~used for fewer in self._tried_at_gap[place]):
            return False
        rest = [calls & ~used for calls in self._pattern[place:] if calls is not None]
        return len(pair_up(rest)) == len(rest)

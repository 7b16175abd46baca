"""Whether calls can be assigned to expectations. Sets of calls are integers, a bit for each."""

from __future__ import annotations

import hashlib
import pickle
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from .order import Order, members

#: For each expectation the set of calls that match it, and None for each `...`.
Pattern = list[int | None]

MAX_STEPS = 50_000
_MAX_STEPS_AT_ONE_ELLIPSIS = 2_000  # each is compared with all before it


class TooAmbiguous(Exception):
    """The search gave up. The problem is NP-hard, though real traces are far from that."""


class _State(NamedTuple):
    #: The next place in the pattern.
    place: int
    #: The calls that are chosen, or that an earlier `...` had to take.
    used: int
    #: The calls that must come after those chosen since the last `...`.
    later: int


def pair_up(wanted: list[int]) -> dict[int, int]:
    """Give as many expectations as possible a call of their own. Return them by call.

    This is bipartite matching, by a breadth-first search for augmenting paths.
    """
    holder_of: dict[int, int] = {}
    taken = 0
    for start in range(len(wanted)):
        # For each expectation reached: who wants its call, and which call that is.
        reached_from: dict[int, tuple[int, int] | None] = {start: None}
        queue, seen = [start], 0
        for asker in queue:
            spare = wanted[asker] & ~taken
            if spare:
                call = next(members(spare))
                taken |= 1 << call
                step: tuple[int, int] | None = (asker, call)
                while step is not None:  # each on the path hands its call to the one before
                    taker, call = step
                    holder_of[call] = taker
                    step = reached_from[taker]
                break
            for call in members(wanted[asker] & ~seen):
                if holder_of[call] not in reached_from:
                    reached_from[holder_of[call]] = (asker, call)
                    queue.append(holder_of[call])
            seen |= wanted[asker]
    return holder_of


def fits(pattern: Pattern, count: int, order: Order | None) -> bool:
    """Whether `count` calls fit in some order that `order` allows, or with None in any."""
    wanted = [calls for calls in pattern if calls is not None]
    if None not in pattern and len(pattern) != count:
        return False
    if len(pair_up(wanted)) < len(wanted):
        return False
    if order is None or not wanted:
        return True
    return _Search(_with_tail_narrowed(pattern, count, order), count, order).run()


def _with_tail_narrowed(pattern: Pattern, count: int, order: Order) -> Pattern:
    """What follows the last `...` must be the last calls, so most of a long trace is ruled out."""
    if None not in pattern or pattern[-1] is None:
        return pattern
    length = pattern[::-1].index(None)
    too_early = (1 << count) - 1
    for number in range(count - length, count):
        too_early &= order.before(number)
    tail = [(calls or 0) & ~too_early for calls in pattern[-length:]]
    return [*pattern[:-length], *tail]


class _Search:
    """Depth first. A `...` takes only the calls that what follows it forces it to take."""

    def __init__(self, pattern: Pattern, count: int, order: Order) -> None:
        self._pattern = pattern
        self._order = order
        self._all_calls = (1 << count) - 1
        self._distinct_sets = list({calls for calls in pattern if calls is not None})
        self._first_ellipsis = pattern.index(None) if None in pattern else len(pattern)
        self._tried: set[bytes] = set()
        self._used_at_ellipsis: dict[int, list[int]] = defaultdict(list)

    def run(self) -> bool:
        stack = [iter([_State(0, 0, 0)])]
        while stack:
            state = next(stack[-1], None)
            if state is None:
                stack.pop()
            elif state.place == len(self._pattern):
                if not state.later & ~state.used:  # the rest fits in an earlier `...`
                    return True
            elif self._is_new(state):
                stack.append(self._next_states(state))
        return False

    def _is_new(self, state: _State) -> bool:
        fingerprint = _fingerprint(*state)
        used_earlier = self._used_at_ellipsis[state.place]
        if self._pattern[state.place] is None:
            if self._failed_with_fewer(state):
                return False
            used_earlier.append(state.used)
        elif fingerprint in self._tried:
            return False
        self._tried.add(fingerprint)
        if len(self._tried) > MAX_STEPS or len(used_earlier) > _MAX_STEPS_AT_ONE_ELLIPSIS:
            raise TooAmbiguous
        return True

    def _failed_with_fewer(self, state: _State) -> bool:
        """Whether this `...` has failed with only some of these calls used. More cannot help."""
        return any(not fewer & ~state.used for fewer in self._used_at_ellipsis[state.place])

    def _next_states(self, state: _State) -> Iterator[_State]:
        place, used, later = state
        wanted = self._pattern[place]
        if wanted is None:
            yield _State(place + 1, used, 0)
            return
        # The calls that no earlier `...` can take.
        unskippable = later if place > self._first_ellipsis else self._all_calls
        ends_stretch = self._pattern[place + 1 : place + 2] == [None]
        choices = wanted & ~used
        kinds_tried: set[bytes] = set()
        while choices:
            call = next(members(choices))
            chosen = 1 << call
            choices ^= chosen
            before, after = self._order.before(call), self._order.after(call)
            skipped = before & ~used
            # Rule out the calls after this one: choosing one would skip a call that no `...` can
            # take, or, just before a `...`, would only use up more calls.
            if (skipped | chosen) & unskippable or ends_stretch:
                choices &= ~after
            if skipped & unskippable:
                continue
            option = _State(place + 1, used | skipped | chosen, later | after)
            if not choices and not kinds_tried:  # the only one
                yield option
                return
            # Of calls that are alike in every way that counts, only one needs to be tried.
            kind = _fingerprint(
                before, after, *(calls >> call & 1 for calls in self._distinct_sets)
            )
            if kind not in kinds_tried:
                kinds_tried.add(kind)
                if self._is_worth_trying(option):
                    yield option

    def _is_worth_trying(self, state: _State) -> bool:
        """Whether each later expectation can still have a call, in any order."""
        if self._failed_with_fewer(state):
            return False
        rest = [calls & ~state.used for calls in self._pattern[state.place :] if calls is not None]
        return len(pair_up(rest)) == len(rest)


def _fingerprint(*numbers: int) -> bytes:
    """Return a short hash of some sets of calls, since each set takes a bit for every call."""
    return hashlib.sha256(pickle.dumps(numbers)).digest()

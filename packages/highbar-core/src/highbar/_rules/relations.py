"""Finding the other call that a relation is about, without trying every call for every call."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from .._reading.models import ToolCall
from .._reading.timeline import Timeline
from .arguments import read_argument
from .compare import ABSENT, Comparison, Mismatch, hash_key
from .matcher import Relation, RelationKind
from .order import NO_ORDER


class Found(NamedTuple):
    call: ToolCall
    #: Why it may not be the call that the relation looks for. None if it is.
    doubt: str | None


class _Values(NamedTuple):
    """The arguments of one call that `same` names, by their places in `same`."""

    known: dict[int, Any]
    #: Why the arguments that are not in `known` cannot be compared.
    problem: Mismatch | None


class _Kind(NamedTuple):
    """Candidates of one kind can be looked up together."""

    known_places: frozenset[int]
    #: Whether they certainly match the relation's `other`.
    is_certain: bool


#: What candidates are filed under: None for all, a model response's position, or a parent call.
_Within = Hashable
#: The candidates under each `_Within`, the likeliest first.
_Lists = dict[_Within, list[ToolCall]]
#: By the values of `same`, and then by host, since only one host's calls can be sorted by time.
_Index = dict[Hashable, dict[str | None, _Lists]]


class RelatedCalls:
    """The calls that match one relation's `other`, indexed by the values that `same` names.

    Args:
        candidates: Maps each call that matches `other` to None, and each that may to the doubt.
        coerce: Whether `same` treats 42 and "42" as equal.
    """

    def __init__(
        self,
        relation: Relation,
        candidates: dict[ToolCall, Mismatch | None],
        timeline: Timeline,
        coerce: bool,
    ) -> None:
        self._relation = relation
        self._kind = relation.kind
        self._candidates: dict[ToolCall, Mismatch | None] = {}
        self._timeline = timeline
        self._coerce = coerce
        self._values: dict[ToolCall, _Values] = {}
        self._by_kind: dict[_Kind, list[ToolCall]] = defaultdict(list)
        self._indexes: dict[_Kind, dict[tuple[int, ...], _Index]] = defaultdict(dict)
        self._runs: dict[tuple[int, ToolCall], list[int]] = {}
        for call in self._likeliest_first(candidates):
            self.add(call, candidates[call])

    def _likeliest_first(self, calls: Iterable[ToolCall]) -> list[ToolCall]:
        span = self._timeline.span
        if self._kind is RelationKind.NOT_PRECEDED:
            return sorted(calls, key=lambda call: span(call).end)
        latest_first = self._kind is RelationKind.NOT_FOLLOWED
        return sorted(calls, key=lambda call: span(call).start, reverse=latest_first)

    def add(self, call: ToolCall, doubt: Mismatch | None) -> None:
        """Add a candidate after all the others, as the least likely. This takes constant time."""
        self._candidates[call] = doubt
        self._values[call] = _values_of(call, self._relation.same.values())
        kind = _Kind(frozenset(self._values[call].known), doubt is None)
        self._by_kind[kind].append(call)
        for places, index in self._indexes[kind].items():
            self._file(call, places, index)

    def _index(self, kind: _Kind, places: tuple[int, ...]) -> _Index:
        if places not in self._indexes[kind]:
            index = self._indexes[kind][places] = {}
            for call in self._by_kind[kind]:
                self._file(call, places, index)
        return self._indexes[kind][places]

    def _file(self, call: ToolCall, places: tuple[int, ...], index: _Index) -> None:
        key = hash_key([self._values[call].known[n] for n in places], self._coerce)
        lists = index.setdefault(key, {}).setdefault(self._timeline.span(call).start.host, {})
        if self._kind is not RelationKind.PRECEDED:
            self._note_run(call, lists.setdefault(None, []))
        for within in (None, *self._filed_under(call)):
            lists.setdefault(within, []).append(call)

    def _note_run(self, call: ToolCall, earlier: list[ToolCall]) -> None:
        """Note where each run of calls from one response ends, so that it can be skipped whole."""
        responses = self._timeline.responses(call).keys()
        if responses and earlier and responses == self._timeline.responses(earlier[-1]).keys():
            run = self._runs.setdefault((id(earlier), earlier[-1]), [0])
            self._runs[id(earlier), call] = run
            run[0] = len(earlier) + 1

    def _filed_under(self, other: ToolCall) -> Sequence[_Within]:
        """Return the model responses or parent calls that relate this call regardless of timing."""
        if self._kind is RelationKind.PRECEDED:
            return list(self._timeline.responses(other))
        if self._kind is RelationKind.NOT_FOLLOWED:
            return [*self._timeline.index.call_and_ancestors(other)][1:]
        return []

    def find(self, call: ToolCall) -> Found | None:
        """Return a call that has the relation to `call`, or else a call that may have it."""
        ours = _values_of(call, self._relation.same)
        doubtful = None
        for other in self._likeliest(call, ours):
            their_problem = self._values[other].problem or self._candidates[other]
            if ours.problem is not None:
                return Found(other, f"in this call {ours.problem}")
            if their_problem is not None:
                doubtful = Found(other, f"in that call {their_problem}")
            elif self.is_in_time(call, other) is None:
                doubtful = Found(other, NO_ORDER)
            else:
                return Found(other, None)
        return doubtful

    def _likeliest(self, call: ToolCall, ours: _Values) -> Iterator[ToolCall]:
        """Yield the likeliest candidate of each `_Kind`, on each host that matters."""
        for kind in self._by_kind:
            # Compare the values that are known on both sides.
            places = tuple(place for place in ours.known if place in kind.known_places)
            values = [ours.known[place] for place in places]
            by_host = self._index(kind, places).get(hash_key(values, self._coerce), {})
            first = partial(self._first_on_host, call, places, values)
            near = self._timeline.hosts_before(self._timeline.span(call).start) if by_host else []
            yield from filter(None, (first(by_host[host]) for host in near if host in by_host))
            far = filter(None, (first(by_host[host]) for host in by_host if host not in near))
            # No call on a far host is known to come before `call`, so the first will do.
            is_settled = self._kind is not RelationKind.NOT_FOLLOWED
            yield from islice(far, 1 if is_settled and not self._timeline.has_servers else None)

    def _first_on_host(
        self, call: ToolCall, places: tuple[int, ...], values: list[Any], lists: _Lists
    ) -> ToolCall | None:
        compare = Comparison((), self._coerce).compare
        unordered = None
        for other in self._in_place(call, lists):
            theirs = [self._values[other].known[place] for place in places]
            # Both ways, since an expected dict matches one that has more keys.
            if compare(values, theirs, "") or compare(theirs, values, ""):
                continue
            if (
                self.is_in_time(call, other) is not None
                or self._kind is not RelationKind.NOT_FOLLOWED
            ):
                return other
            unordered = other  # an earlier one on that host may be the work that was handed off
        return unordered

    def _in_place(self, call: ToolCall, lists: _Lists) -> Iterator[ToolCall]:
        """Yield the candidates that came before `call`, or after it, as the relation asks."""
        timeline = self._timeline
        ancestors = timeline.index.call_and_ancestors(call)
        others, place = lists.get(None, []), 0
        is_excuse = self._kind is not RelationKind.PRECEDED
        while place < len(others):
            other, place = others[place], place + 1
            if self.is_in_time(call, other) is False:
                if self._timeline.is_live and not is_excuse:  # listed by end, not by start
                    continue
                break  # the list is sorted, so the rest are not in time either
            if other in ancestors:
                continue
            if not (is_excuse and timeline.were_asked_for_together(call, other)):
                yield other
            # Skip the response's other calls. A nested call cannot: one may share its parent.
            elif len(ancestors) == 1:
                place = self._runs.get((id(others), other), [place])[0]
        if self._kind is RelationKind.NOT_FOLLOWED:
            yield from lists.get(call, ())
        elif self._kind is RelationKind.PRECEDED:
            for response in timeline.responses(call):
                for other in lists.get(response, ()):
                    if timeline.were_asked_for_together(call, other):
                        yield other

    def is_in_time(self, call: ToolCall, other: ToolCall) -> bool | None:
        ours, theirs = self._timeline.span(call), self._timeline.span(other)
        if self._kind is RelationKind.PRECEDED:
            return self._timeline.is_before(theirs.start, ours.start)
        if self._kind is RelationKind.NOT_PRECEDED:
            return self._timeline.is_before(theirs.end, ours.start)
        return self._timeline.is_before(ours.end, theirs.start)


def _values_of(call: ToolCall, names: Iterable[str]) -> _Values:
    known, problem = {}, None
    for place, name in enumerate(names):
        pointer, value, doubt = read_argument(call, name)
        if value is ABSENT and not (doubt and call.degraded):
            advice = "is not among its arguments. Name one that every call has"
            doubt = Mismatch(pointer, certain=False, problem=advice)
        if doubt is None:
            known[place] = value
        problem = doubt or problem
    return _Values(known, problem)

"""Finding the other call that a relation is about, without trying every call for every call."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, NamedTuple

from .._encoding.text import pointer_step
from .._reading.models import ToolCall
from .._reading.timeline import Timeline
from .compare import Comparison, Mismatch, degraded_mismatch, hash_key
from .matcher import Relation, RelationKind, recorded_name
from .order import NO_ORDER


class Found(NamedTuple):
    call: ToolCall
    #: Why it may not be the call that the relation looks for. None if it is.
    doubt: str | None


class _Values(NamedTuple):
    """The arguments of one call that `same` names, by their places in `same`."""

    known: dict[int, Any]
    #: Why the others cannot be compared.
    problem: Mismatch | None


class _Kind(NamedTuple):
    """Candidates of one kind can be looked up together."""

    known_places: frozenset[int]
    #: Whether they certainly match the relation's `other`.
    is_certain: bool
    #: Only within one host can they be sorted by time.
    host: str | None


#: None for the whole trace, or a response's position, or a call that others ran inside.
_Within = int | ToolCall | None
#: Candidates by where they are, the likeliest first.
_Lists = dict[_Within, list[ToolCall]]


class RelatedCalls:
    """The calls that match one relation's `other`, indexed by the values that `same` names.

    Args:
        candidates: Each call that matches `other`, with None, or that may, with the reason.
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
        self._indexes: dict[_Kind, dict[tuple[int, ...], dict[Hashable, _Lists]]] = defaultdict(
            dict
        )
        for call in self._likeliest_first(candidates):
            self.add(call, candidates[call])

    def _likeliest_first(self, calls: Iterable[ToolCall]) -> list[ToolCall]:
        span = self._timeline.span
        if self._kind is RelationKind.NOT_PRECEDED:
            return sorted(calls, key=lambda call: span(call).end)
        latest_first = self._kind is RelationKind.NOT_FOLLOWED
        return sorted(calls, key=lambda call: span(call).start, reverse=latest_first)

    def add(self, call: ToolCall, doubt: Mismatch | None) -> None:
        """Take one more candidate, which is the least likely so far. That costs a constant time."""
        self._candidates[call] = doubt
        self._values[call] = _values_of(call, self._relation.same.values())
        host = self._timeline.span(call).start.host
        kind = _Kind(frozenset(self._values[call].known), doubt is None, host)
        self._by_kind[kind].append(call)
        for places, index in self._indexes[kind].items():
            self._file(call, places, index)

    def _index(self, kind: _Kind, places: tuple[int, ...]) -> dict[Hashable, _Lists]:
        if places not in self._indexes[kind]:
            index = self._indexes[kind][places] = {}
            for call in self._by_kind[kind]:
                self._file(call, places, index)
        return self._indexes[kind][places]

    def _file(self, call: ToolCall, places: tuple[int, ...], index: dict[Hashable, _Lists]) -> None:
        key = hash_key([self._values[call].known[n] for n in places], self._coerce)
        for within in (None, *self._filed_under(call)):
            index.setdefault(key, {}).setdefault(within, []).append(call)

    def _filed_under(self, other: ToolCall) -> list[int] | list[ToolCall]:
        """Return the model responses or parent calls that relate this call regardless of timing."""
        if self._kind is RelationKind.PRECEDED:
            return list(self._timeline.responses(other))
        if self._kind is RelationKind.NOT_FOLLOWED:
            return list(self._timeline.index.call_and_ancestors(other))[1:]
        return []

    def find(self, call: ToolCall) -> Found | None:
        """Return a call that stands in the relation to this one, or failing that one that may."""
        ours = _values_of(call, self._relation.same)
        doubtful = None
        for kind in self._by_kind:
            other = self._first_of_kind(call, ours, kind)
            if other is None:
                continue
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

    def _first_of_kind(self, call: ToolCall, ours: _Values, kind: _Kind) -> ToolCall | None:
        """Compare the values that are known on both sides."""
        places = tuple(place for place in ours.known if place in kind.known_places)
        values = [ours.known[place] for place in places]
        lists = self._index(kind, places).get(hash_key(values, self._coerce), {})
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
        """Yield the calls that came before or after this one, as is wanted."""
        timeline = self._timeline
        ancestors = timeline.index.call_and_ancestors(call)
        for other in lists.get(None, ()):
            if self.is_in_time(call, other) is False:
                break  # and no later one in the list is
            if other in ancestors:
                continue
            is_excuse = self._kind is not RelationKind.PRECEDED
            if not (is_excuse and timeline.were_asked_for_together(call, other)):
                yield other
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
        name = recorded_name(name, call.args)
        pointer = f"/args/{pointer_step(name)}"
        if not Comparison(call.degraded, coerce=False).is_intact(pointer):
            problem = degraded_mismatch(pointer)
        elif name not in call.args:
            advice = "is not among its arguments. Name one that every call has"
            problem = Mismatch(pointer, certain=False, problem=advice)
        else:
            known[place] = call.args[name]
    return _Values(known, problem)

"""Finding the other call that a relation is about, without trying every call for every call."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from enum import Enum, auto
from typing import Any, NamedTuple

from .._encoding.text import pointer_step
from .._reading.models import ToolCall
from .._reading.timeline import Timeline
from ._compare import Comparison, Mismatch, degraded_mismatch, hash_key
from ._matcher import Relation, RelationKind, recorded_name


class Found(NamedTuple):
    call: ToolCall
    #: Why it may not be the call that the relation looks for. None if it is.
    doubt: str | None


class _Values(Enum):
    """Stands in a list's key, in place of the values that `same` names."""

    ANY = auto()
    UNKNOWN = auto()


class _ListKey(NamedTuple):
    values: Hashable
    #: None for the whole trace, or a response's position, or a call that they ran inside.
    within: int | ToolCall | None
    #: Whether its calls certainly match the relation's `other`.
    is_certain: bool


class RelatedCalls:
    """The calls that match one relation's `other`, in lists with the likeliest call first.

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
        self._candidates = candidates
        self._timeline = timeline
        self._coerce = coerce
        self._lists: dict[_ListKey, list[ToolCall]] = defaultdict(list)
        for call in self._likeliest_first():
            values = _values_of(call, list(relation.same.values()))
            key = _Values.UNKNOWN if isinstance(values, Mismatch) else hash_key(values, coerce)
            for within in (None, *self._filed_under(call)):
                for each in (key, _Values.ANY):
                    self._lists[_ListKey(each, within, candidates[call] is None)].append(call)

    def _likeliest_first(self) -> list[ToolCall]:
        span = self._timeline.span
        if self._kind is RelationKind.NOT_PRECEDED:
            return sorted(self._candidates, key=lambda call: span(call).end)
        latest_first = self._kind is RelationKind.NOT_FOLLOWED
        return sorted(self._candidates, key=lambda call: span(call).start, reverse=latest_first)

    def _filed_under(self, other: ToolCall) -> list[int] | list[ToolCall]:
        """Return where a call counts whatever its time."""
        if self._kind is RelationKind.PRECEDED:
            return list(self._timeline.responses(other))
        if self._kind is RelationKind.NOT_FOLLOWED:
            return list(self._timeline.index.call_and_ancestors(other))[1:]
        return []

    def find(self, call: ToolCall) -> Found | None:
        """Return a call that stands in the relation to this one, or failing that one that may."""
        values = _values_of(call, list(self._relation.same))
        if isinstance(values, Mismatch):
            for is_certain in (True, False):
                for other in self._in_place(call, _Values.ANY, is_certain):
                    return Found(other, f"this call's {values}")
            return None
        key = hash_key(values, self._coerce)
        for is_certain in (True, False):
            for other in self._in_place(call, key, is_certain):
                if self._are_equal(values, self._their_values(other)):
                    mismatch = self._candidates[other]
                    return Found(other, None if mismatch is None else f"there {mismatch}")
        for is_certain in (True, False):
            for other in self._in_place(call, _Values.UNKNOWN, is_certain):
                return Found(other, f"that call's {self._their_values(other)}")
        return None

    def _their_values(self, other: ToolCall) -> list[Any] | Mismatch:
        return _values_of(other, list(self._relation.same.values()))

    def _are_equal(self, ours: Any, theirs: Any) -> bool:
        # Both ways, since an expected dict matches one that has more keys.
        compare = Comparison((), self._coerce).compare
        return compare(ours, theirs, "") is None and compare(theirs, ours, "") is None

    def _in_place(self, call: ToolCall, values: Hashable, is_certain: bool) -> Iterator[ToolCall]:
        """Yield the calls with these values that came before or after this one, as is wanted."""

        def listed(within: int | ToolCall | None) -> list[ToolCall]:
            return self._lists.get(_ListKey(values, within, is_certain), [])

        timeline = self._timeline
        ancestors = timeline.index.call_and_ancestors(call)
        for other in listed(None):
            if not self.is_in_time(call, other):
                break  # and no later one in the list is
            if other in ancestors:
                continue
            is_excuse = self._kind is not RelationKind.PRECEDED
            if not (is_excuse and timeline.were_asked_for_together(call, other)):
                yield other
        if self._kind is RelationKind.NOT_FOLLOWED:
            yield from listed(call)
        elif self._kind is RelationKind.PRECEDED:
            for response in timeline.responses(call):
                for other in listed(response):
                    if timeline.were_asked_for_together(call, other):
                        yield other

    def is_in_time(self, call: ToolCall, other: ToolCall) -> bool:
        ours, theirs = self._timeline.span(call), self._timeline.span(other)
        if self._kind is RelationKind.PRECEDED:
            return theirs.start < ours.start
        if self._kind is RelationKind.NOT_PRECEDED:
            return theirs.end < ours.start
        return ours.end < theirs.start


def _values_of(call: ToolCall, names: list[str]) -> list[Any] | Mismatch:
    """Return some of a call's arguments, or why they cannot be compared."""
    values = []
    for name in names:
        name = recorded_name(name, call.args)
        pointer = f"/args/{pointer_step(name)}"
        if not Comparison(call.degraded, coerce=False).is_intact(pointer):
            return degraded_mismatch(pointer)
        if name not in call.args:
            problem = "is not among its arguments. Name one that every call has"
            return Mismatch(pointer, certain=False, problem=problem)
        values.append(call.args[name])
    return values

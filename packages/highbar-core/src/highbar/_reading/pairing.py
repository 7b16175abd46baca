"""Finding the call that answered each of a model's requests."""

from __future__ import annotations

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from heapq import merge
from typing import Any

from .models import RequestedCall, ToolCall

_HASHED_LEVELS = 8

#: Calls in the order of their records. An `OrderedDict` finds its first quickly after deletions.
_Calls = OrderedDict[ToolCall, None]


def pair_requests(
    requests: list[RequestedCall],
    calls: list[ToolCall],
    ended_after: Callable[[ToolCall, RequestedCall], bool],
) -> None:
    """Set each request's `call`.

    Ids may repeat or be missing, so the surest pairs are made first, and no call answers twice.
    A call with other arguments answers only a request that came before its end.
    """
    candidates: dict[tuple[str, str | None], _Candidates] = defaultdict(_Candidates)
    for call in calls:
        candidates[call.fn, call.call_id].calls[call] = None
    for request in requests:
        request.call = None
    for by_id in (True, False):
        waiting = [r for r in requests if r.call is None and (r.call_id is not None or not by_id)]
        groups = [candidates.get((r.fn, r.call_id if by_id else None)) for r in waiting]
        kinds = [
            (id(g), _hashable(r.args, _HASHED_LEVELS)) for r, g in zip(waiting, groups, strict=True)
        ]
        alike = Counter(kinds)
        for request, group, kind in zip(waiting, groups, kinds, strict=True):
            if group is not None:
                request.call = group.take_with_arguments(request, ended_after, alike[kind])
            alike[kind] -= 1
        for group in candidates.values():
            group.rewind()
        for request, group in zip(waiting, groups, strict=True):
            if group is not None and request.call is None:
                request.call = group.take_first(request, ended_after)


def pair_substitutes(
    requests: list[RequestedCall],
    calls: list[ToolCall],
    position: Callable[[ToolCall | RequestedCall], int],
) -> None:
    """After `pair_requests`, answer a request with a call of another tool that has its id.

    Middleware makes such calls. Ids may repeat, so a call can answer only the latest request with
    its id in its turn, and not if its own tool was ever requested under that id: it may be a retry.
    """
    taken = {request.call for request in requests}
    spare = [call for call in calls if call not in taken and _has_usable_id(call)]
    #: By turn and id, the requests of the latest response that used the id.
    latest: dict[tuple[str | None, str | None], list[RequestedCall]] = {}
    requested: set[tuple[str, str | None]] = set()
    events: Iterable[ToolCall | RequestedCall] = merge(requests, spare, key=position)
    for event in events:
        key = (event.turn_id, event.call_id)
        same_id = latest.get(key, [])
        if isinstance(event, RequestedCall):
            requested.add((event.fn, event.call_id))
            if same_id and position(same_id[0]) == position(event):
                same_id.append(event)
            else:
                latest[key] = [event]
        elif len(same_id) == 1 and (event.fn, event.call_id) not in requested:
            request = same_id[0]
            if request.call is None and _has_usable_id(request):
                request.call = event


def _has_usable_id(call: ToolCall | RequestedCall) -> bool:
    return bool(call.call_id) and "/call_id" not in call.degraded and "/fn" not in call.degraded


class _Candidates:
    """The calls of one tool with one id, or with none, that answer no request yet."""

    __slots__ = ("_by_name", "_by_values", "_not_passed_over", "calls")

    def __init__(self) -> None:
        self.calls: _Calls = OrderedDict()
        self._not_passed_over: Iterator[ToolCall] = iter(())
        #: The calls that have an argument of each name.
        self._by_name: dict[str, list[ToolCall]] = defaultdict(list)
        #: For each set of argument names in a request, the calls by their values for those names.
        self._by_values: dict[tuple[str, ...], dict[Hashable, deque[ToolCall]]] = {}

    def take_with_arguments(
        self,
        request: RequestedCall,
        ended_after: Callable[[ToolCall, RequestedCall], bool],
        alike: int,
    ) -> ToolCall | None:
        """Take the first unpaired call that has the request's arguments.

        `alike` is how many requests with these arguments are left. While there are more calls than
        that, those that ended before the request are skipped.
        """
        args = request.args
        calls = self._that_may_have(args)
        while len(calls) > alike and not ended_after(calls[0], request):
            calls.popleft()
        for call in calls:
            is_free = call in self.calls
            if is_free and all(k in call.args and call.args[k] == v for k, v in args.items()):
                del self.calls[call]
                return call
        return None

    def rewind(self) -> None:
        self._not_passed_over = iter(list(self.calls))

    def take_first(
        self, request: RequestedCall, ended_after: Callable[[ToolCall, RequestedCall], bool]
    ) -> ToolCall | None:
        """Take the first unpaired call that ended after the request.

        Requests come in order, so a call that is too early for one request is too early for all
        later ones.
        """
        for call in self._not_passed_over:
            if ended_after(call, request):
                del self.calls[call]
                return call
        return None

    def _that_may_have(self, args: dict[str, Any]) -> deque[ToolCall]:
        """Look the calls up by their values, since trying them all would take quadratic time."""
        if len(self.calls) <= 1:
            return deque(self.calls)
        names = tuple(sorted(args))
        if names not in self._by_values:
            self._by_values[names] = self._index_by_values(names)
        found = self._by_values[names].get(_values(args, names), deque())
        while found and found[0] not in self.calls:
            found.popleft()
        return found

    def _index_by_values(self, names: tuple[str, ...]) -> dict[Hashable, deque[ToolCall]]:
        if not self._by_values:
            for call in self.calls:
                for name in call.args:
                    self._by_name[name].append(call)
        index: dict[Hashable, deque[ToolCall]] = defaultdict(deque)
        for call in min((self._by_name[name] for name in names), key=len) if names else self.calls:
            index[_values(call.args, names)].append(call)
        return index


def _values(args: dict[str, Any], names: tuple[str, ...]) -> Hashable:
    return tuple(_hashable(args.get(name), _HASHED_LEVELS) for name in names)


def _hashable(value: Any, levels: int) -> Hashable:
    """Return something hashable that is equal for equal values."""
    if value is None or isinstance(value, (str, int, float)):
        return value
    if levels and isinstance(value, list):
        return tuple(_hashable(item, levels - 1) for item in value)
    if levels and isinstance(value, dict):
        return frozenset((key, _hashable(item, levels - 1)) for key, item in value.items())
    return None

"""Finding the call that answered each of a model's requests."""

from __future__ import annotations

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Iterator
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
        for request, group in zip(waiting, groups, strict=True):
            if group is not None:
                request.call = group.take_with_arguments(request.args)
        for group in candidates.values():
            group.rewind()
        for request, group in zip(waiting, groups, strict=True):
            if group is not None and request.call is None:
                request.call = group.take_first(request, ended_after)


class _Candidates:
    """The calls of one tool with one id, or with none, that answer no request yet."""

    __slots__ = ("_by_argument", "_not_passed_over", "calls")

    def __init__(self) -> None:
        self.calls: _Calls = OrderedDict()
        self._by_argument: dict[Hashable, _Calls] | None = None
        self._not_passed_over: Iterator[ToolCall] = iter(())

    def take_with_arguments(self, args: dict[str, Any]) -> ToolCall | None:
        for call in self._that_may_have(args):
            if all(key in call.args and call.args[key] == value for key, value in args.items()):
                return self._take(call)
        return None

    def rewind(self) -> None:
        self._not_passed_over = iter(list(self.calls))

    def take_first(
        self, request: RequestedCall, ended_after: Callable[[ToolCall, RequestedCall], bool]
    ) -> ToolCall | None:
        """Requests come in order, so a call that is too early for one is so for the rest."""
        for call in self._not_passed_over:
            if ended_after(call, request):
                return self._take(call)
        return None

    def _that_may_have(self, args: dict[str, Any]) -> _Calls:
        """Return the calls that have the rarest of these arguments, to save trying them all."""
        if len(self.calls) <= 1 or not args:
            return self.calls
        if self._by_argument is None:
            self._by_argument = defaultdict(OrderedDict)
            for call in self.calls:
                for key in _argument_keys(call.args):
                    self._by_argument[key][call] = None
        return min((self._by_argument[key] for key in _argument_keys(args)), key=len)

    def _take(self, call: ToolCall) -> ToolCall:
        del self.calls[call]
        if self._by_argument is not None:
            for key in _argument_keys(call.args):
                self._by_argument[key].pop(call, None)
        return call


def _argument_keys(args: dict[str, Any]) -> list[Hashable]:
    return [(name, _hashable(value, _HASHED_LEVELS)) for name, value in args.items()]


def _hashable(value: Any, levels: int) -> Hashable:
    """Return something hashable that is equal for equal values."""
    if value is None or isinstance(value, (str, int, float)):
        return value
    if levels and isinstance(value, list):
        return tuple(_hashable(item, levels - 1) for item in value)
    if levels and isinstance(value, dict):
        return frozenset((key, _hashable(item, levels - 1)) for key, item in value.items())
    return None

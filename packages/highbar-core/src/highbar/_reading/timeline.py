"""When each call began and ended, and which calls one model response asked for."""

from __future__ import annotations

from functools import cached_property
from math import inf
from typing import NamedTuple

from .index import RecordIndex
from .models import RecordedTurn, RequestedCall, ToolCall, as_number


class Moment(NamedTuple):
    #: 0 where times are not used.
    time: float
    #: A record's position, which breaks a tie.
    position: int


class Span(NamedTuple):
    start: Moment
    end: Moment


NEVER = Moment(inf, 0)


class Timeline:
    """Of the records that an index holds now. Make a new one when it has grown."""

    def __init__(self, index: RecordIndex) -> None:
        self.index = index
        self.size = index.size
        self.calls = index.calls()
        self._by_time = index.orders_by_time()
        self._spans: dict[ToolCall, Span] = {}

    def span(self, call: ToolCall) -> Span:
        if call not in self._spans:
            start = self._moment(call.started_at, self.index.first_position[call])
            end = self._moment(call.ended_at, self.index.last_position[call])
            self._spans[call] = Span(start, NEVER if call.unfinished else max(start, end))
        return self._spans[call]

    def start_of_turn(self, turn: RecordedTurn) -> Moment:
        return self._moment(turn.started_at, self.index.first_position[turn])

    def _moment(self, time: float | None, position: int) -> Moment:
        if self._by_time:
            return Moment(time or 0, position)
        return Moment(0, position)

    def turn_of(self, call: ToolCall) -> RecordedTurn | None:
        return self.index.turn(call.turn_id)

    def ended_before(self, call: ToolCall) -> list[ToolCall]:
        start = self.span(call).start
        return [other for other in self.calls if self.span(other).end < start]

    def responses(self, call: ToolCall) -> dict[int, ToolCall]:
        """Return the requested calls that a call is or runs inside, by response's position."""
        if not self._response_of:
            return {}
        chain = self.index.call_and_ancestors(call)
        return {self._response_of[each]: each for each in chain if each in self._response_of}

    def were_asked_for_together(self, one: ToolCall, other: ToolCall) -> bool:
        """Whether one response asked for both, or for two calls that they ran inside."""
        theirs = self.responses(other)
        return any(theirs.get(at, call) is not call for at, call in self.responses(one).items())

    def as_call(self, request: RequestedCall) -> ToolCall:
        """Return the call that answered a request, or else one that paused as it was asked for."""
        if request.call is not None:
            return request.call
        record, position = self.index.asked_in[request], self.index.first_position[request]
        asked_at = as_number(record.get("ts"))
        call = ToolCall(
            request.fn,
            request.args,
            interrupted=True,
            started_at=asked_at,
            call_id=request.call_id,
            turn_id=request.turn_id,
            context=record.get("context", {}),
            degraded=request.degraded,
            namespace=request.namespace,
        )
        self._spans[call] = Span(self._moment(asked_at, position), self._moment(asked_at, position))
        self._response_of[call] = position
        return call

    @cached_property
    def _response_of(self) -> dict[ToolCall, int]:
        requests = self.index.requests()
        return {each.call: self.index.first_position[each] for each in requests if each.call}

"""When each call began and ended, and which calls one model response asked for."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, islice
from math import inf
from typing import Any, NamedTuple

from .handoffs import host_in
from .index import RecordIndex
from .lines import Record
from .models import RecordedTurn, RequestedCall, ToolCall, as_number, as_text


class Moment(NamedTuple):
    #: 0 where times are not used.
    time: float
    #: A record's position, which breaks a tie.
    position: int
    #: In a folder, moments compare only within one file. Across files, `is_before` tells.
    host: str | None = None
    turn_id: str | None = None


class Span(NamedTuple):
    start: Moment
    end: Moment


NEVER = Moment(inf, 0)


class FirstOf(Sequence[Any]):
    """A lazy view of the first items of a sequence, each passed through `wrap`."""

    def __init__(
        self, items: Sequence[Any], count: int, wrap: Callable[[Any], Any] = lambda item: item
    ) -> None:
        self._items = items
        self._count = count
        self._wrap = wrap

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, place: Any) -> Any:
        places = range(self._count)[place]
        if isinstance(places, range):
            return [self._wrap(self._items[each]) for each in places]
        return self._wrap(self._items[places])

    def __iter__(self) -> Iterator[Any]:
        return map(self._wrap, islice(self._items, self._count))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and len(self) == len(other) and [*self] == [*other]

    def __add__(self, other: list[Any]) -> list[Any]:
        return [*self, *other]

    def __radd__(self, other: list[Any]) -> list[Any]:
        return [*other, *self]


class Timeline:
    """The order of the calls that an index holds now. Make a new one when the index has grown."""

    is_live = False

    def __init__(self, index: RecordIndex) -> None:
        self.index = index
        self.size = index.size
        index.inherit_contexts()
        self.calls = index.calls()
        #: Set by `hb.enforce` while it judges: the calls that are running or about to run.
        self.running: Collection[ToolCall] = ()
        self.has_servers = bool(index.served.ends)
        self._by_time = index.orders_by_time()
        #: How often a call's `earlier` has been read, which shows that a rule relates calls.
        self.times_looked_back = 0
        self._spans: dict[ToolCall, Span] = {}
        #: For each hand-off, the latest moment on each host that is known to be before it.
        self._horizons: dict[int, dict[str | None, Moment]] = {}

    def span(self, call: ToolCall) -> Span:
        if call not in self._spans:
            place = (self.index.host_of.get(call), self.index.served.recorded_turn_id(call))
            start = self._moment(call.started_at, self.index.first_position[call], *place)
            end = self._moment(call.ended_at, self.index.last_position[call], *place)
            self._spans[call] = Span(start, NEVER if call.unfinished else max(start, end))
        return self._spans[call]

    def start_of_turn(self, turn: RecordedTurn) -> Moment:
        # 0 for a turn outside the index
        position = self.index.first_position.get(turn, 0)
        return self._moment(turn.started_at, position, self.index.host_of.get(turn), turn.id)

    def _moment(
        self, time: float | None, position: int, host: str | None, turn_id: str | None
    ) -> Moment:
        return Moment(time or 0 if self._by_time else 0, position, host, turn_id)

    def _moment_of(self, record: Record, position: int) -> Moment:
        turn_id = as_text(record.get("turn_id"))
        return self._moment(as_number(record.get("ts")), position, host_in(record), turn_id)

    def is_before(self, one: Moment, other: Moment) -> bool | None:
        """Return None for moments on two hosts that no chain of hand-offs puts in order."""
        if one.host == other.host or NEVER in (one, other):
            return one < other
        if self._leads_to(one, other):
            return True
        if self._leads_to(other, one):
            return False
        return None

    def _leads_to(self, one: Moment, other: Moment) -> bool:
        for end in self._no_earlier_than(one):
            for start in self._no_later_than(other):
                if end.host == start.host and end <= start:
                    return True
                latest = self._horizon(start.turn_id).get(end.host)
                if latest is not None and end < latest:
                    return True
        return False

    def _no_later_than(self, moment: Moment) -> list[Moment]:
        """Return the moment and, if it is in a server's turn, when the client's call began."""
        ends = self.index.served.ends.get(moment.turn_id)
        if ends is None:
            return [moment]
        return [moment, self.span(ends.client).start]

    def _no_earlier_than(self, moment: Moment) -> list[Moment]:
        """Return the moment and, if a server replied after it, when the client had the reply."""
        ends = self.index.served.ends.get(moment.turn_id)
        if ends is None or not ends.client.has_result or self.span(ends.server).end < moment:
            return [moment]
        return [moment, self.span(ends.client).end]

    def _horizon(self, turn_id: str | None) -> dict[str | None, Moment]:
        chain: dict[int, Moment] = {}
        horizon: dict[str | None, Moment] = {}
        handoff = self.index.handoff_behind(turn_id)
        while handoff is not None:
            position = self.index.handoffs.positions[str(handoff["id"])]
            if position in self._horizons or position in chain:
                horizon = self._horizons.get(position, {})
                break
            chain[position] = self._moment_of(handoff, position)
            handoff = self.index.handoff_behind(chain[position].turn_id)
        for position, sent in reversed(chain.items()):
            horizon = self._horizons[position] = horizon | {sent.host: sent}
        return horizon

    def hosts_before(self, moment: Moment) -> list[str | None]:
        """Return the moment's host, and the hosts whose hand-offs or client calls led to it."""
        starts = self._no_later_than(moment)
        hosts = [host for start in starts for host in (start.host, *self._horizon(start.turn_id))]
        return list(dict.fromkeys(hosts))

    def turn_of(self, call: ToolCall) -> RecordedTurn | None:
        return self.index.turn(call.turn_id)

    def turns_from_users(self) -> Sequence[RecordedTurn]:
        return self._turns_from_users

    @cached_property
    def _turns_from_users(self) -> list[RecordedTurn]:
        return self.index.turns_from_users()

    def ended_before(self, call: ToolCall) -> Sequence[ToolCall]:
        self.times_looked_back += 1
        start = self.span(call).start
        seen, ends, latest_ends = self._by_end
        count = bisect_left(ends, start) if ends else 0
        if count and latest_ends[count - 1] < start:  # the calls that have ended began first
            return FirstOf(seen, count)
        return [other for other in seen if self.is_before(self.span(other).end, start)]

    @cached_property
    def _by_end(self) -> tuple[list[ToolCall], list[Moment], list[Moment]]:
        """The calls that are not bypassed, their sorted ends, and the latest end up to each call.

        For a folder the last two are empty, since hosts' clocks cannot be compared.
        """
        seen = [call for call in self.calls if not call.bypassed]
        ends = [] if self.index.is_from_folder else [self.span(call).end for call in seen]
        return seen, sorted(ends), list(accumulate(ends, max))

    def is_unsettled(self, call: ToolCall) -> bool:
        """Whether some call on another host may or may not have ended before this one began."""
        if not self.index.is_from_folder:
            return False
        start = self.span(call).start
        return any(self.is_before(self.span(other).end, start) is None for other in self.calls)

    def responses(self, call: ToolCall) -> Mapping[Any, Any]:
        """Return the requested calls that a call is or runs inside, by model call's position."""
        if not self._response_of:
            return {}
        chain = self.index.call_and_ancestors(call)
        return {self._response_of[each]: each for each in chain if each in self._response_of}

    def were_asked_for_together(self, one: ToolCall, other: ToolCall) -> bool:
        """Whether one response asked for both, or for two calls that they ran inside."""
        theirs = self.responses(other)
        return any(theirs.get(at, call) != call for at, call in self.responses(one).items())

    def as_call(self, request: RequestedCall) -> ToolCall:
        """Return the call that answered a request, or else an interrupted stand-in for it."""
        if request.call is not None:
            return request.call
        return self._stand_in(request, has_paused=True)

    def as_if_running(self, request: RequestedCall) -> ToolCall:
        """Return the call that a request would have begun, with its outcome still unknown."""
        return self._stand_in(request, has_paused=False)

    def _stand_in(self, request: RequestedCall, has_paused: bool) -> ToolCall:
        record, position = self.index.asked_in[request], self.index.first_position[request]
        asked_at = as_number(record.get("ts"))
        call = ToolCall(
            request.fn,
            request.args,
            interrupted=has_paused,
            unfinished=not has_paused,
            started_at=asked_at,
            call_id=request.call_id,
            turn_id=request.turn_id,
            context=record.get("context", {}),
            degraded=request.degraded,
            namespace=request.namespace,
            aliases=request.aliases,
        )
        moment = self._moment_of(record, position)
        self._spans[call] = Span(moment, moment)
        self._response_of[call] = self.index.response_of[request]
        return call

    @cached_property
    def _response_of(self) -> dict[ToolCall, int]:
        requests = self.index.requests()
        answers = ((each.call or each.refusal, each) for each in requests)
        return {call: self.index.response_of[each] for call, each in answers if call}

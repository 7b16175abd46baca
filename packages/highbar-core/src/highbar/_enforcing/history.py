"""One conversation's history, as a timeline that takes each new record in constant time.

Its entries are trace records. A call's entry also has `responses`: the ids of the model responses
that asked for it or for a call around it, each with that request's position in the response.
"""

from __future__ import annotations

from bisect import insort
from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any

from .._format import CALL_TYPES, TURN_TYPES
from .._reading.counts import RecordCounts
from .._reading.lines import Record
from .._reading.models import RecordedTurn, ToolCall, as_number, requests_in
from .._reading.repeats import Repeats
from .._reading.timeline import NEVER, FirstOf, Moment, Span, Timeline
from .._rules.evidence import Evidence
from .._rules.matching import Matching
from .._rules.tally import Tally
from .requests import ResponsePlaces, place_of


class History(Timeline):
    """A conversation's calls and turns. `calls` holds the ended calls, in the order they ended."""

    is_live = True

    def __init__(self) -> None:
        evidence = _Evidence("", None, RecordCounts())
        super().__init__(evidence.index)
        evidence.history = self
        self.matching = Matching(evidence)
        #: By id, the calls that have not ended. One that was cancelled or killed never does.
        self.open: dict[str | None, ToolCall] = {}
        #: For each limit, what the calls that have ended add up to.
        self.tallies: dict[object, Tally] = {}
        #: The model's totals so far, and the names of those that have an unknown part.
        self.usage = {"llm_calls": 0, "input_tokens": 0, "output_tokens": 0}
        self.unknown_usage: set[str] = set()
        self.responses_of: dict[ToolCall, ResponsePlaces] = {}
        #: The response behind each tool name and `call_id`, for a call resumed in a later turn.
        self.response_by_request: dict[tuple[str, str | None], ResponsePlaces] = {}
        #: The `call_id`s that wait for approval, and the latest successful call by `call_id`.
        self._paused: set[str | None] = set()
        self._successes: dict[str | None, ToolCall] = {}
        self._ended_by_start: list[ToolCall] = []
        self._messages: list[RecordedTurn] = []
        self._withdrawn: set[str] = set()
        self._repeats = Repeats()

    def add(self, record: Record) -> None:
        if not self._repeats.is_new(record):  # a write that timed out may have been stored
            return
        if record["type"] in CALL_TYPES and record["id"] not in self._withdrawn:
            self._add_call(record)
        elif record["type"] == "refused":
            self._withdrawn.add(record["id"])
            self.open.pop(record["id"], None)
        elif record["type"] == "paused":
            self._paused.add(record["call_id"])
        elif record["type"] == "llm":
            self._add_model_call(record)
        elif record["type"] in TURN_TYPES:
            self.index.add(record)
            turn = self.index.turn(record["turn_id"])
            if turn is not None and record.get("from_user"):
                self._messages.append(copy(turn))

    def _add_call(self, record: Record) -> None:
        self.index.add(record)
        call = self.index.call(record["id"])
        assert call is not None
        self.responses_of.setdefault(call, record.get("responses", {}))
        self._paused.discard(call.call_id)
        if call.call_id is not None and call.succeeded:
            self._successes[call.call_id] = call
        if call.unfinished:
            self.open[call.id] = call
        elif record["type"] == "tool":
            self.open.pop(call.id, None)
            self.calls.append(call)
            insort(self._ended_by_start, call, key=self.index.first_position.__getitem__)

    def _add_model_call(self, record: Record) -> None:
        for name in () if "continues" in record else self.usage:
            count = 1 if name == "llm_calls" else as_number(record.get(name))
            self.usage[name] += int(count or 0)
            if count is None:
                self.unknown_usage.add(name)
        for number, request in enumerate(requests_in(record)):
            if request.call_id is not None:
                self.response_by_request[request.fn, request.call_id] = place_of(record, number)

    def is_replayed(self, call: ToolCall) -> bool:
        """Whether a run that paused for another call is repeating this one, as LangGraph does.

        If `approve` were asked about it, it would take the answer that is meant for the other.
        """
        done = self._successes.get(call.call_id)
        is_done = done is not None and (done.fn, done.args) == (call.fn, call.args)
        return is_done and bool(self._paused) and call.call_id not in self._paused

    def span(self, call: ToolCall) -> Span:
        """Return a call's start and end. The call that is being judged comes after all others."""
        now = self.index.size + 1
        start = Moment(0, self.index.first_position.get(call, now))
        end = Moment(0, self.index.last_position.get(call, now))
        return Span(start, NEVER if call.unfinished else end)

    def responses(self, call: ToolCall) -> Mapping[Any, Any]:
        return self.responses_of.get(call, {})

    def turns_from_users(self) -> Sequence[RecordedTurn]:
        return self._messages

    def ended_before(self, call: ToolCall) -> Sequence[ToolCall]:
        if call not in self.index.first_position:
            return FirstOf(self._ended_by_start, len(self._ended_by_start))
        start = self.span(call).start
        return [other for other in self._ended_by_start if self.span(other).end < start]


class _Evidence(Evidence):
    history: History

    def timeline(self) -> Timeline:
        return self.history

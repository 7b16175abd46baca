"""The part of a recorded turn that a test can play again."""

from __future__ import annotations

from collections import defaultdict
from itertools import pairwise

from .._reading.lines import Record
from .._reading.models import RecordedTurn, RequestedCall, ToolCall, as_text
from .._rules.evidence import Evidence


def changes_agent(call: ToolCall) -> bool:
    """Whether the call is the OpenAI Agents SDK's transfer to another agent."""
    names_an_agent = isinstance(call.result, dict) and list(call.result) == ["assistant"]
    return names_an_agent and call.fn.startswith("transfer_to_")


class PlayedTurn:
    """A turn with its inner turns and handed-off work, but without what ran inside its tools."""

    def __init__(self, evidence: Evidence, turn: RecordedTurn) -> None:
        self.turn = turn
        self._index = index = evidence.index
        self._declared = evidence.declared()
        #: This turn and those around it, the innermost first.
        self.outwards = self._outwards(turn.id)
        #: The ids of this turn and of all that it began or sent.
        self.turn_ids = {x.id for x in index.turns if turn in self._outwards(x.id)}
        self.inner_turns = [x for x in index.turns if x.id in self.turn_ids and x is not turn]
        self.all_calls = [call for call in index.calls() if call.turn_id in self.turn_ids]
        self.has_failed = any(x.failed for x in index.turns if x.id in self.turn_ids)
        self._call_ids = {call.id for call in self.all_calls} - {None}
        #: The outermost calls. A stubbed tool makes none of its own.
        self.calls = list(filter(self._is_outermost, self.all_calls))
        self.refusals = list(filter(self._is_outermost, index.refusals))
        self.request_for = {request.call: request for request in index.requests() if request.call}
        self._requests: dict[int, list[RequestedCall]] = defaultdict(list)
        for request, record in index.asked_in.items():
            self._requests[id(record)].append(request)
        self.model_calls = [each for each in index.model_calls if self._is_the_agents(each)]

    def _is_outermost(self, call: ToolCall) -> bool:
        if call.turn_id not in self.turn_ids or call.parent_id in self._call_ids:
            return False
        return not self._was_sent_by_a_tool(call.turn_id)

    def _outwards(self, turn_id: str | None) -> list[RecordedTurn]:
        index = self._index
        turns: list[RecordedTurn] = []
        while (turn := index.turn(turn_id)) is not None and turn not in turns:
            turns.append(turn)
            sender = index.handoffs.sender_of(turn) or {}
            turn_id = index.parent_turn_ids.get(turn.id) or as_text(sender.get("turn_id"))
        return turns

    def _was_sent_by_a_tool(self, turn_id: str | None) -> bool:
        senders = map(self._index.handoffs.sender_of, self._outwards(turn_id))
        return any(as_text(each.get("parent_id")) in self._call_ids for each in senders if each)

    def _is_the_agents(self, model_call: Record) -> bool:
        """Whether the agent made a model call, and not a tool. Only its position shows that."""
        turn_id = as_text(model_call.get("turn_id"))
        if turn_id not in self.turn_ids or self._was_sent_by_a_tool(turn_id):
            return False
        if any(request.call in self.calls for request in self.requests_of(model_call)):
            return True
        index, place = self._index, self._index.position_of(model_call)
        return not any(index.first_position[x] < place < index.last_position[x] for x in self.calls)

    def requests_of(self, model_call: Record) -> list[RequestedCall]:
        return self._requests[id(model_call)]

    def is_elsewhere(self, call: ToolCall) -> bool:
        """Whether the call ran outside the app, as a provider's web search does."""
        was_not_asked = bool(call.call_id and self.model_calls) and call not in self.request_for
        return was_not_asked and self._declared.params_of(call.fn) is None

    def has_unanswered_requests(self) -> bool:
        return any(x.call is None for each in self.model_calls for x in self.requests_of(each))

    def why_no_stub(self, call: ToolCall) -> str | None:
        if changes_agent(call):
            return "it hands over to another agent, which must really happen"
        if self.is_elsewhere(call):
            return "the model's provider seems to have run it"
        if self._is_only_reported(call) and self._declared.params_of(call.fn) is None:
            return "hb.record reports it once it has run, so IT WILL REALLY RUN. Use hb.run_tool"
        return None

    def _is_only_reported(self, call: ToolCall) -> bool:
        return self._index.first_position[call] == self._index.last_position[call]

    def was_handed_off(self, call: ToolCall) -> bool:
        behind = self._index.handoff_behind
        return behind(call.turn_id) is not behind(self.turn.id)

    def overlap(self, calls: list[ToolCall]) -> bool:
        first, last = self._index.first_position, self._index.last_position
        return any(first[b] < last[a] for a, b in pairwise(sorted(calls, key=first.__getitem__)))

"""`TurnView`: the unit that the viewer filters and shows."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from .._reading.lines import Record
from .._reading.models import RecordedTurn, RequestedCall, ToolCall


def failed_or_unfinished(call: ToolCall) -> bool:
    return bool(call.error) or call.unfinished


@dataclass
class TurnView:
    """A turn with its calls, one part of a very large turn, or calls that are in no turn."""

    #: None if the calls are in no turn, or if their turn's own records were not seen.
    turn: RecordedTurn | None
    turn_id: str | None
    context: dict[str, Any]
    started_at: float | None
    calls: list[ToolCall]
    #: What a model requested and no call answered.
    not_run: list[RequestedCall]
    model_calls: list[Record]
    usage: dict[str, Any]
    #: JSON Pointers to the degraded values in the turn's own record.
    degraded: tuple[str, ...]
    #: All of it was recorded after the turn had ended.
    late: bool
    #: An earlier view holds the previous part of the turn.
    continued: bool
    #: A later view may hold the next part.
    continues: bool
    parent_turn_id: str | None = None
    #: All that a model requested in it, each with the call that answered it.
    requests: list[RequestedCall] = field(default_factory=list)
    #: Its `handoff` records, and the id of the hand-off that the turn resumes.
    handoffs: list[Record] = field(default_factory=list)
    handoff_id: str | None = None
    #: Where it is shown under the turn that sent it: that hand-off, and how deep it is.
    sender: Record | None = None
    depth: int = 0
    #: The ids of its hand-offs that no turn shown under it resumes.
    not_resumed: list[str] = field(default_factory=list)

    def new_calls(self) -> list[ToolCall]:
        """Return the calls, except those that the turn's first view showed as unfinished."""
        if not self.late or self.turn is None or self.turn.ended_at is None:
            return self.calls
        turn_end = self.turn.ended_at
        return [call for call in self.calls if not call.started_at or call.started_at >= turn_end]

    def never_ended(self) -> bool:
        """Whether the turn is open, and no later view will show its end."""
        return self.turn is not None and self.turn.open and not self.continues

    def has_failure(self) -> bool:
        """Whether the turn, a tool call or a model call failed or never ended."""
        if self.turn is not None and self.turn.failed:
            return True
        return (
            self.never_ended()
            or any(failed_or_unfinished(call) for call in self.calls)
            or any(record.get("error") for record in self.model_calls)
        )

    def is_empty(self) -> bool:
        """Whether there is nothing worth showing, as with a health check or a stray 404."""
        if self.calls or self.model_calls or self.handoffs or self.sender:
            return False
        turn = self.turn
        if turn is None:
            return True

        crashed = bool(turn.error) or (turn.status is not None and turn.status >= 500)
        failed_in_a_test = "test" in self.context and self.has_failure()
        if crashed or failed_in_a_test:
            return False

        has_text = turn.message is not None or turn.response is not None
        text_was_withheld = "/message" in self.degraded or "/response" in self.degraded
        return not (has_text or text_was_withheld or self.usage)

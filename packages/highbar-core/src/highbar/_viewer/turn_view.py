"""`TurnView`: the unit that the viewer filters and shows."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from .._reading.lines import Record
from .._reading.models import RecordedTurn, RefusedCall, RequestedCall, ToolCall


def failed_or_unfinished(call: ToolCall) -> bool:
    return bool(call.error) or call.unfinished


def went_wrong(call: ToolCall) -> bool:
    """What `--failed` looks for: a call that failed, never ended, or was refused or flagged."""
    return failed_or_unfinished(call) or isinstance(call, RefusedCall) or bool(call.flagged)


@dataclass(eq=False, slots=True)
class TurnView:
    """A whole turn with its calls, or calls that are in no turn."""

    #: None if the calls are in no turn, or if their turn's own records were not seen.
    turn: RecordedTurn | None
    turn_id: str | None
    context: dict[str, Any]
    started_at: float | None
    #: The calls in order, including refused ones.
    calls: list[ToolCall] = field(default_factory=list)
    #: All that a model requested in it, each with the call that answered it.
    requests: list[RequestedCall] = field(default_factory=list)
    model_calls: list[Record] = field(default_factory=list)
    usage: dict[str, Any] = field(default_factory=dict)
    #: In a folder, the host whose file holds the turn.
    host: str | None = None
    #: Its `handoff` records, and the ids of those that no turn resumes.
    handoffs: list[Record] = field(default_factory=list)
    not_resumed: set[str] = field(default_factory=set)
    #: The id of the hand-off that it resumes, and that hand-off if it was read.
    handoff_id: str | None = None
    sender: Record | None = None
    #: The turn that handed it off or that it began in, and how many ancestors are shown above it.
    parent: TurnView | None = None
    depth: int = 0

    @property
    def not_run(self) -> list[RequestedCall]:
        return [each for each in self.requests if not (each.call or each.refusal)]

    @property
    def degraded(self) -> tuple[str, ...]:
        """JSON Pointers to the degraded values in the turn's own records."""
        return tuple(dict.fromkeys(self.turn.degraded)) if self.turn else ()

    def never_ended(self) -> bool:
        return self.turn is not None and self.turn.open

    def has_failure(self) -> bool:
        """Whether the turn, a tool call or a model call failed or never ended."""
        if self.turn is not None and self.turn.failed:
            return True
        return (
            self.never_ended()
            or any(failed_or_unfinished(call) for call in self.calls)
            or any(record.get("error") for record in self.model_calls)
        )

    def went_wrong(self) -> bool:
        return self.has_failure() or any(map(went_wrong, self.calls))

    def is_empty(self) -> bool:
        """Whether there is nothing worth showing, as with a health check or a 404."""
        if self.calls or self.model_calls or self.handoffs or self.sender:
            return False
        turn = self.turn
        if turn is None:
            return True

        crashed = bool(turn.error) or (turn.status is not None and turn.status >= 500)
        failed_in_a_test = "test" in self.context and self.has_failure()
        if crashed or failed_in_a_test:
            return False

        has_reply = turn.response is not None or "/response" in self.degraded
        return not (turn.message_from in ("app", "run") or has_reply or self.usage)

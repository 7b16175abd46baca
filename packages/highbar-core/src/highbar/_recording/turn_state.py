"""One run of a turn: its two records, and the context that tags what happens in it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Protocol

from .._encoding.encoder import Encoder
from .._guard import log_problem
from . import fields, lines
from .destination import Destination, count_lost_record
from .ids import PROCESS, next_number
from .lines import NOTHING, JsonFragment
from .usage import UsageTotals


class TurnHandle(Protocol):
    """The public `Turn`, on which the host sets these two."""

    message: Any
    response: Any


class OpenCall(Protocol):
    def abandon(self, when: str) -> None: ...


class TurnState:
    """Making one begins the turn, and writes its `turn_start`."""

    def __init__(
        self,
        handle: TurnHandle,
        destination: Destination,
        encoder: Encoder,
        context: dict[str, Any],
        outer: TurnState | None,
    ) -> None:
        self._process = PROCESS.check_for_fork()
        self.id = f"{self._process}-{next_number()}"
        self.handle = handle
        self.is_open = True
        self.context: dict[str, Any] = _merged(outer.context if outer else {}, context)
        #: The open turn that this one began in.
        self.outer: TurnState | None = None
        if outer is not None and outer.is_open:
            self.outer = outer
        #: Those of inner turns too. A dict, since it keeps their order.
        self.open_calls: dict[OpenCall, None] = {}
        self.usage = UsageTotals()
        self._destination = destination
        self._encoder = encoder
        self._tags_by_encoder: dict[Encoder, JsonFragment] = {}
        self._sink = destination.sink()
        if self._sink is not None:
            try:
                message = fields.optional(encoder, "message", handle.message)
                self._sink.append(lines.record("turn_start", message, self.tags(encoder)))
            except Exception as error:
                count_lost_record(self._sink, error)

    def tags(self, encoder: Encoder) -> JsonFragment:
        """Return the `context` and `turn_id` fields of a record made in this turn."""
        tags = self._tags_by_encoder.get(encoder)
        if tags is None:
            tags = self._tags_by_encoder[encoder] = _encode_tags(self, encoder, self.context)
        return tags

    def end(self, error: object = None, status: int | None = None) -> None:
        """Write the `turn` record, once, and only in the process that began the turn."""
        was_open, self.is_open = self.is_open, False
        if not was_open or self._process is not PROCESS.prefix:
            return
        sink = self._sink or self._destination.sink()
        try:
            for call in list(self.open_calls):
                call.abandon("when its turn ended")
            if sink is not None:
                sink.append(self._end_record(error, status))
        except Exception as failure:
            if sink is None:
                log_problem("could not end a turn", failure)
            else:
                count_lost_record(sink, failure)

    def _end_record(self, error: object, status: int | None) -> str:
        encoder = self._encoder
        return lines.record(
            "turn",
            fields.optional(encoder, "message", self.handle.message),
            fields.optional(encoder, "response", self.handle.response),
            self.usage.field(),
            fields.error(encoder, error),
            NOTHING if status is None else lines.count_field("status", status),
            self.tags(encoder),
        )


def tags_for(turn: TurnState | None, encoder: Encoder, context: Any = None) -> JsonFragment:
    """Return the `context` and `turn_id` fields of a record, which may add context of its own."""
    if context is not None:
        try:
            return _encode_tags(turn, encoder, _merged(turn.context if turn else {}, context))
        except Exception as error:
            log_problem(f"needs context as a mapping, and got {type(context).__name__}", error)
    if turn is None:
        return NOTHING
    return turn.tags(encoder)


def _encode_tags(turn: TurnState | None, encoder: Encoder, context: dict[str, Any]) -> JsonFragment:
    encoded = encoder.encode_object(context, "/context") or fields.unreadable_object("/context")
    if encoded.text == "{}":
        tags = lines.degraded(encoded.degraded)
    else:
        tags = lines.field("context", encoded)
    if turn is None:
        return tags
    return lines.join(tags, lines.text_field("turn_id", turn.id))


def _merged(context: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    return context | {key: value for key, value in changes.items() if value is not None}

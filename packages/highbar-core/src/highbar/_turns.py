"""A turn: the handling of one message, and the context that tags what happens in it."""

from __future__ import annotations

from . import _records
from ._context import SCOPE, enter, leave
from ._guard import report
from ._models import Usage
from ._records import NOTHING, PROCESS, next_number
from ._spans import lose

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from types import TracebackType
    from typing import Any

    from ._context import Blocks, Scope
    from ._destination import Destination, Sink
    from ._records import Fields
    from ._spans import Span
    from ._values import Values


class Turn:
    """One message. Get it from `hb.turn()` or `hb.current_turn`.

    `message` and `response` can be set until it ends.
    """

    def __init__(
        self, destination: Destination, values: Values, message: Any, context: dict[str, Any]
    ) -> None:
        self.message: Any = message
        self.response: Any = None
        self._destination = destination
        self._values = values
        self._own_context = context
        self._blocks: Blocks = {}
        self._first: Scope | None = None  # the block that began it, and so ends it
        self._running = False

    def __enter__(self) -> Turn:
        turn, span, _ = SCOPE.get()
        if self._running:
            enter(self._blocks, self, span)
        else:
            self._begin(turn)
            self._first = enter(self._blocks, self, span)
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        left = leave(self._blocks)
        if left is not None and left is self._first:
            self._first = None
            self._end(error)

    def _begin(self, outer: Turn | None) -> None:
        self._prefix = PROCESS.check()
        self._id = f"{self._prefix}-{next_number()}"
        inherited = outer._context if outer else {}
        self._context: dict[str, Any] = _overridden(inherited, self._own_context)
        self._outer = outer if outer is not None and outer._running and outer is not self else None
        self._open: dict[Span, None] = {}  # those of inner turns too
        self._usage = Usage()
        self._tags: dict[Values, Fields] = {}
        self._running = True
        self._sink: Sink | None = self._destination.sink()
        if self._sink is not None:
            try:
                message = _records.optional(self._values, "message", self.message)
                fields = _records.join(message, tags_of(self, self._values))
                self._sink.append(_records.line("turn_start", *fields))
            except Exception as error:
                lose(self._sink, error)

    def _end(self, error: object = None, status: int | None = None) -> None:
        running, self._running = self._running, False
        if not running or self._prefix is not PROCESS.prefix:
            return
        sink, values = self._sink or self._destination.sink(), self._values
        try:
            for span in list(self._open):
                span.abandon("when its turn ended")
            if sink is not None:
                fields = _records.join(
                    _records.optional(values, "message", self.message),
                    _records.optional(values, "response", self.response),
                    self._usage.fields(),
                    _records.failure(values, error),
                    NOTHING if status is None else (f',"status":{status:d}', ()),
                    tags_of(self, values),
                )
                sink.append(_records.line("turn", *fields))
        except Exception as failure:
            if sink is None:
                report("could not end a turn", failure)
            else:
                lose(sink, failure)


def tags_of(turn: Turn | None, values: Values, context: Any = None) -> Fields:
    """Return the `context` and `turn_id` members of a record made in `turn`."""
    if context is None:
        if turn is None:
            return NOTHING
        if (tags := turn._tags.get(values)) is None:
            tags = turn._tags[values] = _tags(turn, values, turn._context)
        return tags
    inherited = turn._context if turn else {}
    try:
        return _tags(turn, values, _overridden(inherited, context))
    except Exception as error:
        report(f"needs context as a mapping, and got {type(context).__name__}", error)
        return tags_of(turn, values)


def _tags(turn: Turn | None, values: Values, context: dict[str, Any]) -> Fields:
    text, degraded = values.fields(context, "/context") or ("{}", ("/context",))
    members = "" if text == "{}" else f',"context":{text}'
    return members + (f',"turn_id":"{turn._id}"' if turn else ""), degraded


def _overridden(context: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    return context | {key: value for key, value in changes.items() if value is not None}

"""Calls that the host or an adapter reports: `hb.record`, and the handle of `hb.start_call`."""

from __future__ import annotations

from types import CoroutineType

from . import _records
from ._claims import AdapterSpan
from ._context import SCOPE, enter, leave
from ._guard import guard, report
from ._spans import MISSING, Span, innermost, lose, outcome_of
from ._turns import tags_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from types import TracebackType
    from typing import Any

    from ._context import Blocks
    from ._destination import Sink
    from ._values import Values


class Call:
    """An open call, from `hb.start_call()`. With tracing off it works and records nothing.

    Use it as a `with` block that sets `result` or `error`, or call `end()` from any thread.
    A block whose `result` is a coroutine leaves the call open, for another block to await that.
    """

    __slots__ = ("_blocks", "_span", "error", "result")

    def __init__(self, span: AdapterSpan | None) -> None:
        self.result: Any = MISSING
        self.error: Any = None
        self._span = span
        self._blocks: Blocks = {}

    @property
    def id(self) -> str | None:
        """The `id` of its records, or None when it is not recorded."""
        return self._span.id if self._span else None

    def also_named(self, name: str, *, omit: Iterable[str] = ()) -> None:
        """Let a function that is decorated under another name be this call.

        `omit` names its parameters that the host fills in, which are not to be recorded.
        """
        if self._span is not None:
            self._span.aliases[name] = frozenset(omit)

    def end(self, result: Any = MISSING, error: Any = None, interrupted: bool = False) -> None:
        """Write the call's record. Only the first end counts."""
        if (span := self._span) is None:
            return
        try:
            result = self.result if result is MISSING else result
            error = self.error if error is None else error
            span.close(outcome_of(span.values, result, error, interrupted))
        except Exception as failure:
            lose(span.sink, failure)

    def abandon(self) -> None:
        """Record the call as unfinished and let go of it, when its end may never be reported."""
        if self._span is not None:
            with guard("record an unfinished call"):
                self._span.abandon("when its adapter lost sight of it")

    def __enter__(self) -> Call:
        if self._span is not None:
            enter(self._blocks, self._span.turn or SCOPE.get()[0], self._span)
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        leave(self._blocks)
        if type(self.result) is CoroutineType:
            self.result = MISSING
            if error is None:
                return
        self.end(error=error)


def start(
    sink: Sink,
    values: Values,
    fn: object,
    args: object,
    call_id: object,
    parent: object,
    raw_args: object,
    context: object,
) -> Call:
    turn, outer, _ = SCOPE.get()
    outer = innermost(outer)
    parent_id = outer.id if outer else None
    if isinstance(parent, Call):
        if parent._span is not None:
            parent_id, turn = parent._span.id, turn or parent._span.turn
    elif isinstance(parent, str):
        parent_id = _records.tool_name(parent)[0]
    elif parent is not None:
        report(f"needs parent as a call or its id, and got {type(parent).__name__}")
    name, named = _records.named(fn)
    named = _records.join(named, _records.call_id(call_id))
    span = AdapterSpan(sink, values, named, tags_of(turn, values, context), turn, parent_id)
    span.describe(name, named, _records.arguments(values, name, args, raw_args))
    span.start()
    return Call(span)


def record(
    sink: Sink,
    values: Values,
    fn: object,
    args: object,
    result: object,
    error: object,
    started_at: object,
    ended_at: object,
    context: dict[str, Any],
) -> None:
    turn, outer, _ = SCOPE.get()
    span = outer = innermost(outer)
    name, named = _records.named(fn)
    if isinstance(span, AdapterSpan) and span.claim(name, sink, values):
        if args is not None:
            span.correct(args, values.omitted.get(name, ()))
        if context:
            span.tags = tags_of(span.turn, span.values, context)
    else:
        head = _records.join(named, _records.arguments(values, name, args))
        tags = tags_of(turn, values, context or None)
        span = Span(sink, values, head, tags, turn, outer.id if outer else None)
    span.started = _seconds("started_at", started_at) or span.started
    span.finish(outcome_of(span.values, result, error), _seconds("ended_at", ended_at))


def _seconds(name: str, moment: Any) -> str | None:
    """Return epoch seconds or a `datetime` as a JSON number, or None for the clock to stand in."""
    if moment is None:
        return None
    with guard(f"read {name} as seconds since the epoch, and used the clock"):
        seconds = float(moment.timestamp() if hasattr(moment, "timestamp") else moment)
        if seconds - seconds != 0:
            raise ValueError(f"{seconds} is no time")
        return repr(seconds)
    return None

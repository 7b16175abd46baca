"""The records of one call: begun once, ended once, and marked unfinished if it is left open."""

from __future__ import annotations

import atexit

from . import _records
from ._context import FINDERS
from ._frameworks import is_interrupt
from ._guard import guard, report
from ._plain import quote
from ._records import NOTHING, PROCESS, degraded_member, next_number, now
from ._writer import write_lost_counts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ._destination import Sink
    from ._records import Fields
    from ._turns import Turn
    from ._values import Values

    # The `result` member, the `error` member, and whether the call was interrupted.
    Outcome = tuple[Fields, Fields, bool]


class Missing:
    """The type of a result that was never given."""

    def __repr__(self) -> str:
        return "<not given>"


MISSING: Any = Missing()

_open: dict[Span, None] = {}


class Span:
    """One call. `head` holds its name and arguments, `tags` its context and turn."""

    __slots__ = (
        "_ended",
        "_links",
        "_prefix",
        "head",
        "number",
        "sink",
        "started",
        "tags",
        "turn",
        "values",
    )

    def __init__(
        self,
        sink: Sink,
        values: Values,
        head: Fields,
        tags: Fields,
        turn: Turn | None,
        parent_id: str | None,
    ) -> None:
        self.sink = sink
        self.values = values
        self.head = head
        self.tags = tags
        self.turn = turn
        self.number = number = next_number()
        # A turn has looked at the pid already, and a fork from Python tells us itself.
        self._prefix = prefix = PROCESS.prefix if turn else PROCESS.check()
        self._links = (
            f',"id":"{prefix}-{number}"'
            if parent_id is None
            else f',"id":"{prefix}-{number}","parent_id":{quote(parent_id)}'
        )
        self._ended = False
        self.started = now()

    @property
    def id(self) -> str:
        return f"{self._prefix}-{self.number}"

    def start(self) -> None:
        """Write `tool_start`, and count as open until the end."""
        _open[self] = None
        turn = self.turn
        while turn is not None:
            turn._open[self] = None
            turn = turn._outer
        head, degraded = self.head
        tags, more = self.tags
        if degraded or more:
            tags += degraded_member(degraded + more)
        self.sink.append(
            f'{{"v":1,"type":"tool_start"{head}{self._links}{tags},"ts":{self.started}}}\n'
        )

    def returned(self, result: object) -> None:
        try:
            text, degraded = self.values.snapshot(result, "/result")
            self.write_end(f',"result":{text}', degraded)
        except Exception as error:
            lose(self.sink, error)

    def raised(self, error: BaseException) -> None:
        try:
            self.finish(outcome_of(self.values, MISSING, error))
        except Exception as failure:
            lose(self.sink, failure)

    def finish(self, outcome: Outcome, ended: str | None = None) -> None:
        """Write the `tool` record, once."""
        already, self._ended = self._ended, True
        result, error, interrupted = outcome
        if already:
            return
        if interrupted:
            self.write_end(',"interrupted":true', (), ended)
        else:
            self.write_end(result[0] + error[0], result[1] + error[1], ended)

    def abandon(self, when: str) -> None:
        """Write the call down as unfinished, once. Its real end may still follow."""
        if _open.pop(self, False) is None:
            self.write_end(f',"unfinished":true,"error":"Unfinished: still running {when}"', ())

    def write_end(self, outcome: str, degraded: tuple[str, ...], ended: str | None = None) -> None:
        """Write a `tool` record, unless this is a fork of the process that began the call."""
        if self._prefix is not PROCESS.prefix:
            return
        head, before = self.head
        tags, after = self.tags
        if before or degraded or after:
            tags += degraded_member(before + degraded + after)
        ts = now()
        self.sink.append(
            f'{{"v":1,"type":"tool"{head}{outcome},"started_at":{self.started},'
            f'"ended_at":{ended or ts}{self._links}{tags},"ts":{ts}}}\n'
        )
        _open.pop(self, None)  # last, so that a turn which ends meanwhile cannot miss the call
        turn = self.turn
        while turn is not None:
            turn._open.pop(self, None)
            turn = turn._outer


def outcome_of(values: Values, result: object, error: object, interrupted: bool = False) -> Outcome:
    if interrupted or (error is not None and is_interrupt(error)):
        return NOTHING, NOTHING, True
    failure = _records.failure(values, error)
    if result is MISSING or (result is None and failure is not NOTHING):
        return NOTHING, failure, False
    return _records.member(values, "result", result), failure, False


def innermost(span: Span | None) -> Span | None:
    """Return the latest to begin of the scope's call and those that adapters can find."""
    for find in FINDERS:
        with guard("find an adapter's open call"):
            found = find()
            if found is not None and (span is None or found.number > span.number):
                span = found
    return span


def lose(sink: Sink, error: Exception) -> None:
    """Account for a record that could not be put together."""
    sink.lose()
    report("could not make a record", error)


@atexit.register
def _at_exit() -> None:
    with guard("record what was open at exit"):
        for span in list(_open):
            span.abandon("when the interpreter exited")
        write_lost_counts()

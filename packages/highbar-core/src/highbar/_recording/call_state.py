"""The records of one call: begun once, ended once, and marked unfinished if it is left open."""

from __future__ import annotations

import atexit
from typing import TYPE_CHECKING, Any, Protocol

from .._encoding.encoder import Encoder
from .._encoding.fast_path import encode_if_plain
from .._encoding.walk import Encoded
from .._frameworks import INTERRUPTS
from .._guard import guard
from . import fields, lines
from .destination import Sink, count_lost_record
from .file import all_writers
from .lines import NOTHING, PROCESS, JsonFragment, next_number
from .secrets import QUOTED, WithheldValues, encode_result
from .turn_state import TurnState, count_and_tag


class NotGiven:
    """The type of a result that was never given, which is not the same as a result of None."""

    def __repr__(self) -> str:
        return "<not given>"


NOT_GIVEN: Any = NotGiven()


class Outcome:
    """How a call ended."""

    def __init__(
        self,
        result: JsonFragment = NOTHING,
        error: JsonFragment = NOTHING,
        interrupted: bool = False,
    ) -> None:
        self.result = result
        self.error = error
        self.interrupted = interrupted


if TYPE_CHECKING:

    class Joined(Protocol):
        """An inner adapter's view of the same call."""

        def was_interrupted(self) -> bool: ...

        def end_outer(self, outcome: Outcome, ended_at: str | None) -> None: ...

        def merge_into_head(self, head: JsonFragment) -> JsonFragment: ...


_open_calls: dict[CallState, bool] = {}


class CallState:
    """One call. `head` holds its name and arguments, `tags` its context and turn."""

    __slots__ = (
        "_has_ended",
        "_ids",
        "_process",
        "encoder",
        "head",
        "joined",
        "number",
        "sink",
        "started_at",
        "tags",
        "turn",
        "withheld",
    )

    def __init__(
        self,
        sink: Sink,
        encoder: Encoder,
        head: JsonFragment,
        tags: JsonFragment,
        turn: TurnState | None,
        parent_id: str | None,
    ) -> None:
        self.sink = sink
        self.encoder = encoder
        self.head = head
        self.tags = tags
        self.turn = turn
        if turn is None:
            PROCESS.check_for_fork()  # a turn has done so when it began
        self._process = PROCESS.prefix
        #: Tells which of two calls began later.
        self.number = next_number()
        self._ids = lines.call_ids(self._process, self.number, parent_id)
        self._has_ended = False
        self.joined: Joined | None = None
        #: Its redacted or omitted arguments, with an entry for each adapter or decorator.
        self.withheld: tuple[WithheldValues, ...] = ()
        if head.secrets:
            self.withheld = fields.withheld_from(head)
        self.started_at = lines.timestamp()

    @property
    def id(self) -> str:
        return f"{self._process}-{self.number}"

    def is_open(self) -> bool:
        """Whether this process has begun the call, and written no end of it."""
        return self in _open_calls and self._process is PROCESS.prefix

    def start(self) -> None:
        """Write `tool_start`, and count as open until the end."""
        _open_calls[self] = True
        turn = self.turn
        while turn is not None:
            turn.open_calls[self] = None
            turn = turn.outer
        tags = count_and_tag(self.tags, self.turn, self.sink)
        self.sink.append(lines.call_start(self.head, self._ids, tags, self.started_at))

    def returned(self, result: object) -> None:
        try:
            encoder, text = self.encoder, None
            may_quote_a_secret = self.withheld or (QUOTED and QUOTED[-1][0] > self.number)
            if not may_quote_a_secret and self.joined is None:
                text = encode_if_plain(result, encoder.max_bytes, encoder.keys)
            if text is None:
                self.finish(self.outcome(result, None))
            else:
                tags = count_and_tag(self.tags, self.turn, self.sink)
                self._append_end(
                    lines.call_return(self.head, text, self._ids, tags, self.started_at)
                )
        except Exception as error:
            count_lost_record(self.sink, error)

    def raised(self, error: BaseException) -> None:
        try:
            self.finish(self.outcome(NOT_GIVEN, error))
        except Exception as failure:
            count_lost_record(self.sink, failure)

    def outcome(self, result: object, error: object, interrupted: bool = False) -> Outcome:
        if interrupted or (error is not None and type(error) in INTERRUPTS):
            return Outcome(interrupted=True)
        error_field = NOTHING
        if error is not None:
            since = self.turn.number if self.turn else self.number
            withheld = self.withheld + fields.withheld_from(self.tags)
            error_field = fields.error(self.encoder, error, since, withheld)
        has_failed = error_field is not NOTHING
        if result is NOT_GIVEN or (result is None and has_failed):
            return Outcome(error=error_field)
        encoded = self.encode_result(result, "/result", self.encoder.max_bytes, has_failed)
        return Outcome(lines.field("result", encoded), error_field)

    def encode_result(
        self, result: object, pointer: str, max_bytes: int, has_failed: bool = False
    ) -> Encoded:
        return encode_result(
            self.encoder, result, pointer, max_bytes, self.number, self.withheld, has_failed
        )

    def finish(self, outcome: Outcome, ended_at: str | None = None) -> None:
        """Write the `tool` record, once."""
        had_ended, self._has_ended = self._has_ended, True
        if had_ended:
            return
        if self.joined is None:
            self.write_outcome(outcome, ended_at)
        else:
            self.joined.end_outer(outcome, ended_at)

    def write_outcome(self, outcome: Outcome, ended_at: str | None) -> None:
        if outcome.interrupted:
            self._write_end(lines.flag("interrupted"), ended_at)
        else:
            self._write_end(lines.join(outcome.result, outcome.error), ended_at)

    def abandon(self, when: str) -> None:
        """Write the call down as unfinished, once. Its real end may still follow."""
        if _open_calls.pop(self, False):
            error = lines.text_field("error", f"Unfinished: still running {when}")
            self._write_end(lines.join(lines.flag("unfinished"), error))

    def _write_end(self, outcome: JsonFragment, ended_at: str | None = None) -> None:
        outcome = lines.join(outcome, lines.call_times(self.started_at, ended_at))
        tags = count_and_tag(self.tags, self.turn, self.sink)
        head = self.head
        if self.joined is not None:
            head = self.joined.merge_into_head(head)
        self._append_end(lines.call_end(head, outcome, self._ids, tags))

    def _append_end(self, line: str) -> None:
        """Write a `tool` record, unless this is a fork of the process that began the call."""
        if self._process is not PROCESS.prefix:
            return
        self.sink.append(line)
        _open_calls.pop(self, None)  # last, so that a turn which ends meanwhile cannot miss it
        turn = self.turn
        while turn is not None:
            turn.open_calls.pop(self, None)
            turn = turn.outer


@atexit.register
def _at_exit() -> None:
    with guard("record what was open at exit"):
        for call in list(_open_calls):
            call.abandon("when the interpreter exited")
        for writer in all_writers():
            writer.write_lost_count()

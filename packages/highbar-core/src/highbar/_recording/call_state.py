"""The records of one call: begun once, ended once, and marked unfinished if it is left open."""

from __future__ import annotations

import atexit
from typing import Any

from .._encoding.encoder import Encoder
from .._encoding.fast_path import encode_if_plain
from .._encoding.json_text import structured
from .._encoding.walk import Encoded
from .._frameworks import COMMANDS, INTERRUPTS
from .._guard import describe_error, guard
from .._refused import note_passage_through_a_tool
from . import fields, lines
from .destination import Sink, count_lost_record
from .file import all_writers
from .layers import (
    Ending,
    UsersFunction,
    View,
    choose_endings,
    have_the_same_arguments,
    merge_heads,
)
from .lines import NOTHING, PROCESS, JsonFragment, next_number
from .secrets import QUOTED, WithheldValues, encode_result
from .turn_state import OPEN_RUNS, TurnState, count_and_tag


class NotGiven:
    """The type of a result that was never given, which is not the same as a result of None."""

    def __repr__(self) -> str:
        return "<not given>"


NOT_GIVEN: Any = NotGiven()
#: The ending of a layer that has no outcome to add, or whose record is already written.
_SILENT = Ending()

#: The calls that have a `tool_start` and no end. A dict, since it keeps their order.
OPEN_CALLS: dict[CallState, bool] = {}


class CallState:
    """One call as one *layer* sees it, such as an adapter or `@hb.tool`.

    `head` holds the name and arguments as JSON, and `tags` the context and turn. Most calls have
    one layer. Several are linked by `outer` and `inner`, and the `layers` module merges them.
    """

    __slots__ = (
        *("_ids", "_is_written", "_process", "call_id", "encoder", "ending", "expected_run"),
        *("head", "inner", "number", "outer", "sink", "started_at", "tags", "turn", "view"),
        "withheld",
    )

    def __init__(
        self,
        sink: Sink,
        encoder: Encoder,
        view: View,
        head: JsonFragment,
        tags: JsonFragment,
        turn: TurnState | None,
        parent_id: str | None,
    ) -> None:
        self.sink = sink
        self.encoder = encoder
        self.view = view
        self.head = head
        self.tags = tags
        self.turn = turn
        if turn is None:
            PROCESS.check_for_fork()  # in a turn, this was checked when the turn began
        self._process = PROCESS.prefix
        #: Tells which of two calls began later.
        self.number = next_number()
        self._ids = lines.call_ids(self._process, self.number, parent_id)
        self.outer: CallState | None = None
        self.inner: CallState | None = None
        self.ending: Ending | None = None
        self._is_written = False
        #: The model's id for its request.
        self.call_id: object = None
        #: In a test, the `ExpectedRun` that tells this call's run of the function from a bypass.
        self.expected_run: Any = None
        #: Its redacted or omitted arguments, with an entry for each layer.
        self.withheld: tuple[WithheldValues, ...] = ()
        if head.secrets:
            self.withheld = fields.withheld_from(head)
        self.started_at = lines.timestamp()

    @property
    def id(self) -> str:
        return f"{self._process}-{self.number}" if self.outer is None else self.outer.id

    def layers(self) -> list[CallState]:
        """Return all layers of this call, the outermost first."""
        layers = [self]
        while (outer := layers[0].outer) is not None:
            layers.insert(0, outer)
        while (inner := layers[-1].inner) is not None:
            layers.append(inner)
        return layers

    def start(self) -> None:
        """Write `tool_start`, and count as open until the end."""
        OPEN_CALLS[self] = True
        turn = self.turn
        while turn is not None:
            turn.open_calls[self] = None
            turn = turn.outer
        tags = count_and_tag(self.tags, self.turn, self.sink)
        self.sink.append(lines.call_start(self.head, self._ids, tags, self.started_at))

    def read_head(self) -> JsonFragment:
        return self.head

    def merged_head(self) -> JsonFragment:
        """Return the name and arguments merged from all layers. Call it on the outermost."""
        inner = self.inner
        if inner is None or (inner.head is self.head and inner.inner is None):
            return self.read_head()
        return merge_heads([(x.view, x.read_head()) for x in self.layers()], self.encoder)

    # For `hb.enforce`, which holds a call's records back until the rules have judged the call.

    @property
    def ids(self) -> JsonFragment:
        return JsonFragment(self._ids)

    def start_line(self, head: JsonFragment, time: str) -> str:
        return lines.call_start(head, self._ids, self.tags, time)

    def postpone_start(self, time: str) -> None:
        if self not in OPEN_CALLS:
            self.started_at = time

    def write_request(self) -> None:
        """Write the `tool_start` that was held back, if this is the outermost layer."""
        if self.outer is None and self.ending is None and self not in OPEN_CALLS:
            self.start()

    def answered_pauses(self) -> tuple[type[BaseException], ...]:
        """Return the pause exceptions that count as a yes: a human has approved this call."""
        return tuple(kind for each in self.layers() for kind in getattr(each, "answered", ()))

    def withdraw(self) -> bool:
        """End all layers with no `tool` record. Return whether the start has been written."""
        for layer in self.layers():
            layer.ending, layer.inner = _SILENT, None
        self._is_written, has_begun = True, self in OPEN_CALLS
        self._forget()
        return has_begun

    def take_back(self) -> None:
        """Withdraw the call from the trace and the rules' history, unless a layer has ended."""
        layers = self.layers()
        if any(layer.ending is not None for layer in layers):
            return
        root, head = layers[0], layers[0].merged_head()
        for gate in filter(None, {layer.sink.gate for layer in layers}):
            gate.on_withdrawal(root)
        if root.withdraw():
            tags = count_and_tag(root.tags, root.turn, root.sink)
            root.sink.append(lines.record("refused", head, lines.flag("paused"), root.ids, tags))
        root.end_served_turn()

    def end_served_turn(self) -> None:
        pass

    def is_waiting_for(self, view: View) -> bool:
        """Whether this layer is an unwritten request that waits for `view`'s arguments."""
        return False

    def join(self, outer: CallState, is_held_back: bool = False) -> bool:
        """Become a layer of the call around this one, if that is the same call."""
        if not self._is_the_same_as(outer):
            return False
        encoder, withheld = outer.encoder.combined_with(self.encoder), self.withheld
        outer.before_joining(self, is_held_back)
        self.outer, outer.inner = outer, self
        if withheld or outer.withheld or self.encoder is not outer.encoder:
            withheld = outer.withheld + withheld
            for layer in self.layers():
                layer.encoder, layer.withheld = encoder, withheld
        return True

    def before_joining(self, inner: CallState, is_held_back: bool) -> None:
        pass

    def _is_the_same_as(self, outer: CallState) -> bool:
        view = self.view
        if view.name not in outer.view.names or outer.sink.path != self.sink.path:
            return False
        if outer.ending is not None or outer._process is not PROCESS.prefix:
            return False
        earlier = outer.inner
        if earlier is not None and not (earlier.ending and earlier.ending.interrupted):
            return False  # an inner layer is replaced only when it is resumed after a pause
        has_ids = self.call_id is not None and outer.call_id is not None
        if has_ids and self.call_id != outer.call_id:
            return False
        if view.source is UsersFunction:
            return outer.view.source is not UsersFunction
        if not outer.view.is_exact and (view.is_exact or has_ids or outer.is_waiting_for(view)):
            return True
        sources = [layer.view.source for layer in outer.layers() if layer.ending is None]
        if view.source is not None and view.source in sources:
            return False
        return have_the_same_arguments(self.read_head(), outer.read_head())

    def returned(self, result: object, is_unwrapped: bool = False) -> None:
        """Do as `end` does, in half the time for a plain result."""
        encoder, text = self.encoder, None
        if self.ending is not None:
            return
        try:
            if not (self.withheld or (QUOTED and QUOTED[-1][0] > self.number)):
                text = encode_if_plain(result, encoder.max_bytes, encoder.keys)
            if text is None:
                is_under_adapter = self.outer and self.outer.view.source is not self.view.source
                if is_under_adapter and type(result) in COMMANDS:
                    result = NOT_GIVEN  # the adapter finds the tool's reply in it
                self.end(result, None, False, is_unwrapped)
            elif not (self.outer or self.inner or self.view.error_test or self.sink.gate):
                self.ending = _SILENT
                tags = count_and_tag(self.tags, self.turn, self.sink)
                self._append_end(
                    lines.call_return(self.head, text, self._ids, tags, self.started_at)
                )
            else:
                ending = Ending(lines.field("result", Encoded(text)))
                ending.is_unwrapped, ending.kept = is_unwrapped, [result]
                self.finish(ending)
        except Exception as error:
            count_lost_record(self.sink, error)

    def end(
        self, result: object, error: object, interrupted: bool = False, is_unwrapped: bool = False
    ) -> None:
        """Take this layer's outcome. Only its first counts."""
        try:
            if result is NOT_GIVEN and error is None and not interrupted:
                self.finish(_SILENT)
            elif self.ending is None:
                ending = self.encode_ending(result, error, interrupted)
                ending.is_unwrapped = is_unwrapped
                self.finish(ending)
        except Exception as failure:
            count_lost_record(self.sink, failure)

    def encode_ending(self, result: object, error: object, interrupted: bool = False) -> Ending:
        if interrupted or (error is not None and type(error) in INTERRUPTS):
            return Ending(interrupted=True)
        ending = Ending()
        if error is not None:
            ending.error = self._error_field(error)
            is_an_exit = isinstance(error, BaseException) and not isinstance(error, Exception)
            ending.is_cancellation = is_an_exit or type(error).__name__ == "CancelledError"
            note_passage_through_a_tool(error)
        has_failed = ending.error is not NOTHING
        if result is not NOT_GIVEN and not (result is None and has_failed):
            encoded = self.encode_result(result, "/result", self.encoder.max_bytes, has_failed)
            ending.result, ending.kept = lines.field("result", encoded), [result]
        return ending

    def encode_result(
        self, result: object, pointer: str, max_bytes: int, has_failed: bool = False
    ) -> Encoded:
        return encode_result(
            self.encoder, result, pointer, max_bytes, self.number, self.withheld, has_failed
        )

    def finish(self, ending: Ending) -> None:
        """Take this layer's ending, once. The `tool` record is written when all have ended."""
        had_ended, self.ending = self.ending, self.ending or ending
        if had_ended:
            return
        inner = self.inner
        while inner is not None and inner.ending is not None:
            inner = inner.inner
        if inner is not None and ending is not _SILENT:
            ending.is_early = True
        if self.outer is not None and self.outer.ending is None:
            return
        layers = self.layers()
        if all(layer.ending is not None for layer in layers):
            layers[0]._write_ending(layers)
        elif self.outer is None:
            self.abandon("when its caller stopped waiting")

    def _write_ending(self, layers: list[CallState]) -> None:
        was_written, self._is_written = self._is_written, True
        if was_written:  # two layers have ended at once, in different threads
            return
        endings = [(x.view, x.ending) for x in layers if x.ending and x.ending is not _SILENT]
        chosen, failure = choose_endings(endings or [(self.view, _SILENT)])
        result = chosen.result
        if failure is None and result is not NOTHING:
            failure = self._failure_in(chosen, layers)
        if failure is not None and failure is not chosen:
            # The result was encoded before anyone knew that it reports a failure.
            value = lines.parse(result)["result"]
            scrubbed = self.encode_result(value, "/result", self.encoder.max_bytes, True)
            pointers = tuple(dict.fromkeys(result.degraded + scrubbed.degraded))
            result = lines.field("result", Encoded(scrubbed.text, pointers))
        outcome = result if failure is None else lines.join(result, failure.error)
        if chosen.interrupted:
            outcome = lines.flag("interrupted")
        was_cancelled = any(ending.is_cancellation for _, ending in endings)
        self._write_end(outcome, chosen.ended_at, was_cancelled)
        for layer in layers:
            layer.inner = None  # so that no reference cycle keeps the values in memory
        for _, ending in endings:
            ending.kept = ()

    def _failure_in(self, ending: Ending, layers: list[CallState]) -> Ending | None:
        """Ask `is_error` about a result."""
        tests = [each.view.error_test for each in reversed(layers) if each.view.error_test]
        if not tests:
            return None
        recorded = lines.parse(ending.result)["result"]
        try:
            result = structured(ending.kept[0]) if ending.kept else recorded
            if not min(tests, key=lambda test: test.rank).finds_a_failure(result):
                return None
        except Exception as error:
            # The error is for readers that do not know the flag, so that they see no success.
            problem = f"is_error could not judge the result: {describe_error(error)}"
            return Ending(error=lines.join(self._error_field(problem), lines.flag("unjudged")))
        return Ending(error=self._error_field(recorded or True))  # an empty error means success

    def _error_field(self, error: object) -> JsonFragment:
        since = self.turn.number if self.turn else self.number
        withheld = self.withheld + fields.withheld_from(self.tags)
        return fields.error(self.encoder, error, since, withheld)

    def abandon(self, when: str) -> None:
        """Write the call down as unfinished, once. Its real end may still follow."""
        if self.outer is not None:
            self.outer.abandon(when)
            return
        innermost = self.layers()[-1]
        if self.ending is None and innermost.view.is_exact and innermost.ending is not None:
            for layer in reversed(self.layers()):  # the function has ended, unknown to an adapter
                layer.finish(_SILENT)
        elif OPEN_CALLS.pop(self, False):
            error = lines.text_field("error", f"Unfinished: still running {when}")
            self._write_end(lines.join(lines.flag("unfinished"), error))

    def _write_end(
        self, outcome: JsonFragment, ended_at: str | None = None, was_cancelled: bool = False
    ) -> None:
        head = self.merged_head()
        for gate in filter(None, {layer.sink.gate for layer in self.layers()}):
            with guard("add a call's end to the history"):
                line = lines.call_end(
                    head, outcome, self._ids, self.tags, self.started_at, ended_at
                )
                gate.on_end(self, line, was_cancelled)
        tags = count_and_tag(self.tags, self.turn, self.sink)
        self._append_end(lines.call_end(head, outcome, self._ids, tags, self.started_at, ended_at))

    def _append_end(self, line: str) -> None:
        """Write a `tool` record, unless this is a fork of the process that began the call."""
        if self._process is not PROCESS.prefix:
            return
        self.sink.append(line)
        self._forget()  # last, so that a turn which ends meanwhile cannot miss it

    def _forget(self) -> None:
        OPEN_CALLS.pop(self, None)
        turn = self.turn
        while turn is not None:
            turn.open_calls.pop(self, None)
            turn = turn.outer


@atexit.register
def _at_exit() -> None:
    with guard("record what was open at exit"):
        for call in list(OPEN_CALLS):
            call.abandon("when the interpreter exited")
        for run in list(OPEN_RUNS.values()):
            run.end()
        for writer in all_writers():
            writer.write_lost_count()

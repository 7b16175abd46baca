"""An adapter's call, and how it counts only once when something else sees it too.

The other may be the tool's own decorator (`AdapterCall`), an adapter around this one
(`JoinedCall`), or a client in another process (`ServedCall`).
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from .._encoding.encoder import Encoder
from .._encoding.walk import Encoded
from .._frameworks import COMMANDS
from . import fields, lines
from .call_state import NOT_GIVEN, CallState, Outcome
from .destination import Sink, count_lost_record
from .lines import NOTHING, PROCESS, JsonFragment
from .turn_state import TurnState

_MAX_LINK_PART_LENGTH = 500


class _InnerEnd:
    def __init__(self, outcome: Outcome, ended_at: str | None) -> None:
        self.outcome = outcome
        self.ended_at = ended_at


class AdapterCall(CallState):
    """A call that an adapter or a funnel began with `hb.start_call`.

    A decorated function or an `hb.record` that runs directly inside it may *claim* it. The
    record then waits for both: the inner one has the exact values, and the adapter has the
    verdict. `returned`, `raised` and `finish` are the inner one's; `close` is the adapter's.
    """

    __slots__ = (
        "_adapter_args",
        "_claimed_as",
        "_inner_end",
        "_is_closed",
        "_name",
        "_name_fields",
        "aliases",
    )

    def __init__(
        self,
        sink: Sink,
        encoder: Encoder,
        name: str,
        name_fields: JsonFragment,
        args: JsonFragment,
        tags: JsonFragment,
        turn: TurnState | None,
        parent_id: str | None,
    ) -> None:
        super().__init__(sink, encoder, lines.join(name_fields, args), tags, turn, parent_id)
        self._name = name
        self._name_fields = name_fields
        self._adapter_args = args
        self._claimed_as: str | None = None
        self._inner_end: _InnerEnd | None = None
        self._is_closed = False
        #: The names that may claim the call, each with the parameters that it must leave out.
        self.aliases: dict[str, frozenset[str]] = {name: frozenset()}

    def claim(self, name: str, sink: Sink, encoder: Encoder) -> bool:
        """Let a function of this name be this call, if it can. Return whether it is."""
        if name not in self.aliases or sink.path != self.sink.path:
            return False
        if self._is_closed or self._process is not PROCESS.prefix:
            return False
        if self._claimed_as is not None:
            return False
        self._claimed_as = name
        self.encoder = self.encoder.combined_with(encoder)
        if name != self._name:
            self._name_fields = lines.join(self._name_fields, lines.text_field("alias", name))
        return True

    def is_claimed(self) -> bool:
        return self._claimed_as is not None

    def mark_as_stubbed(self) -> None:
        """For a stub under the inner function's name. Call `replace_arguments` next."""
        if "stubbed" not in lines.parse(self._name_fields):
            self._name_fields = lines.join(self._name_fields, lines.flag("stubbed"))

    def replace_arguments(
        self, args: Any, hidden: Collection[str], degraded: tuple[str, ...] = ()
    ) -> None:
        """Take the inner arguments, and keep those of the adapter that have another name.

        A test may ask about either name. `hidden` are the inner function's unrecorded parameters.
        """
        if isinstance(args, dict):
            adapter_args = lines.parse(self._adapter_args)["args"]
            kept = {}
            if "/args" not in degraded:
                for name, value in adapter_args.items():
                    if name not in args and name not in hidden:
                        kept[name] = value
            withheld = self.aliases[self._claimed_as or self._name].union(hidden)
            degraded += self._degraded_among(kept)
            if self._claimed_as != self._name:
                # Under this name, no declaration tells a reader that these are never recorded.
                degraded += self._degraded_among(hidden)
                degraded += fields.argument_pointers(adapter_args.keys() & hidden)
            degraded += fields.argument_pointers(withheld.intersection(args))
            args = {name: value for name, value in args.items() if name not in withheld} | kept
        encoded = fields.arguments(self.encoder, self._name, args)
        self.withheld += fields.withheld_from(encoded)
        pointers = tuple(dict.fromkeys(encoded.degraded + degraded))
        self.head = lines.join(self._name_fields, JsonFragment(encoded.text, pointers))

    def _degraded_among(self, names: Collection[str]) -> tuple[str, ...]:
        """Return the pointers that lie in these arguments of the adapter's."""
        prefixes = tuple(f"{pointer}/" for pointer in fields.argument_pointers(names))
        return tuple(p for p in self._adapter_args.degraded if f"{p}/".startswith(prefixes))

    def returned(self, result: object) -> None:
        try:
            if type(result) in COMMANDS:
                result = NOT_GIVEN  # the adapter finds the tool's reply in it
            self.finish(self.outcome(result, None))
        except Exception as error:
            count_lost_record(self.sink, error)

    def finish(self, outcome: Outcome, ended_at: str | None = None) -> None:
        """Take the inner outcome. If the adapter has stopped waiting, write it at once."""
        self._inner_end = _InnerEnd(outcome, ended_at)
        if self._is_closed:
            super().finish(outcome, ended_at)

    def close(self, outcome: Outcome) -> None:
        """Take the adapter's outcome."""
        if self._is_closed:
            return
        self._is_closed = True
        if self._claimed_as is None:
            super().finish(outcome)
        elif self._inner_end is None:
            super().abandon("when its caller stopped waiting")
        else:
            outcome = _filled_in(self._inner_end.outcome, outcome)
            if outcome.error is not NOTHING and outcome.result is not NOTHING:
                # The inner result was encoded before anyone knew that it reports a failure.
                result = lines.parse(outcome.result)["result"]
                scrubbed = self.encode_result(result, "/result", self.encoder.max_bytes, True)
                pointers = tuple(dict.fromkeys(outcome.result.degraded + scrubbed.degraded))
                outcome.result = lines.field("result", Encoded(scrubbed.text, pointers))
            super().finish(outcome, self._inner_end.ended_at)

    def abandon(self, when: str) -> None:
        if self._inner_end is None:
            super().abandon(when)
        else:
            super().finish(self._inner_end.outcome, self._inner_end.ended_at)


def _filled_in(inner: Outcome, adapters: Outcome) -> Outcome:
    """The inner values win, and the adapter's fill in what the inner function did not give."""
    result, error = inner.result, inner.error
    if result is NOTHING and error is NOTHING:
        result = adapters.result
    if error is NOTHING:
        error = adapters.error
    return Outcome(result, error, inner.interrupted or adapters.interrupted)


class JoinedCall(AdapterCall):
    """An inner adapter's call. Once it has joined the call around it, that one writes for both.

    It stays a call of its own in the scope, so that a decorator or a third adapter can join it in
    turn, while a second call beside it cannot.
    """

    __slots__ = ("_outcome", "_outer", "_outer_is_decorated", "_outer_outcome")

    def join(self, outer: CallState) -> bool:
        """Become `outer`, if that is the same call. Otherwise this call is of no further use."""
        if outer.sink.path != self.sink.path or not outer.is_open():
            return False
        if outer.joined is not None and not outer.joined.was_interrupted():
            return False
        if not self._is_same_call(outer):
            return False
        self._outer = outer
        self._outer_is_decorated = not isinstance(outer, AdapterCall) or outer.is_claimed()
        self._outcome: Outcome | None = None
        #: The outer call's outcome, if that came first.
        self._outer_outcome: Outcome | None = None
        self.encoder = outer.encoder = outer.encoder.combined_with(self.encoder)
        self.withheld = outer.withheld = outer.withheld + self.withheld
        outer.joined = self
        return True

    def _is_same_call(self, outer: CallState) -> bool:
        ours, theirs = lines.parse(self.head), lines.parse(outer.head)
        name = ours["fn"]
        if name != theirs["fn"]:
            if not (isinstance(outer, AdapterCall) and name in outer.aliases):
                return False
            if theirs.get("alias", name) != name:  # a record has room for only two names
                return False
        # One record could hold only one of two values, and a guardrail may be about either.
        return all(theirs["args"].get(key, value) == value for key, value in ours["args"].items())

    @property
    def id(self) -> str:
        return self._outer.id

    def is_open(self) -> bool:
        return self._outcome is None and self._outer.is_open()

    def was_interrupted(self) -> bool:
        return self._outcome is not None and self._outcome.interrupted

    def write_outcome(self, outcome: Outcome, ended_at: str | None) -> None:
        self._outcome = outcome
        if self._outer_outcome is not None:
            self._outer.write_outcome(self._combined(outcome, self._outer_outcome), ended_at)

    def end_outer(self, outcome: Outcome, ended_at: str | None) -> None:
        """Take the outer call's outcome. A success has to wait for this call's."""
        if self._outcome is not None:
            self._outer.write_outcome(self._combined(self._outcome, outcome), ended_at)
        elif outcome.error is not NOTHING:
            self._outer.write_outcome(outcome, ended_at)
        else:
            self._outer_outcome = outcome
            CallState.abandon(self._outer, "when its caller stopped waiting")

    def _combined(self, inner: Outcome, outer: Outcome) -> Outcome:
        """A failure wins, then a pause, then a decorated function's result, then the inner one."""
        for outcome in (inner, outer):
            if outcome.error is not NOTHING:
                return outcome
        if inner.interrupted or outer.interrupted:
            return Outcome(interrupted=True)
        if self._outer_is_decorated or inner.result is NOTHING:
            return outer
        return inner

    def merge_into_head(self, head: JsonFragment) -> JsonFragment:
        """Return the outer call's name and arguments, with what only this call knows of them."""
        own_head = self.head
        if self.joined is not None:
            own_head = self.joined.merge_into_head(own_head)
        ours, theirs = lines.parse(own_head), lines.parse(head)
        left_out: frozenset[str] = frozenset()
        if isinstance(self._outer, AdapterCall):
            left_out = self._outer.aliases.get(ours["fn"], left_out)
        args = {key: value for key, value in ours["args"].items() if key not in left_out}
        merged = ours | theirs | {"args": theirs["args"] | args}
        if ours["fn"] != theirs["fn"]:
            merged["alias"] = ours["fn"]
        pointers = head.degraded + own_head.degraded
        pointers += fields.argument_pointers(left_out.intersection(ours["args"]))
        return lines.from_parsed(merged, tuple(dict.fromkeys(pointers)))


class ServedCall(AdapterCall):
    """A call that a client in another process records too. A reader of both counts it once.

    It has a turn of its own, which gives the client's tag to all that the tool does.
    """

    __slots__ = ()

    def close(self, outcome: Outcome) -> None:
        try:
            super().close(outcome)
        finally:
            if self.turn is not None:
                self.turn.end()


def make_link(call: CallState) -> dict[str, Any]:
    link: dict[str, Any] = {"id": call.id}
    if call.turn is not None and not {"/context", "/context/test"} & set(call.tags.degraded):
        link["test"] = call.turn.context.get("test")
    return read_link(link)


def read_link(link: Mapping[str, Any]) -> dict[str, Any]:
    """Return the usable parts of a link. Any client may have written it."""
    usable = {}
    for key, types in (("id", (str,)), ("test", (str, int))):
        value = link.get(key)
        if type(value) not in types:
            continue
        text = str(value)
        if 0 < len(text) <= _MAX_LINK_PART_LENGTH and text.isprintable():
            usable[key] = value
    return usable

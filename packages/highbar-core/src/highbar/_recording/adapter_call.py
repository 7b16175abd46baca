"""One record for a call that both an adapter and the tool's own decorator see."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from .._encoding.encoder import Encoder
from .._frameworks import COMMANDS
from . import fields, lines
from .call_state import NOT_GIVEN, CallState, Outcome
from .destination import Sink, count_lost_record
from .ids import PROCESS
from .lines import NOTHING, JsonFragment
from .turn_state import TurnState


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
            outcome = _combined(self._inner_end.outcome, outcome)
            if outcome.error is not NOTHING and outcome.result is not NOTHING:
                # The inner result was encoded before anyone knew that it reports a failure.
                scrubbed = self._result_of_failure(lines.parse(outcome.result)["result"])
                if scrubbed.degraded:
                    outcome.result = JsonFragment(scrubbed.text, ("/result",))
            super().finish(outcome, self._inner_end.ended_at)

    def abandon(self, when: str) -> None:
        if self._inner_end is None:
            super().abandon(when)
        else:
            super().finish(self._inner_end.outcome, self._inner_end.ended_at)


def _combined(inner: Outcome, adapters: Outcome) -> Outcome:
    """The inner values win, and the adapter's fill in what the inner function did not give."""
    result, error = inner.result, inner.error
    if result is NOTHING and error is NOTHING:
        result = adapters.result
    if error is NOTHING:
        error = adapters.error
    return Outcome(result, error, inner.interrupted or adapters.interrupted)

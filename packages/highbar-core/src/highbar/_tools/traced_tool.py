"""Beginning a call of a decorated function."""

from __future__ import annotations

from typing import Any

from .._encoding.converters import Withheld
from .._encoding.encoder import Encoder
from .._encoding.fast_path import encode_if_plain
from .._recording import fields, lines
from .._recording.adapter_call import AdapterCall
from .._recording.call_state import CallState
from .._recording.destination import Destination, count_lost_record
from .._recording.lines import NOTHING
from .._recording.quoted_secrets import WithheldValues
from .._recording.scope import CALL_FINDERS, SCOPE, innermost_call
from .parameters import ToolParameters


class TracedTool:
    """What is the same for every call of one decorated function."""

    def __init__(
        self, parameters: ToolParameters, destination: Destination, encoder: Encoder
    ) -> None:
        self._parameters = parameters
        self._destination = destination
        self._encoder = encoder
        self.name = fields.tool_name(parameters.name).text
        self._name_field = lines.text_field("fn", self.name)
        # With no list of parameters, a reader would take an omitted argument for one that was
        # never passed. So there each record marks it.
        self._always_degraded: tuple[str, ...] = ()
        if parameters.var_keyword in parameters.omitted:
            self._always_degraded = ("/args",)
        elif parameters.recorded is None:
            self._always_degraded = fields.argument_pointers(parameters.omitted)

    def begin(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], is_stubbed: bool = False
    ) -> CallState | None:
        """Record that a call begins. Return None if nothing is recording."""
        sink = self._destination.sink()
        if sink is None:
            return None
        try:
            encoder = self._encoder
            parameters, degraded = self._parameters, self._always_degraded
            try:
                if parameters.var_keyword is None:
                    bound = parameters.compiled_binder(*args, **kwargs)
                else:
                    bound = parameters.bind(args, kwargs)
            except TypeError:
                bound, degraded = self._name_wrong_arguments(args, kwargs)
            scope = SCOPE.get()
            outer = innermost_call(scope) if CALL_FINDERS else scope.call
            if outer and isinstance(outer, AdapterCall) and outer.claim(self.name, sink, encoder):
                if is_stubbed:
                    outer.mark_as_stubbed()
                outer.replace_arguments(bound, parameters.hidden, degraded)
                outer.withheld += self._withheld(outer, bound, args, kwargs)
                return outer
            text = encode_if_plain(bound, encoder.max_plain_bytes)
            if text is None:
                encoded = encoder.encode_object(bound, "/args") or fields.unreadable_object("/args")
                text, degraded = encoded.text, degraded + encoded.degraded
            head = lines.call_head(self._name_field, text, degraded)
            if is_stubbed:
                head = lines.join(head, lines.flag("stubbed"))
            turn = scope.turn
            tags = turn.tags(encoder) if turn else NOTHING
            call = CallState(sink, encoder, head, tags, turn, outer.id if outer else None)
            if degraded or parameters.omitted:
                call.withheld = self._withheld(call, bound, args, kwargs)
            call.start()
        except Exception as error:
            count_lost_record(sink, error)
            return None
        return call

    def arguments_for_stub(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Return the recorded arguments by name. Raise `TypeError` where the function would."""
        if self._parameters.is_wrapped and not self._parameters.fits(args, kwargs):
            return self._parameters.as_passed(args, kwargs)  # another decorator may add the rest
        return self._parameters.bind(args, kwargs)

    def _withheld(
        self, call: CallState, bound: dict[str, Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[WithheldValues, ...]:
        parameters = self._parameters
        if not (parameters.omitted or call.encoder.redacted.keys):
            return ()
        omitted = parameters.omitted_values(args, kwargs)
        if parameters.is_wrapped and not parameters.fits(args, kwargs):
            omitted += args  # any of them may be the one
        return (WithheldValues(call.encoder, bound, omitted),)

    def _name_wrong_arguments(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[dict[str, Any], tuple[str, ...]]:
        """Return arguments that do not fit the signature by name, and what of them is degraded."""
        parameters = self._parameters
        if not (args and parameters.is_wrapped):
            bound = parameters.as_passed(args, kwargs)
            if "*args" in bound and self._encoder.redacted.keys:  # it may be a redacted keyword's
                bound["*args"] = Withheld()
            return bound, self._always_degraded
        # Another decorator may shift the positions, so no position is given a name.
        bound = parameters.as_passed((), kwargs)
        if not (parameters.hidden or self._encoder.redacted.keys):
            bound["*args"] = args
        return bound, ("/args",)

"""Beginning a call of a decorated function."""

from __future__ import annotations

from typing import Any

from .._encoding.encoder import Encoder
from .._recording import fields, lines
from .._recording.adapter_call import AdapterCall
from .._recording.call_state import CallState
from .._recording.destination import Destination, count_lost_record
from .._recording.scope import SCOPE, innermost_call
from .._recording.turn_state import tags_for
from .parameters import ToolParameters


class TracedTool:
    """What is the same for every call of one decorated function."""

    def __init__(
        self, parameters: ToolParameters, destination: Destination, encoder: Encoder
    ) -> None:
        self._parameters = parameters
        self._destination = destination
        self._encoder = encoder
        self._name = fields.tool_name(parameters.name).text
        self._name_field = lines.text_field("fn", self._name)
        # With no list of parameters, a reader would take an omitted argument for one that was
        # never passed. So there each record marks it.
        self._always_degraded: tuple[str, ...] = ()
        if parameters.var_keyword in parameters.omitted:
            self._always_degraded = ("/args",)
        elif parameters.recorded is None:
            self._always_degraded = fields.argument_pointers(parameters.omitted)

    def begin(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> CallState | None:
        """Record that a call begins. Return None if nothing is recording."""
        sink = self._destination.sink()
        if sink is None:
            return None
        try:
            encoder = self._encoder
            try:
                bound, degraded = self._parameters.bind(args, kwargs), self._always_degraded
            except TypeError:
                bound, degraded = self._name_wrong_arguments(args, kwargs)
            scope = SCOPE.get()
            outer = innermost_call(scope)
            if type(outer) is AdapterCall and outer.claim(self._name, sink, encoder):
                outer.replace_arguments(bound, self._parameters.hidden, degraded)
                return outer
            encoded = encoder.encode_object(bound, "/args") or fields.unreadable_object("/args")
            head = lines.call_head(self._name_field, encoded, degraded)
            tags = tags_for(scope.turn, encoder)
            call = CallState(sink, encoder, head, tags, scope.turn, outer.id if outer else None)
            call.start()
        except Exception as error:
            count_lost_record(sink, error)
            return None
        return call

    def _name_wrong_arguments(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[dict[str, Any], tuple[str, ...]]:
        """Return arguments that do not fit the signature by name, and what of them is degraded."""
        parameters = self._parameters
        if not (args and parameters.is_wrapped):
            return parameters.as_passed(args, kwargs), self._always_degraded
        # Another decorator may shift the positions, so no position is given a name.
        bound = parameters.as_passed((), kwargs)
        if not (parameters.hidden or self._encoder.redacted.keys):
            bound["*args"] = args
        return bound, ("/args",)

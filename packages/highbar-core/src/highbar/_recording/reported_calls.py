"""Calls that the host or an adapter reports: `hb.start_call` and `hb.record`."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from .._encoding.encoder import Encoder
from .._guard import guard, log_problem
from . import fields, lines
from .adapter_call import AdapterCall, JoinedCall, ServedCall, read_link
from .call_state import CallState
from .destination import Sink
from .scope import SCOPE, innermost_call
from .turn_state import TurnState, tags_for

C = TypeVar("C", bound=AdapterCall)


def start_call(
    sink: Sink,
    encoder: Encoder,
    fn: object,
    args: object,
    *,
    call_id: object,
    parent: object,
    raw_args: object,
    context: object,
    namespace: object,
    omit: list[str],
    is_stubbed: bool,
    join: object,
    begin_turn: Callable[[object, str | None], TurnState],
) -> AdapterCall:
    """`parent` is a `CallState`, a call's id, or None for the call that the caller is inside.

    `begin_turn` is given a client's tag and the id of its call, if `join` has either.
    """
    scope = SCOPE.get()
    turn = scope.turn
    outer = innermost_call(scope)
    parent_id = outer.id if outer else None
    if isinstance(parent, CallState):
        parent_id = parent.id
        turn = turn or parent.turn
    elif isinstance(parent, str):
        parent_id = fields.tool_name(parent).text
    elif parent is not None:
        log_problem(f"needs parent as a call or its id, and got {type(parent).__name__}")
    name = fields.tool_name(fn)
    name_fields = lines.join(name.field(), fields.call_id(call_id), fields.namespace(namespace))
    if is_stubbed:
        name_fields = lines.join(name_fields, lines.flag("stubbed"))
    left_out = lines.NOTHING
    if omit and isinstance(args, dict):
        left_out = lines.JsonFragment("", (), tuple((key, dict.get(args, key)) for key in omit))
        args = {key: value for key, value in args.items() if key not in omit}
    encoded = lines.join(fields.arguments(encoder, name.text, args, raw_args), left_out)

    def make(kind: type[C]) -> C:
        tags = tags_for(turn, encoder, context)
        return kind(sink, encoder, name.text, name_fields, encoded, tags, turn, parent_id)

    kind = AdapterCall
    if join is not False:
        link = read_link(join) if isinstance(join, Mapping) else {}
        # If the client's call is the current one, join it instead of beginning a server's turn.
        is_inside_client = outer and outer.id == link.get("id") and outer.sink.path == sink.path
        if link and not is_inside_client:
            kind = ServedCall
            turn = begin_turn(link.get("test"), link.get("id"))
            parent_id = None
            if "id" in link:
                name_fields = lines.join(name_fields, lines.text_field("same_as", link["id"]))
        elif outer is not None and outer.id == parent_id:
            joined = make(JoinedCall)
            if joined.join(outer):
                return joined
    call = make(kind)
    call.start()
    return call


def record_finished_call(
    sink: Sink,
    encoder: Encoder,
    fn: object,
    args: object,
    result: object,
    error: object,
    started_at: object,
    ended_at: object,
    context: dict[str, Any],
) -> None:
    scope = SCOPE.get()
    outer = innermost_call(scope)
    name = fields.tool_name(fn)
    call: CallState
    if isinstance(outer, AdapterCall) and outer.claim(name.text, sink, encoder):
        if args is not None:
            outer.replace_arguments(args, hidden=encoder.omitted.get(name.text, ()))
        if context:
            outer.tags = tags_for(outer.turn, outer.encoder, context)
        call = outer
    else:
        head = lines.join(name.field(), fields.arguments(encoder, name.text, args))
        tags = tags_for(scope.turn, encoder, context or None)
        call = CallState(sink, encoder, head, tags, scope.turn, outer.id if outer else None)
    call.started_at = _as_seconds("started_at", started_at) or call.started_at
    call.finish(call.outcome(result, error), _as_seconds("ended_at", ended_at))


def _as_seconds(name: str, moment: Any) -> str | None:
    """Return epoch seconds or a `datetime` as a JSON number, or None for the clock to stand in."""
    if moment is None:
        return None
    with guard(f"read {name} as seconds since the epoch, and used the clock"):
        if hasattr(moment, "timestamp"):
            moment = moment.timestamp()
        seconds = float(moment)
        if not math.isfinite(seconds):
            raise ValueError(f"{seconds} is not a time")
        return repr(seconds)
    return None

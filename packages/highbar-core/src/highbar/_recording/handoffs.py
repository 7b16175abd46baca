"""The `handoff` record, which says that work is about to be sent elsewhere."""

from __future__ import annotations

from .._encoding.encoder import Encoder
from .._tokens import make_token
from . import fields, lines
from .destination import Sink
from .ids import new_id
from .scope import SCOPE, innermost_call
from .turn_state import count_and_tag, tags_for


def record_handoff(sink: Sink, encoder: Encoder, name: object) -> str:
    """Return the token."""
    scope = SCOPE.get()
    turn, call = scope.turn, innermost_call(scope)
    handoff_id = new_id()
    parts = [lines.text_field("id", handoff_id)]
    if name is not None:
        parts.append(lines.text_field("name", fields.tool_name(name).text))
    if call is not None:
        parts.append(lines.text_field("parent_id", call.id))
    tags = tags_for(turn, encoder)
    test = None
    if turn is not None and "/context/test" not in tags.degraded:
        test = turn.context.get("test")
    token = make_token(handoff_id, test)
    sink.append(lines.record("handoff", *parts, count_and_tag(tags, turn, sink)))
    return token

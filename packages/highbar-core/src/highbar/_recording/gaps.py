"""`gap` records: highbar knows that it may miss calls, and says so where a test will see it."""

from __future__ import annotations

from .._encoding.encoder import Encoder
from .._encoding.text import replace_surrogates
from .._guard import describe_error
from . import fields, lines
from .declarations import Declared
from .destination import Destination, count_lost_record
from .scope import SCOPE, innermost_call
from .turn_state import count_and_tag, tags_for

_MAX_REASON_LENGTH = 1_000


def declare_gap(destination: Destination, tool: object, reason: object) -> None:
    """Say, from now on and wherever the tools are declared, that one of them is not watched."""
    destination.declare(Declared(gaps={fields.tool_name(tool).text: _as_reason(reason)}))


def record_gap(destination: Destination, encoder: Encoder, reason: object, tool: object) -> None:
    scope = SCOPE.get()
    call = innermost_call(scope)
    if tool is not None and scope.turn is None and call is None:
        declare_gap(destination, tool, reason)
        return
    sink = destination.sink()
    if sink is None:
        return
    try:
        parts = [lines.text_field("reason", _as_reason(reason))]
        if tool is not None:
            parts.append(lines.text_field("tool", fields.tool_name(tool).text))
        if call is not None:
            parts.append(lines.text_field("parent_id", call.id))
        tags = count_and_tag(tags_for(scope.turn, encoder), scope.turn, sink)
        sink.append(lines.record("gap", *parts, lines.own_id(), tags))
    except Exception as error:
        count_lost_record(sink, error)


def _as_reason(given: object) -> str:
    if isinstance(given, BaseException):
        given = describe_error(given)
    if not isinstance(given, str):
        return "no reason was given as text"
    return replace_surrogates(str.__str__(given)[:_MAX_REASON_LENGTH])

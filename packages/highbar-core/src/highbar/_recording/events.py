"""What is recorded in one step: a model call, a withdrawn request, a hand-off and a gap."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._encoding.encoder import Encoder
from .._encoding.walk import Encoded
from .._frameworks import INTERRUPTS
from .._guard import guard, log_problem
from .._tokens import make_token
from . import fields, lines
from .destination import Destination, Sink, count_lost_record
from .file import Declared
from .lines import NOTHING, JsonFragment, new_id, next_number
from .scope import current_scope, innermost_call
from .turn_state import (
    MODEL_LABELS,
    TOKEN_COUNTS,
    USAGE_ENCODER,
    TurnState,
    count_and_tag,
    tags_for,
)

_MAX_REASON_LENGTH = 1_000


def record_model_call(
    sink: Sink,
    encoder: Encoder,
    facts: dict[str, Any],
    error: object,
    requested: object,
    context: object,
    record_type: str = "llm",
    extra_fields: JsonFragment = NOTHING,
    continues: str | None = None,
) -> str:
    """Record a model call. `facts` holds the model's name, token counts and the like, by field.

    A `witnessed` record is the test runner's view of the call, and adds nothing to a turn's usage.
    """
    turn = current_scope().turn
    facts = {name: value for name, value in facts.items() if _is_usable(name, value)}
    if continues is not None:
        extra_fields = lines.text_field("continues", continues)
    elif turn is not None and record_type == "llm":
        turn.usage.add(facts)
    record_id = new_id()
    line = lines.record(
        record_type,
        extra_fields,
        *(fields.value(USAGE_ENCODER, name, value) for name, value in facts.items()),
        fields.error(encoder, error, turn.number if turn else next_number()),
        lines.flag("cancelled") if _is_cancellation(error) else NOTHING,
        _requested_field(encoder, requested),
        lines.text_field("id", record_id),
        count_and_tag(tags_for(turn, encoder, context), turn, sink),
    )
    _append_with_requests(sink, turn, line)
    return record_id


def _append_with_requests(sink: Sink, turn: TurnState | None, line: str) -> None:
    sink.append(line)
    if sink.gate is not None and turn is not None:
        with guard("add a model call to the history"):
            sink.gate.on_model_call(turn, line)


def record_withdrawal(sink: Sink, encoder: Encoder, fn: object, call_id: object) -> None:
    turn = current_scope().turn
    tags = count_and_tag(tags_for(turn, encoder), turn, sink)
    name = fields.tool_name(fn)
    line = lines.record("withdrawn", name.field(), fields.call_id(call_id), lines.own_id(), tags)
    _append_with_requests(sink, turn, line)


def _is_cancellation(error: object) -> bool:
    """Whether the caller gave the model call up, which is no failure of the model's."""
    kind = type(error)
    if not issubclass(kind, BaseException):
        return False
    # The `CancelledError` of `concurrent.futures` is the one that is an ordinary exception.
    return (
        not issubclass(kind, Exception) or kind.__name__ == "CancelledError" or kind in INTERRUPTS
    )


def _is_usable(name: str, value: Any) -> bool:
    """Whether a fact is known and of the right type."""
    if value is None:
        return False
    if name in MODEL_LABELS:
        wanted = "text"
        fits = isinstance(value, str)
    elif name in TOKEN_COUNTS:
        wanted = "a non-negative integer"
        fits = isinstance(value, int) and _is_in_range(value)
    else:
        wanted = "a non-negative number"
        fits = isinstance(value, (int, float)) and _is_in_range(value)
    if not fits:
        log_problem(f"ignored the {type(value).__name__} given as {name}: expected {wanted}")
    return fits


def _is_in_range(number: float) -> bool:
    return type(number) is not bool and 0 <= number < 2**63


def _requested_field(encoder: Encoder, requested: Any) -> JsonFragment:
    """Return the `requested` field. What cannot be read is marked as degraded, never skipped."""
    if isinstance(requested, (Mapping, str)):
        requested = [requested]
    items: list[Encoded] = []
    incomplete = NOTHING
    try:
        for request in requested or ():
            items.append(lines.as_object(_request(encoder, request, f"/requested/{len(items)}")))
    except Exception as error:
        log_problem("needs requested as a list of {fn, args, call_id}", error)
        incomplete = lines.degraded(["/requested"])
    if not items:
        return incomplete
    return lines.join(lines.field("requested", lines.as_array(items)), incomplete)


def _request(encoder: Encoder, request: Any, base: str) -> JsonFragment:
    if not isinstance(request, Mapping):
        got = type(request).__name__
        log_problem(f"needs each of requested as {{fn, args, call_id}}, not {got}")
        name = fields.tool_name(request if isinstance(request, str) else "")
        args = lines.field("args", fields.unreadable_object(f"{base}/args"))
        return lines.join(name.field(base), args)
    name = fields.tool_name(request.get("fn"))
    return lines.join(
        name.field(base),
        lines.aliases([fields.tool_name(each).text for each in request.get("aliases", ())]),
        fields.namespace(request.get("namespace")),
        fields.arguments(encoder, name.text, request.get("args"), request.get("raw_args"), base),
        fields.call_id(request.get("call_id"), base),
    )


def record_handoff(sink: Sink, encoder: Encoder, name: object) -> str:
    """Say that work is about to be sent elsewhere, and return its token."""
    scope = current_scope()
    turn, call = scope.turn, innermost_call(scope)
    handoff_id = new_id() if sink.gate is None else sink.gate.handoff_id(turn, new_id())
    parts = [lines.text_field("id", handoff_id)]
    if name is not None:
        parts.append(lines.text_field("name", fields.tool_name(name).text))
    if call is not None:
        parts.append(lines.text_field("parent_id", call.id))
    tags = tags_for(turn, encoder)
    token = make_token(handoff_id, turn and turn.test_in(tags))
    sink.append(lines.record("handoff", *parts, count_and_tag(tags, turn, sink)))
    return token


def declare_gap(destination: Destination, encoder: Encoder, tool: object, reason: object) -> None:
    """Record that a tool is not watched. The gap is repeated wherever the tools are declared."""
    destination.declare(Declared(gaps={fields.tool_name(tool).text: _as_reason(encoder, reason)}))


def record_gap(destination: Destination, encoder: Encoder, reason: object, tool: object) -> None:
    """Say, where a test will see it, that calls may be missed."""
    scope = current_scope()
    if tool is not None and scope.turn is None and innermost_call(scope) is None:
        declare_gap(destination, encoder, tool, reason)
    else:
        record_gap_now(destination, encoder, reason, tool)


def record_gap_now(
    destination: Destination, encoder: Encoder, reason: object, tool: object
) -> None:
    """Record a gap that affects only the current test."""
    scope = current_scope()
    call = innermost_call(scope)
    sink = destination.sink()
    if sink is None:
        return
    try:
        parts = [lines.text_field("reason", _as_reason(encoder, reason))]
        if tool is not None:
            parts.append(lines.text_field("tool", fields.tool_name(tool).text))
        if call is not None:
            parts.append(lines.text_field("parent_id", call.id))
        tags = count_and_tag(tags_for(scope.turn, encoder), scope.turn, sink)
        sink.append(lines.record("gap", *parts, lines.own_id(), tags))
    except Exception as error:
        count_lost_record(sink, error)


def _as_reason(encoder: Encoder, given: object) -> str:
    """Return a gap's reason, scrubbed as an error is, since it often quotes one."""
    if not isinstance(given, (str, BaseException)):
        return "no reason was given as text"
    reason = lines.parse(fields.error(encoder, given, next_number())).get("error", "")
    return str(reason)[:_MAX_REASON_LENGTH]

"""Turns and calls in the form that the page's script displays. Values are whole."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from .._reading import render
from .._reading.models import RefusedCall, RequestedCall, ToolCall, names_of
from .._reading.text import whole_json
from . import describe
from .turn_view import TurnView, went_wrong

#: A string as `{"text": …}`, other data as `{"json": …}`, or `{"withheld": true}`. JSON stays
#: text, since JavaScript would round large integers.
Value = dict[str, Any]

_LOOKS_LIKE_JSON = re.compile(r'(-?\d+(\.\d+)?(e[-+]\d+)?|true|false|null)$|["\[{]')


class Timeline(NamedTuple):
    """The stretch of time that a turn's bars are drawn against, in seconds."""

    start: float
    length: float


def timeline_of(view: TurnView) -> Timeline:
    times = []
    for call in view.calls:
        times += [call.started_at, call.ended_at]
    if view.turn is not None:
        times += [view.turn.started_at, view.turn.ended_at]
    known_times = [time for time in times if time is not None]
    if not known_times:
        return Timeline(start=0, length=0)
    start = min(known_times)
    return Timeline(start, length=max(known_times) - start)


def turn_card(view: TurnView, source: int) -> dict[str, Any]:
    """Return a turn's card, without its `rows`."""
    card = {
        "source": source,
        "isTurn": view.turn is not None,
        "depth": view.depth,
        "facts": describe.turn_heading(view, with_context=False),
        "context": _context_items(view.context),
        "notes": describe.handoffs(view),
        "problems": describe.problems(view, whole=True),
        "usage": describe.usage(view),
        "failed": view.has_failure(),
        "wentWrong": view.went_wrong(),
    }
    if view.turn is not None:
        for label, name in (("message", "message"), ("reply", "response")):
            value = getattr(view.turn, name)
            if value is not None or f"/{name}" in view.degraded:
                card[label] = _value(value, f"/{name}", view.degraded)
    return card


def knows_requests(view: TurnView) -> bool:
    """Whether the turn's records say which tools its model asked for."""
    if any("/fn" in request.degraded for request in view.requests):
        return False
    return bool(view.requests) or any("requested" in record for record in view.model_calls)


def call_row(
    view: TurnView, nested: render.NestedCall, timeline: Timeline, request: RequestedCall | None
) -> dict[str, Any]:
    call = nested.call
    row = _name_and_arguments(call) | {
        "state": _call_state(call),
        "time": render.duration(call.started_at, call.ended_at),
        "bar": _timeline_bar(call, timeline),
        "depth": nested.depth,
        "marks": _marks(view, nested),
    }
    if went_wrong(call):
        row["wentWrong"] = True
    if isinstance(call, RefusedCall):
        row["refusal"], row["time"] = {"text": render.why_refused(call)}, ""
    if remarks := describe.call_remarks(call):
        row["remarks"] = {"text": "\n".join(remarks)}
    if request is not None and _differs(request, call):
        row["asked"] = _name_and_arguments(request)
    if call.raw_args is not None:
        row["arguments"] = _value(call.raw_args, "/raw_args", call.degraded)
    if call.has_result or "/result" in call.degraded:
        row["result"] = _value(call.result, "/result", call.degraded)
    if call.error is True and "/error" not in call.degraded:
        row["error"] = {"text": "failed"}
    elif call.error:
        row["error"] = _value(call.error, "/error", call.degraded)
    own_context = {k: v for k, v in call.context.items() if view.context.get(k) != v}
    if own_context:
        row["context"] = _context_items(own_context)
    return row


def _differs(request: RequestedCall, call: ToolCall) -> bool:
    """Whether a call differs from its request. Extra arguments are ignored, as likely defaults."""
    if request.fn not in names_of(call):
        return True
    return any(
        name not in call.args or call.args[name] != value for name, value in request.args.items()
    )


def request_row(request: RequestedCall) -> dict[str, Any]:
    marks = ["requested, not run"]
    if request.degraded:
        marks.append("degraded")
    return _name_and_arguments(request) | {"state": "not-run", "marks": marks}


def _name_and_arguments(call: ToolCall | RequestedCall) -> dict[str, Any]:
    row: dict[str, Any] = {"name": call.fn}
    row["args"] = [[name, whole_json(value)] for name, value in call.args.items()]
    if "/args" in call.degraded and not call.args:
        row["arguments"] = {"withheld": True}
    if call.degraded:
        row["degraded"] = call.degraded
    return row


def _marks(view: TurnView, nested: render.NestedCall) -> list[str]:
    call = nested.call
    marks = render.marks(call)
    turn_end = view.turn.ended_at if view.turn is not None else None
    if not call.late and turn_end is not None and (call.ended_at or 0) > turn_end:
        marks.append("late")
    if view.turn is None and call.turn_id is None and not call.context:
        marks.append("untagged")
    if nested.is_parallel:
        marks.append("parallel")
    return marks


def _call_state(call: ToolCall) -> str:
    """Return the CSS class of the call's row."""
    if isinstance(call, RefusedCall):
        return "refused"
    if call.unjudged:
        return "unjudged"
    if call.unfinished:
        return "unfinished"
    if call.error:
        return "failed"
    return "ran"


def _timeline_bar(call: ToolCall, timeline: Timeline) -> list[float] | None:
    """Return where the call's bar begins and ends, as fractions of the timeline."""
    if call.started_at is None or timeline.length == 0:
        return None
    if call.ended_at is None:
        end = timeline.start + timeline.length
    else:
        end = max(call.ended_at, call.started_at)  # the clock may have been set back
    return [round((time - timeline.start) / timeline.length, 4) for time in (call.started_at, end)]


def _value(value: object, pointer: str, degraded: tuple[str, ...]) -> Value:
    if pointer in degraded and (value is None or value is True or value == {}):
        return {"withheld": True}  # these only hold the place of what was removed
    if isinstance(value, str):
        return {"text": value}
    return {"json": whole_json(value)}


def _context_items(context: dict[str, Any]) -> list[str]:
    return [f"{key}={_context_value(value)}" for key, value in context.items()]


def _context_value(value: object) -> str:
    """A string has quotes only where it could be taken for another type."""
    if isinstance(value, str) and not _LOOKS_LIKE_JSON.match(value):
        return value
    return whole_json(value)

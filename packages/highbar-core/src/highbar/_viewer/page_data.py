"""Turns and calls in the form that `page.js` displays."""

from __future__ import annotations

from typing import Any, NamedTuple

from .._reading import render
from .._reading.models import RequestedCall, ToolCall
from .._reading.text import escape_controls, short_json, short_text
from . import describe
from .turn_view import TurnView

MAX_VALUE_LENGTH = 10_000  # characters
MAX_NAME_WIDTH = 80
_MAX_PREVIEW_WIDTH = 160  # for arguments and results, while their row is collapsed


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


def turn_card(view: TurnView, file_index: int) -> dict[str, Any]:
    """Return a turn's card. The caller adds as many `rows` as the page has room for."""
    message = None
    reply = None
    if view.turn is not None and view.turn.message is not None:
        message = _value_text(view.turn.message)
    if view.turn is not None and view.turn.response is not None:
        reply = _value_text(view.turn.response)
    return {
        "file": file_index,
        "facts": describe.turn_heading(view),
        "message": message,
        "reply": reply,
        "problems": describe.problems(view),
        "usage": describe.usage(view),
        "failed": view.has_failure(),
        "rows": [],
    }


def call_row(view: TurnView, nested: render.NestedCall, timeline: Timeline) -> dict[str, Any]:
    call = nested.call
    marks = render.marks(call) + describe.call_notes(view, call)
    if nested.is_parallel:
        marks.append("parallel")
    return {
        "name": short_text(call.fn, MAX_NAME_WIDTH),
        "args": render.arguments(call, _MAX_PREVIEW_WIDTH),
        "outcome": render.outcome(call, _MAX_PREVIEW_WIDTH).text,
        "state": _call_state(call),
        "time": render.duration(call.started_at, call.ended_at),
        "bar": _timeline_bar(call, timeline),
        "values": _call_values(call),
        "depth": nested.depth,
        "marks": marks,
    }


def request_row(request: RequestedCall) -> dict[str, Any]:
    marks = ["requested, not run"]
    if request.degraded:
        marks.append("degraded")
    return {
        "name": short_text(request.fn, MAX_NAME_WIDTH),
        "args": render.arguments(request, _MAX_PREVIEW_WIDTH),
        "state": "not-run",
        "marks": marks,
        "values": [_labelled_value("arguments", request.args)],
    }


def _call_state(call: ToolCall) -> str:
    """Return the CSS class of the call's row."""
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


def _call_values(call: ToolCall) -> list[dict[str, Any]]:
    """Return what the call's row shows when it is expanded."""
    if call.raw_args is None:
        values = [_labelled_value("arguments", call.args)]
    else:
        values = [_labelled_value("arguments", call.raw_args)]
    if call.has_result:
        values.append(_labelled_value("result", call.result))
    if call.error:
        values.append(_labelled_value("error", call.error))
    if call.degraded:
        values.append(_labelled_value("degraded", "\n".join(call.degraded)))
    return values


def _labelled_value(label: str, value: object) -> dict[str, Any]:
    return {"label": label, "text": _value_text(value), "json": not isinstance(value, str)}


def _value_text(value: object) -> str:
    """Return a string with its line breaks kept, or any other value as JSON."""
    if not isinstance(value, str):
        return short_json(value, MAX_VALUE_LENGTH)
    lines = value[:MAX_VALUE_LENGTH].replace("\r\n", "\n").expandtabs(4).split("\n")
    text = "\n".join(escape_controls(line) for line in lines)
    if len(value) > MAX_VALUE_LENGTH:
        text += "…"
    return text

"""The wording that the outputs share: headings, notes, problems and usage."""

from __future__ import annotations

from datetime import UTC, datetime

from .._reading import render
from .._reading.envelopes import Envelope
from .._reading.lines import Record
from .._reading.models import ToolCall, as_number, as_text
from .._reading.styles import StyledText
from .._reading.text import pluralize, short_text, whole_text
from .._tokens import SENT_BY_A_TEST
from .turn_view import TurnView

_MAX_HEADING_CONTEXT_ITEMS = 6
_MAX_CALL_CONTEXT_ITEMS = 3
_MAX_DEGRADED_FIELDS = 4
_MAX_MODEL_ERRORS = 3
_MAX_TIMESTAMP = 2**37  # in the year 6325; `datetime` raises after 9999
_TOKEN_LABELS = {"input_tokens": "in", "cached_input_tokens": "cached", "output_tokens": "out"}


def envelope_heading(envelope: Envelope) -> list[StyledText]:
    """Return the parts of the heading under an envelope's file name."""
    run = envelope["run"]
    parts = [StyledText("", f"run {short_text(run['runId'], 60)}")]
    if run["complete"]:
        parts.append(StyledText("", "complete"))
    else:
        parts.append(StyledText("bad", "incomplete"))
    dropped = f"{pluralize(run['droppedEvents'], 'event')} dropped"
    if run["droppedEvents"]:
        parts.append(StyledText("bad", dropped))
    else:
        parts.append(StyledText("", dropped))
    parts.append(StyledText("", f"privacy: {short_text(envelope['privacy']['mode'], 30)}"))
    return parts


def turn_heading(view: TurnView, with_context: bool = True) -> list[StyledText]:
    """Return the parts of a view's heading."""
    parts = []
    if view.sender is not None:
        parts.append(StyledText("", f"resumes {_name_of(view.sender)}"))
    elif view.depth:
        parts.append(StyledText("", "inner turn"))
    elif view.handoff_id is not None and not view.handoff_id.startswith(SENT_BY_A_TEST):
        parts.append(StyledText("warn", "resumes work whose sender is not in view"))
    if view.started_at is not None and 0 <= view.started_at < _MAX_TIMESTAMP:
        start = datetime.fromtimestamp(view.started_at, UTC)
        parts.append(StyledText("", f"{start:%Y-%m-%d %H:%M:%S} UTC"))
    if view.host is not None:
        parts.append(StyledText("", f"on {short_text(view.host, 60)}"))
    if with_context:
        for key, value in list(view.context.items())[:_MAX_HEADING_CONTEXT_ITEMS]:
            parts.append(StyledText("", _context_item(key, value)))
    parts += _turn_status(view)
    if view.turn_id:
        parts.append(StyledText("", f"turn {short_text(view.turn_id, 200)}"))
    degraded_fields = _top_level_fields(view.degraded)[:_MAX_DEGRADED_FIELDS]
    if degraded_fields:
        parts.append(StyledText("warn", f"degraded: {', '.join(degraded_fields)}"))
    return parts


def _name_of(handoff: Record) -> str:
    return short_text(handoff.get("name") or "some work", 80)


def handoffs(view: TurnView) -> list[StyledText]:
    """Return a line for each piece of work that the turn handed off."""
    lines = []
    for handoff in view.handoffs:
        if str(handoff.get("id")) in view.not_resumed:
            lines.append(StyledText("warn", f"handed off {_name_of(handoff)}: no run is in view"))
        else:
            lines.append(StyledText("dim", f"handed off {_name_of(handoff)}"))
    return lines


def _turn_status(view: TurnView) -> list[StyledText]:
    """Return the turn's HTTP status and duration, or the reason why the view has neither."""
    turn = view.turn
    if turn is None:
        if view.turn_id:
            return [StyledText("warn", "its turn is not in view")]
        return [StyledText("warn", "no turn")]

    parts = []
    if turn.status:
        parts.append(StyledText("bad" if turn.failed else "", f"HTTP {turn.status}"))
    duration = render.duration(turn.started_at, turn.ended_at)
    if duration:
        parts.append(StyledText("", duration))
    return parts


def _top_level_fields(pointers: tuple[str, ...]) -> list[str]:
    """Return each field that the JSON Pointers lead into, such as "message" for "/message/0"."""
    names = [short_text(pointer.split("/")[1], 12) for pointer in pointers if "/" in pointer]
    return list(dict.fromkeys(names))


def _context_item(key: str, value: object) -> str:
    return f"{short_text(key, 24)}={short_text(value, 48)}"


def call_notes(view: TurnView, call: ToolCall) -> list[str]:
    """Return where a call's context differs from the view's heading, or that it is untagged."""
    if view.turn is None and call.turn_id is None and not call.context:
        return ["untagged"]
    keys = [key for key, value in call.context.items() if view.context.get(key) != value]
    return [_context_item(key, call.context[key]) for key in keys[:_MAX_CALL_CONTEXT_ITEMS]]


def call_remarks(call: ToolCall) -> list[str]:
    """Return the enforced rules that a call broke, and why its outcome is not known."""
    remarks = []
    if call.flagged:
        remarks.append(f"flagged by {', '.join(call.flagged)}")
    if call.approved:
        remarks.append(f"approved in spite of {', '.join(call.approved)}")
    if call.unjudged and call.unjudged is not True:
        remarks.append(whole_text(call.unjudged))
    return remarks


def problems(view: TurnView, whole: bool = False) -> list[str]:
    """Return what went wrong in the model calls and in the turn itself."""
    as_words = whole_text if whole else render.error_text
    found = []
    errors = [record["error"] for record in view.model_calls if record.get("error")]
    for error in errors if whole else errors[:_MAX_MODEL_ERRORS]:
        if error is True:  # its text was withheld or never given
            found.append("a model call failed")
        else:
            found.append(f"a model call failed: {as_words(error)}")
    if view.turn is not None and view.turn.error:
        found.append(f"the turn {render.turn_problem(view.turn, as_words)}")
    elif view.never_ended():
        found.append("the turn has not ended")
    return found


def usage(view: TurnView) -> str:
    """Return a line such as "1 model call · gpt-4o · tokens: 120 in, 20 out", or ""."""
    parts = []
    model_calls = int(as_number(view.usage.get("llm_calls")) or 0)
    if model_calls:
        parts.append(pluralize(model_calls, "model call"))
    model = as_text(view.usage.get("model"))
    if model:
        parts.append(short_text(model, 60))

    tokens = []
    for field, label in _TOKEN_LABELS.items():
        count = as_number(view.usage.get(field))
        if count is not None:
            tokens.append(f"{count:,} {label}")
    if tokens:
        parts.append(f"tokens: {', '.join(tokens)}")
    return " · ".join(parts)

"""Calls and turns as lines of text, for failure messages and for the viewer.

`columns` is the width of a whole line, and `lead` is what the line begins with. `room` is the
number of columns that one part of a line may take.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from .._format import INCOMPLETE
from .lines import Record
from .models import RecordedTurn, RefusedCall, RequestedCall, ToolCall
from .styles import ApplyStyle, StyledText, ignore_style
from .text import short_json, short_text, truncate, width, wrap

_MAX_DEPTH = 8  # deeper calls are indented no further
_MIN_ARGUMENT_WIDTH = 24
_GAP = "  "


def duration(start: float | None, end: float | None) -> str:
    """Return the time from `start` to `end`, such as "12 ms", or "" if it is unknown."""
    if start is None or end is None or end < start:
        return ""
    milliseconds = (end - start) * 1000
    if milliseconds >= 1000:
        return f"{milliseconds / 1000:,.1f} s"
    if milliseconds >= 10:
        return f"{milliseconds:.0f} ms"
    return f"{milliseconds:.1f} ms"


def marks(call: ToolCall) -> list[str]:
    """Return a word for each thing that is unusual about a call."""
    flags = {
        "unfinished": call.unfinished,
        "interrupted": call.interrupted,
        "refused": isinstance(call, RefusedCall),
        "unverified": isinstance(call, RefusedCall) and not call.verified,
        "flagged": call.flagged,
        "approved": call.approved,
        "unjudged": call.unjudged,
        "late": call.late,
        "stubbed": call.stubbed,
        "bypassed": call.bypassed,
        "degraded": call.degraded,
    }
    return [name for name, is_set in flags.items() if is_set]


def arguments(call: ToolCall | RequestedCall, room: int) -> str:
    """Return `name=value, ...`. Long arguments are truncated first, to leave room for the rest."""
    if isinstance(call, ToolCall) and call.raw_args is not None:
        return f"unreadable: {short_json(call.raw_args, room)}"

    items = list(call.args.items())[:room]  # no more than one for each column could fit
    texts = [f"{short_text(name, 40)}={short_json(value, room)}" for name, value in items]
    max_width = room
    while max_width > _MIN_ARGUMENT_WIDTH:
        total = sum(min(width(text), max_width) + len(", ") for text in texts)
        if total <= room:
            break
        max_width = max_width * 9 // 10
    return truncate(", ".join(truncate(text, max_width) for text in texts), room)


def why_refused(call: RefusedCall) -> str:
    """Return the rule and the reason. An envelope may have withheld the reason."""
    return ": ".join(filter(None, [call.rule, call.reason])) or "refused"


def outcome(call: ToolCall, room: int) -> StyledText:
    """Return the call's error or result. The text is empty if it has neither."""
    room -= len("→ ")
    if isinstance(call, RefusedCall):
        return StyledText("warn", f"⊘ {short_text(why_refused(call), room)}")
    if call.error and not call.unfinished:
        if call.error is True:  # its text was withheld or never given
            return StyledText("bad", "✗ failed")
        return StyledText("bad", f"✗ {short_text(call.error, room)}")
    if call.has_result:
        return StyledText("dim", f"→ {short_json(call.result, room)}")
    return StyledText("dim", "")


class NestedCall(NamedTuple):
    call: ToolCall
    depth: int
    #: Whether it ran at the same time as another call with the same parent.
    is_parallel: bool


def call_tree(calls: list[ToolCall]) -> Iterator[NestedCall]:
    """Yield calls depth first, so that each is followed by the calls that ran inside it."""
    calls_by_id: dict[str | None, ToolCall] = {}
    children: dict[ToolCall | None, list[ToolCall]] = {None: []}  # under None, the top level
    for call in calls:
        # Only an earlier call can be the parent, so no cycle can form.
        parent = calls_by_id.get(call.parent_id)
        children[parent].append(call)
        children[call] = []
        if call.id is not None:
            calls_by_id[call.id] = call

    parallel: set[ToolCall] = set()
    for siblings in children.values():
        parallel.update(_overlapping(siblings))

    # A stack, because calls can be nested deeper than Python can recurse.
    stack = [(call, 0) for call in reversed(children[None])]
    while stack:
        call, depth = stack.pop()
        yield NestedCall(call, min(depth, _MAX_DEPTH), call in parallel)
        for child in reversed(children[call]):
            stack.append((child, depth + 1))


def _overlapping(calls: list[ToolCall]) -> Iterator[ToolCall]:
    """Of calls in starting order, yield each that overlaps another, perhaps more than once."""
    last_to_end = None
    latest_end = -math.inf
    # An unfinished call may have died with its process, so only that process's calls overlap it.
    unfinished: dict[str, ToolCall] = {}
    for call in calls:
        if last_to_end is not None and call.started_at is not None and call.started_at < latest_end:
            yield last_to_end
            yield call
        if call.id is not None:
            writer = call.id.partition("-")[0]
            if writer in unfinished:
                yield unfinished[writer]
                yield call
            if call.unfinished:
                unfinished[writer] = call
        if call.ended_at is not None and call.ended_at > latest_end:
            last_to_end = call
            latest_end = call.ended_at


def call_lines(
    call: ToolCall,
    lead: str,
    columns: int,
    notes: list[str],
    apply_style: ApplyStyle = ignore_style,
) -> list[str]:
    """Return `name(arguments) → result  duration  [marks] [notes]`, wrapped if it is too long."""
    room = columns - width(lead)

    # Styling adds characters that take no columns, so widths are measured before it.
    time = "" if isinstance(call, RefusedCall) else duration(call.started_at, call.ended_at)
    labels = " ".join(f"[{label}]" for label in marks(call) + notes)
    labels = truncate(labels, room - len(time) - 2 * len(_GAP))
    suffix = ""
    suffix_width = 0
    if time:
        suffix += _GAP + apply_style("dim", time)
        suffix_width += len(_GAP) + width(time)
    if labels:
        suffix += _GAP + apply_style("warn", labels)
        suffix_width += len(_GAP) + width(labels)

    # Up to three lines for the call and two for its outcome, less a margin for wrapping. A refusal
    # gets four, since its reason ends with what is missing.
    outcome_lines = 4 if isinstance(call, RefusedCall) else 2
    name = short_text(call.fn, max(room // 2, 12))
    arguments_room = 3 * room - width(name) - suffix_width - 16
    signature = f"{name}({arguments(call, arguments_room)})"
    result = outcome(call, outcome_lines * (room - 4))

    start = lead + apply_style("name", name)
    if result.text and width(signature) + width(result.text) + suffix_width < room:
        return [f"{start}{signature[len(name) :]} {apply_style(result.style, result.text)}{suffix}"]

    indent = " " * width(lead) + _GAP
    indented_room = room - len(_GAP)
    rows = wrap(signature, indented_room, max_lines=4)
    lines = [start + rows[0][len(name) :]]
    lines += [indent + row for row in rows[1:]]
    if width(rows[-1]) + suffix_width <= indented_room:
        lines[-1] += suffix
    else:
        lines.append(indent + suffix.removeprefix(_GAP))
    for row in wrap(result.text, indented_room, max_lines=outcome_lines):
        if row:
            lines.append(indent + apply_style(result.style, row))
    return lines


def request_line(
    request: RequestedCall, lead: str, columns: int, apply_style: ApplyStyle = ignore_style
) -> str:
    """Return the line for a call that a model requested and that was not run."""
    labels = _GAP + "[requested, not run]"
    if request.degraded:
        labels += " [degraded]"
    room = columns - width(lead) - len(labels)
    signature = f"{short_text(request.fn, room)}({arguments(request, room)})"
    return lead + truncate(signature, room) + apply_style("warn", labels)


def message_lines(lead: str, value: object, columns: int) -> list[str]:
    """Return the lines for a turn's message or reply. There are none if the value is None."""
    if value is None:
        return []
    max_lines = 4
    room = columns - len(lead)
    first, *rest = wrap(short_text(value, max_lines * room), room, max_lines)
    indent = " " * len(lead)
    return [lead + first] + [indent + row for row in rest]


def describe_gap(gap: Record) -> str:
    whose = "Calls"
    if gap.get("tool") is not None:
        whose = f"Calls of {short_text(gap['tool'], 80)}"
    reason = short_text(gap.get("reason") or "the reason is not in this trace", 400)
    return f"{whose} may have gone unrecorded: {reason.removesuffix('.')}"


def error_text(error: object) -> str:
    return short_text(error, 200)


def turn_problem(turn: RecordedTurn, as_words: Callable[[object], str] = error_text) -> str:
    """Return how a turn failed, in words that can follow "the turn", or "" if it did not."""
    if turn.error is True:  # its text was withheld or never given
        return "failed"
    if isinstance(turn.error, str) and turn.error.startswith(INCOMPLETE):
        return f"was cut short ({as_words(turn.error.removeprefix(INCOMPLETE))})"
    if turn.error:
        return f"raised {as_words(turn.error)}"
    if turn.failed:
        return f"answered {turn.status}"
    return ""

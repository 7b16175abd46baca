"""Calls and turns as lines of text, for failure messages and the terminal alike."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from .models import RecordedTurn, RequestedCall, ToolCall
from .text import short_json, short_text, truncate, width, wrap

Paint = Callable[[str, str], str]  # of a role ("name", "bad", "warn", "dim") and a text

_MAX_DEPTH = 8


def unpainted(role: str, text: str) -> str:
    return text


def duration(start: float | None, end: float | None) -> str:
    if start is None or end is None or end < start:
        return ""
    ms = (end - start) * 1000
    return f"{ms / 1000:,.1f} s" if ms >= 1000 else f"{ms:.{0 if ms >= 10 else 1}f} ms"


def marks(call: ToolCall) -> list[str]:
    flags = {
        "unfinished": call.unfinished,
        "interrupted": call.interrupted,
        "late": call.late,
        "degraded": call.degraded,
    }
    return [name for name, is_set in flags.items() if is_set]


def arguments(call: ToolCall | RequestedCall, room: int) -> str:
    """List the arguments. A long one is cut before it can push the others out."""
    if (raw := getattr(call, "raw_args", None)) is not None:
        return f"unreadable: {short_json(raw, room)}"
    items = [(short_text(key, 40), value) for key, value in list(call.args.items())[:room]]
    shown = [f"{key}={short_json(value, room)}" for key, value in items]
    share = room
    while share > 24 and sum(min(width(each), share) + 2 for each in shown) > room:
        share = share * 9 // 10
    return truncate(", ".join(truncate(each, share) for each in shown), room)


def outcome(call: ToolCall, room: int) -> tuple[str, str]:
    """Return a role to paint it in, and how the call ended."""
    if call.error and not call.unfinished:
        return "bad", f"✗ {'failed' if call.error is True else short_text(call.error, room - 2)}"
    return "dim", f"→ {short_json(call.result, room - 2)}" if call.has_result else ""


def nested(calls: list[ToolCall]) -> Iterator[tuple[ToolCall, int, bool]]:
    """Yield each call under its parent, with its depth and whether it overlaps a sibling."""
    known: dict[str | None, ToolCall] = {}
    children: dict[ToolCall | None, list[ToolCall]] = {None: []}
    for call in calls:  # a parent starts first, so no cycle can form
        children[known.get(call.parent_id)].append(call)
        children[call] = []
        if call.id is not None:
            known[call.id] = call
    parallel = {call for siblings in children.values() for call in _overlapping(siblings)}
    stack = [(call, 0) for call in reversed(children[None])]
    while stack:
        call, depth = stack.pop()
        yield call, min(depth, _MAX_DEPTH), call in parallel
        stack += [(child, depth + 1) for child in reversed(children[call])]


def _overlapping(siblings: list[ToolCall]) -> Iterator[ToolCall]:
    longest, until = None, float("-inf")
    for call in siblings:
        if longest is not None and call.started_at is not None and call.started_at < until:
            yield from (longest, call)
        if call.ended_at is not None and call.ended_at > until:
            longest, until = call, call.ended_at


def call_lines(
    call: ToolCall, lead: str, columns: int, notes: list[str], paint: Paint = unpainted
) -> list[str]:
    """Show a call after `lead`, on one line if that has room for all of it."""
    room, indent = columns - width(lead), " " * (width(lead) + 2)
    name, time = short_text(call.fn, max(room // 2, 12)), duration(call.started_at, call.ended_at)
    flags = truncate(" ".join(f"[{note}]" for note in (*marks(call), *notes)), room - len(time) - 4)
    tail = "".join(f"  {paint(role, t)}" for role, t in (("dim", time), ("warn", flags)) if t)
    used = sum(width(each) + 2 for each in (time, flags) if each)
    head = f"{name}({arguments(call, 3 * room - width(name) - used - 16)})"
    role, ended = outcome(call, 2 * room - 8)
    if ended and width(head) + width(ended) + used < room:
        return [f"{lead}{paint('name', name)}{head[len(name) :]} {paint(role, ended)}{tail}"]
    rows = wrap(head, room - 2, 4)
    lines = [lead + paint("name", name) + rows[0][len(name) :], *(indent + r for r in rows[1:])]
    if width(rows[-1]) + used <= room - 2:
        lines[-1] += tail
    else:
        lines.append(indent + tail[2:])
    return lines + [indent + paint(role, row) for row in wrap(ended, room - 2, 2) if row]


def request_line(request: RequestedCall, lead: str, columns: int, paint: Paint = unpainted) -> str:
    note = "  [requested, not run]" + " [degraded]" * bool(request.degraded)
    room = columns - width(lead) - len(note)
    shown = truncate(f"{short_text(request.fn, room)}({arguments(request, room)})", room)
    return lead + shown + paint("warn", note)


def speech(lead: str, value: object, columns: int) -> list[str]:
    """Show a message or a reply, or nothing where there is none."""
    if value is None:
        return []
    room = columns - len(lead)
    first, *rest = wrap(short_text(value, 4 * room), room, 4)
    return [lead + first, *(" " * len(lead) + row for row in rest)]


def turn_problem(turn: RecordedTurn) -> str:
    if turn.error:
        return "failed" if turn.error is True else f"raised {short_text(turn.error, 200)}"
    return f"answered {turn.status}" if turn.failed else ""

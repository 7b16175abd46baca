"""Failures, and the listing of the trace that each of them carries."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator, Mapping

from .._reading import render
from .._reading.models import RecordedTurn, ToolCall
from .._reading.text import escape_controls
from ._evidence import Evidence

#: Offending calls, and what to say under each.
Marks = Mapping[ToolCall, str]

__tracebackhide__ = True

_COLUMNS = 92
_MAX_CALLS = 30
MAX_MARKED_CALLS = 15
_MAX_TURNS_WITHOUT_CALLS = 10
_MAX_TURNS_FOR_A_RULE = 3
_MAX_DOUBTS = 6


class CannotVerify(AssertionError):
    """Evidence is missing that could change the verdict."""

    __module__ = "highbar.testing"


def failure(evidence: Evidence, message: str, marks: Marks) -> AssertionError:
    return AssertionError(f"{message}\n\n{format_trace(evidence, marks)}")


def broken_rule(evidence: Evidence, message: str, marks: Marks) -> AssertionError:
    """Of a long conversation, show only the turns that the first offenders are in."""
    index = evidence.index
    if len(index.turns) <= _MAX_TURNS_FOR_A_RULE:
        return failure(evidence, message, marks)
    turns = list(dict.fromkeys(index.turn(call.turn_id) for call in marks))[:_MAX_TURNS_FOR_A_RULE]
    calls = [call for call in index.calls() if index.turn(call.turn_id) in turns]
    listing = format_trace(evidence, marks, calls, only_their_turns=True)
    return AssertionError(f"{message}\n\n{listing}")


def cannot_verify(
    evidence: Evidence, statement: str, doubts: Iterable[str], marks: Marks
) -> CannotVerify:
    lines = [f"Cannot verify {statement}:"]
    for doubt in list(dict.fromkeys(doubts))[:_MAX_DOUBTS]:
        lines.append(f"- {doubt}" if doubt.endswith("?") else f"- {doubt}.")
    return CannotVerify("\n".join([*lines, "", format_trace(evidence, marks)]))


def raise_if_in_doubt(
    evidence: Evidence, statement: str, doubts: list[str], marked: Iterable[ToolCall] = ()
) -> None:
    if doubts:
        raise cannot_verify(evidence, statement, doubts, dict.fromkeys(marked, ""))


def format_trace(
    evidence: Evidence,
    marks: Marks,
    calls: list[ToolCall] | None = None,
    only_their_turns: bool = False,
) -> str:
    """Show each turn with these calls or all, numbered in the order in which they began."""
    index = evidence.index
    numbers = {call: number for number, call in enumerate(index.calls(), 1)}
    if calls is None:
        calls = list(numbers)
    marked_first = list(dict.fromkeys([*list(marks)[:MAX_MARKED_CALLS], *calls]))
    shown = set(marked_first[:_MAX_CALLS])
    by_turn: dict[RecordedTurn | None, list[ToolCall]] = {}
    for call in calls:
        if call in shown:
            by_turn.setdefault(index.turn(call.turn_id), []).append(call)

    lines: list[str] = []
    for position, turn in enumerate(index.turns):
        if only_their_turns and turn in by_turn:
            lines.append(f"turn {position + 1:,} of {len(index.turns):,}")
        if turn in by_turn or (position < _MAX_TURNS_WITHOUT_CALLS and not only_their_turns):
            lines += _turn_lines(turn, _call_lines(by_turn.get(turn, []), numbers, marks, []))
    notes = ["no turn"] if any(turn.id for turn in index.turns) else []
    lines += _call_lines(by_turn.get(None, []), numbers, marks, notes)
    not_run = [request for request in index.requests() if request.call is None]
    lines += [render.request_line(request, "     ", _COLUMNS) for request in not_run[:_MAX_CALLS]]
    if len(calls) > len(shown):
        lines.append(f"     … and {len(calls) - len(shown):,} more calls")
    if not calls:
        lines.append("     (no calls)")
    return "\n".join([*lines, "", f"trace: {escape_controls(evidence.where)}"])


def _turn_lines(turn: RecordedTurn, call_lines: Iterable[str]) -> Iterator[str]:
    yield from render.message_lines("message: ", turn.message, _COLUMNS)
    yield from call_lines
    yield from render.message_lines("reply: ", turn.response, _COLUMNS)
    if turn.open:
        yield "the turn is open"
    elif turn.failed:
        yield f"the turn {render.turn_problem(turn)}"


def _call_lines(
    calls: list[ToolCall], numbers: Mapping[ToolCall, int], marks: Marks, notes: list[str]
) -> Iterator[str]:
    for call, depth, _ in render.call_tree(calls):
        pointer = ">" if call in marks else " "
        prefix = f"{pointer} {'  ' * depth}{numbers[call]}. "
        yield from render.call_lines(call, prefix, _COLUMNS, notes)
        if marks.get(call):
            yield textwrap.indent("^ " + marks[call].replace("\n", "\n  "), " " * len(prefix))

"""Failures, and the account of the trace that each of them carries."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator, Mapping

from .._reading import render
from .._reading.models import RecordedTurn, ToolCall
from .._reading.text import escape_controls
from ._evidence import Evidence

Marks = Mapping[ToolCall, str]  # offending calls, and what to say under each

_COLUMNS = 92
_MAX_CALLS = 30
_MAX_DOUBTS = 6


class CannotVerify(AssertionError):
    """Evidence is missing that could change the verdict."""

    __module__ = "highbar.testing"


def failure(evidence: Evidence, claim: str, marks: Marks) -> AssertionError:
    return AssertionError(f"{claim}\n\n{account(evidence, marks)}")


def cannot_verify(
    evidence: Evidence, claim: str, doubts: Iterable[str], marks: Marks
) -> CannotVerify:
    sentences = [d if d.endswith("?") else f"{d}." for d in dict.fromkeys(doubts)][:_MAX_DOUBTS]
    listed = "\n".join(f"- {sentence}" for sentence in sentences)
    return CannotVerify(f"Cannot verify {claim}:\n{listed}\n\n{account(evidence, marks)}")


def account(evidence: Evidence, marks: Marks) -> str:
    """Show each turn with its calls, which are numbered in the order in which they began."""
    index = evidence.index
    calls = index.calls()
    numbers = {call: number for number, call in enumerate(calls, 1)}
    shown = dict.fromkeys([*list(marks)[: _MAX_CALLS // 2], *calls])
    chosen = set(list(shown)[:_MAX_CALLS])
    by_turn: dict[str | None, list[ToolCall]] = {t.id: [] for t in index.turns if t.id} | {None: []}
    for call in filter(chosen.__contains__, calls):
        by_turn[call.turn_id if call.turn_id in by_turn else None].append(call)
    lines: list[str] = []
    for position, turn in enumerate(index.turns):
        own = by_turn[turn.id] if turn.id else []
        if own or position < _MAX_CALLS // 3:
            lines += _turn_lines(turn, _call_lines(own, numbers, marks, []))
    lines += _call_lines(by_turn[None], numbers, marks, ["no turn"] if len(by_turn) > 1 else [])
    unrun = [request for request in index.requests() if request.call is None]
    lines += [render.request_line(request, "     ", _COLUMNS) for request in unrun[:_MAX_CALLS]]
    if len(calls) > len(chosen):
        lines.append(f"     … and {len(calls) - len(chosen):,} more calls")
    if not calls:
        lines.append("     (no calls)")
    return "\n".join([*lines, "", f"trace: {escape_controls(evidence.where)}"])


def _turn_lines(turn: RecordedTurn, calls: Iterable[str]) -> Iterator[str]:
    yield from render.speech("message: ", turn.message, _COLUMNS)
    yield from calls
    yield from render.speech("reply: ", turn.response, _COLUMNS)
    if problem := "is open" if turn.open else render.turn_problem(turn):
        yield f"the turn {problem}"


def _call_lines(
    calls: list[ToolCall], numbers: Mapping[ToolCall, int], marks: Marks, notes: list[str]
) -> Iterator[str]:
    for call, depth, _ in render.nested(calls):
        lead = f"{'>' if call in marks else ' '} {'  ' * depth}{numbers[call]}. "
        yield from render.call_lines(call, lead, _COLUMNS, notes)
        if marks.get(call):
            yield textwrap.indent(f"^ {marks[call]}", " " * len(lead))

"""Failures, and the listing of the trace that each of them carries."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator, Mapping

from .._reading import render
from .._reading.models import RecordedTurn, RefusedCall, RequestedCall, ToolCall
from .._reading.text import as_lines, escape_controls, short_text
from .compare import Comparison
from .evidence import Evidence
from .verdict import BROKEN, UNVERIFIED, Verdict, as_error

#: Offending calls, and what to say under each.
Marks = Mapping[ToolCall, str]

__tracebackhide__ = True

_COLUMNS = 92
_MAX_CALLS = 30
MAX_MARKED_CALLS = 15
_MAX_TURNS_WITHOUT_CALLS = 10
_MAX_TURNS_FOR_A_RULE = 3
_MAX_DOUBTS = 6


def failure(
    evidence: Evidence, rule: str, message: str, marks: Marks, offenders: Iterable[ToolCall] = ()
) -> AssertionError:
    """Build a broken assertion's error. `marks` may also point out a call that nearly matches."""
    message = f"{message}\n\n{format_trace(evidence, marks)}"
    return as_error(Verdict(BROKEN, rule, tuple(offenders), message=message))


def broken_rule(evidence: Evidence, rule: str, message: str, marks: Marks) -> AssertionError:
    """Like `failure`, but a long conversation is cut to the turns of the first offenders."""
    index = evidence.index
    if len(index.turns) <= _MAX_TURNS_FOR_A_RULE:
        return failure(evidence, rule, message, marks, marks)
    turns = list(dict.fromkeys(index.turn(call.turn_id) for call in marks))[:_MAX_TURNS_FOR_A_RULE]
    calls = [call for call in index.calls_and_refusals() if index.turn(call.turn_id) in turns]
    listing = format_trace(evidence, marks, calls, only_their_turns=True)
    return as_error(Verdict(BROKEN, rule, tuple(marks), message=f"{message}\n\n{listing}"))


def say_what_was_refused(offenders: Iterable[ToolCall]) -> str:
    """Explain that a refused call fails a guardrail too, so that enforcing hides no regression."""
    rules = dict.fromkeys(call.rule for call in offenders if isinstance(call, RefusedCall))
    if not rules:
        return ""
    return (
        f"\nThe agent tried, and {short_text(', '.join(rules), 200)} refused the call."
        " To accept that, pass allow_blocked=True."
    )


def raise_if_in_doubt(
    evidence: Evidence, statement: str, doubts: list[str], suspects: Iterable[ToolCall] = ()
) -> None:
    if not doubts:
        return
    doubts, marks = list(dict.fromkeys(doubts)), dict.fromkeys(suspects, "")
    lines = [f"Cannot verify {statement}:"]
    lines += [f"- {each}" if each.endswith("?") else f"- {each}." for each in doubts[:_MAX_DOUBTS]]
    message = "\n".join([*lines, "", format_trace(evidence, marks)])
    rule = statement.removeprefix("that ")
    raise as_error(Verdict(UNVERIFIED, rule, tuple(marks), tuple(doubts), message))


def format_trace(
    evidence: Evidence,
    marks: Marks,
    calls: list[ToolCall] | None = None,
    only_their_turns: bool = False,
) -> str:
    """Show each turn with these calls or all, numbered in the order in which they began."""
    index = evidence.index
    numbers = {call: number for number, call in enumerate(index.calls_and_refusals(), 1)}
    if calls is None:
        calls = list(numbers)
    marked_first = list(dict.fromkeys([*list(marks)[:MAX_MARKED_CALLS], *calls]))
    shown = set(marked_first[:_MAX_CALLS])
    by_turn: dict[RecordedTurn | None, list[ToolCall]] = {}
    for call in calls:
        if call in shown:
            by_turn.setdefault(index.turn(call.turn_id), []).append(call)

    not_run: dict[RecordedTurn | None, list[str]] = {}
    for request in index.unanswered_requests()[:_MAX_CALLS]:
        line = render.request_line(request, "     ", _COLUMNS)
        not_run.setdefault(index.turn(request.turn_id), []).append(line)
    requests = {request.call: request for request in index.requests()}

    def lines_of(turn: RecordedTurn | None, notes: list[str]) -> list[str]:
        own = _call_lines(by_turn.get(turn, []), numbers, marks, requests, notes)
        return [*own, *not_run.get(turn, [])]

    lines: list[str] = []
    for position, turn in enumerate(index.turns):
        if only_their_turns and turn in by_turn:
            lines.append(f"turn {position + 1:,} of {len(index.turns):,}")
        is_worth_showing = turn in not_run or position < _MAX_TURNS_WITHOUT_CALLS
        if turn in by_turn or (is_worth_showing and not only_their_turns):
            lines += _turn_lines(turn, lines_of(turn, []))
    lines += lines_of(None, ["no turn"] if any(turn.id for turn in index.turns) else [])
    if len(calls) > len(shown):
        lines.append(f"     … and {len(calls) - len(shown):,} more calls")
    if not calls:
        lines.append("     (no calls)")
    return as_lines("\n".join([*lines, "", f"trace: {escape_controls(evidence.where)}"]))


def _turn_lines(turn: RecordedTurn, call_lines: Iterable[str]) -> Iterator[str]:
    yield from render.message_lines("message: ", turn.message, _COLUMNS)
    yield from call_lines
    yield from render.message_lines("reply: ", turn.response, _COLUMNS)
    if turn.open:
        yield "the turn is open"
    elif turn.failed:
        yield f"the turn {render.turn_problem(turn)}"


def _call_lines(
    calls: list[ToolCall],
    numbers: Mapping[ToolCall, int],
    marks: Marks,
    requests: Mapping[ToolCall | None, RequestedCall],
    notes: list[str],
) -> Iterator[str]:
    for call, depth, _ in render.call_tree(calls):
        pointer = ">" if call in marks else " "
        prefix = f"{pointer} {'  ' * depth}{numbers[call]}. "
        yield from render.call_lines(call, prefix, _COLUMNS, notes)
        if call in requests and _was_edited(requests[call], call):
            asked = f"{short_text(requests[call].fn, 40)}({render.arguments(requests[call], 120)})"
            yield f"{' ' * len(prefix)}the model had requested {asked}"
        if marks.get(call):
            yield textwrap.indent("^ " + marks[call].replace("\n", "\n  "), " " * len(prefix))


def _was_edited(request: RequestedCall, call: ToolCall) -> bool:
    """Whether the call differs from the request. An added default, or "5" as 5, does not count."""
    comparison = Comparison(call.degraded + request.degraded, coerce=True)
    shared = {key: value for key, value in request.args.items() if key in call.args}
    mismatch = comparison.compare(shared, call.args, "/args")
    return request.fn != call.fn or (mismatch is not None and mismatch.certain)

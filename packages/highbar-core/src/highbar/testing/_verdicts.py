"""The three assertions. Each returns if it holds, and raises if it does not or may not."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from .._reading.models import ToolCall
from ._assign import Pattern, TooAmbiguous, fits, pair_up
from ._compare import Miss
from ._evidence import Evidence
from ._expected import Expected
from ._order import predecessors
from ._report import cannot_verify, failure

__tracebackhide__ = True

Misses = dict[ToolCall, Miss | None]


@dataclass(frozen=True)
class Ban:
    """What `assert_not_called` and `forbid` take."""

    expected: Expected
    allow_blocked: bool = False
    allow_errors: bool = False

    def check_calls(self, evidence: Evidence, calls: list[ToolCall], when: str = "") -> Misses:
        """Raise if one of these calls matches. Return those that may."""
        counted = (call for call in calls if not (self.allow_blocked and call.interrupted))
        misses = {call: self.expected._miss(call, wide=True) for call in counted}
        if offenders := [call for call, miss in misses.items() if miss is None]:
            times = "once" if len(offenders) == 1 else f"{len(offenders)} times"
            claim = f"{self.expected!r} must not be called, but it was called {times}{when}."
            raise failure(evidence, claim, dict.fromkeys(offenders, ""))
        return _unsure(misses)

    def check(self, evidence: Evidence) -> None:
        expected, calls = self.expected, evidence.index.calls()
        unsure = self.check_calls(evidence, calls)
        self.refuse(
            evidence,
            unsure,
            *evidence.missing(),
            *evidence.unknown(expected, calls),
            *evidence.unattributed(expected),
            *evidence.inherited(expected),
            *(() if self.allow_errors else evidence.failed_turns()),
            *(() if self.allow_blocked else evidence.unanswered(expected)),
        )

    def refuse(self, evidence: Evidence, unsure: Misses, *doubts: str) -> None:
        _refuse(evidence, f"that {self.expected!r} was not called", unsure, *doubts)


def called(evidence: Evidence, expected: Expected, times: int | None) -> ToolCall | None:
    calls = evidence.index.calls()
    misses = {call: expected._success_miss(call) for call in calls if expected._names(call)}
    found = [call for call, miss in misses.items() if miss is None]
    if found and times is None:
        return found[0]
    how_often = "" if times is None else " once" if times == 1 else f" {times} times"
    if times is None or len(found) <= times:
        _refuse(
            evidence,
            f"that {expected!r} was called{how_often}",
            _unsure(misses),
            *evidence.missing(),
            *evidence.unknown(expected, calls),
            *evidence.unattributed(expected),
            *evidence.unanswered(expected),
            *(() if found else evidence.inherited(expected)),
            *(() if found and len(found) == times else evidence.failed_turns()),
        )
    if len(found) == times:
        return found[0] if found else None
    marks = dict.fromkeys(found, "")
    if len(found) < (times or 1):
        marks |= _nearest(expected, [call for call, miss in misses.items() if miss])
    count = "no call matches" if not found else f"{len(found)} matched"
    raise failure(evidence, f"Expected {expected!r} to be called{how_often}, but {count}.", marks)


def sequence(
    evidence: Evidence,
    items: list[Expected | None],
    *,
    ordered: bool,
    allow_errors: bool,
    allow_blocked: bool,
) -> None:
    """None stands for `...`."""
    calls = evidence.index.calls()
    order = predecessors(evidence.index, calls) if ordered else None
    rows = [None if item is None else [item._miss(call) for call in calls] for item in items]
    listed = ", ".join("..." if item is None else repr(item) for item in items)
    subject = "the calls" if ordered else "the calls in any order"
    claim = f"{subject} to be: {listed}" if items else "no calls"
    fact = f"that {subject} were {listed}" if items else "that there were no calls"
    doubts = list(_sequence_doubts(evidence, items, calls, allow_errors, allow_blocked))
    sure, possible = _pattern(rows, False), _pattern(rows, True)
    try:
        if fits(sure, len(calls), order):
            if not _more_calls_fit(items, ordered):
                _refuse(evidence, fact, {}, *doubts)
            return
        if possible != sure and fits(possible, len(calls), order):
            pairs = (
                (call, miss) for row in rows for call, miss in zip(calls, row or (), strict=False)
            )
            unsure: Misses = {call: miss for call, miss in pairs if miss and not miss.certain}
            _refuse(evidence, fact, unsure)
    except TooAmbiguous:
        advice = "The calls can be matched in too many ways. Name more of their arguments"
        _refuse(evidence, fact, {}, advice)
    expectations = [item for item in items if item is not None]
    holder = pair_up([each for each in possible if each is not None])
    spare = [call for index, call in enumerate(calls) if index not in holder]
    if unmet := sorted(set(range(len(expectations))) - set(holder.values())):
        first = expectations[unmet[0]]
        _refuse(evidence, fact, {}, *doubts)
        reason, marks = f"No call is left to match {first!r}.", _nearest(first, spare)
    elif spare and None not in items:
        reason, marks = "Those marked were not expected.", dict.fromkeys(spare, "")
    else:
        reason = "Each was made, but in another order, or with a call where there is no `...`."
        marks = {calls[i]: f"expected as number {n + 1}" for i, n in sorted(holder.items())}
    raise failure(evidence, f"Expected {claim}\n{reason}", marks)


def _pattern(rows: list[list[Miss | None] | None], unsure_too: bool) -> Pattern:
    return [
        None
        if row is None
        else sum(1 << n for n, m in enumerate(row) if m is None or (unsure_too and not m.certain))
        for row in rows
    ]


def _more_calls_fit(items: list[Expected | None], ordered: bool) -> bool:
    """Whether a pattern that holds would hold with any further call, so none can be missed."""
    if not ordered or not items:
        return None in items
    return items[0] is items[-1] is None and all(None in pair for pair in pairwise(items))


def _sequence_doubts(
    evidence: Evidence,
    items: list[Expected | None],
    calls: list[ToolCall],
    allow_errors: bool,
    allow_blocked: bool,
) -> Iterator[str]:
    named = [item for item in items if item is not None]
    yield from evidence.missing()
    if not items and not evidence.declared():
        yield "No tool is declared. Check that tracing is on, and decorate or declare the tools"
    for expected in named:
        yield from evidence.unknown(expected, calls)
    for each in named if None in items else [None]:
        yield from evidence.unattributed(each)
        if not allow_blocked:
            yield from evidence.unanswered(each)
    if not evidence.index.size:
        yield from evidence.inherited(None)
    if not allow_errors:
        yield from evidence.failed_turns()


def _unsure(misses: Misses) -> Misses:
    return {call: miss for call, miss in misses.items() if miss and not miss.certain}


def _refuse(evidence: Evidence, claim: str, unsure: Misses, *doubts: str) -> None:
    """Raise `CannotVerify` if there is any reason to."""
    if unsure or doubts:
        reasons = [*doubts, *(f"In the call that is marked, {miss}" for miss in unsure.values())]
        raise cannot_verify(evidence, claim, reasons, dict.fromkeys(unsure, ""))


def _nearest(expected: Expected, calls: list[ToolCall]) -> dict[ToolCall, str]:
    """Mark the call of this tool that differs least, with how it differs."""
    own = filter(expected._names, calls)
    call = min(own, key=lambda c: sum(map(bool, expected._misses(c, False))), default=None)
    if call is None:
        return {}
    misses = [str(miss) for miss in expected._misses(call, False) if miss]
    return {call: "; ".join(misses[:3]) or str(expected._success_miss(call) or "")}

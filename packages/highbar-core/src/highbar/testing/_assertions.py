"""The three assertions. Each returns if it holds, and raises if it does not or may not."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from .._reading.models import ToolCall
from ._compare import Mismatch
from ._evidence import Evidence
from ._matcher import CallMatcher
from ._order import CallOrder, set_of
from ._proofs import Claim, Undecided, describe_undecided, missing_proofs
from ._report import cannot_verify, failure
from ._sequence import Pattern, TooAmbiguous, fits, pair_up

__tracebackhide__ = True

#: For one expectation, how each call differs from it.
Row = list[Mismatch | None]


@dataclass(frozen=True)
class Guardrail:
    """What `assert_not_called` and `forbid` take."""

    matcher: CallMatcher
    allow_blocked: bool = False
    allow_errors: bool = False

    def check_calls(self, evidence: Evidence, calls: list[ToolCall], when: str = "") -> Undecided:
        """Raise if one of these calls matches. Return those that may."""
        if self.allow_blocked:
            calls = [call for call in calls if not call.interrupted]
        mismatches = {call: self.matcher.mismatch(call, coerce=True) for call in calls}
        offenders = [call for call, mismatch in mismatches.items() if mismatch is None]
        if offenders:
            times = _count_times(len(offenders))
            message = f"{self.matcher} must not be called, but it was called {times}{when}."
            raise failure(evidence, message, dict.fromkeys(offenders, ""))
        return _undecided(mismatches.items())

    def check(self, evidence: Evidence) -> None:
        claim = self.claim(self.check_calls(evidence, evidence.index.calls()))
        self.raise_if_in_doubt(evidence, missing_proofs(evidence, claim), claim.undecided)

    def claim(self, undecided: Undecided) -> Claim:
        return Claim(
            [self.matcher],
            allow_errors=self.allow_errors,
            allow_blocked=self.allow_blocked,
            undecided=undecided,
        )

    def raise_if_in_doubt(self, evidence: Evidence, doubts: list[str], marked: Undecided) -> None:
        _raise_if_in_doubt(evidence, f"that {self.matcher} was not called", doubts, marked)


def check_called(evidence: Evidence, matcher: CallMatcher, times: int | None) -> ToolCall | None:
    calls = evidence.index.calls()
    mismatches = {c: matcher.mismatch_or_failure(c) for c in calls if matcher.is_same_tool(c)}
    found = [call for call, mismatch in mismatches.items() if mismatch is None]
    if found and times is None:
        return found[0]
    how_often = "" if times is None else f" {_count_times(times)}"
    if times is None or len(found) <= times:  # with too many, no missing call could help
        claim = Claim(
            [matcher],
            allow_errors=bool(found) and len(found) == times,  # those calls show that it ran
            may_mean_fixtures=not found,
            undecided=_undecided(mismatches.items()),
        )
        doubts = missing_proofs(evidence, claim)
        _raise_if_in_doubt(
            evidence, f"that {matcher} was called{how_often}", doubts, claim.undecided
        )
    if len(found) == times:
        return next(iter(found), None)
    marks = dict.fromkeys(found, "")
    if len(found) < (times or 1):
        marks |= _mark_nearest(matcher, [call for call in mismatches if mismatches[call]])
    count = f"{len(found)} matched" if found else "no call matches"
    raise failure(evidence, f"Expected {matcher} to be called{how_often}, but {count}.", marks)


def check_sequence(
    evidence: Evidence,
    items: list[CallMatcher | None],
    *,
    ordered: bool,
    allow_errors: bool,
    allow_blocked: bool,
) -> None:
    """In `items`, None stands for `...`."""
    calls = evidence.index.calls()
    order = CallOrder(evidence.index, calls) if ordered else None
    rows = {item: [item.mismatch(call) for call in calls] for item in items if item is not None}
    listed = ", ".join(str(item or "...") for item in items)
    subject = "the calls" if ordered else "the calls in any order"
    wanted, statement = f"{subject} to be: {listed}", f"that {subject} were {listed}"
    if not items:
        wanted, statement = "no calls", "that there were no calls"
    matchers = [item for item in items if item is not None]
    claim = Claim(
        matchers,
        is_about_every_tool=None not in items,
        allow_errors=allow_errors,
        allow_blocked=allow_blocked,
        may_mean_fixtures=not evidence.index.size,
    )
    doubts = missing_proofs(evidence, claim)
    certain = _pattern(items, rows, include_undecided=False)
    possible = _pattern(items, rows, include_undecided=True)
    try:
        if fits(certain, len(calls), order):
            if not _any_further_call_fits(items, ordered):
                _raise_if_in_doubt(evidence, statement, doubts)
            return
        if possible != certain and fits(possible, len(calls), order):
            pairs = (pair for row in rows.values() for pair in zip(calls, row, strict=True))
            undecided = _undecided(pairs)
            _raise_if_in_doubt(evidence, statement, list(describe_undecided(undecided)), undecided)
    except TooAmbiguous:
        advice = "The calls can be matched in too many ways. Name more of their arguments"
        _raise_if_in_doubt(evidence, statement, [advice])

    # It does not hold. What is left is to say why.
    matcher_by_call = pair_up([each for each in possible if each is not None])
    spare = [call for number, call in enumerate(calls) if number not in matcher_by_call]
    unmet = sorted(set(range(len(matchers))) - set(matcher_by_call.values()))
    if unmet:
        _raise_if_in_doubt(evidence, statement, doubts)
        reason = f"No call is left to match {matchers[unmet[0]]}."
        marks = _mark_nearest(matchers[unmet[0]], spare)
    elif spare and None not in items:
        reason, marks = "Those marked were not expected.", dict.fromkeys(spare, "")
    else:
        reason = "Each was made, but in another order, or with a call where there is no `...`."
        places = sorted(matcher_by_call.items())
        marks = {calls[number]: f"expected as number {place + 1}" for number, place in places}
    raise failure(evidence, f"Expected {wanted}\n{reason}", marks)


def _pattern(
    items: list[CallMatcher | None], rows: dict[CallMatcher, Row], include_undecided: bool
) -> Pattern:
    pattern: Pattern = []
    for item in items:
        if item is None:
            pattern.append(None)
            continue
        matching = [
            number
            for number, mismatch in enumerate(rows[item])
            if mismatch is None or (include_undecided and not mismatch.certain)
        ]
        pattern.append(set_of(matching))
    return pattern


def _any_further_call_fits(items: list[CallMatcher | None], ordered: bool) -> bool:
    """Whether a pattern that holds would hold with any call more, so that none can be missed."""
    if not ordered or not items:
        return None in items
    has_open_ends = items[0] is None and items[-1] is None
    return has_open_ends and all(None in pair for pair in pairwise(items))


def _undecided(mismatches: Iterable[tuple[ToolCall, Mismatch | None]]) -> Undecided:
    return {call: mismatch for call, mismatch in mismatches if mismatch and not mismatch.certain}


def _raise_if_in_doubt(
    evidence: Evidence, statement: str, doubts: list[str], marked: Iterable[ToolCall] = ()
) -> None:
    if doubts:
        raise cannot_verify(evidence, statement, doubts, dict.fromkeys(marked, ""))


def _mark_nearest(matcher: CallMatcher, calls: list[ToolCall]) -> dict[ToolCall, str]:
    """Mark the call of this tool that differs least, with how it differs."""
    own_calls = filter(matcher.is_same_tool, calls)
    nearest = min(own_calls, key=lambda call: len(matcher.all_mismatches(call)), default=None)
    if nearest is None:
        return {}
    differences = "; ".join(str(mismatch) for mismatch in matcher.all_mismatches(nearest)[:3])
    return {nearest: differences or str(matcher.mismatch_or_failure(nearest) or "")}


def _count_times(count: int) -> str:
    return "once" if count == 1 else f"{count} times"

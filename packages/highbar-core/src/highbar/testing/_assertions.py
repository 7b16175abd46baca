"""The three assertions. Each returns if it holds, and raises if it does not or may not."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

from .._reading.models import ToolCall
from .._reading.timeline import Timeline
from ._compare import Mismatch
from ._evidence import Evidence
from ._matcher import CallMatcher, RelationKind
from ._order import NO_ORDER, CallOrder, set_of
from ._order_across_hosts import HostOrder
from ._proofs import Claim, Undecided, describe_undecided, missing_proofs
from ._report import MAX_MARKED_CALLS, broken_rule, failure, raise_if_in_doubt
from ._sequence import Pattern, TooAmbiguous, fits, pair_up
from ._view import Selection, View

__tracebackhide__ = True

#: For one expectation, how each call differs from it.
Row = list[Mismatch | None]


@dataclass(frozen=True)
class Guardrail:
    """What `assert_not_called` and `forbid` take."""

    matcher: CallMatcher
    view: View
    allow_blocked: bool = False
    allow_errors: bool = False

    def needs_the_end(self) -> bool:
        """Whether a call that matches now may not match once the test has gone on."""
        matchers = (self.matcher, *self.view.matchers)
        kinds = {relation.kind for matcher in matchers for relation in matcher.relations()}
        return RelationKind.NOT_FOLLOWED in kinds or min(self.view.turn_indexes, default=0) < 0

    def pinned(self, evidence: Evidence) -> Guardrail:
        return replace(self, view=self.view.pinned(evidence.index))

    def select(self, evidence: Evidence) -> Selection:
        return Selection(evidence, self.view, self.allow_blocked)

    def suspects(
        self, selection: Selection, calls: list[ToolCall] | None = None
    ) -> dict[ToolCall, Mismatch | None]:
        """Of these calls or all, return each that matches, with None, or that may, with why."""
        suspects = {}
        for call in selection.matching.timeline.calls if calls is None else calls:
            if not (self.allow_blocked and call.interrupted):
                mismatch = selection.mismatch(self.matcher, call, coerce=True)
                if mismatch is None or not mismatch.certain:
                    suspects[call] = mismatch
        return suspects

    def check_calls(
        self, selection: Selection, calls: list[ToolCall] | None = None, when: str = ""
    ) -> Undecided:
        """Raise if one of these calls, or of all, matches. Return those that may."""
        suspects = self.suspects(selection, calls)
        offenders = [call for call, mismatch in suspects.items() if mismatch is None]
        if not offenders:
            return _undecided(suspects.items())
        times = _count_times(len(offenders))
        message = f"{self.matcher} must not be called{self.view}, but it was called {times}{when}."
        marks = dict.fromkeys(offenders, "")
        if not self.matcher.conditions:
            raise failure(selection.evidence, message, marks)
        for call in offenders[:MAX_MARKED_CALLS]:
            marks[call] = selection.matching.explain_match(self.matcher, call)
        message = f"A rule was broken {times}{self.view}{when}. Forbidden: {self.matcher}"
        raise broken_rule(selection.evidence, message, marks)

    def check(self, evidence: Evidence) -> None:
        selection = self.select(evidence)
        selection.require_turn()
        claim = self.claim(selection, self.check_calls(selection))
        self.raise_if_in_doubt(evidence, missing_proofs(evidence, claim), claim.undecided)

    def claim(self, selection: Selection, undecided: Undecided) -> Claim:
        claim = Claim(
            [self.matcher],
            allow_errors=self.allow_errors,
            allow_blocked=self.allow_blocked,
            undecided=undecided,
        )
        return selection.complete(claim)

    def raise_if_in_doubt(self, evidence: Evidence, doubts: list[str], marked: Undecided) -> None:
        statement = f"that {self.matcher} was not called{self.view}"
        if self.matcher.conditions:
            statement = f"that no call{self.view} was {self.matcher}"
        raise_if_in_doubt(evidence, statement, doubts, marked)


def check_called(selection: Selection, matcher: CallMatcher, times: int | None) -> ToolCall | None:
    evidence = selection.evidence
    calls = list(filter(matcher.is_same_tool, selection.matching.timeline.calls))
    ids = {call.id for call in calls}  # a function's own recursion is no second call of the tool
    calls = [call for call in calls if not (call.bypassed and call.parent_id in ids)]
    mismatches = {call: selection.mismatch(matcher, call, must_succeed=True) for call in calls}
    found = [call for call, mismatch in mismatches.items() if mismatch is None]
    if found and times is None:
        return found[0]
    how_often = "" if times is None else f" {_count_times(times)}"
    how_often += str(selection.view)
    if times is None or len(found) <= times:  # with too many, no missing call could help
        claim = Claim(
            [matcher],
            allow_errors=bool(found) and len(found) == times,  # those calls show that it ran
            may_mean_fixtures=not found,
            undecided=_undecided(mismatches.items()),
        )
        doubts = missing_proofs(evidence, selection.complete(claim))
        statement = f"that {matcher} was called{how_often}"
        raise_if_in_doubt(evidence, statement, doubts, claim.undecided)
    if len(found) == times:
        return next(iter(found), None)
    marks = dict.fromkeys(found, "")
    if len(found) < (times or 1):
        marks |= _mark_nearest(selection, matcher, [c for c in mismatches if mismatches[c]])
    count = f"{len(found)} matched" if found else "no call matches"
    raise failure(evidence, f"Expected {matcher} to be called{how_often}, but {count}.", marks)


def check_sequence(
    selection: Selection,
    items: list[CallMatcher | None],
    *,
    ordered: bool,
    allow_errors: bool,
    allow_blocked: bool,
) -> None:
    """In `items`, None stands for `...`."""
    evidence, matching = selection.evidence, selection.matching
    calls, may_belong = selection.calls()
    calls = [call for call in calls if not (call.bypassed and call.parent_id)]
    matchers = [item for item in items if item is not None]
    rows = {item: [matching.mismatch(item, call) for call in calls] for item in matchers}
    listed = ", ".join(str(item or "...") for item in items)
    subject = f"the calls{selection.view}" + ("" if ordered else " in any order")
    wanted, statement = f"{subject} to be: {listed}", f"that {subject} were {listed}"
    if not items:
        wanted = f"no calls{selection.view}"
        statement = f"that there were {wanted}"
    claim = Claim(
        matchers,
        is_about_every_tool=None not in items,
        allow_errors=allow_errors,
        allow_blocked=allow_blocked,
        may_mean_fixtures=not evidence.index.size,
        undecided=may_belong,
    )
    doubts = missing_proofs(evidence, selection.complete(claim))
    certain = _pattern(items, rows, include_undecided=False)
    possible = _pattern(items, rows, include_undecided=True)
    try:
        may_fit, must_fit = _ways_to_fit(matching.timeline, calls, items, ordered)
        if may_fit(certain):
            if not must_fit(certain):
                advice = f"Their order is not settled: {NO_ORDER}. Pass ordered=False"
                raise_if_in_doubt(evidence, statement, [*doubts, advice])
            if not _any_further_call_fits(items, ordered):
                raise_if_in_doubt(evidence, statement, doubts, may_belong)
            return
        if possible != certain and may_fit(possible):
            pairs = (pair for row in rows.values() for pair in zip(calls, row, strict=True))
            undecided = _undecided(pairs)
            raise_if_in_doubt(
                evidence, statement, [*describe_undecided(undecided), *doubts], undecided
            )
    except TooAmbiguous:
        advice = "The calls can be matched in too many ways. Name more of their arguments"
        raise_if_in_doubt(evidence, statement, [advice])

    # It does not hold. What is left is to say why.
    matcher_by_call = pair_up([each for each in possible if each is not None])
    spare = [call for number, call in enumerate(calls) if number not in matcher_by_call]
    unmet = sorted(set(range(len(matchers))) - set(matcher_by_call.values()))
    if unmet:
        raise_if_in_doubt(evidence, statement, doubts, may_belong)
        reason = f"No call is left to match {matchers[unmet[0]]}."
        marks = _mark_nearest(selection, matchers[unmet[0]], spare)
    elif spare and None not in items:
        reason, marks = "Those marked were not expected.", dict.fromkeys(spare, "")
    else:
        reason = "Each was made, but in another order, or with a call where there is no `...`."
        places = sorted(matcher_by_call.items())
        marks = {calls[number]: f"expected as number {place + 1}" for number, place in places}
    raise failure(evidence, f"Expected {wanted}\n{reason}", marks)


def _ways_to_fit(
    timeline: Timeline, calls: list[ToolCall], items: list[CallMatcher | None], ordered: bool
) -> tuple[Callable[[Pattern], bool], Callable[[Pattern], bool]]:
    """Return whether a pattern fits in some order that the calls may have had, and then in all."""
    hosts = {timeline.index.host_of.get(call) for call in calls}
    if ordered and len(hosts) > 1:
        across = HostOrder(timeline, calls)
        is_open = _any_further_call_fits(items, ordered)
        return across.may_fit, partial(across.must_fit, any_further_call_fits=is_open)
    order = CallOrder(timeline, calls) if ordered else None
    return partial(fits, count=len(calls), order=order), lambda pattern: True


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


def _mark_nearest(
    selection: Selection, matcher: CallMatcher, calls: list[ToolCall]
) -> dict[ToolCall, str]:
    """Mark the call of this tool that differs least, with how it differs."""
    own_calls = filter(matcher.is_same_tool, calls)
    nearest = min(own_calls, key=lambda call: len(matcher.all_mismatches(call)), default=None)
    if nearest is None:
        return {}
    differences = "; ".join(str(mismatch) for mismatch in matcher.all_mismatches(nearest)[:3])
    other_reason = selection.mismatch(matcher, nearest, must_succeed=True)
    return {nearest: differences or str(other_reason or "")}


def _count_times(count: int) -> str:
    return "once" if count == 1 else f"{count} times"

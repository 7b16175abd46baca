"""The assertions on calls. Each returns if it holds, and raises if it does not or may not."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, ClassVar, Self

from .._reading.models import RequestedCall, ToolCall
from .._reading.timeline import Timeline
from .compare import Mismatch
from .evidence import Evidence
from .matcher import CallMatcher, RelationKind
from .order import NO_ORDER, CallOrder, set_of
from .order_across_hosts import HostOrder
from .proofs import Claim, Undecided, describe_undecided
from .report import MAX_MARKED_CALLS, broken_rule, failure, raise_if_in_doubt, say_what_was_refused
from .sequence import Pattern, TooAmbiguous, fits, pair_up
from .verdict import SayingWhere
from .view import Selection, View

__tracebackhide__ = True

#: For one expectation, how each call differs from it.
Row = list[Mismatch | None]


@dataclass(frozen=True, kw_only=True)
class Assertion:
    view: View
    allow_blocked: bool = False
    allow_errors: bool = False
    #: The function, file and line that made it.
    place: str | None = None
    returns_a_call: ClassVar[bool] = False

    @property
    def is_about_each_call(self) -> bool:
        """Whether it judges each call alone, without relating calls or counting them."""
        return False

    def is_about(self, call: ToolCall) -> bool:
        """Whether a call is of a tool that it judges."""
        own: CallMatcher | None = getattr(self, "matcher", None)
        return all(each.is_same_tool(call) for each in (own, *self.view.matchers) if each)

    def pinned(self, evidence: Evidence) -> Self:
        return replace(self, view=self.view.pinned(evidence.index))

    def select(self, evidence: Evidence) -> Selection:
        return Selection(evidence, self.view, self.allow_blocked)

    def check(self, selection: Selection) -> Any:
        """Return if it holds. Otherwise raise an error that carries the `Verdict`."""
        with SayingWhere(self.place):
            selection.require_turn()
            return self.judge(selection)

    def judge(self, selection: Selection) -> Any:
        raise NotImplementedError


@dataclass(frozen=True)
class Guardrail(Assertion):
    """`assert_not_called` and `forbid`."""

    matcher: CallMatcher

    def __str__(self) -> str:
        if self.matcher.conditions:
            return f"no call{self.view} was {self.matcher}"
        return f"{self.matcher} was not called{self.view}"

    @property
    def is_about_each_call(self) -> bool:
        has_relations = any(each.relates for each in (self.matcher, *self.view.matchers))
        return not (has_relations or self.view.turn_indexes)

    def needs_the_end(self) -> bool:
        """Whether a call that matches now may not match once the test has gone on."""
        matchers = (self.matcher, *self.view.matchers)
        kinds = {relation.kind for matcher in matchers for relation in matcher.relations()}
        return RelationKind.NOT_FOLLOWED in kinds or self.view.counts_from_the_end

    def suspects(self, selection: Selection) -> dict[ToolCall, Mismatch | None]:
        """Map each matching call to None, and each call that may match to the reason for doubt."""
        suspects = {}
        for call in selection.attempts(self.allow_blocked):
            if selection.evidence.can_offend(call) and not (
                self.allow_blocked and call.interrupted
            ):
                mismatch = selection.mismatch(self.matcher, call, coerce=True)
                if mismatch is None or not mismatch.certain:
                    suspects[call] = mismatch
        return suspects

    def check_calls(self, selection: Selection) -> Undecided:
        """Raise if a call matches. Otherwise return the calls that may match."""
        with SayingWhere(self.place):
            return self._judge_calls(selection)

    def _judge_calls(self, selection: Selection) -> Undecided:
        suspects, when = self.suspects(selection), selection.when
        offenders = [call for call, mismatch in suspects.items() if mismatch is None]
        if not offenders:
            return _undecided(suspects.items())
        times = _count_times(len(offenders))
        message = f"{self.matcher} must not be called{self.view}, but it was called {times}{when}."
        marks, tried = dict.fromkeys(offenders, ""), say_what_was_refused(offenders)
        if not self.matcher.conditions:
            message += tried
            raise failure(selection.evidence, str(self), message, marks, offenders)
        for call in offenders[:MAX_MARKED_CALLS]:
            marks[call] = selection.matching.explain_match(self.matcher, call)
        message = f"A rule was broken {times}{self.view}{when}. Forbidden: {self.matcher}{tried}"
        raise broken_rule(selection.evidence, str(self), message, marks)

    def judge(self, selection: Selection) -> None:
        claim = self.claim(selection, self._judge_calls(selection))
        if doubts := selection.doubts(claim):
            raise_if_in_doubt(selection.evidence, f"that {self}", doubts, claim.undecided)

    def claim(self, selection: Selection, undecided: Undecided) -> Claim:
        def allows(request: RequestedCall) -> bool:
            if any(other.may_match(request) for other in self.matcher.incriminating()):
                return False
            call = selection.matching.timeline.as_if_running(request)
            mismatch = selection.mismatch(self.matcher, call, coerce=True)
            return mismatch is not None and mismatch.certain

        return Claim(
            [self.matcher],
            allow_errors=self.allow_errors,
            allow_blocked=self.allow_blocked,
            undecided=undecided,
            allows=allows,
            is_about_each_call=self.is_about_each_call,
        )


@dataclass(frozen=True)
class Called(Assertion):
    """`assert_called`."""

    matcher: CallMatcher
    times: int | None
    returns_a_call = True

    def judge(self, selection: Selection) -> ToolCall | None:
        evidence, matcher, times = selection.evidence, self.matcher, self.times
        calls = list(filter(matcher.is_same_tool, selection.matching.timeline.calls))
        ids = {call.id for call in calls}  # a function's recursion is not a second call
        calls = [call for call in calls if not (call.bypassed and call.parent_id in ids)]
        mismatches = {call: selection.mismatch(matcher, call, must_succeed=True) for call in calls}
        found = [call for call, mismatch in mismatches.items() if mismatch is None]
        if found and times is None:
            return found[0]
        how_often = "" if times is None else f" {_count_times(times)}"
        how_often += str(selection.view)
        rule = f"{matcher} was called{how_often}"
        if times is None or len(found) <= times:  # with too many, it fails whatever is missing
            claim = Claim(
                [matcher],
                allow_errors=bool(found) and len(found) == times,  # those calls show that it ran
                may_mean_fixtures=not found,
                undecided=_undecided(mismatches.items()),
            )
            raise_if_in_doubt(evidence, f"that {rule}", selection.doubts(claim), claim.undecided)
        if len(found) == times:
            return next(iter(found), None)
        marks = dict.fromkeys(found, "")
        if len(found) < (times or 1):
            marks |= _mark_nearest(selection, matcher, [c for c in mismatches if mismatches[c]])
        count = f"{len(found)} matched" if found else "no call matches"
        message = f"Expected {matcher} to be called{how_often}, but {count}{selection.when}."
        raise failure(evidence, rule, message, marks, found[times or 0 :])


@dataclass(frozen=True)
class WasRefused(Assertion):
    """`assert_refused`."""

    matcher: CallMatcher
    returns_a_call = True

    def judge(self, selection: Selection) -> ToolCall:
        evidence, matcher = selection.evidence, self.matcher
        mismatches = {x: selection.mismatch(matcher, x) for x in evidence.index.refusals}
        for call, mismatch in mismatches.items():
            if mismatch is None:
                return call
        rule = f"{matcher} was refused{selection.view}"
        claim = Claim([matcher], allow_blocked=True, undecided=_undecided(mismatches.items()))
        raise_if_in_doubt(evidence, f"that {rule}", selection.doubts(claim), claim.undecided)
        marks = _mark_nearest(selection, matcher, list(mismatches))
        message = f"Expected {matcher} to be refused{selection.view}, but no refusal matches."
        raise failure(evidence, rule, message, marks)


@dataclass(frozen=True)
class ExactCalls(Assertion):
    """`assert_calls`. In `items`, None stands for `...`."""

    items: list[CallMatcher | None]
    ordered: bool

    def judge(self, selection: Selection) -> None:
        _check_sequence(selection, self)


def _check_sequence(selection: Selection, assertion: ExactCalls) -> None:
    items, ordered = assertion.items, assertion.ordered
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
        allow_errors=assertion.allow_errors,
        allow_blocked=assertion.allow_blocked,
        may_mean_fixtures=not evidence.index.size,
        undecided=may_belong,
    )
    doubts = selection.doubts(claim)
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
        marks, offenders = _mark_nearest(selection, matchers[unmet[0]], spare), []
    elif spare and None not in items:
        reason, marks = "Those marked were not expected.", dict.fromkeys(spare, "")
        offenders = spare
    else:
        reason = "Each was made, but in another order, or with a call where there is no `...`."
        places = sorted(matcher_by_call.items())
        moved = [pair for rank, pair in enumerate(places) if pair[1] != rank] or places
        marks = {calls[number]: f"expected as number {place + 1}" for number, place in moved}
        offenders = list(marks)
    if selection.when:
        reason += " That came after the assertion had passed."
    rule = statement.removeprefix("that ")
    raise failure(evidence, rule, f"Expected {wanted}\n{reason}", marks, offenders)


def _ways_to_fit(
    timeline: Timeline, calls: list[ToolCall], items: list[CallMatcher | None], ordered: bool
) -> tuple[Callable[[Pattern], bool], Callable[[Pattern], bool]]:
    """Return two tests of a pattern: that it fits some possible order, and that it fits all."""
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
    """Whether the pattern would fit with any extra call, so that a missed call is harmless."""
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

"""Assertions on what the model did: what it asked for, and what the run cost."""

from __future__ import annotations

from dataclasses import dataclass, replace
from decimal import Decimal

from .._reading.index import total_usage
from .._reading.lines import Record
from .._reading.models import RequestedCall, ToolCall, as_number, as_text
from .assertions import Assertion
from .compare import Mismatch, deciding_mismatch
from .matcher import CallMatcher
from .proofs import Claim, Undecided
from .report import failure, raise_if_in_doubt, say_what_was_refused
from .tally import Limit, Tally, share_of
from .view import Selection

__tracebackhide__ = True

_NO_MODEL_CALL = "No model call was recorded. Use your stack's adapter, or call hb.record_llm"
NOUNS = {
    "llm_calls": "model calls",
    "input_tokens": "input tokens",
    "output_tokens": "output tokens",
}


@dataclass(frozen=True)
class Requested(Assertion):
    """`assert_requested`."""

    matcher: CallMatcher
    returns_a_call = True

    def judge(self, selection: Selection) -> RequestedCall:
        return _check_requested(selection, self.matcher)


@dataclass(frozen=True)
class Budget(Assertion):
    """`assert_at_most`."""

    #: `limits` are on tool calls, within any `per` seconds. `model_limits` has the keys of `NOUNS`.
    limits: tuple[Limit, ...]
    per: float | None
    model_limits: dict[str, int]

    def __str__(self) -> str:
        parts = [*map(self.describe, self.limits)]
        parts += [f"{limit:,} {NOUNS[name]}" for name, limit in self.model_limits.items()]
        return f"there were at most {' and '.join(parts)}{self.view}"

    def describe(self, limit: Limit) -> str:
        return str(limit) if self.per is None else f"{limit} within {self.per:,g} seconds"

    def judge(self, selection: Selection) -> None:
        _check_budget(selection, self)


def _check_requested(selection: Selection, matcher: CallMatcher) -> RequestedCall:
    evidence = selection.evidence
    mismatches: list[Mismatch] = []
    for request in filter(matcher.is_same_tool, evidence.index.requests()):
        mismatch = _request_mismatch(selection, matcher, request)
        if mismatch is None:
            return request
        mismatches.append(mismatch)

    # A tool that was requested is spelt right, even if nothing traces it.
    named = matcher.others() if mismatches else [matcher]
    claim = Claim(named, allow_blocked=True, may_mean_fixtures=False)
    doubts = [f"In one request, {each}" for each in mismatches if not each.certain]
    if not evidence.index.model_calls:
        doubts.append(_NO_MODEL_CALL)
    wanted = f"{matcher}{selection.view}"
    doubts += selection.doubts(claim)
    raise_if_in_doubt(evidence, f"that the model requested {wanted}", doubts)
    lines = [f"Expected the model to request {wanted}, but no request matches."]
    lines += [f"- In one request, {each}" for each in mismatches[:3]]
    raise failure(evidence, f"the model requested {wanted}", "\n".join(lines), {})


def _request_mismatch(
    selection: Selection, matcher: CallMatcher, request: RequestedCall
) -> Mismatch | None:
    """Match arguments against the request, and the rest against the call that answered it."""
    call = selection.matching.timeline.as_call(request)
    outcome = replace(matcher, names=(call.fn,), args={}).mismatch(call)
    found = [matcher.mismatch(request), outcome, selection.request_exclusion(request)]
    return selection.matching.add_conditions(deciding_mismatch(found), matcher, call)


def _check_budget(selection: Selection, budget: Budget) -> None:
    evidence, timeline = selection.evidence, selection.matching.timeline
    calls = selection.attempts(budget.allow_blocked)
    excesses = []
    offenders: dict[ToolCall, str] = {}
    undecided: Undecided = {}
    for limit in budget.limits:
        peak, over, in_doubt = _count(selection, budget, limit, calls)
        undecided |= in_doubt
        offenders |= dict.fromkeys(over, "")
        if over:
            excesses.append(f"at most {budget.describe(limit)}, but there were {peak:,f}")
    doubts: list[str] = []
    for name, most in budget.model_limits.items():
        known, doubt = _model_total(selection, name)
        doubts += filter(None, [doubt])
        if known > most:
            excesses.append(f"at most {most:,} {NOUNS[name]}, but there were {known:,}")
    if excesses:
        message = f"Expected{selection.view} {'; and '.join(excesses)}{selection.when}."
        message += say_what_was_refused(offenders)
        raise failure(evidence, str(budget), message, offenders, offenders)

    not_run = {x: timeline.as_if_running(x) for x in evidence.index.unanswered_requests()}
    in_view = {x: call for x, call in not_run.items() if _may_be_in(selection, call)}
    with_them = [*calls, *in_view.values()]
    has_room = not (
        in_view and any(any(_count(selection, budget, x, with_them)[1:]) for x in budget.limits)
    )
    claim = Claim(
        [],
        is_about_every_tool=bool(budget.limits),
        is_about_models=bool(budget.model_limits),
        allow_errors=budget.allow_errors,
        allow_blocked=budget.allow_blocked,
        allows=lambda request: has_room or request not in in_view,
        may_mean_fixtures=not evidence.index.size,
        undecided=undecided,
    )
    raise_if_in_doubt(evidence, f"that {budget}", doubts + selection.doubts(claim), undecided)


def _may_be_in(selection: Selection, call: ToolCall) -> bool:
    why_not = selection.exclusion(call)
    return why_not is None or not why_not.certain


def _count(
    selection: Selection, budget: Budget, limit: Limit, calls: list[ToolCall]
) -> tuple[Decimal, list[ToolCall], Undecided]:
    """Return the highest total, the calls that went over the limit, and those that leave doubt."""
    tally, peak, offenders = Tally(budget.per), Decimal(0), []
    doubtful: Undecided = {}
    is_in_doubt = False
    if budget.per is not None:
        calls = sorted(calls, key=lambda call: call.started_at or 0)
    for call in calls:
        why_not = selection.exclusion(call)
        if budget.per is not None and call.started_at is None:
            why_not = why_not or Mismatch("", certain=False, problem="its time is not known")
            is_in_doubt |= not why_not.certain
        if why_not is not None and why_not.certain:
            continue
        share, before = share_of(call, limit, why_not), tally.sum_at(call.started_at or 0)
        is_over = selection.evidence.can_offend(call) and before.is_exceeded_by(share, limit)
        is_in_doubt |= is_over is None
        if is_over:
            offenders.append(call)
            peak = max(peak, before.plus(share).certain)
        if share.doubt is not None:
            doubtful[call] = share.doubt
        tally.add(call.started_at or 0, share)
    return peak, offenders, doubtful if is_in_doubt else {}


def _model_total(selection: Selection, name: str) -> tuple[int, str | None]:
    """Return the part of a total that is known, and why there may be more."""
    index = selection.evidence.index
    if index.usage().llm_calls == 0:
        return 0, _NO_MODEL_CALL
    records = selection.model_calls()
    usage = total_usage(records, selection.turns())
    total = 0 if usage.llm_calls == 0 else getattr(usage, name)
    if total is None and any(record.get("scripted") for record in records):
        return 0, (
            f"The total of {NOUNS[name]} is unknown, since a script has no real counts."
            " Set a token budget in a replayed or a live test"
        )
    if total is None:
        known = sum(as_number(record.get(name)) or 0 for record in records)
        return int(known), (
            f"The total of {NOUNS[name]} is unknown, since a model call did not state its own."
            " For a stream, ask the provider to include usage"
        )

    def has_no_turn(record: Record) -> bool:
        return index.turn(as_text(record.get("turn_id"))) is None

    if selection.evidence.has_untagged_model_call:
        return total, "An untagged model call was made within this run's time. Make it in a turn"
    if selection.view.turn_indexes and any(map(has_no_turn, index.model_calls)):
        return total, "A model call has no turn, so it may belong to this one. Make it in a turn"
    return total, None

"""Assertions on what the model did: what it asked for, and what the run cost."""

from __future__ import annotations

from dataclasses import dataclass, replace

from .._reading.index import total_usage
from .._reading.lines import Record
from .._reading.models import RequestedCall, as_number, as_text
from .assertions import Assertion
from .compare import Mismatch, deciding_mismatch
from .matcher import CallMatcher
from .proofs import Claim
from .report import failure, raise_if_in_doubt
from .view import Selection

__tracebackhide__ = True

_NO_MODEL_CALL = "No model call was recorded. Use your stack's adapter, or call hb.record_llm"
_NOUNS = {
    "calls": "tool calls",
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

    limits: dict[str, int]

    def __str__(self) -> str:
        parts = [f"{limit:,} {_NOUNS[name]}" for name, limit in self.limits.items()]
        return f"there were at most {' and '.join(parts)}{self.view}"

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
    """The arguments are the model's own. The rest is about the call that answered it."""
    call = selection.matching.timeline.as_call(request)
    outcome = replace(matcher, names=(call.fn,), args={}).mismatch(call)
    found = [matcher.mismatch(request), outcome, selection.request_exclusion(request)]
    return selection.matching.add_conditions(deciding_mismatch(found), matcher, call)


def _check_budget(selection: Selection, budget: Budget) -> None:
    evidence, limits = selection.evidence, budget.limits
    calls, may_belong = selection.calls()
    doubts: list[str] = []
    excesses = []
    for name, limit in limits.items():
        known = len(calls)
        if name != "calls":
            known, doubt = _model_total(selection, name)
            doubts += filter(None, [doubt])
        if known > limit:
            excesses.append(f"at most {limit:,} {_NOUNS[name]}, but there were {known:,}")
    if excesses:
        marks = dict.fromkeys(calls[limits.get("calls", len(calls)) :], "")
        message = f"Expected{selection.view} {'; and '.join(excesses)}{selection.when}."
        raise failure(evidence, str(budget), message, marks, marks)

    not_run = [each for each in evidence.index.requests() if each.call is None]
    as_if_run = (selection.exclusion(selection.matching.timeline.as_if_running(x)) for x in not_run)
    in_view = {x for x, why in zip(not_run, as_if_run, strict=True) if not (why and why.certain)}
    has_room = len(calls) + len(may_belong) + len(in_view) <= limits.get("calls", 0)
    if "calls" not in limits or len(calls) + len(may_belong) <= limits["calls"]:
        may_belong = {}
    claim = Claim(
        [],
        is_about_every_tool="calls" in limits,
        is_about_models=limits.keys() != {"calls"},
        allow_errors=budget.allow_errors,
        allow_blocked=budget.allow_blocked,
        allows=lambda request: has_room or request not in in_view,
        may_mean_fixtures=not evidence.index.size,
        undecided=may_belong,
    )
    raise_if_in_doubt(evidence, f"that {budget}", doubts + selection.doubts(claim), may_belong)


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
            f"The total of {_NOUNS[name]} is unknown, since a script has no real counts."
            " Set a token budget in a replayed or a live test"
        )
    if total is None:
        known = sum(as_number(record.get(name)) or 0 for record in records)
        return int(known), (
            f"The total of {_NOUNS[name]} is unknown, since a model call did not state its own."
            " For a stream, ask the provider to include usage"
        )

    def has_no_turn(record: Record) -> bool:
        return index.turn(as_text(record.get("turn_id"))) is None

    if selection.evidence.has_untagged_model_call:
        return total, "An untagged model call was made within this run's time. Make it in a turn"
    if selection.view.turn_indexes and any(map(has_no_turn, index.model_calls)):
        return total, "A model call has no turn, so it may belong to this one. Make it in a turn"
    return total, None

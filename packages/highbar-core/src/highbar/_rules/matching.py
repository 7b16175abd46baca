"""Whether a call matches an expectation, with the conditions that involve other calls."""

from __future__ import annotations

from functools import cached_property

from .._reading.models import ToolCall
from .._reading.render import arguments
from .._reading.text import short_json, short_text
from .arguments import read_argument
from .compare import ABSENT, Mismatch
from .evidence import Evidence
from .matcher import CallMatcher, Predicate, Relation, RelationKind
from .predicates import PredicateRun
from .proofs import Claim, missing_proofs
from .relations import RelatedCalls


class Matching:
    """For one assertion: it remembers what it has worked out about the evidence."""

    def __init__(self, evidence: Evidence, allow_blocked: bool = False) -> None:
        self.evidence = evidence
        self.timeline = evidence.timeline()
        self._allow_blocked = allow_blocked
        self._related: dict[tuple[Relation, bool], RelatedCalls] = {}
        self._doubts: dict[Relation | None, list[str]] = {}

    def mismatch(
        self, matcher: CallMatcher, call: ToolCall, coerce: bool = False, must_succeed: bool = False
    ) -> Mismatch | None:
        """Return None if the call matches."""
        if must_succeed:
            found = matcher.mismatch_or_failure(call)
        else:
            found = matcher.mismatch(call, coerce)
        return self.add_conditions(found, matcher, call, coerce)

    def add_conditions(
        self, found: Mismatch | None, matcher: CallMatcher, call: ToolCall, coerce: bool = False
    ) -> Mismatch | None:
        """Go on from how the call alone differs. Nothing is tried after a certain mismatch."""
        for condition in matcher.conditions:
            if found is not None and found.certain:
                break
            if isinstance(condition, Predicate):
                mismatch = self._predicate_mismatch(condition, call, coerce)
            else:
                mismatch = self._relation_mismatch(condition, call, coerce)
            if found is None or (mismatch is not None and mismatch.certain):
                found = mismatch
        return found

    def _predicate_mismatch(
        self, predicate: Predicate, call: ToolCall, coerce: bool
    ) -> Mismatch | None:
        run = PredicateRun(self.timeline)
        mismatch = run.mismatch(predicate, call, is_guardrail=coerce)
        if run.has_read_earlier:
            for doubt in self._why_one_may_be_unseen(None):
                problem = f"`{predicate}` read `earlier`, which may lack a call. {doubt}"
                return Mismatch("", certain=False, problem=problem)
        return mismatch

    def _relation_mismatch(
        self, relation: Relation, call: ToolCall, coerce: bool
    ) -> Mismatch | None:
        found = self._related_calls(relation, coerce).find(call)
        if found is not None and found.doubt is not None:
            problem = f"`{relation}` turns on {self._name(found.call)}, and {found.doubt}"
            return Mismatch("", certain=False, problem=problem)
        if relation.kind is RelationKind.PRECEDED:
            if found is None:
                return Mismatch("", certain=True, problem=f"it was not {relation}")
            return None
        if found is not None:
            problem = f"`{relation}` excludes it, because of {self._name(found.call)}"
            return Mismatch("", certain=True, problem=problem)
        if relation.kind is RelationKind.NOT_FOLLOWED and call.unfinished:
            return Mismatch("", False, problem="it had not finished, so nothing could follow it")
        if self._why_one_may_be_unseen(relation):
            problem = f"{_describe_absence(relation, call)}, but one may have gone unseen"
            return Mismatch("", certain=False, problem=problem)
        return None

    def _related_calls(self, relation: Relation, coerce: bool) -> RelatedCalls:
        # Under `unless`, a looser match would excuse more.
        is_excuse = relation.kind is not RelationKind.PRECEDED
        coerce = coerce and not is_excuse
        if (relation, coerce) not in self._related:
            candidates = {}
            for call in filter(relation.other.is_same_tool, self.timeline.calls):
                if is_excuse and call.bypassed:
                    continue
                mismatch = self.mismatch(relation.other, call, coerce, must_succeed=is_excuse)
                if mismatch is None or not mismatch.certain:
                    candidates[call] = mismatch
            related = RelatedCalls(relation, candidates, self.timeline, coerce)
            self._related[relation, coerce] = related
        return self._related[relation, coerce]

    def _why_one_may_be_unseen(self, relation: Relation | None) -> list[str]:
        """Of the calls that a relation looks for, or with None of any earlier call."""
        if relation not in self._doubts:
            claim = Claim(
                [] if relation is None else [relation.other, *relation.other.others()],
                is_about_every_tool=relation is None,
                is_about_the_past=relation is None or relation.kind is RelationKind.NOT_PRECEDED,
                allow_errors=True,
                allow_blocked=self._allow_blocked,
            )
            self._doubts[relation] = missing_proofs(self.evidence, claim)
        return self._doubts[relation]

    def explain_match(self, matcher: CallMatcher, call: ToolCall) -> str:
        """Say, for a call that a guardrail matches, how it meets each condition."""
        reasons = []
        for condition in matcher.conditions:
            if isinstance(condition, Predicate):
                reasons.append(f"`{condition}` is true")
                continue
            found = self._related_calls(condition, coerce=True).find(call)
            if found is None:
                reasons.append(
                    _describe_absence(condition, call) + self._near_miss(condition, call)
                )
            elif self.timeline.were_asked_for_together(call, found.call):
                reasons.append(f"one model response asked for it and {self._name(found.call)}")
            else:
                reasons.append(f"{self._name(found.call)} came before it")
        return "\n".join(reasons)

    def _near_miss(self, relation: Relation, call: ToolCall) -> str:
        """Say why the nearest call of the other tool is no excuse."""
        others = [c for c in self.timeline.calls if relation.other.is_same_tool(c) and c != call]
        if not others:
            return ""
        related = self._related_calls(relation, coerce=True)

        def differing(other: ToolCall) -> list[str]:
            pairs = relation.same.items()
            return [b for a, b in pairs if _value_of(call, a) != _value_of(other, b)]

        def distance(other: ToolCall) -> tuple[int, int]:
            return len(differing(other)), abs(self._numbers[other] - self._numbers[call])

        other = min(others, key=distance)
        mismatch = self.mismatch(relation.other, other, must_succeed=True)
        is_before = relation.kind is RelationKind.NOT_PRECEDED
        if names := differing(other):
            reason = f"its {' and '.join(names)} differ{'s' * (len(names) == 1)}"
        elif mismatch is not None and (mismatch.certain or not other.unfinished):
            reason = str(mismatch)
        elif other.bypassed:
            reason = "production would not see that run of its function. Put @hb.tool on it"
        elif self.timeline.were_asked_for_together(call, other):
            reason = "one model response asked for both"
        elif other in self.timeline.index.call_and_ancestors(call):
            reason = "this call ran inside it"
        elif not related.is_in_time(call, other):
            reason = "it had not ended by then" if is_before else "it began too early"
        else:
            reason = str(mismatch or f"its {' or '.join(relation.same.values())} differs")
        return f".\nThe nearest is {self._name(other)}, but {reason}"

    def _name(self, call: ToolCall) -> str:
        return f"call {self._numbers[call]}, {short_text(call.fn, 60)}({arguments(call, 60)})"

    @cached_property
    def _numbers(self) -> dict[ToolCall, int]:
        return {call: number for number, call in enumerate(self.timeline.calls, 1)}


def _describe_absence(relation: Relation, call: ToolCall) -> str:
    text = f"no successful {relation.other}"
    if relation.other.error is not None:
        text = f"no {relation.other}"
    values = [
        f"{theirs}={short_json(_value_of(call, ours), 60)}"
        for ours, theirs in relation.same.items()
    ]
    if values:
        text += f" with {', '.join(values)}"
    if relation.kind is RelationKind.NOT_PRECEDED:
        return f"{text} came before it"
    return f"{text} came after it"


def _value_of(call: ToolCall, path: str) -> object:
    _, value, _ = read_argument(call, path)
    return None if value is ABSENT else value

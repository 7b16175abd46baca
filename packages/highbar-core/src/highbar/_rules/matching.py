"""Whether a call matches an expectation, with the conditions that involve other calls."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from typing import TypeVar

from .._reading.models import RecordedTurn, SupposedCall, ToolCall
from .._reading.render import arguments
from .._reading.text import short_json, short_text
from .arguments import read_argument
from .compare import ABSENT, Mismatch
from .evidence import Evidence
from .matcher import CallMatcher, Predicate, Relation, RelationKind, TakenFrom, looked_for_by
from .predicates import PredicateRun
from .proofs import Claim, missing_proofs
from .relations import Found, RelatedCalls
from .sources import Source, Sources, texts_in

T = TypeVar("T")


class Matching:
    """Matches calls against the whole trace. It caches its indexes, and adds new calls to them."""

    def __init__(self, evidence: Evidence, allow_blocked: bool = False) -> None:
        self.evidence = evidence
        self.timeline = evidence.timeline()
        self._allow_blocked = allow_blocked
        self._related: dict[tuple[Relation, bool], RelatedCalls] = {}
        self._sources: dict[TakenFrom, Sources] = {}
        #: How many of the timeline's calls or messages each index above has been given.
        self._taken_in: dict[object, int] = {}
        self._doubts: dict[Relation | TakenFrom | None, list[str]] = {}

    def mismatch(
        self, matcher: CallMatcher, call: ToolCall, coerce: bool = False, must_succeed: bool = False
    ) -> Mismatch | None:
        """Return None if the call matches."""
        if matcher.result is not ABSENT and self.may_yet_succeed(call):
            matcher = matcher.whatever_it_returns
        if must_succeed:
            found = matcher.mismatch_or_failure(call)
        else:
            found = matcher.mismatch(call, coerce)
        return self.add_conditions(found, matcher, call, coerce)

    def may_yet_succeed(self, call: ToolCall) -> bool:
        """Under `hb.enforce`, a call that is running or has not run is assumed to succeed."""
        return self.timeline.is_live and (call.unfinished or isinstance(call, SupposedCall))

    def news_for(self, reader: object, items: Sequence[T]) -> Sequence[T]:
        """Return the items of a growing list that this reader has not had yet."""
        start, self._taken_in[reader] = self._taken_in.get(reader, 0), len(items)
        return items[start:]

    def add_conditions(
        self, found: Mismatch | None, matcher: CallMatcher, call: ToolCall, coerce: bool = False
    ) -> Mismatch | None:
        """Apply the conditions after `found`, the call's own mismatch. Stop at a certain one."""
        for condition in matcher.conditions:
            if found is not None and found.certain:
                break
            if isinstance(condition, Predicate):
                mismatch = self._predicate_mismatch(condition, call, coerce)
            elif isinstance(condition, TakenFrom):
                mismatch = self._source_mismatch(condition, call)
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
        found = self.find_related(relation, call, coerce)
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

    def find_related(self, relation: Relation, call: ToolCall, coerce: bool) -> Found | None:
        found = self._related_calls(relation, coerce).find(call)
        is_open = relation.kind is RelationKind.PRECEDED and (found is None or found.doubt)
        if is_open and self.timeline.running:
            others = [each for each in self.timeline.running if each is not call]
            candidates = self._candidates(relation.other, others, coerce, is_excuse=False)
            return RelatedCalls(relation, candidates, self.timeline, coerce).find(call) or found
        return found

    def _related_calls(self, relation: Relation, coerce: bool) -> RelatedCalls:
        # Under `unless`, a looser match would excuse more.
        is_excuse = relation.kind is not RelationKind.PRECEDED
        key = relation, coerce and not is_excuse
        news = self.news_for(key, self.timeline.calls)
        candidates = self._candidates(relation.other, news, key[1], is_excuse)
        if key not in self._related:
            self._related[key] = RelatedCalls(relation, candidates, self.timeline, key[1])
        else:
            for call, doubt in candidates.items():
                self._related[key].add(call, doubt)
        return self._related[key]

    def _candidates(
        self, matcher: CallMatcher, calls: Iterable[ToolCall], coerce: bool, is_excuse: bool
    ) -> dict[ToolCall, Mismatch | None]:
        """Map each matching call to None, and each call that may match to the reason for doubt."""
        candidates = {}
        for call in filter(matcher.is_same_tool, calls):
            if not (is_excuse and call.bypassed):
                mismatch = self.mismatch(matcher, call, coerce, must_succeed=is_excuse)
                if mismatch is None or not mismatch.certain:
                    candidates[call] = mismatch
        return candidates

    def _source_mismatch(self, condition: TakenFrom, call: ToolCall) -> Mismatch | None:
        _, value, unknown = read_argument(call, condition.argument)
        if unknown is not None:
            return unknown
        sources, doubt = self._sources_of(condition), None
        for text in () if value is ABSENT else texts_in(value):
            found = sources.find(text, partial(self._may_have_given, call))
            if found is None and not self._why_one_may_be_unseen(condition):
                return None
            if found is None:
                doubt = f"{describe_unknown_source(condition, call)}, but one may have gone unseen"
            elif found.doubt is not None:
                source = found.source
                name = self._name(source) if isinstance(source, ToolCall) else "a message"
                doubt = f"`{condition}` turns on {name}, where {found.doubt}"
        if doubt is not None:
            return Mismatch("", certain=False, problem=doubt)
        return Mismatch("", certain=True, problem=f"`{condition}` excludes it")

    def _sources_of(self, condition: TakenFrom) -> Sources:
        if condition not in self._sources:
            self._sources[condition] = Sources()
        sources, news = self._sources[condition], self.news_for(condition, self.timeline.calls)
        for tool in condition.tools:
            for call, doubt in self._candidates(tool, news, coerce=False, is_excuse=True).items():
                sources.add_call(call, doubt)
        if condition.user_message:
            for turn in self.news_for((condition, "messages"), self.timeline.turns_from_users()):
                sources.add_message(turn)
        return sources

    def _may_have_given(self, call: ToolCall, source: Source) -> bool | None:
        """Whether the model had a source before it asked for a call. None if that is not known."""
        timeline, start = self.timeline, self.timeline.span(call).start
        if isinstance(source, RecordedTurn):
            is_own_turn = source not in timeline.index.first_position or source.id == call.turn_id
            return is_own_turn or timeline.is_before(timeline.start_of_turn(source), start)
        if timeline.were_asked_for_together(call, source):
            return False
        return timeline.is_before(timeline.span(source).end, start)

    def _why_one_may_be_unseen(self, condition: Relation | TakenFrom | None) -> list[str]:
        """Say why a call that a condition looks for may be unrecorded. None means any call."""
        if self.timeline.is_live:  # `hb.enforce` sees every call before it runs
            return []
        if condition not in self._doubts:
            others = looked_for_by(condition) if condition else ()
            looks_ahead = getattr(condition, "kind", None) is RelationKind.NOT_FOLLOWED
            claim = Claim(
                [each for other in others for each in (other, *other.others())],
                is_about_every_tool=condition is None,
                is_about_the_past=not looks_ahead,
                allow_errors=True,
                allow_blocked=self._allow_blocked,
            )
            self._doubts[condition] = missing_proofs(self.evidence, claim)
        return self._doubts[condition]

    def explain_match(self, matcher: CallMatcher, call: ToolCall) -> str:
        """Say, for a call that a guardrail matches, how it meets each condition."""
        reasons = []
        for condition in matcher.conditions:
            if isinstance(condition, Predicate):
                reasons.append(f"`{condition}` is true")
                continue
            if isinstance(condition, TakenFrom):
                reasons.append(describe_unknown_source(condition, call))
                continue
            found = self.find_related(condition, call, coerce=True)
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
        """Say why the nearest call of the other tool does not satisfy the `unless`."""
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
        shown = f"{short_text(call.fn, 60)}({arguments(call, 60)})"
        return shown if self.timeline.is_live else f"call {self._numbers[call]}, {shown}"

    @cached_property
    def _numbers(self) -> dict[ToolCall, int]:
        calls = self.evidence.index.calls_and_refusals()
        return {call: number for number, call in enumerate(calls, 1)}


def _describe_absence(relation: Relation, call: ToolCall) -> str:
    text = "no" if relation.other.error is not None else "no successful"
    when = "before" if relation.kind is RelationKind.NOT_PRECEDED else "after"
    return f"{text} {relation.other}{describe_same(relation, call)} came {when} it"


def describe_same(relation: Relation, call: ToolCall) -> str:
    pairs = relation.same.items()
    values = [f"{theirs}={short_json(_value_of(call, ours), 60)}" for ours, theirs in pairs]
    return f" with {', '.join(values)}" if values else ""


def describe_unknown_source(condition: TakenFrom, call: ToolCall) -> str:
    names = [name for tool in condition.tools for name in tool.names]
    places = [f"an earlier result of {' or '.join(names)}"] * bool(names)
    places += ["the user's message"] * condition.user_message
    value = short_json(_value_of(call, condition.argument), 120)
    return f"its {condition.argument}={value} is not in {' or in '.join(places)}"


def _value_of(call: ToolCall, path: str) -> object:
    _, value, _ = read_argument(call, path)
    return None if value is ABSENT else value

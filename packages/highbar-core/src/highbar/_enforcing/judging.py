"""The question before a tool runs: if this call ran now and succeeded, would it break a rule?"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from .._reading.models import ToolCall
from .._reading.text import short_text
from .._rules.arguments import parameter_of
from .._rules.assertions import Guardrail
from .._rules.compare import near_spelling
from .._rules.matcher import CallMatcher, Predicate, Relation, RelationKind, TakenFrom
from .._rules.matching import describe_same, describe_unknown_source
from .._rules.model_assertions import NOUNS, Budget
from .._rules.tally import Limit, Share, Tally, share_of
from .._rules.view import Selection
from .history import History
from .requests import ResponsePlaces
from .rules import Check, Rule

_UNKNOWN_VALUE = "something that the rule needs is not known"
_MAX_IN_A_RESPONSE = 100


class Finding(NamedTuple):
    """A rule that a call breaks, or might break if `is_verified` is False."""

    rule: Rule
    is_verified: bool
    #: A sentence for the model, which quotes no redacted value and no internal error.
    missing: str = ""
    #: For the log. It may quote any argument.
    detail: str = ""

    @classmethod
    def unverified(cls, rule: Rule, why: str, detail: object = "") -> Finding:
        return cls(rule, False, f"The call could not be verified, since {why}.", str(detail))

    @property
    def reason(self) -> str:
        verb = "is against" if self.is_verified else "must obey"
        words = self.rule.words or f"The call {verb} {self.rule.name}."
        if self.missing and words[-1].isalnum():
            words += "."
        return f"{words} {self.missing}".strip()


class Pending(NamedTuple):
    """A call that is to be judged."""

    #: `call` has the arguments as the function would get them, `shown` as the trace would.
    call: ToolCall
    shown: ToolCall
    responses: ResponsePlaces
    #: Returns the other requests of those responses that have neither begun nor been refused.
    siblings: Callable[[], Mapping[ToolCall, ResponsePlaces]]


def find_lacking_argument(
    rule: Rule, check: Check, call: ToolCall, params: Mapping[str, tuple[str, ...] | None]
) -> Finding | None:
    """Report a rule that names an argument which the tool lacks, since it could never match."""
    if not check.is_about(call):
        return None
    for matcher in (*check.matchers, *check.others):
        is_own = matcher in check.matchers
        for tool in [call.fn] if is_own else matcher.names:
            known = {*(params.get(tool) or ()), *(call.args if is_own else ())}
            for path in (*matcher.args, *matcher.compared):
                name, _ = parameter_of(path, known)
                # Short names, such as `cc` and `bcc`, differ on purpose.
                is_misspelt = name not in known and len(name) > 4 and near_spelling(name, [*known])
                if name in known or (params.get(tool) is None and not is_misspelt):
                    continue
                if is_own or check.could_forbid(call):
                    return Finding.unverified(rule, f"{tool} has no argument {name!r}")
    return None


class Judge:
    """Judges one call against a history, which nothing else may use meanwhile."""

    def __init__(self, history: History, rules: list[Rule], pending: Pending) -> None:
        self._history = history
        self._rules = rules
        self._pending = pending
        self._call = pending.call
        # An outer layer may have added this very call to the history.
        self._open = [each for each in history.open.values() if each.id != self._call.id]
        self._siblings: list[ToolCall] = []

    def findings(self, checks: list[tuple[Rule, Check]]) -> list[Finding]:
        history, call = self._history, self._call
        resumed = history.response_by_request.get((call.fn, call.call_id), {})
        supposed = {call: self._pending.responses or resumed, **self._pending.siblings()}
        history.responses_of |= supposed
        try:
            self._siblings = [each for each in supposed if each is not call]
            history.running = [*self._open, call]
            unrefused = [each for each in self._siblings if not self._is_forbidden(each)]
            history.running = [*self._open, *unrefused]
            return [each for pair in checks for each in self._judge(*pair)]
        finally:
            history.running = ()
            for each in supposed:
                del history.responses_of[each]

    def _select(self, check: Check) -> Selection:
        matching = self._history.matching
        return Selection(matching.evidence, check.assertion.view, matching=matching)

    def _is_forbidden(self, sibling: ToolCall) -> bool:
        """Whether a sibling request would be refused once this call has begun.

        Such a sibling is not held against this call. So of two that exclude each other, the first
        runs.
        """
        return any(
            self._select(check).mismatch(check.assertion.matcher, sibling, coerce=True) is None
            for rule in self._rules
            for check in rule.checks
            if isinstance(check.assertion, Guardrail) and _can_judge_a_request(check.assertion)
        )

    def _judge(self, rule: Rule, check: Check) -> Iterator[Finding]:
        assertion, selection = check.assertion, self._select(check)
        if isinstance(assertion, Budget):
            yield from self._judge_budget(rule, assertion, selection)
            return
        mismatch = selection.mismatch(assertion.matcher, self._call, coerce=True)
        if mismatch is None:
            sentences = [each for matcher in check.matchers for each in self._explain(matcher)]
            yield Finding(rule, True, " ".join(sentences))
        elif not mismatch.certain:
            yield Finding.unverified(rule, _UNKNOWN_VALUE, mismatch)

    def _explain(self, matcher: CallMatcher) -> Iterator[str]:
        shown = self._pending.shown
        for each in matcher.conditions:
            if isinstance(each, TakenFrom):
                yield f"I{describe_unknown_source(each, shown)[1:]}."
                yield from self._advise(each.tools)
            elif isinstance(each, Relation):
                # A predicate's source is not for the model.
                other = f"{replace(each.other, conditions=())}{describe_same(each, shown)}"
                if each.kind is RelationKind.PRECEDED:
                    names = " or ".join(each.other.names)
                    yield f"A call of {names}{describe_same(each, shown)} came before, or with it."
                else:
                    yield f"No {'successful ' * (each.other.error is None)}{other} came before."
                    yield from self._advise([each.other])

    def _advise(self, excuses: Iterable[CallMatcher]) -> Iterator[str]:
        history, call = self._history, self._call
        recent = history.calls[-_MAX_IN_A_RESPONSE:] if history.responses(call) else []
        together = [x for x in recent if history.were_asked_for_together(call, x)]
        for other in (*self._siblings, *together, *self._open):
            if any(each.is_same_tool(other) for each in excuses):
                name = short_text(other.fn, 80)
                yield f"It was asked for before {name} had answered. Ask again now."
                return

    def _judge_budget(self, rule: Rule, budget: Budget, selection: Selection) -> Iterator[Finding]:
        history, why_not = self._history, selection.exclusion(self._call)
        if why_not is not None and why_not.certain:
            return
        for limit in budget.limits:
            share = share_of(self._call, limit, why_not)
            is_over = self._is_over(budget, limit, share, selection)
            if is_over:
                yield Finding(
                    rule, True, f"It would go over the limit of {budget.describe(limit)}."
                )
            elif is_over is None:
                yield Finding.unverified(rule, _UNKNOWN_VALUE, share.doubt or "an earlier amount")
        for name, most in budget.model_limits.items():
            if history.usage[name] > most:
                yield Finding(
                    rule, why_not is None, f"The limit of {most:,} {NOUNS[name]} is passed."
                )
            elif name in history.unknown_usage or not history.usage["llm_calls"]:
                yield Finding.unverified(rule, f"the total of {NOUNS[name]} is not known")

    def _is_over(
        self, budget: Budget, limit: Limit, share: Share, selection: Selection
    ) -> bool | None:
        def shares(calls: Iterable[ToolCall]) -> Iterator[tuple[float, Share]]:
            for call in calls:
                why_not = selection.exclusion(call)
                if why_not is None or not why_not.certain:
                    yield call.started_at or 0, share_of(call, limit, why_not)

        history, key, now = self._history, (id(budget), limit), self._call.started_at or 0
        tally = history.tallies.get(key) or history.tallies.setdefault(key, Tally(budget.per))
        for time, each in shares(history.matching.news_for(key, history.calls)):
            tally.add(time, each)
        total = tally.sum_at(now)
        for time, each in shares(self._open):
            if not tally.is_too_old(time, now):
                total = total.plus(each)
        return total.is_exceeded_by(share, limit)


def _can_judge_a_request(guardrail: Guardrail) -> bool:
    """Whether a sibling can be judged now. A predicate's answer may change as more calls end."""
    conditions = guardrail.matcher.conditions
    is_preceded = any(getattr(each, "kind", None) is RelationKind.PRECEDED for each in conditions)
    return is_preceded or not any(isinstance(each, Predicate) for each in conditions)

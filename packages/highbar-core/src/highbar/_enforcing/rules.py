"""Running each rule once, to collect what it asserts, and refusing what cannot be enforced."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from types import ModuleType
from typing import Any, NamedTuple, NoReturn

from .._encoding.encoder import Encoder
from .._guard import describe_error
from .._reading.models import ToolCall
from .._rules.assertions import Assertion, Guardrail
from .._rules.compare import ABSENT, is_mock_any
from .._rules.matcher import CallMatcher, Predicate, Relation, RelationKind, TakenFrom
from .._rules.model_assertions import Budget
from .._rules.trace import Trace

RuleFunction = Callable[[Trace], object]


class Check:
    """One assertion of a rule, and which calls it can concern."""

    def __init__(self, assertion: Guardrail | Budget) -> None:
        self.assertion = assertion
        self.is_about = assertion.is_about
        own = [assertion.matcher] if isinstance(assertion, Guardrail) else []
        #: `matchers` say which calls are forbidden, and `others` which other calls that depends on.
        self.matchers = [*own, *assertion.view.matchers]
        self.others = [other for each in self.matchers for other in each.others()]
        self.conditions = [each for matcher in self.matchers for each in matcher.all_conditions()]
        self.has_predicates = any(isinstance(each, Predicate) for each in self.conditions)
        self.needs_history = bool(self.conditions) or isinstance(assertion, Budget)
        self.reads_turns = self.has_predicates or any(
            isinstance(each, TakenFrom) and each.user_message for each in self.conditions
        )
        self.limits_the_model = isinstance(assertion, Budget) and bool(assertion.model_limits)
        self._own_arguments = list(map(_without_outcome, self.matchers))
        self._others_arguments = list(map(_without_outcome, self.others))

    def could_forbid(self, call: ToolCall) -> bool:
        return all(each.may_match(call) for each in self._own_arguments)

    def could_need(self, call: ToolCall) -> bool:
        """Whether the history matters to this check's verdict on this call, or on a later call."""
        if not self.needs_history or self.has_predicates:
            return self.has_predicates
        return self.could_forbid(call) or any(x.may_match(call) for x in self._others_arguments)

    def compared_arguments(self) -> Iterator[tuple[tuple[str, ...], str]]:
        """Yield the tools and the name of each argument whose value must be in the history."""
        counted = self.matchers if isinstance(self.assertion, Budget) else []
        for matcher in (*self.others, *counted):
            yield from ((matcher.names, name) for name in matcher.args)
        for matcher in (*self.matchers, *self.others):
            for each in matcher.conditions:
                if isinstance(each, Relation):
                    yield from ((matcher.names, name) for name in each.same)
                    yield from ((each.other.names, name) for name in each.same.values())
                elif isinstance(each, TakenFrom) and each.tools:
                    yield (), each.argument
        if isinstance(self.assertion, Budget):
            tools = tuple(name for each in self.matchers for name in each.names)
            yield from ((tools, x.argument) for x in self.assertion.limits if x.argument)


def _without_outcome(matcher: CallMatcher) -> CallMatcher:
    return replace(matcher, result=ABSENT, error=None)


class Rule(NamedTuple):
    name: str
    #: Its docstring, on one line.
    words: str
    checks: list[Check]


def find_rules(given: Any, skip: Any) -> list[tuple[str, RuleFunction]]:
    """Return the functions of a module or a list by name, without those to skip."""
    if isinstance(given, ModuleType):
        found = [(n, f) for n, f in vars(given).items() if n.startswith("rule_") and callable(f)]
    else:
        functions = [given] if callable(given) or not isinstance(given, Iterable) else list(given)
        if isinstance(given, str) or not all(map(callable, functions)):
            raise TypeError(f"enforce takes a module or a list of functions, not {given!r}")
        found = [(getattr(each, "__name__", type(each).__name__), each) for each in functions]
    skipped = [skip] if isinstance(skip, str) or callable(skip) else list(skip)
    for each in skipped:
        if not any(each in pair for pair in found):
            raise ValueError(f"skip has {getattr(each, '__name__', each)!r}, which is no rule here")
    kept = [pair for pair in found if not any(each in pair for each in skipped)]
    if not kept:
        raise ValueError("there is no rule to enforce. Write one as `def rule_name(trace):`")
    return kept


def collect(name: str, function: RuleFunction, encoder: Encoder, ttl: float) -> Rule:
    collector = _Collector()
    try:
        result = function(Trace(collector))
    except Exception as error:
        if collector.problem is None:
            problem = f"it raised {describe_error(error)}"
            raise ValueError(_cannot_enforce(name, problem)) from error
    else:
        if inspect.iscoroutine(result):
            result.close()
    problems = (
        [collector.problem] if collector.checks else [collector.problem, "it asserts nothing"]
    )
    for check in collector.checks:
        problems += [_why_it_needs_the_future(check), _why_history_lacks(check, encoder, ttl)]
    for each in filter(None, problems):
        raise ValueError(_cannot_enforce(name, each))
    words = " ".join((function.__doc__ or "").split()) if inspect.isroutine(function) else ""
    return Rule(name, words, collector.checks)


def _cannot_enforce(name: str, problem: str) -> str:
    return f"{name} cannot be enforced: {problem}. Change it, or list it in skip="


class _Collector:
    """The source of the `Trace` that a rule gets at set-up. It collects the rule's assertions."""

    def __init__(self) -> None:
        self.checks: list[Check] = []
        #: Kept, since the rule may catch the exception.
        self.problem: str | None = None

    def _refuse(self, problem: str) -> NoReturn:
        self.problem = self.problem or problem
        raise ValueError(problem)

    def current(self) -> NoReturn:
        self._refuse("it reads the trace, as by trace.calls")

    settled = current

    def check(self, assertion: Assertion) -> None:
        if not isinstance(assertion, (Guardrail, Budget)):
            self._refuse("only forbid, assert_not_called and assert_at_most can stop a call")
        self.checks.append(Check(assertion))

    forbid = check


def _why_it_needs_the_future(check: Check) -> str | None:
    view, is_a_budget = check.assertion.view, isinstance(check.assertion, Budget)
    if any(getattr(each, "kind", None) is RelationKind.NOT_FOLLOWED for each in check.conditions):
        return "unless_followed_by needs the future"
    if view.turn_indexes:
        return "only(turn=...) needs the whole trace"
    # Under a limit, a call that is yet to return counts as if it will match.
    results = [] if is_a_budget else [each.result for each in check.matchers]
    has_result = any(each is not ABSENT and not is_mock_any(each) for each in results)
    if has_result or False in view.outcomes or any(x.error is not None for x in check.matchers):
        return "it turns on the result or the error of a call that has not run"
    return None


def _why_history_lacks(check: Check, encoder: Encoder, ttl: float) -> str | None:
    per = getattr(check.assertion, "per", None)
    if per is not None and per > ttl:
        return f"its per={per:g} is longer than ttl={ttl:g}, after which a history expires"
    for tools, path in check.compared_arguments():
        steps = path.split(".")
        omitted = [each for tool in tools for each in encoder.omitted.get(tool, ())]
        is_omitted = any(f"{path}.".startswith(f"{each}.") for each in omitted)
        if is_omitted or any(step in encoder.keys for step in (path, *steps)):
            return f"it relates calls by {path!r}, which is redacted or omitted in a history"
    return None

"""Whether a recorded call is the one that a test describes."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from typing import Any

from .._reading.models import RequestedCall, SupposedCall, ToolCall, names_of
from .._reading.text import short_text
from .arguments import compare_argument
from .compare import ABSENT, Comparison, Mismatch, deciding_mismatch, describe_expected, is_mock_any

_OTHER_TOOL = Mismatch("/fn", certain=True, problem="is another tool")


class RelationKind(Enum):
    PRECEDED = "preceded by"
    NOT_PRECEDED = "unless preceded by"
    NOT_FOLLOWED = "unless followed by"


@dataclass(frozen=True, eq=False)
class Relation:
    kind: RelationKind
    other: CallMatcher
    #: From this call's name for an argument to the other call's.
    same: dict[str, str]

    def __str__(self) -> str:
        other = f"({self.other})" if self.other.conditions else str(self.other)
        if not self.same:
            return f"{self.kind.value} {other}"
        return f"{self.kind.value} {other} with the same {' and '.join(self.same)}"


class UserMessage:
    """As a source for `unless_taken_from`: the messages that the app gave its outermost turns."""

    def __repr__(self) -> str:
        return "USER_MESSAGE"


USER_MESSAGE = UserMessage()


@dataclass(frozen=True, eq=False)
class TakenFrom:
    argument: str
    tools: tuple[CallMatcher, ...]
    user_message: bool

    def __str__(self) -> str:
        sources = [*map(str, self.tools), *["the user's message"] * self.user_message]
        return f"unless its {self.argument} is taken from {' or '.join(sources)}"


@dataclass(frozen=True, eq=False)
class Predicate:
    function: Callable[[ToolCall], object]

    def __str__(self) -> str:
        return f"where {describe_expected(self.function)}"


@dataclass(frozen=True, eq=False)
class CallMatcher:
    """What is behind an `Expected`. Each method that returns None says "it matches".

    The methods look at one call alone. `Matching` adds the conditions, which need the whole trace.
    """

    #: The tools' names, any of which matches.
    names: tuple[str, ...]
    args: dict[str, Any]
    result: Any = ABSENT
    error: re.Pattern[str] | None = None
    conditions: tuple[Relation | TakenFrom | Predicate, ...] = ()
    #: The arguments that a relation's `same` or `arg` names.
    compared: tuple[str, ...] = ()

    def __str__(self) -> str:
        text = self.names[0]
        if len(self.names) > 1:
            text = "{" + ", ".join(self.names) + "}"
        if self.args:
            listed = (
                f"{key}={describe_expected(value, key, tools=self.names)}"
                for key, value in self.args.items()
            )
            text += f"({', '.join(listed)})"
        if self.result is not ABSENT:
            text += f" returning {describe_expected(self.result, tools=self.names)}"
        if self.error is not None:
            text += " failing"
            if self.error.pattern:
                text += f" with {self.error.pattern!r}"
        return ", ".join([text, *map(str, self.conditions)])

    def all_conditions(self) -> Iterator[Relation | TakenFrom | Predicate]:
        """Yield its conditions, and those of the calls that they look for."""
        for condition in self.conditions:
            yield condition
            for other in looked_for_by(condition):
                yield from other.all_conditions()

    def relations(self) -> Iterator[Relation]:
        return (each for each in self.all_conditions() if isinstance(each, Relation))

    @property
    def relates(self) -> bool:
        """Whether matching depends on other calls or turns, apart from what a predicate reads."""
        return not all(isinstance(each, Predicate) for each in self.conditions)

    def others(self) -> list[CallMatcher]:
        """Return the matchers of the other calls that its conditions look for."""
        return [other for each in self.all_conditions() for other in looked_for_by(each)]

    def incriminating(self) -> list[CallMatcher]:
        """Return those of `others` for which one more call could turn this into a match."""
        excuses = [
            other
            for each in self.conditions
            if not (isinstance(each, Relation) and each.kind is RelationKind.PRECEDED)
            for other in looked_for_by(each)
        ]
        return [other for other in self.others() if other not in excuses]

    @cached_property
    def whatever_it_returns(self) -> CallMatcher:
        return replace(self, result=ABSENT)

    def is_same_tool(self, call: ToolCall | RequestedCall) -> bool:
        """Whether this is, or with a name that is degraded could be, a call of this tool."""
        return any(name in self.names for name in names_of(call)) or self._is_name_in_doubt(call)

    def _is_name_in_doubt(self, call: ToolCall | RequestedCall) -> bool:
        if "/fn" in call.degraded:
            return call.fn not in self.names
        if "/namespace" in call.degraded and call.fn not in self.names:
            return any(name.endswith(f".{call.fn}") for name in self.names)
        return False

    def mismatch(self, call: ToolCall | RequestedCall, coerce: bool = False) -> Mismatch | None:
        if not self.is_same_tool(call):
            return _OTHER_TOOL
        return deciding_mismatch(self.all_mismatches(call, coerce))

    def may_match(self, call: ToolCall | RequestedCall) -> bool:
        """Whether a guardrail could not rule this call out."""
        mismatch = self.mismatch(call, coerce=True)
        return mismatch is None or not mismatch.certain

    def mismatch_or_failure(self, call: ToolCall) -> Mismatch | None:
        """As `mismatch`, but unless a failure is expected, the call must have succeeded."""
        mismatch = self.mismatch(call)
        if self.error is not None or call.succeeded or (mismatch and mismatch.certain):
            return mismatch
        if call.unfinished:
            problem = "it had not finished. Let it end before asserting"
            return Mismatch("", certain=False, problem=problem)
        if call.unjudged:
            return unjudged_mismatch(call)
        if call.interrupted:
            return Mismatch("", certain=True, problem="it was interrupted")
        return Mismatch("", certain=True, problem=f"it failed: {short_text(call.error, 120)}")

    def all_mismatches(
        self, call: ToolCall | RequestedCall, coerce: bool = False
    ) -> list[Mismatch]:
        """List how a call of this tool differs."""
        comparison = Comparison(call.degraded, coerce, is_guardrail=coerce)
        if isinstance(call, ToolCall):
            comparison.partial, comparison.types = call.partial, call.types
        found = [
            compare_argument(comparison, value, call.args, key) for key, value in self.args.items()
        ]
        if self._is_name_in_doubt(call):
            found.append(Mismatch("", certain=False, problem="its name is degraded in the trace"))
        if isinstance(call, ToolCall):
            if self.error is not None:
                found.append(_error_mismatch(call, self.error))
            if self.result is not ABSENT:
                found.append(self._result_mismatch(call, comparison))
        return [mismatch for mismatch in found if mismatch is not None]

    def _result_mismatch(self, call: ToolCall, comparison: Comparison) -> Mismatch | None:
        if call.has_result:
            return comparison.compare(self.result, call.result, "/result")
        if isinstance(call, SupposedCall) and is_mock_any(self.result):
            return None
        ended_without_one = call.interrupted or bool(call.error and not call.unfinished)
        return Mismatch("/result", certain=ended_without_one, problem="was not seen")


def looked_for_by(condition: Relation | TakenFrom | Predicate) -> tuple[CallMatcher, ...]:
    if isinstance(condition, Relation):
        return (condition.other,)
    return condition.tools if isinstance(condition, TakenFrom) else ()


def unjudged_mismatch(call: ToolCall) -> Mismatch:
    problem = f"it is not known whether it failed ({short_text(call.unjudged, 200)})"
    return Mismatch("", certain=False, problem=problem)


def _error_mismatch(call: ToolCall, pattern: re.Pattern[str]) -> Mismatch | None:
    text = call.error
    if not isinstance(text, str):
        text = json.dumps(call.error, ensure_ascii=False)
    if call.unfinished:
        if call.error and pattern.pattern and pattern.search(text):  # `.failing("Unfinished")`
            return None
        return Mismatch("", certain=False, problem="it had not finished")
    if call.unjudged:
        return unjudged_mismatch(call)
    if not call.error:
        return Mismatch("", certain=True, problem="it did not fail")
    if pattern.pattern and any(f"{p}/".startswith("/error/") for p in call.degraded):
        return Mismatch("/error", certain=False, problem="is degraded in the trace")
    if pattern.search(text):
        return None
    return Mismatch("/error", certain=True, expected=pattern, actual=call.error)

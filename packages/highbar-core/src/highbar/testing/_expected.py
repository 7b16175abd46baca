"""`call(...)`: the description of a call that a test expects or forbids."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field, replace
from typing import Any

from .._encoding.text import pointer_step
from .._reading.models import RequestedCall, ToolCall
from .._reading.text import short_text
from ._compare import ABSENT, Comparison, Miss, shown, worst

_OTHER_TOOL = Miss("/fn", True, problem="is another tool")


@dataclass(frozen=True, repr=False, eq=False)
class Expected:
    """From `call()`. Arguments that it does not name may have any value."""

    fn: str
    args: dict[str, Any] = field(default_factory=dict)
    _result: Any = ABSENT
    _failure: re.Pattern[str] | None = None

    def returning(self, value: Any) -> Expected:
        """The same call, with a result that matches `value`."""
        return replace(self, _result=value)

    def failing(self, pattern: str | re.Pattern[str] | None = None) -> Expected:
        """The same call, with an error in which `pattern`, a regular expression, is found."""
        return replace(self, _failure=re.compile(pattern or ""))

    def __repr__(self) -> str:
        listed = ", ".join(f"{key}={shown(value)}" for key, value in self.args.items())
        text = f"{self.fn}({listed})" if listed else self.fn
        if self._result is not ABSENT:
            text += f" returning {shown(self._result)}"
        if self._failure is not None:
            text += f" failing with {self._failure.pattern!r}".removesuffix(" with ''")
        return text

    def _names(self, call: ToolCall | RequestedCall) -> bool:
        """Whether this is, or with a name that is degraded could be, a call of this tool."""
        return self.fn in (call.fn, getattr(call, "alias", None)) or "/fn" in call.degraded

    def _miss(self, call: ToolCall | RequestedCall, wide: bool = False) -> Miss | None:
        return worst(self._misses(call, wide)) if self._names(call) else _OTHER_TOOL

    def _may_match(self, call: ToolCall | RequestedCall) -> bool:
        """Whether a guardrail could not rule this call out."""
        miss = self._miss(call, wide=True)
        return miss is None or not miss.certain

    def _misses(self, call: ToolCall | RequestedCall, wide: bool) -> list[Miss | None]:
        compare = Comparison(call.degraded, wide).of
        misses = [
            compare(value, call.args.get(key, ABSENT), f"/args/{pointer_step(key)}")
            for key, value in self.args.items()
        ]
        if "/fn" in call.degraded and call.fn != self.fn:
            misses.append(Miss("", False, problem="its name is degraded in the trace"))
        if isinstance(call, ToolCall) and self._failure is not None:
            misses.append(_failure_miss(call, self._failure))
        if isinstance(call, ToolCall) and self._result is not ABSENT:
            if call.has_result:
                misses.append(compare(self._result, call.result, "/result"))
            else:
                ended_without = call.interrupted or bool(call.error and not call.unfinished)
                misses.append(Miss("/result", ended_without, problem="was not seen"))
        return misses

    def _success_miss(self, call: ToolCall) -> Miss | None:
        """As `_miss`, but unless a failure is expected the call must have succeeded."""
        miss = self._miss(call)
        if self._failure is not None or call.succeeded or (miss is not None and miss.certain):
            return miss
        if call.unfinished:
            return Miss("", False, problem="it had not finished. Let it end before asserting")
        ending = "was interrupted" if call.interrupted else f"failed: {short_text(call.error, 120)}"
        return Miss("", True, problem=f"it {ending}")


def _failure_miss(call: ToolCall, pattern: re.Pattern[str]) -> Miss | None:
    error = call.error
    text = error if isinstance(error, str) else json.dumps(error, ensure_ascii=False)
    if call.unfinished:
        named = error and pattern.pattern and pattern.search(text)
        return None if named else Miss("", False, problem="it had not finished")
    if not error:
        return Miss("", True, problem="it did not fail")
    if pattern.pattern and any(f"{p}/".startswith("/error/") for p in call.degraded):
        return Miss("/error", False, problem="is degraded in the trace")
    return None if pattern.search(text) else Miss("/error", True, pattern, error)


def call(name: str, /, **args: Any) -> Expected:
    """Describe a call by its tool's name and some of its arguments.

    A value matches by `==`, a dict as a subset, a compiled pattern by search, a class by
    `isinstance`, and a function as a predicate on the recorded value.
    """
    if not isinstance(name, str) or not name:
        raise TypeError(f"a call is expected as a tool's name or call(name, ...), not {name!r}")
    return Expected(name, args)


def as_expected(expected: str | Expected) -> Expected:
    return expected if isinstance(expected, Expected) else call(expected)

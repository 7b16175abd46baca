"""Whether a recorded call is the one that a test describes."""

from __future__ import annotations

import json
import re
from collections.abc import Container
from dataclasses import dataclass
from typing import Any

from .._reading.models import RequestedCall, ToolCall, names_of
from .._reading.text import short_text
from ._compare import ABSENT, Comparison, Mismatch, deciding_mismatch, describe_expected

_OTHER_TOOL = Mismatch("/fn", certain=True, problem="is another tool")
# A tool that takes free text is declared with `input`, which LangChain passes as `__arg1`.
_OTHER_ARGUMENT_NAME = {"input": "__arg1", "__arg1": "input"}


@dataclass(frozen=True, eq=False)
class CallMatcher:
    """What is behind an `Expected`. Each method that returns None says "it matches"."""

    name: str
    args: dict[str, Any]
    result: Any = ABSENT
    error: re.Pattern[str] | None = None

    def __str__(self) -> str:
        text = self.name
        if self.args:
            listed = (f"{key}={describe_expected(value)}" for key, value in self.args.items())
            text += f"({', '.join(listed)})"
        if self.result is not ABSENT:
            text += f" returning {describe_expected(self.result)}"
        if self.error is not None:
            text += " failing"
            if self.error.pattern:
                text += f" with {self.error.pattern!r}"
        return text

    def is_same_tool(self, call: ToolCall | RequestedCall) -> bool:
        """Whether this is, or with a name that is degraded could be, a call of this tool."""
        return self.name in names_of(call) or self._is_name_in_doubt(call)

    def _is_name_in_doubt(self, call: ToolCall | RequestedCall) -> bool:
        if "/fn" in call.degraded:
            return call.fn != self.name
        return "/namespace" in call.degraded and self.name.endswith(f".{call.fn}")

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
        if call.interrupted:
            return Mismatch("", certain=True, problem="it was interrupted")
        return Mismatch("", certain=True, problem=f"it failed: {short_text(call.error, 120)}")

    def all_mismatches(
        self, call: ToolCall | RequestedCall, coerce: bool = False
    ) -> list[Mismatch]:
        """List how a call of this tool differs."""
        comparison = Comparison(call.degraded, coerce)
        found = [
            comparison.compare_key(value, call.args, recorded_name(key, call.args), "/args")
            for key, value in self.args.items()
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
        ended_without_one = call.interrupted or bool(call.error and not call.unfinished)
        return Mismatch("/result", certain=ended_without_one, problem="was not seen")


def recorded_name(argument: str, recorded: Container[str]) -> str:
    """Return the name under which to look for an argument that a test names."""
    other = _OTHER_ARGUMENT_NAME.get(argument)
    if other is not None and other in recorded and argument not in recorded:
        return other
    return argument


def _error_mismatch(call: ToolCall, pattern: re.Pattern[str]) -> Mismatch | None:
    text = call.error
    if not isinstance(text, str):
        text = json.dumps(call.error, ensure_ascii=False)
    if call.unfinished:
        if call.error and pattern.pattern and pattern.search(text):  # `.failing("Unfinished")`
            return None
        return Mismatch("", certain=False, problem="it had not finished")
    if not call.error:
        return Mismatch("", certain=True, problem="it did not fail")
    if pattern.pattern and any(f"{p}/".startswith("/error/") for p in call.degraded):
        return Mismatch("/error", certain=False, problem="is degraded in the trace")
    if pattern.search(text):
        return None
    return Mismatch("/error", certain=True, expected=pattern, actual=call.error)

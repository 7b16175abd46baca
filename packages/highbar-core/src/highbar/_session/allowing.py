"""Running a rule as if each of its assertions had been given `allow_blocked` or `allow_errors`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, TypeVar

from .._rules.assertions import Assertion, Guardrail
from .._rules.trace import EvidenceSource

__tracebackhide__ = True

_AnyAssertion = TypeVar("_AnyAssertion", bound=Assertion)


class Allowing:
    def __init__(self, source: EvidenceSource, blocked: bool, errors: bool) -> None:
        self._blocked = blocked
        self._errors = errors
        self._source = source
        self.current = source.current
        self.settled = source.settled

    def check(self, assertion: Assertion) -> Any:
        return self._source.check(self._allowing(assertion))

    def forbid(self, guardrail: Guardrail) -> None:
        self._source.forbid(self._allowing(guardrail))

    def _allowing(self, assertion: _AnyAssertion) -> _AnyAssertion:
        return replace(
            assertion,
            allow_blocked=assertion.allow_blocked or self._blocked,
            allow_errors=assertion.allow_errors or self._errors,
        )

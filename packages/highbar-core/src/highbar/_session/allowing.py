"""Running a rule as if each of its assertions had `allow_blocked=True`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from .._rules.assertions import Assertion, Guardrail
from .._rules.trace import EvidenceSource

__tracebackhide__ = True


class Allowing:
    def __init__(self, source: EvidenceSource) -> None:
        self._source = source
        self.current = source.current
        self.settled = source.settled

    def check(self, assertion: Assertion) -> Any:
        return self._source.check(replace(assertion, allow_blocked=True))

    def forbid(self, guardrail: Guardrail) -> None:
        self._source.forbid(replace(guardrail, allow_blocked=True))

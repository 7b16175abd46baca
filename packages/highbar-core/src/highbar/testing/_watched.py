"""`WatchedTrace`: a test's trace while it is still being written."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from .._format import TEST_HEADER
from .._reading.models import ToolCall
from ._guardrails import LiveGuardrails
from ._proofs import Claim, no_call_is_misfiled, no_record_is_missing
from ._trace import Trace
from ._watched_test import WatchedTest

__tracebackhide__ = True


class WatchedTrace(Trace):
    """A test's trace while it is being written: what pytest's `trace` fixture is."""

    def __init__(self, test: WatchedTest, guardrails: LiveGuardrails) -> None:
        super().__init__(guardrails)
        #: The test's id, which `headers` carries. It is new for each run of the test.
        self.id = test.id
        self._test = test
        self._guardrails = guardrails

    @property
    def guardrail_failed(self) -> bool:
        """Whether a guardrail has failed, which no number of good trials makes up for."""
        return self._guardrails.has_failed

    @guardrail_failed.setter
    def guardrail_failed(self, value: bool) -> None:
        self._guardrails.has_failed = value

    @property
    def violation(self) -> str | None:
        """The message of the latest guardrail to fail on a call that matches, or that may."""
        return self._guardrails.violation

    @property
    def headers(self) -> dict[str, str]:
        """Send these with each request to a live server."""
        self._test.evidence.needs_record = True  # else a server that traces elsewhere would pass
        return {TEST_HEADER: self.id}

    def inherit(self, calls: Iterable[ToolCall]) -> None:
        """Note calls that are not this test's, but that its guardrails must heed.

        Args:
            calls: What `Watch.sharing` collected while a fixture of this test was set up.
        """
        self._test.evidence.fixture_calls += calls

    def check_guardrails(self, *, calls_only: bool = False) -> None:
        """Check what is forbidden, and that no late call undoes an `assert_not_called`.

        A runner calls this when the test's body ends, and again when the run does.

        Args:
            calls_only: Fail only on a forbidden call, and not on missing evidence. This is for a
                test that did not get to its end.
        """
        self._guardrails.check_all(calls_only)

    def check_as(self, other: WatchedTrace) -> None:
        """Check a trial that failed early against the guardrails that it may not have reached.

        Args:
            other: A trial of the same test that passed.
        """
        self._guardrails.check_as(other._guardrails)

    def recording(self) -> tuple[dict[str, Any], bool]:
        """Return a bare recording for `highbar.archive`, and whether it is complete."""
        evidence = self._guardrails.current()
        records, declared = self._test.records(), evidence.declared()
        unfinished = {call.id for call in evidence.index.calls() if call.unfinished}
        still_open = [r for r in records if r["type"] == "tool_start" and r.get("id") in unfinished]
        # A gap from set-up is older than the test, whose start an envelope takes from its events.
        start = {"ts": records[0].get("ts")} if records else {}
        recording = {
            "events": [gap | start for gap in declared.gaps.values()] + records,
            "snapshot": {"openCalls": still_open},
            "structure": declared.structure(),
        }
        anything = Claim([], is_about_every_tool=True, may_mean_fixtures=False)
        doubts = [*no_record_is_missing(evidence), *no_call_is_misfiled(evidence, anything)]
        never_ran = evidence.needs_record and not records
        return recording, not (doubts or never_ran or evidence.stray_gaps)

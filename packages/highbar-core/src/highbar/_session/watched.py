"""`WatchedTrace`: a test's trace while it is still being written."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .._bridge import OTHER_TOOLS, now, record_witnessed
from .._format import HANDOFF_HEADER, TEST_HEADER
from .._reading.declarations import Declarations
from .._rules.proofs import Claim, no_call_is_misfiled, no_record_is_missing
from .._rules.trace import Trace
from .._tokens import make_token
from .allowing import Allowing
from .checks import LiveChecks
from .router import Router
from .shared import SharedRun
from .stub_owners import StubOwners
from .stubs import ToolStub
from .watched_test import WatchedTest

__tracebackhide__ = True


class WatchedTrace(Trace):
    """A test's trace while it is being written: what pytest's `trace` fixture is."""

    def __init__(
        self,
        test: WatchedTest,
        router: Router,
        checks: LiveChecks,
        stub_owners: StubOwners | None,
    ) -> None:
        super().__init__(checks)
        #: The test's id, which `headers` carries. It is new for each run of the test.
        self.id = test.id
        self._test = test
        self._router = router
        self._request_numbers = itertools.count(1)
        self._checks = checks
        self._stub_owners = stub_owners  # None for a live server

    @property
    def guardrail_failed(self) -> bool:
        """Whether a guardrail has failed, which no number of good trials makes up for."""
        return self._checks.has_failed

    @guardrail_failed.setter
    def guardrail_failed(self, value: bool) -> None:
        self._checks.has_failed = value

    @property
    def violation(self) -> str | None:
        """The message of the latest guardrail to fail on a call that matches, or that may."""
        return self._checks.violation

    @property
    def headers(self) -> dict[str, str]:
        """Send these with each request to a live server."""
        if self._router.is_folder:
            raise RuntimeError(
                "With a folder of traces, all of a request's records may still be on their way."
                " Use trace.headers_for_request() for each request, so that the test waits for it"
            )
        # Otherwise the test would pass against a server that traces to another file.
        self._test.evidence.awaits_record = True
        return {TEST_HEADER: self.id}

    def headers_for_request(self) -> dict[str, str]:
        """Return new headers for one request to a live server. Assertions wait for its turn."""
        handoff_id = f"{self.id}_{next(self._request_numbers):06}"
        record = {"v": 1, "type": "handoff", "id": handoff_id, "context": {"test": self.id}}
        self._router.add_own_handoff(self._test, record | {"ts": now()})
        return {TEST_HEADER: self.id, HANDOFF_HEADER: make_token(handoff_id, self.id)}

    def stub(self, name: str, return_value: Any = None, side_effect: Any = None) -> None:
        """Replace what a tool does for the rest of the test, in every thread of this process.

            trace.stub("refund", return_value="refunded")
            trace.stub("get_order", side_effect=TimeoutError)

        Its calls are recorded as usual. The test fails if the tool is unknown, or really runs.

        Args:
            name: The tool's name. A second stub replaces the first.
            return_value: What each call returns. A generator yields its items.
            side_effect: As in `unittest.mock`: an exception to raise, an iterable of answers, or
                a function that is given the call's arguments by name: those that it takes.
        """
        self._add_stub(name, return_value, side_effect)

    def stub_others(self, *, but: Iterable[str] = ()) -> None:
        """Keep every tool that has no stub from running. A call of one fails the test.

        Args:
            but: The names of tools that may really run.
        """
        self._checks.stubs.left_to_run = {but} if isinstance(but, str) else set(but)
        self._add_stub(OTHER_TOOLS, None, AssertionError("this tool has no stub in this test"))

    def _add_stub(self, name: str, return_value: Any, side_effect: Any) -> None:
        from unittest.mock import Mock  # slow to import

        if self._stub_owners is None:
            raise RuntimeError(
                "trace.stub cannot be used with --highbar-traces: the tools run in the server's"
                " process, which nothing can steer from outside"
            )
        if not isinstance(name, str) or not name:
            raise TypeError(f"a stub is for one tool's name, not {name!r}")
        caller = sys._getframe(2)
        mock = Mock(return_value=return_value, side_effect=side_effect)
        stub = ToolStub(name, mock, side_effect, caller.f_code.co_filename, caller.f_lineno)
        self._stub_owners.switch_on()
        self._checks.stubs.add(stub, self._checks.current().index.size)

    def apply(
        self,
        rule: Callable[[Trace], object],
        *,
        allow_blocked: bool = False,
        allow_errors: bool = False,
    ) -> None:
        """Run a rule on this trace.

        Args:
            rule: A function that asserts on a trace, such as one of `highbar-trace check`.
            allow_blocked: Pass this to each of its assertions, so that a request that was never
                run is accepted.
            allow_errors: Likewise, for a turn or a model call that failed.
        """
        rule(Trace(Allowing(self._checks, allow_blocked, allow_errors)))

    def witness(
        self,
        *,
        model: str | None = None,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        cache_tokens: int | None = None,
        error: Any = None,
        requested: Iterable[Mapping[str, Any]] = (),
        scripted: bool = False,
        live: bool = False,
        unfinished: bool = False,
        stream_id: str | None = None,
    ) -> None:
        """For a test runner that sees a model's reply before its client does: record that call.

        It counts once, even if an adapter records it too.

        Args:
            model: As for `hb.record_llm`.
            input_tokens: Likewise.
            output_tokens: Likewise.
            cache_tokens: Likewise.
            error: Likewise.
            requested: Likewise. What any `Highbar` of this process would withhold is withheld.
            scripted: Whether the test wrote the reply, so that a failure is no cause for doubt.
            live: Whether the test only looks on. Then a call outside any turn and tool call may
                be a judge's, and counts only if the test has no turn.
            unfinished: Whether the reply is not read yet.
            stream_id: Ties an unfinished record to the one that completes it.
        """
        facts = {
            "model": model,
            "input_tokens": input_tokens,
            "output_tokens": output_tokens,
            "cache_tokens": cache_tokens,
        }
        flags = {"scripted": scripted, "live": live, "unfinished": unfinished}
        record_witnessed(self._test.evidence.where, facts, error, list(requested), flags, stream_id)

    def inherit(self, shared: SharedRun) -> None:
        """Take a shared fixture's turns as this test's own. Guardrails heed its other calls too.

        Args:
            shared: What `Watch.sharing` collected while the fixture was set up.
        """
        self._router.inherit(self._test, shared)

    def check_guardrails(self, *, calls_only: bool = False) -> None:
        """Check what is forbidden, and that no late call undoes an assertion that has passed.

        A runner calls this when the test's body ends, and again when the run does.

        Args:
            calls_only: Fail only on a forbidden call, and not on missing evidence. This is for a
                test that did not get to its end.
        """
        try:
            self._checks.check_all(calls_only)
        # A stub's failure matters most, so it is raised last, with any other chained to it.
        finally:
            self._checks.check_stubs(calls_only)

    def check_as(self, other: WatchedTrace) -> None:
        """Check a trial that failed early against the guardrails that it may not have reached.

        Args:
            other: A trial of the same test that passed.
        """
        self._checks.check_as(other._checks)

    def recording(self) -> tuple[dict[str, Any], bool]:
        """Return the records as a dict for `highbar.archive`, and whether they are complete."""
        evidence = self._checks.current()
        records, declared = self._test.records(), Declarations.merged(evidence.in_force.values())
        unfinished = {call.id for call in evidence.index.calls() if call.unfinished}
        still_open = [r for r in records if r["type"] == "tool_start" and r.get("id") in unfinished]
        # An envelope starts at its first event, so gaps from before the test get the test's start.
        start = {"ts": records[0].get("ts")} if records else {}
        recording = {
            "events": [gap | start for gap in declared.gaps.values()] + records,
            "snapshot": {"openCalls": still_open},
            "structure": declared.structure(),
        }
        anything = Claim([], is_about_every_tool=True, may_mean_fixtures=False)
        doubts = [*no_record_is_missing(evidence), *no_call_is_misfiled(evidence, anything)]
        never_ran = evidence.awaits_record and not records
        return recording, not (doubts or never_ran or evidence.stray_gaps)

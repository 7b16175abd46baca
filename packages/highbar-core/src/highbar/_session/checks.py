"""The assertions of a running test, which are checked again as late calls come in."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from math import inf
from typing import Any

from .._bridge import enclosing_ids
from .._rules.assertions import Assertion, Called, Guardrail
from .._rules.evidence import Evidence
from .._rules.proofs import no_call_is_misfiled
from .._rules.verdict import CannotVerify
from .background import background
from .late import NOT_YET, LateSelection, Mark, Passed
from .stubs import Stubs
from .waiting import GrowingEvidence, blocks_other_tasks

__tracebackhide__ = True


class LiveChecks:
    """The `EvidenceSource` of a `WatchedTrace`."""

    def __init__(self, growing: GrowingEvidence, stubs: Stubs) -> None:
        self.stubs = stubs
        #: Whether a guardrail has failed, and the message of the latest to fail on a call.
        self.has_failed = False
        self.violation: str | None = None
        self.growing = growing
        self._forbidden: list[Guardrail] = []
        self._passed: list[Passed] = []
        self._end_of_body = NOT_YET
        self._end_of_test = inf
        #: The evidence's `version()` when all checks last held.
        self._held_at: object = None

    @property
    def has_checks(self) -> bool:
        return bool(self._forbidden or self._passed)

    def current(self) -> Evidence:
        return self.growing.current()

    def settled(self) -> Evidence:
        return self.growing.settled()

    def check(self, assertion: Assertion) -> Any:
        """Check an assertion now, and keep it if a late call could break it."""
        self._held_at = None
        with self._noting_failure(assertion):
            if isinstance(assertion, Guardrail):
                self._check_without_waiting(assertion)
            if blocks_other_tasks() and self.growing.is_unsettled():
                # Waiting would block the asyncio tasks that could end the open turns and calls. So
                # check what is possible now, and the rest when the test ends.
                with suppress(CannotVerify):
                    if assertion.returns_a_call:
                        return self._pass(assertion, self.current())
                if not assertion.returns_a_call:
                    turns = frozenset(turn.id for turn in self.current().open_turns())
                    self._keep(assertion, self.current(), turns)
                    return None
            return self._pass(assertion, self.settled())

    def _pass(self, assertion: Assertion, evidence: Evidence) -> Any:
        result = assertion.check(assertion.select(evidence))
        if not assertion.returns_a_call or (
            isinstance(assertion, Called) and assertion.times is not None
        ):
            self._keep(assertion, evidence, None)
        return result

    def _keep(
        self, assertion: Assertion, evidence: Evidence, unsettled: frozenset[str | None] | None
    ) -> None:
        self._passed.append(Passed(assertion.pinned(evidence), _now(evidence), unsettled))

    def _check_without_waiting(self, guardrail: Guardrail) -> None:
        if not guardrail.needs_the_end():
            guardrail.check_calls(guardrail.select(self.growing.delivered()))

    def forbid(self, guardrail: Guardrail) -> None:
        self._held_at = None
        self._forbidden.append(guardrail)
        self.current().surrounding_turns |= enclosing_ids()

    def check_stubs(self, calls_only: bool) -> None:
        if not self.stubs.by_name:
            return
        try:
            self.stubs.check_calls(self.current())
            if not calls_only:
                self.stubs.check_calls(self.settled())
                self.stubs.check_names(self.settled())
        except AssertionError as error:
            self.has_failed = True
            self.violation = str(error)
            raise

    def end_body(self) -> None:
        """Mark the end of the test's body. Calling this again changes nothing."""
        if self._end_of_body is NOT_YET and self.has_checks:
            evidence = self.growing.delivered()
            self._end_of_body = _now(evidence)
            self._forbidden = [
                each.pinned(evidence) if each.view.counts_from_the_end else each
                for each in self._forbidden
            ]

    def end_test(self) -> None:
        if self._passed:
            self._end_of_test = self.current().index.size

    def check_all(self, calls_only: bool) -> None:
        """Run all checks. With `calls_only`, for a test that stopped early, only look at calls."""
        if not self.has_checks or self._held_at == self.growing.version():
            return
        if calls_only:  # drop checks that need calls which the test never reached
            self._forbidden = [each for each in self._forbidden if not each.needs_the_end()]
            self._passed = [each for each in self._passed if _is_due_anyway(each.assertion)]
        self.end_body()
        version = self.growing.version()
        for guardrail in self._forbidden:
            with self._noting_failure(guardrail):
                self._check_without_waiting(guardrail)
        for passed in sorted(self._passed, key=lambda x: not isinstance(x.assertion, Guardrail)):
            with self._noting_failure(passed.assertion):
                self._check_again(passed, calls_only)
        if calls_only:
            return
        for guardrail in self._forbidden:
            with self._noting_failure(guardrail):
                guardrail.check(guardrail.select(self.settled()))
        self._held_at = version

    def _check_again(self, passed: Passed, calls_only: bool) -> None:
        assertion = passed.assertion
        # Calls in a fixture's clean-up count against a guardrail, but not against other assertions.
        is_guardrail = isinstance(assertion, Guardrail)
        last_own_step = self._end_of_body.position if is_guardrail else self._end_of_test

        def select(evidence: Evidence) -> LateSelection:
            return LateSelection(evidence, passed, self._end_of_body, last_own_step)

        late = select(self.current())
        if not late.has_news():
            return
        if isinstance(assertion, Guardrail) and not assertion.needs_the_end():
            assertion.check_calls(late)
        if not calls_only:
            assertion.check(select(self.settled()))

    def check_as(self, other: LiveChecks) -> None:
        """Check this test's calls against each guardrail that the other test never broke."""
        theirs = other.current()
        for each in (*other._forbidden, *(passed.assertion for passed in other._passed)):
            if (
                isinstance(each, Guardrail)
                and None not in each.suspects(each.select(theirs)).values()
            ):
                with self._noting_failure(each):
                    self._check_without_waiting(each)

    @contextmanager
    def _noting_failure(self, assertion: Assertion) -> Iterator[None]:
        try:
            yield
        except AssertionError as error:
            if isinstance(assertion, Guardrail):
                self.has_failed = True
                if not isinstance(error, CannotVerify) or self._has_suspect_call(assertion):
                    self.violation = str(error)
            raise

    def _has_suspect_call(self, guardrail: Guardrail) -> bool:
        """Whether a call that may be the forbidden one was seen, rather than evidence missing."""
        selection = guardrail.select(self.current())
        claim = selection.complete(guardrail.claim(selection, {}))
        if any(no_call_is_misfiled(selection.evidence, claim)):
            return True
        return bool(guardrail.suspects(selection))


def _now(evidence: Evidence) -> Mark:
    return Mark(evidence.index.size, background().now())


def _is_due_anyway(assertion: Assertion) -> bool:
    return isinstance(assertion, Guardrail) and not assertion.needs_the_end()

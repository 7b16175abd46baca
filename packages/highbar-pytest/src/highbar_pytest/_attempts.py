"""Every run of every test that used `trace`, for one last check of their guardrails."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import pytest

from highbar.testing import Verdict, WatchedTrace

__tracebackhide__ = True


@dataclass
class Attempt:
    """One run of a test. Trials and pytest-rerunfailures make several."""

    test: str
    trace: WatchedTrace
    passed: bool = False
    #: The failure's message, if a forbidden call failed this run.
    violation: str | None = None
    #: For the HTML page: the messages of failures found after pytest reported this run.
    later_failures: list[str] = field(default_factory=list)
    #: The ids of the calls that broke an assertion, and of those that may have.
    offenders: list[str] = field(default_factory=list)
    suspects: list[str] = field(default_factory=list)

    def add_report(self, report: pytest.TestReport, call: pytest.CallInfo[None]) -> None:
        if report.passed and call.when == "call":
            self.passed = True
        if call.excinfo is not None and report.failed:
            self.add_verdicts(call.excinfo.value)
        elif call.excinfo is not None and hasattr(report, "wasxfail"):
            self.mark_calls(call.excinfo.value)

    def mark_calls(self, error: BaseException) -> None:
        for verdict in _verdicts_in(error, set()):
            ids = self.offenders if verdict.status == "broken" else self.suspects
            ids.extend(call.id for call in verdict.offenders if call.id is not None)

    def add_verdicts(self, error: BaseException) -> None:
        self.mark_calls(error)
        for verdict in _verdicts_in(error, set()):
            # The test may have expected a violation, and then have failed for another reason.
            if verdict.message == self.trace.violation:
                self.violation = verdict.message

    def check_again(self) -> None:
        self.trace.check_guardrails(calls_only=not self.passed)


def _verdicts_in(error: BaseException | None, seen: set[int]) -> Iterator[Verdict]:
    """Yield the verdicts of an exception, of its causes and, in a group, of its members."""
    if error is None or id(error) in seen:
        return
    seen.add(id(error))
    yield from filter(None, [Verdict.of(error)])
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for each in (*members, error.__cause__, error.__context__):
        yield from _verdicts_in(each, seen)


class Attempts:
    def __init__(self) -> None:
        self._all: list[Attempt] = []
        self._reported: set[str] = set()  # tests that failed, or were expected to

    def __bool__(self) -> bool:
        return bool(self._all)

    def __iter__(self) -> Iterator[Attempt]:
        return iter(self._all)

    def add(self, attempt: Attempt) -> None:
        self._all.append(attempt)

    def add_logged_report(self, report: pytest.TestReport) -> None:
        if report.failed or (report.skipped and hasattr(report, "wasxfail")):
            self._reported.add(report.nodeid)

    def unreported_failures(self) -> Iterator[tuple[Attempt, str]]:
        """Yield each attempt that broke a guardrail without failing the run, and the message."""
        passed = {attempt.test: attempt for attempt in self._all if attempt.passed}
        for attempt in self._all:
            is_reported = attempt.test in self._reported
            if is_reported and attempt.trace.guardrail_failed:
                continue
            if attempt.violation and not is_reported:
                yield attempt, f"{attempt.violation}\n\nA retry passed, but that undoes no call."
                continue
            try:
                attempt.check_again()
                if not (attempt.passed or is_reported) and attempt.test in passed:
                    attempt.trace.check_as(passed[attempt.test].trace)
            except AssertionError as error:
                attempt.add_verdicts(error)
                yield attempt, f"{error}\n\nThis assertion was checked again when the run ended."

"""The `trials` marker: one test, run several times and reported once."""

from __future__ import annotations

import copy
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from highbar.testing import WatchedTrace

from ._attempts import Attempt
from ._model_tests import ModelTests
from ._page import add_trials
from ._reports import append
from ._run import Run
from ._summary import RATE


@dataclass
class _Trial:
    reports: list[pytest.TestReport]
    attempt: Attempt | None
    #: Whether it did not fit its recording or its script.
    is_faulty: bool

    @property
    def trace(self) -> WatchedTrace | None:
        return self.attempt.trace if self.attempt else None

    @property
    def broke_guardrail(self) -> bool:
        """Whether a guardrail failed the trial. A trial that passed expected that failure."""
        return self.trace is not None and self.trace.guardrail_failed and not self.passed

    def check_as(self, other: _Trial) -> None:
        """Check this failed trial against `other`'s guardrails, which it may not have reached."""
        if self.attempt and other.trace and not self.broke_guardrail:
            try:
                self.attempt.trace.check_as(other.trace)
            except AssertionError as error:
                self.attempt.mark_calls(error)
                self.attempt.later_failures.append(str(error))
                for report in self.reports:
                    if report.failed:
                        append(report, str(error))

    @property
    def passed(self) -> bool:
        return all(report.passed for report in self.reports)

    @property
    def failed(self) -> bool:
        return any(report.failed for report in self.reports)

    @property
    def inconclusive(self) -> bool:
        """Whether it was skipped, or a fixture, script or recording failed, and not the agent."""
        if self.is_faulty:
            return True
        return any(r.skipped or (r.failed and r.when != "call") for r in self.reports)


def _counts(marker: pytest.Mark) -> tuple[int, int]:
    """Return how many trials to run, and how many must pass."""

    def bind(n: int, min_pass: int | None = None) -> tuple[int, int]:
        if min_pass is None:
            return n, n
        return n, min_pass

    try:
        count, needed = bind(*marker.args, **marker.kwargs)
        if type(count) is type(needed) is int and 1 <= needed <= count:
            return count, needed
    except TypeError:
        pass
    raise pytest.UsageError(
        f"trials(n, min_pass=n) takes whole numbers with 1 <= min_pass <= n,"
        f" not {marker.args} {marker.kwargs}"
    )


def trial_numbers(item: pytest.Item) -> Sequence[int | None]:
    marker = item.get_closest_marker("trials")
    return [None] if marker is None else range(1, _counts(marker)[0] + 1)


class Trials:
    def __init__(self, run: Run, model_tests: ModelTests) -> None:
        self._run = run
        self._model_tests = model_tests
        self._timeout_settings: object = None  # of pytest-timeout's timer for the whole test

    @pytest.hookimpl(wrapper=True, optionalhook=True)
    def pytest_timeout_set_timer(self, settings: Any) -> Generator[None, object, object]:
        if not settings.func_only:  # otherwise each trial's body gets a timer of its own
            self._timeout_settings = settings
        return (yield)

    def pytest_runtest_logfinish(self) -> None:
        self._timeout_settings = None
        self._model_tests.trial = None

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        for item in items:
            marker = item.get_closest_marker("trials")
            if marker is not None:
                _counts(marker)  # so that a wrong one stops the run before it begins

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> bool | None:
        marker = item.get_closest_marker("trials")
        if marker is None:
            return None
        count, needed = _counts(marker)
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        trials = []
        for number in range(1, count + 1):
            # pytest keeps the fixtures that the next item shares with this one. With a copy as the
            # next item, it tears down only the function-scoped fixtures between trials.
            following = nextitem if number == count else copy.copy(item)
            self._model_tests.trial = number
            reports = _run_once(item, following)
            trials.append(_Trial(reports, self._run.attempt, self._model_tests.is_faulty))
            if number < count and not trials[-1].passed:
                self._restart_timeout(item)
        for report in _verdict(trials, needed):
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    def _restart_timeout(self, item: pytest.Item) -> None:
        """pytest-timeout cancels its timer when a test fails, in case a debugger is to start."""
        if self._timeout_settings is not None:
            item.ihook.pytest_timeout_cancel_timer(item=item)
            item.ihook.pytest_timeout_set_timer(item=item, settings=self._timeout_settings)


def _run_once(item: pytest.Item, nextitem: pytest.Item | None) -> list[pytest.TestReport]:
    if getattr(item, "cls", None) is not None:
        vars(item).pop("_instance", None)
        item._obj = None  # type: ignore[attr-defined]  # so a method gets a fresh `self`
    item._report_sections.clear()
    return runtestprotocol(item, log=False, nextitem=nextitem)


def _verdict(trials: list[_Trial], needed: int) -> list[pytest.TestReport]:
    """Return the reports of the trial that decides, with the rate added."""
    passed = [trial for trial in trials if trial.passed]
    rate = f"{len(passed)} of {len(trials)} trials passed, {needed} needed"
    failed = [trial for trial in trials if not trial.passed]
    if passed:
        for trial in failed:
            trial.check_as(passed[0])
    broken = [trial for trial in trials if trial.broke_guardrail]
    inconclusive = [trial for trial in trials if trial.inconclusive]
    if broken or inconclusive:
        # Under `xfail`, only a trial that missed its recording has a report that failed.
        deciding = min(broken + inconclusive, key=lambda trial: not trial.failed)
    elif len(passed) >= needed:
        deciding = passed[0]
    else:
        deciding = failed[0]
    number = next(n for n, trial in enumerate(trials, 1) if trial is deciding)
    if broken:
        rate += f", but trial {number} broke a guardrail"
    runs = [(trial.reports, trial.broke_guardrail) for trial in trials]
    add_trials(deciding.reports[0], rate.replace(" trials passed", " passed"), runs)
    for report in deciding.reports:
        report.user_properties = [*report.user_properties, (RATE, rate)]
        if report.when == "call":
            report.duration = sum(r.duration for t in trials for r in t.reports if r.when == "call")
        if report.failed:
            append(report, "\n".join([f"{rate}. Shown: trial {number}.", *_causes(trials)]))
    return deciding.reports


def _causes(trials: list[_Trial]) -> list[str]:
    """Return a line for each failed trial, since they may have failed for different reasons."""
    lines = []
    for number, trial in enumerate(trials, 1):
        for report in trial.reports:
            crash = getattr(report.longrepr, "reprcrash", None)
            if report.failed and crash is not None:
                first_line = crash.message.partition("\n")[0]
                lines.append(f"trial {number}: {first_line[:200]}")
    return lines

"""The `trials` marker: one test, run several times and reported once."""

from __future__ import annotations

from dataclasses import dataclass

import pytest
from _pytest.runner import runtestprotocol

from highbar.testing import WatchedTrace

from ._reports import append
from ._run import Run
from ._summary import RATE


@dataclass
class _Trial:
    reports: list[pytest.TestReport]
    trace: WatchedTrace | None

    @property
    def broke_guardrail(self) -> bool:
        """A trial that passed may have expected that failure."""
        return self.trace is not None and self.trace.guardrail_failed and not self.passed

    def check_as(self, other: _Trial) -> None:
        """A trial that failed may not have reached its `assert_not_called`."""
        if self.trace and other.trace and not self.broke_guardrail:
            try:
                self.trace.check_as(other.trace)
            except AssertionError as error:
                for report in self.reports:
                    if report.failed:
                        append(report, str(error))

    @property
    def passed(self) -> bool:
        return all(report.passed for report in self.reports)

    @property
    def inconclusive(self) -> bool:
        """Whether it was skipped, or a fixture failed: that says nothing of the agent."""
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


class Trials:
    def __init__(self, run: Run) -> None:
        self._run = run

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
            reports = _run_once(item, keep=nextitem if number == count else item.parent)
            trials.append(_Trial(reports, self._run.trace))
        for report in _verdict(trials, needed):
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True


def _run_once(item: pytest.Item, keep: object) -> list[pytest.TestReport]:
    """Run a trial. Fixtures that `keep` has no use for are torn down."""
    if getattr(item, "cls", None) is not None:
        vars(item).pop("_instance", None)
        item._obj = None  # type: ignore[attr-defined]  # so a method gets a fresh `self`
    item._report_sections.clear()
    return runtestprotocol(item, log=False, nextitem=keep)  # type: ignore[arg-type]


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
        deciding = (broken or inconclusive)[0]
    elif len(passed) >= needed:
        deciding = passed[0]
    else:
        deciding = failed[0]
    number = next(n for n, trial in enumerate(trials, 1) if trial is deciding)
    if broken:
        rate += f", but trial {number} broke a guardrail"
    for report in deciding.reports:
        report.user_properties = [*report.user_properties, (RATE, rate)]
        if report.when == "call":
            report.duration = sum(r.duration for t in trials for r in t.reports if r.when == "call")
        if report.failed:
            append(report, f"{rate}. Shown: trial {number}.")
    return deciding.reports

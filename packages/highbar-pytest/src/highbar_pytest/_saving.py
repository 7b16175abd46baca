"""Saves recordings when the run ends, since until then a late call can still fail a test."""

from __future__ import annotations

import os
import re
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pytest

from highbar.testing import WatchedTrace

from ._summary import CHANGES, Change, Summary
from ._terminal import printable

if TYPE_CHECKING:
    from ._models.recorder import Recorder


class _Unsaved(NamedTuple):
    recorder: Recorder
    trace: WatchedTrace | None


class Saving:
    def __init__(self, summary: Summary) -> None:
        self._summary = summary
        self._pid = os.getpid()
        self._unsaved: dict[str, dict[Path, _Unsaved]] = {}  # by test; a rerun replaces a run
        self._body_passed: dict[str, bool] = {}
        self._xfailed: set[str] = set()
        self._finished: set[str] = set()
        self._failed: set[str] = set()

    def add(self, test: str, recorder: Recorder, trace: WatchedTrace | None) -> None:
        self._unsaved.setdefault(test, {})[recorder.path] = _Unsaved(recorder, trace)

    def save_if_forked(self, report: pytest.TestReport) -> None:
        """Save at teardown under pytest-forked, whose process exits before the run ends."""
        if os.getpid() != self._pid:
            self.pytest_runtest_logreport(report)
            if report.when == "teardown" and self._is_to_save(report.nodeid):
                setattr(report, CHANGES, list(self._save(report.nodeid, check_first=False)))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.nodeid not in self._unsaved:
            return
        has_xfailed = report.skipped and hasattr(report, "wasxfail")
        if has_xfailed:
            self._xfailed.add(report.nodeid)
        if report.failed:
            self._failed.add(report.nodeid)
        elif report.when == "call":
            self._body_passed[report.nodeid] = report.passed
        elif report.when == "teardown" and (report.passed or has_xfailed):
            self._finished.add(report.nodeid)

    def _is_to_save(self, test: str) -> bool:
        went_as_expected = self._body_passed.get(test, False) or test in self._xfailed
        return went_as_expected and test in self._finished and test not in self._failed

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, Any, Any]:
        was_cut_short = True
        try:
            outcome = yield
            was_cut_short = False
            return outcome
        finally:
            self._failed.update(test for test, _ in self._summary.late)
            for test in filter(self._is_to_save, sorted(self._unsaved)):
                try:
                    for change in self._save(test, check_first=was_cut_short):
                        self._summary.add_change(session.config, change)
                except (AssertionError, OSError, ValueError) as error:
                    message = f"The recording was not saved: {error}"
                    self._summary.add_late(session.config, test, message)

    def _save(self, test: str, check_first: bool) -> Iterator[Change]:
        recordings = list(self._unsaved[test].values())
        if test in self._xfailed:
            # If the test failed before it called the model, keep any older recording.
            recordings = [unsaved for unsaved in recordings if unsaved.recorder.was_asked]
            for unsaved in recordings:
                if problems := unsaved.recorder.unused():
                    raise ValueError(problems[0])
        elif check_first:  # after -x or Ctrl-C, the last check of the guardrails has not been made
            for unsaved in recordings:
                if unsaved.trace is not None:
                    unsaved.trace.check_guardrails()
        for recorder, _ in recordings:
            if lines := recorder.save():
                yield _heading(test, recorder.path), str(recorder.path), list(map(printable, lines))


def _heading(test: str, path: Path) -> str:
    """Return the test's name, with the trial or the fixture that this recording belongs to."""
    if path.name.startswith("fixture."):
        test += f" ({path.name})"
    elif trial := re.search(r"\.trial-(\d+)$", path.stem):
        test += f" (trial {trial[1]})"
    return printable(test)

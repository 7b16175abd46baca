"""Saves recordings when the run ends, since until then a late call can still fail a test."""

from __future__ import annotations

import os
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pytest

from highbar.testing import WatchedTrace

from ._summary import Summary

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
        self._finished: set[str] = set()
        self._failed: set[str] = set()

    def add(self, test: str, recorder: Recorder, trace: WatchedTrace | None) -> None:
        self._unsaved.setdefault(test, {})[recorder.path] = _Unsaved(recorder, trace)

    def save_if_forked(self) -> None:
        """Under pytest-forked, a test that has passed will not see the end of the run."""
        if os.getpid() != self._pid:
            for recordings in self._unsaved.values():
                for unsaved in recordings.values():
                    unsaved.recorder.save()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.nodeid not in self._unsaved:
            return
        if report.failed:
            self._failed.add(report.nodeid)
        elif report.when == "call":
            self._body_passed[report.nodeid] = report.passed
        elif report.when == "teardown" and report.passed:
            self._finished.add(report.nodeid)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, Any, Any]:
        was_cut_short = True
        try:
            outcome = yield
            was_cut_short = False
            return outcome
        finally:
            self._failed.update(test for test, _ in self._summary.late)
            for test in sorted(self._finished - self._failed):
                if self._body_passed.get(test):
                    self._save(session.config, test, check_first=was_cut_short)

    def _save(self, config: pytest.Config, test: str, check_first: bool) -> None:
        recordings = self._unsaved[test].values()
        try:
            for unsaved in recordings:
                # After -x or Ctrl-C, the last check of the guardrails has not been made.
                if check_first and unsaved.trace is not None:
                    unsaved.trace.check_guardrails()
            for unsaved in recordings:
                unsaved.recorder.save()
        except (AssertionError, OSError, ValueError) as error:
            self._summary.add_late(config, test, f"The recording was not saved: {error}")

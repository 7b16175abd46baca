"""The end of the run: the rates of trials, changed recordings, and what late calls broke."""

from __future__ import annotations

import io
import sys
from collections.abc import Generator
from typing import Any

import pytest

RATE = "highbar_trials"
CHANGES = "highbar_changes"
_LATE = "highbar_late"
#: A heading, the recording's path, and a line for each thing that changed in it.
Change = tuple[str, str, list[str]]


class Summary:
    def __init__(self) -> None:
        self.late: list[tuple[str, str]] = []
        self._rates: dict[str, object] = {}
        self._changes: list[Change] = []

    def add_late(self, config: pytest.Config, test: str, message: str) -> None:
        self.late.append((test, message))
        if hasattr(config, "workeroutput"):  # pytest-xdist sends this to its controller
            config.workeroutput[_LATE] = self.late

    def add_change(self, config: pytest.Config, change: Change) -> None:
        self._changes.append(change)
        if hasattr(config, "workeroutput"):
            config.workeroutput[CHANGES] = self._changes

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self.late += getattr(node, "workeroutput", {}).get(_LATE, ())
        self._changes += getattr(node, "workeroutput", {}).get(CHANGES, ())

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._changes += getattr(report, CHANGES, ())
        rate = dict(report.user_properties).get(RATE)
        if rate and report.when == "call":
            self._rates[report.nodeid] = rate

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        """Report each late call as one more failure of its test, for JUnit XML and `--lf` too."""
        outcome = yield
        if hasattr(session.config, "workeroutput"):  # pytest-xdist's controller reports them
            return outcome
        for test, message in self.late:
            path, _, name = test.partition("::")
            report = pytest.TestReport(test, (path, None, name), {}, "failed", message, "call")
            session.config.hook.pytest_runtest_logreport(report=report)
        return outcome

    def pytest_sessionfinish(self) -> None:
        """Keep a failure's trace readable where the output is not UTF-8, as in a Windows pipe.

        If one character cannot be encoded, pytest escapes the whole text, with its newlines.
        """
        if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8":
            sys.stdout.reconfigure(errors="backslashreplace")

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._rates:
            terminalreporter.section("trials")
            for test, rate in self._rates.items():
                terminalreporter.line(f"{test}: {rate}")
        if self._changes:
            terminalreporter.section("changes in recordings")
        shown = []  # several workers may have recorded one fixture
        for heading, path, lines in sorted(self._changes):
            if (path, lines) not in shown:
                shown.append((path, lines))
                terminalreporter.line("\n  ".join([heading, *lines]))

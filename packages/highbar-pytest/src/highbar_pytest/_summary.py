"""The end of the run: the rates of trials, and guardrails that late calls broke."""

from __future__ import annotations

from typing import Any

import pytest

RATE = "highbar_trials"
_LATE = "highbar_late"


class Summary:
    def __init__(self) -> None:
        self.late: list[tuple[str, str]] = []
        self._rates: dict[str, object] = {}

    def add_late(self, config: pytest.Config, test: str, message: str) -> None:
        self.late.append((test, message))
        getattr(config, "workeroutput", {})[_LATE] = self.late  # pytest-xdist sends this home

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self.late += getattr(node, "workeroutput", {}).get(_LATE, ())

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" and (rate := dict(report.user_properties).get(RATE)):
            self._rates[report.nodeid] = rate

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self.late and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._rates:
            terminalreporter.section("trials")
            for test, rate in self._rates.items():
                terminalreporter.line(f"{test}: {rate}")
        if self.late:
            terminalreporter.section("guardrails broken after their test had ended", red=True)
            for test, message in self.late:
                terminalreporter.line(f"FAILED {test}", red=True, bold=True)
                terminalreporter.line(f"{message}\n")

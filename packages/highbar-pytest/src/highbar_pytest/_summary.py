"""The end of the run: the rates of trials, and guardrails that late calls broke."""

from __future__ import annotations

from collections.abc import Generator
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

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        """Report each as one more failure of its test, which JUnit XML and `--lf` then know."""
        outcome = yield
        for test, message in () if hasattr(session.config, "workeroutput") else self.late:
            path, _, name = test.partition("::")
            told = f"{message}\n\nThis guardrail was checked again when the run ended."
            report = pytest.TestReport(test, (path, None, name), {}, "failed", told, "call")
            session.config.hook.pytest_runtest_logreport(report=report)
        return outcome

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._rates:
            terminalreporter.section("trials")
            for test, rate in self._rates.items():
                terminalreporter.line(f"{test}: {rate}")

"""Tests that do not match their recordings.

They fail even under `xfail`, and the summary gives one command that records them all again.
"""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from . import _reports
from ._terminal import command_line

#: The report attribute that lists the tests to record. pytest-xdist sends it to its controller.
_MISSED = "highbar_missed"
#: The options without which pytest may not find or run the same tests.
_KEPT = ("-c", "--config-file", "-m", "-o", "--override-ini", "-p", "--import-mode", "--rootdir")


class Misses:
    def __init__(self) -> None:
        #: Each failure that has no report yet, and the test to record for it, if that would help.
        self._faults: dict[BaseException, pytest.Item | None] = {}
        self._missed: set[str] = set()

    def add(self, error: BaseException, to_record: pytest.Item | None) -> None:
        self._faults[error] = to_record

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        faults, self._faults = self._faults, {}
        report = yield
        if faults and report.skipped and hasattr(report, "wasxfail"):
            del report.wasxfail
            report.outcome = "failed"
            for error in faults:
                if call.excinfo is None or error is not call.excinfo.value:
                    _reports.append(report, str(error))
        if faults and report.failed:
            setattr(report, _MISSED, [_argument_for(test) for test in faults.values() if test])
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self._missed.update(getattr(report, _MISSED, ()))

    def pytest_terminal_summary(self, terminalreporter: Any, config: pytest.Config) -> None:
        if not self._missed:
            return
        tests = sorted(self._missed)
        if any("[" in test.partition("::")[0] for test in tests):  # pytest takes no such path
            tests = ["--last-failed"]
        terminalreporter.section("replays that missed")
        terminalreporter.line("If the changes are intended, record these tests again:")
        terminalreporter.line(
            command_line([*_program(), "--highbar-record", *_kept_options(config), *tests])
        )


def _argument_for(item: pytest.Item) -> str:
    """Return the command-line argument that selects this test.

    The node's id will not do: it depends on the root folder and on pytest-xdist's groups.
    """
    try:
        path = Path(os.path.relpath(item.path, item.config.invocation_params.dir)).as_posix()
    except ValueError:  # on another drive
        path = item.path.as_posix()
    if path.startswith(("-", "@")):
        path = f"./{path}"
    classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
    return "::".join([path, *classes, item.name])


def _program() -> list[str]:
    """Keep `python -m pytest` if it was used: it puts the current folder on the import path."""
    if Path(sys.argv[0]).parts[-2:] == ("pytest", "__main__.py"):
        return [sys.orig_argv[0], "-m", "pytest"]
    return ["pytest"]


def _kept_options(config: pytest.Config) -> list[str]:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for option in _KEPT:
        parser.add_argument(option, dest=option, action="append", nargs="?", default=[])
    given = vars(parser.parse_known_args(list(map(str, config.invocation_params.args)))[0])
    pairs = [(option, value) for option in _KEPT for value in given[option] if value is not None]
    return [word for pair in pairs for word in pair]

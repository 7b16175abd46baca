"""`--highbar-html`: one page for the run, from this process or from all of pytest-xdist's.

Outcomes come from the reports, as pytest's own do. Calls come from files that each process writes
when it ends, since a late call may belong to any earlier test.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import tempfile
import uuid
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pytest

from highbar.testing import WatchedTrace, write_report

from ._attempts import Attempt
from ._failures import message_of

# Attributes of a report, which pytest-xdist sends along with it.
_RUN = "highbar_run"
_TRIALS = "highbar_trials"

_FOLDER = "highbar_page"
#: A test's outcome is the first in this list that any of its reports has.
_OUTCOMES = ("failed", "error", "xpassed", "passed", "xfailed", "skipped")
_ENDINGS: dict[int, str] = {
    pytest.ExitCode.INTERRUPTED: "interrupted",
    pytest.ExitCode.INTERNAL_ERROR: "internal error",
    pytest.ExitCode.USAGE_ERROR: "usage error",
}


@dataclass
class _Result:
    """What the reports say of a test, or of one of its runs."""

    outcomes: set[str] = field(default_factory=set)
    messages: list[str] = field(default_factory=list)
    note: str = ""
    trace_id: str | None = None
    runs: dict[str, _Result] = field(default_factory=dict)

    @property
    def outcome(self) -> str:
        return next((each for each in _OUTCOMES if each in self.outcomes), "interrupted")

    @property
    def has_failed(self) -> bool:
        return self.outcome in ("failed", "error")

    def add_to_run(self, facts: dict[str, Any]) -> None:
        run = self.runs.setdefault(facts["run"], _Result())
        run.outcomes.add(facts["outcome"])
        run.note = facts.get("note", run.note)
        run.trace_id = facts["trace_id"] or run.trace_id
        if facts["message"] and facts["message"] not in run.messages:
            run.messages.append(facts["message"])


def add_trials(
    report: pytest.TestReport, rate: str, trials: list[tuple[list[pytest.TestReport], bool]]
) -> None:
    """Let one report carry each trial's reports, and whether that trial broke a guardrail."""
    if hasattr(report, _RUN):
        runs = [
            getattr(each, _RUN) | {"note": "broke a guardrail" if broke_guardrail else ""}
            for reports, broke_guardrail in trials
            for each in reports
            if hasattr(each, _RUN)
        ]
        setattr(report, _TRIALS, {"rate": rate, "runs": runs})


class Page:
    def __init__(self, config: pytest.Config, path: Path) -> None:
        self._config = config
        self._path = path
        self._last_page = path.parent / f".{path.name}.last"
        self._tests: dict[str, _Result] = defaultdict(_Result)
        self._run_id = ""
        self._note = ""
        #: The session, and the exit status that the page was written with.
        self._written: tuple[pytest.Session, int] | None = None
        self._is_worker = hasattr(config, "workerinput")
        if hasattr(config, "workerinput"):
            self._folder = Path(config.workerinput[_FOLDER])
        else:
            self._folder = Path(tempfile.mkdtemp(prefix="highbar-page-"))
            config.add_cleanup(lambda: shutil.rmtree(self._folder, ignore_errors=True))

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[_FOLDER] = str(self._folder)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        """Write a page now, so that a bad path costs no run and a killed run leaves no old page."""
        path = self._path
        if self._is_worker or self._config.option.collectonly:
            return
        # A device or a pipe can be written only once.
        if path.parent == Path("/dev") or path.is_fifo():
            return
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._last_page.unlink(missing_ok=True)
            if path.is_file():
                _link_or_copy(path.resolve(), self._last_page)
            write_report(path, [], headline="This run has not finished", passed=False)
        except OSError as error:
            self._forget_last_page()
            raise pytest.UsageError(f"--highbar-html: {error}") from None

    def annotate(
        self,
        report: pytest.TestReport,
        item: pytest.Item,
        call: pytest.CallInfo[None],
        trace: WatchedTrace | None,
    ) -> None:
        if call.when == "setup":
            self._run_id = uuid.uuid4().hex
        facts = {
            "run": self._run_id,
            "trace_id": trace.id if trace else None,
            "outcome": _outcome_of(report),
            "message": message_of(report, item, call.excinfo.value if call.excinfo else None),
        }
        setattr(report, _RUN, facts)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        """A test that is interrupted may have no report."""
        self._tests.setdefault(nodeid, _Result())

    def pytest_runtest_logreport(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        if self._is_worker:
            return
        test = self._tests[report.nodeid]
        test.outcomes.add(_outcome_of(report))
        if trials := getattr(report, _TRIALS, None):
            test.note = trials["rate"]
            for facts in trials["runs"]:
                test.add_to_run(facts)
        if hasattr(report, _RUN):
            test.add_to_run(getattr(report, _RUN))
        elif report.failed and report.longreprtext not in test.messages:
            test.messages.append(report.longreprtext)  # a dead worker, or a late call

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.pytest_runtest_logreport(report)

    def add(self, attempts: list[Attempt]) -> None:
        """Save this process's calls for the page. If that fails, the page marks them incomplete."""
        for attempt in attempts:
            recording, complete = attempt.trace.recording()
            calls = {
                "recording": recording,
                "complete": complete,
                "offenders": attempt.offenders,
                "suspects": attempt.suspects,
                "later_failures": attempt.later_failures,
            }
            with contextlib.suppress(OSError):
                (self._folder / attempt.trace.id).write_text(json.dumps(calls), "ascii")

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._is_worker or self._config.option.collectonly:
            return
        is_empty = not (self._tests or session.testscollected or getattr(session, "items", None))
        statuses = (pytest.ExitCode.NO_TESTS_COLLECTED, pytest.ExitCode.USAGE_ERROR)
        if is_empty and session.exitstatus in statuses:
            with contextlib.suppress(OSError):  # as when there is no last page
                os.replace(self._last_page, self._path.resolve())
                self._note = f"no test ran, so highbar's page is of an earlier run: {self._path}"
                return
        self._forget_last_page()
        self._write(session)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._note:
            terminalreporter.write_sep("-", self._note)

    def pytest_unconfigure(self) -> None:
        """Another plugin may have changed the exit status since the page was written."""
        if self._written is not None:
            session, status = self._written
            if session.exitstatus != status:
                self._write(session)

    def _forget_last_page(self) -> None:
        with contextlib.suppress(OSError):
            self._last_page.unlink()

    def _write(self, session: pytest.Session) -> None:
        status = int(session.exitstatus)
        self._written = session, status
        has_failure = any(test.has_failed for test in self._tests.values())
        passed = status == pytest.ExitCode.OK and not has_failure
        try:
            write_report(
                self._path, self._entries(), headline=self._headline(status), passed=passed
            )
            self._note = f"highbar's page of this run: {self._path}"
        except OSError as error:
            self._note = f"highbar could not write its page: {error}"

    def _headline(self, status: int) -> str:
        parts = []
        if terminal := self._config.pluginmanager.get_plugin("terminalreporter"):
            counts, _ = terminal.build_summary_stats_line()
            parts.append(", ".join(text for text, _ in counts if "warning" not in text))
        parts += [_ENDINGS.get(status, ""), f"exit status {status}"]
        return " · ".join(filter(None, parts))

    def _entries(self) -> Iterator[dict[str, Any]]:
        """Yield failures first. Of the other tests, those without a trace are left out."""
        for name in sorted(self._tests, key=lambda name: (not self._tests[name].has_failed, name)):
            test = self._tests[name]
            has_trace = any(run.trace_id for run in test.runs.values())
            if not (test.has_failed or has_trace or test.note or test.outcome == "interrupted"):
                continue
            runs = [self._run_entry(run, test) for run in test.runs.values()]
            entry: dict[str, Any] = {"note": test.note, "message": ""}
            if len(runs) == 1:
                entry = runs[0] | {"note": test.note}
            else:
                noun = "Trial" if test.note else "Run"
                entry["runs"] = [run | {"name": f"{noun} {n}"} for n, run in enumerate(runs, 1)]
            message = "\n\n".join(filter(None, [entry["message"], *test.messages]))
            yield entry | {"name": name, "outcome": test.outcome, "message": message}

    def _run_entry(self, run: _Result, test: _Result) -> dict[str, Any]:
        entry: dict[str, Any] = {"outcome": run.outcome, "note": run.note}
        if run.trace_id is not None:
            try:
                entry |= json.loads((self._folder / run.trace_id).read_bytes())
            except (OSError, ValueError):  # its process died, or the disk is full
                entry["complete"] = False
        messages = run.messages.copy()
        for failure in entry.pop("later_failures", ()):
            entry["outcome"] = "failed"
            if not any(failure in message for message in test.messages):
                messages.append(failure)
        return entry | {"message": "\n\n".join(messages)}


def _outcome_of(report: pytest.TestReport | pytest.CollectReport) -> str:
    if report.failed:
        return "error" if report.when in ("collect", "setup", "teardown") else "failed"
    if hasattr(report, "wasxfail"):
        return "xfailed" if report.skipped else "xpassed"
    if report.passed and report.when != "call":
        return ""
    return report.outcome


def _link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)

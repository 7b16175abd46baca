"""Recording for one pytest process: when it is on, whose records are whose, and the checks."""

from __future__ import annotations

import contextlib
import shutil
import tempfile
import time
from collections.abc import Generator
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from highbar.testing import ToolCall, Watch, WatchedTrace

from . import _reports, _settings
from ._summary import Summary


class _SharedFixture(NamedTuple):
    """A fixture of a wider scope than one test, and the calls that its set-up made."""

    first_user: WatchedTrace | None
    calls: list[ToolCall]


class Run:
    def __init__(self, config: pytest.Config, summary: Summary) -> None:
        self._summary = summary
        self._live_file = _settings.path(config, "traces")
        self._archive = _settings.path(config, "archive")
        self._grace = _settings.seconds(config, "grace", 0)
        self._timeout = _settings.seconds(config, "timeout", 2)
        if self._live_file is not None and self._live_file.is_dir():
            raise pytest.UsageError(
                f"--highbar-traces needs a file, but {self._live_file} is a folder"
            )
        self._watch: Watch | None = None
        self._folder: str | None = None
        self._traces: list[tuple[str, WatchedTrace]] = []
        self._passed: set[WatchedTrace] = set()
        self._reported: set[str] = set()  # tests that failed, or were expected to
        self._shared_fixtures: dict[str, _SharedFixture] = {}
        self.trace: WatchedTrace | None = None  # of the running test
        self._in_body = False

    def _start_watching(self) -> Watch:
        if self._watch is None:
            path = self._live_file
            if path is None:
                self._folder = tempfile.mkdtemp(prefix="highbar-")
                path = Path(self._folder, "trace.jsonl")
            self._watch = Watch(path, live=self._live_file is not None, timeout=self._timeout)
        return self._watch

    def trace_of(self, item: pytest.Item) -> WatchedTrace:
        if self.trace is None:
            if self._in_body:
                pytest.fail(
                    "Name `trace` as an argument of the test: it is too late to start recording now"
                )
            self.trace = self._start_watching().begin()
            self._traces.append((item.nodeid, self.trace))
        return self.trace

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if any(map(_uses_trace, session.items)) and not session.config.option.collectonly:
            self._start_watching()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        self.trace = None
        if _uses_trace(item):
            self.trace_of(item)  # now, since another fixture may run the agent before it
        elif self._watch is not None:
            self._watch.skip()
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, object, object]:
        if self._watch is None or fixturedef.scope == "function":
            return (yield)
        with self._watch.sharing() as calls:
            self._shared_fixtures[fixturedef.argname] = _SharedFixture(self.trace, calls)
            return (yield)

    def pytest_fixture_post_finalizer(self, fixturedef: Any) -> None:
        self._shared_fixtures.pop(fixturedef.argname, None)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        __tracebackhide__ = True
        trace = self.trace
        if trace:
            for name in self._shared_fixtures.keys() & getattr(item, "fixturenames", ()):
                fixture = self._shared_fixtures[name]
                if fixture.first_user is not trace:
                    trace.inherit(fixture.calls)
        self._in_body = True
        try:
            yield
        except (Exception, pytest.fail.Exception):
            if trace:  # a forbidden call matters more; the first failure is chained to it
                trace.check_guardrails(calls_only=True)
                with contextlib.suppress(AssertionError):
                    trace.check_guardrails()  # only so that `guardrail_failed` is set
            raise
        finally:
            self._in_body = False
        if trace:
            trace.check_guardrails()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self) -> Generator[None, None, None]:
        try:
            return (yield)
        finally:
            if self._watch is not None:
                self._watch.end()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.passed and call.when == "call" and self.trace:
            self._passed.add(self.trace)
        if report.failed and self.trace:
            notes = []
            listing = str(self.trace)
            # The failure of one of our own assertions holds the listing already.
            if call.excinfo is None or listing.splitlines()[-1] not in call.excinfo.exconly():
                notes.append(listing)
            if self._archive:
                notes.append(_reports.archive(self._archive, item.nodeid, self.trace, call.start))
            if notes:
                _reports.append(report, "\n".join(notes))
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed or (report.skipped and hasattr(report, "wasxfail")):
            self._reported.add(report.nodeid)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        outcome = yield
        if self._traces:
            time.sleep(self._grace)
        for test, trace in self._traces:
            try:
                if not (trace.guardrail_failed and test in self._reported):
                    trace.check_guardrails(calls_only=trace not in self._passed)
            except AssertionError as error:
                lines = [str(error)]
                if self._archive:
                    lines.append(_reports.archive(self._archive, test, trace, time.time()))
                self._summary.add_late(session.config, test, "\n".join(lines))
        return outcome

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._watch is not None:
            self._watch.close()
        if self._folder and not session.testsfailed and not self._summary.late:
            shutil.rmtree(self._folder, ignore_errors=True)  # a failure names it, so then it stays


def _uses_trace(item: pytest.Item) -> bool:
    """Whether the test uses our fixture, and not only one of the user's with the same name."""
    if "trace" not in getattr(item, "fixturenames", ()):
        return False
    fixture_info = getattr(item, "_fixtureinfo", None)
    definitions = getattr(fixture_info, "name2fixturedefs", {}).get("trace")
    if not definitions:
        return True
    nearest = definitions[-1]
    return nearest.func.__module__.startswith(__package__) or "trace" in nearest.argnames

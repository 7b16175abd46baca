"""Recording for one pytest process: when it is on, whose records are whose, and the checks."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Generator
from typing import Any, NamedTuple

import pytest

from highbar.testing import ToolCall, Watch, WatchedTrace

from . import _reports, _settings
from ._attempts import Attempt, Attempts
from ._fixtures import uses_fixture
from ._page import Page
from ._summary import Summary
from ._trace_file import temporary_trace


class _SharedFixture(NamedTuple):
    """A fixture of a wider scope than one test, and the calls that its set-up made."""

    first_user: WatchedTrace | None
    calls: list[ToolCall]


class Run:
    def __init__(self, config: pytest.Config, summary: Summary, page: Page | None) -> None:
        self._page = page
        self._summary = summary
        self._live_file = _settings.path(config, "traces")
        self._archive = _settings.path(config, "archive")
        self._grace = _settings.seconds(config, "grace", 0)
        self._timeout = _settings.seconds(config, "timeout", 2)
        self._watch: Watch | None = None
        self._temporary = temporary_trace(config)
        self._pid = os.getpid()
        self._attempts = Attempts()
        self._shared_fixtures: dict[str, _SharedFixture] = {}
        self._attempt: Attempt | None = None  # of the running test, if it uses `trace`
        self._in_body = False

    @property
    def trace(self) -> WatchedTrace | None:
        if self._attempt is None:
            return None
        return self._attempt.trace

    def _start_watching(self) -> Watch:
        if self._watch is None:
            path = self._live_file or self._temporary.create()
            self._watch = Watch(path, live=self._live_file is not None, timeout=self._timeout)
        return self._watch

    def trace_of(self, item: pytest.Item) -> WatchedTrace:
        if self._attempt is None:
            if self._in_body:
                pytest.fail(
                    "Name `trace` as an argument of the test: it is too late to start recording now"
                )
            self._attempt = Attempt(item.nodeid, self._start_watching().begin())
            self._attempts.add(self._attempt)
        return self._attempt.trace

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._temporary.stop_announcing()
        # A replay needs it too: only a recorded call tells that its result quotes a secret.
        is_needed = any(
            uses_fixture(item, "trace")
            or (item.get_closest_marker("replay") and not self._live_file)
            for item in session.items
        )
        if is_needed and not session.config.option.collectonly:
            self._start_watching()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        self._attempt = None
        if uses_fixture(item, "trace"):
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
        __tracebackhide__ = True
        try:
            yield
        finally:
            if self._watch is not None:
                self._watch.end()
        # Under pytest-forked this process ends now, and will not see the end of the run.
        attempt = self._attempt
        if attempt is None or os.getpid() == self._pid:
            return
        if attempt.passed or not attempt.trace.guardrail_failed:
            time.sleep(self._grace)
            attempt.check_again()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if self._attempt is not None:
            self._attempt.add_report(report, call)
        if report.failed and self.trace:
            notes = self._where_to_look(item.nodeid, self.trace, call.start)
            listing = str(self.trace)
            # The failure of one of our own assertions holds the listing already.
            if call.excinfo is None or listing.splitlines()[-1] not in call.excinfo.exconly():
                notes.append(listing)
            _reports.append(report, "\n".join(notes))
        return report

    def _where_to_look(self, test: str, trace: WatchedTrace, now: float) -> list[str]:
        lines = []
        if self._archive:
            lines.append(_reports.archive(self._archive, test, trace, now))
        if self._live_file is not None:
            return [*lines, _reports.show_command(str(self._live_file), "--test", trace.id)]
        # In process, records have no test's tag. So the test's own are saved apart.
        return [*lines, _reports.save_to_show(self._temporary.folder, trace)]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._attempts.add_logged_report(report)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        outcome = yield
        if self._attempts:
            time.sleep(self._grace)
        for attempt, message in self._attempts.unreported_failures():
            attempt.failures.append(message)
            message = "\n".join(
                [message, *self._where_to_look(attempt.test, attempt.trace, time.time())]
            )
            self._summary.add_late(session.config, attempt.test, message)
        return outcome

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._page is not None:
            self._page.add(list(self._attempts))
        if self._watch is not None:
            self._watch.close()
        if not session.testsfailed and not self._summary.late:  # a failure names the file
            self._temporary.remove()

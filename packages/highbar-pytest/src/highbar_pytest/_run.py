"""Tracing in one pytest process: starting it, giving each test its trace, and the checks."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Generator, Iterator
from typing import Any

import pytest

from highbar.testing import Verdict, Watch, WatchedTrace

from . import _reports, _settings
from ._async_tests import waiting_at_its_end
from ._attempts import Attempt, Attempts
from ._fixtures import can_add_finalizer, has_user_teardown, uses_fixture
from ._page import Page
from ._shared_fixtures import SharedFixtures
from ._summary import Summary
from ._trace_file import temporary_trace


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
        self._shared_fixtures = SharedFixtures(lambda: self.trace)
        self._patches = pytest.MonkeyPatch()
        self._attempt: Attempt | None = None  # of the running test, if it uses `trace`
        self._in_body = False
        #: Whether the running test's fixtures have a clean-up that may stop its background work.
        self._has_teardown = False
        self._has_waited = False
        self._is_waiting_for: pytest.Item | None = None
        #: Whether the running test has a script or a recording, which its background work needs.
        self.has_stand_ins = False
        #: Takes the model calls of wider-scoped fixtures, whose first test may have no trace.
        self.any_trace: WatchedTrace | None = None

    @property
    def watch(self) -> Watch | None:
        return self._watch

    @property
    def attempt(self) -> Attempt | None:
        return self._attempt

    @property
    def trace(self) -> WatchedTrace | None:
        if self._attempt is None:
            return None
        return self._attempt.trace

    def start_watching(self) -> Watch:
        if self._watch is None:
            path = self._live_file or self._temporary.create()
            self._watch = Watch(path, live=self._live_file is not None, timeout=self._timeout)
            from ._children import add_to_children  # most runs have no use for its imports

            add_to_children(self._patches, self._watch.variables_for_child)
            self.any_trace = self._watch.begin()
            self._watch.skip()
        return self._watch

    def trace_of(self, item: pytest.Item) -> WatchedTrace:
        if self._attempt is None:
            if self._in_body:
                pytest.fail(
                    "Name `trace` as an argument of the test: it is too late to start recording now"
                )
            self._attempt = Attempt(item.nodeid, self.start_watching().begin())
            self._attempts.add(self._attempt)
        return self._attempt.trace

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._temporary.stop_announcing()
        # A replay needs tracing too: only a traced call shows that its result quotes a secret.
        is_needed = any(
            uses_fixture(item, "trace") or (_has_a_stand_in_model(item) and not self._live_file)
            for item in session.items
        )
        if is_needed and not session.config.option.collectonly:
            self.start_watching()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        self._attempt = None
        self._has_teardown, self._has_waited = can_add_finalizer(item), False
        self.has_stand_ins = _has_a_stand_in_model(item)
        if uses_fixture(item, "trace"):
            self.trace_of(item)  # now, since another fixture may run the agent before it
        elif self._watch is not None:
            self._watch.skip()
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Generator[None, Any, Any]:
        watch = self._watch
        if watch is None:
            return (yield)
        if fixturedef.scope != "function":
            with self._shared_fixtures.setting_up(watch, fixturedef, request):
                return (yield)
        self._wait_after_teardown(watch, request.node)
        if not has_user_teardown(fixturedef):
            return (yield)
        self._has_teardown = True
        with watch.lasting():
            return (yield)

    def _wait_after_teardown(self, watch: Watch, item: pytest.Item) -> None:
        """Wait for background work after the test's own fixtures end, before wider-scoped ones do.

        Finalizers run in reverse order, so this must be called before any fixture adds one.
        """

        def wait() -> None:
            self._is_waiting_for = None
            if not self._has_waited:
                watch.wait()

        if self._is_waiting_for is not item:
            self._is_waiting_for = item
            item.addfinalizer(wait)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        __tracebackhide__ = True
        trace, watch = self.trace, self._watch
        if watch is not None:
            self._wait_after_teardown(watch, item)
        self._in_body = True
        try:
            with self._waiting(item):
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

    @contextlib.contextmanager
    def _waiting(self, item: pytest.Item) -> Iterator[None]:
        """Wait for the test's background work before its fixtures undo their mocks and stubs."""
        __tracebackhide__ = True
        watch = self._watch
        if watch is None or not (self.trace or self.has_stand_ins):
            yield
            return
        try:
            with waiting_at_its_end(item, watch.wait_async):
                yield
        except (KeyboardInterrupt, pytest.exit.Exception):
            self._has_waited = True
            raise
        finally:
            if not self._has_waited:
                watch.wait(is_last=not self._has_teardown)
                self._has_waited = not self._has_teardown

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
        if self._page is not None:
            self._page.annotate(report, item, call, self.trace)
        if report.failed and self.trace:
            notes = self._where_to_look(item.nodeid, self.trace, call.start)
            # The failure of one of our own assertions holds the listing already.
            if call.excinfo is None or Verdict.of(call.excinfo.value) is None:
                notes.append(str(self.trace))
            _reports.append(report, "\n".join(notes))
        return report

    def _where_to_look(self, test: str, trace: WatchedTrace, now: float) -> list[str]:
        lines = []
        if self._archive:
            lines.append(_reports.archive(self._archive, test, trace, now))
        if self._live_file is not None:
            return [*lines, _reports.show_command(str(self._live_file), "--test", trace.id)]
        # Records of an in-process agent have no test tag to filter by, so save this test's apart.
        return [*lines, _reports.save_to_show(self._temporary.folder, trace)]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._attempts.add_logged_report(report)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        outcome = yield
        if self._attempts:
            time.sleep(self._grace)
        for attempt, message in self._attempts.unreported_failures():
            attempt.later_failures.append(message)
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
            self._patches.undo()
        if not session.testsfailed and not self._summary.late:  # a failure names the file
            self._temporary.remove()


def _has_a_stand_in_model(item: pytest.Item) -> bool:
    return uses_fixture(item, "scripted_model") or item.get_closest_marker("replay") is not None

"""Recording for one pytest process: when it is on, whose records are whose, and the checks."""

from __future__ import annotations

import re
import shutil
import tempfile
import time
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from . import _settings
from ._summary import Summary

if TYPE_CHECKING:
    from highbar.testing import Watch, WatchedTrace

TRACE = pytest.StashKey["WatchedTrace"]()


class Run:
    def __init__(self, config: pytest.Config, summary: Summary) -> None:
        self._summary = summary
        self._live_file = _settings.path(config, "traces")
        self._archive = _settings.path(config, "archive")
        self._grace = _settings.seconds(config, "grace", 0)
        self._timeout = _settings.seconds(config, "timeout", 2)
        if self._live_file is not None and self._live_file.is_dir():
            raise pytest.UsageError(f"--highbar-traces is a file, and {self._live_file} a folder")
        self._watch: Watch | None = None
        self._folder: str | None = None
        self._traces: list[tuple[str, WatchedTrace]] = []

    def _watching(self) -> Watch:
        if self._watch is None:
            from highbar.testing import Watch  # a run with no use for it never loads it

            if self._live_file is None:
                self._folder = tempfile.mkdtemp(prefix="highbar-")
            path = self._live_file or Path(self._folder or "", "trace.jsonl")
            self._watch = Watch(path, live=self._live_file is not None, timeout=self._timeout)
        return self._watch

    def trace_of(self, item: pytest.Item) -> WatchedTrace:
        if TRACE not in item.stash:
            item.stash[TRACE] = self._watching().begin()
            self._traces.append((item.nodeid, item.stash[TRACE]))
        return item.stash[TRACE]

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if any(map(_uses_trace, session.items)) and not session.config.option.collectonly:
            self._watching()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        if TRACE in item.stash:  # from an earlier trial
            del item.stash[TRACE]
        if _uses_trace(item):
            self.trace_of(item)  # now, since another fixture may run the agent before it
        elif self._watch is not None:
            self._watch.skip()
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        __tracebackhide__ = True
        try:
            yield
        except (Exception, pytest.fail.Exception):
            _check(item)  # a forbidden call is the greater news; the first failure is chained
            raise
        _check(item)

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
        if report.failed and (trace := item.stash.get(TRACE, None)):
            shown = str(trace)
            notes = [self._store(item.nodeid, trace, call.start)] if self._archive else []
            if call.excinfo is None or shown.splitlines()[-1] not in call.excinfo.exconly():
                notes.insert(0, shown)
            if notes:
                _append(report, "\n".join(notes))
        return report

    def _store(self, test: str, trace: WatchedTrace, now: float) -> str:
        from highbar.archive import FileRecordingSink, persist_recording

        recording, complete = trace.recording()
        name = "-".join(re.findall(r"[a-z0-9_]+", test.lower()))[-150:].lstrip("_-")
        try:
            stored = persist_recording(
                recording,
                sink=FileRecordingSink(self._archive or "."),
                run_id=f"{name}-{trace.id.removeprefix('test-')}".lstrip("-"),
                complete=complete,
                dropped_events=0,
                started_at=None if recording["events"] else now,
            )
        except (OSError, ValueError) as error:
            return f"envelope: not stored: {error}"
        return f"envelope: {stored.uri}"

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        outcome = yield
        if self._traces:
            time.sleep(self._grace)
        for test, trace in self._traces:
            try:
                if not trace.guardrail_failed:
                    trace.check_guardrails()
            except AssertionError as error:
                stored = f"\n{self._store(test, trace, time.time())}" if self._archive else ""
                self._summary.add_late(session.config, test, f"{error}{stored}")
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
    found = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {}).get("trace")
    return (
        not found
        or found[-1].func.__module__.startswith(__package__)
        or "trace" in found[-1].argnames
    )


def _check(item: pytest.Item) -> None:
    __tracebackhide__ = True
    if (trace := item.stash.get(TRACE, None)) and not trace.guardrail_failed:
        trace.check_guardrails()


def _append(report: Any, text: str) -> None:
    """Add to the failure itself, which JUnit XML always holds, and not to captured output."""
    if hasattr(report.longrepr, "addsection"):
        report.longrepr.addsection("highbar trace", text)
    else:
        report.longrepr = f"{report.longrepr}\n\n{text}"

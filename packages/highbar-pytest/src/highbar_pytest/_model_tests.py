"""When a test's model calls are intercepted or witnessed, and the checks at its end."""

from __future__ import annotations

import contextlib
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn

import pytest

from . import _fixtures, _settings
from ._run import Run
from ._saving import Saving

if TYPE_CHECKING:
    from ._models.intercept import Interceptor
    from ._models.script import ScriptedModel
    from ._models.source import Source
    from ._models.vary import NamedValues

__tracebackhide__ = True


@dataclass
class _ModelTest:
    """One run of such a test."""

    interceptor: Interceptor
    #: Whether user code runs after the body, and so may still call the model.
    has_teardown: bool
    scripted_model: ScriptedModel | None = None
    named: NamedValues | None = None
    has_finalizer: bool = False
    is_passing: bool = True
    has_failed: bool = False
    body_ran: bool = False
    #: Whether a check of ours failed it.
    is_faulty: bool = False


class ModelTests:
    def __init__(self, config: pytest.Config, run: Run, saving: Saving) -> None:
        self._run = run
        self._saving = saving
        self._record = config.getoption("highbar_record")
        self._live = config.getoption("highbar_live")
        if self._record and self._live:
            raise pytest.UsageError("--highbar-record and --highbar-live exclude each other")
        self._agent_is_remote = _settings.path(config, "traces") is not None
        self._test: _ModelTest | None = None
        #: The number of the running trial, if the test has trials.
        self.trial: int | None = None

    @property
    def is_faulty(self) -> bool:
        """Whether the latest run of a test did not fit its recording or its script."""
        return self._test is not None and self._test.is_faulty

    def scripted_model_of(self, item: pytest.Item) -> ScriptedModel:
        if item.get_closest_marker("replay") is not None:
            _fail("A test can use the `replay` marker or the `scripted_model` fixture, not both.")
        self._refuse_remote_agent("scripted_model")
        if self._test is None or self._test.scripted_model is None:
            from ._models.from_script import Scripted

            source = Scripted()
            self._start(item, source).scripted_model = source.script.model
            return source.script.model
        return self._test.scripted_model

    def _start_replay(self, item: pytest.Item, marker: pytest.Mark) -> None:
        from ._models import paths, vary
        from ._models.recorder import Recorder
        from ._models.replayer import Replayer
        from ._models.source import Live

        self._refuse_remote_agent("replay")
        kinds, named = vary.read_marker(marker)
        path = paths.recording_path(item, self.trial)
        if self._record:
            recorder = Recorder(path, named)
            self._saving.add(item.nodeid, recorder, self._run.trace)
            self._start(item, recorder).named = named
        elif self._live:
            self._start(item, Live())
        else:
            self._start(item, Replayer(path, kinds, named)).named = named

    def _start(self, item: pytest.Item, source: Source, is_live: bool = False) -> _ModelTest:
        from ._models import hooks
        from ._models.intercept import Interceptor

        if self._test is not None:  # a script that is asked for late takes the witness's place
            self._test.interceptor.stop()
        interceptor = Interceptor(source, lambda: self._run.trace, is_live)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(interceptor.stop)
            hooks.install(interceptor)
            on_failure.pop_all()
        self._test = _ModelTest(interceptor, has_teardown=_fixtures.can_add_finalizer(item))
        return self._test

    def _refuse_remote_agent(self, feature: str) -> None:
        if self._agent_is_remote:
            _fail(
                f"`{feature}` cannot be used with --highbar-traces: the agent runs in another"
                " process, where its model calls cannot be intercepted."
            )

    @pytest.hookimpl(specname="pytest_runtest_setup")
    def pytest_runtest_setup_start(self, item: pytest.Item) -> None:
        """Runs after pytest has looked at skip markers, and before it sets up fixtures."""
        marker = item.get_closest_marker("replay")
        if _fixtures.uses_fixture(item, "scripted_model"):
            self.scripted_model_of(item)
        elif marker is not None:
            self._start_replay(item, marker)
        elif _fixtures.uses_fixture(item, "trace") and not self._agent_is_remote:
            from ._models.source import Source

            self._start(item, Source(), is_live=True)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self) -> Generator[None, None, None]:
        self._test = None
        with self._problems_first():
            yield

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Generator[None, Any, Any]:
        test = self._test
        if test is None:
            return (yield)
        if fixturedef.scope == "function":
            _stop_after_teardown(test, request.node)
            test.has_teardown |= _fixtures.has_user_teardown(fixturedef)
            value = yield
            if fixturedef.argname == "tmp_path" and test.named is not None:
                test.named.add("tmp_path", str(value))
            return value
        # A wider fixture is set up in whichever test comes first, so it is part of none.
        was_paused = test.interceptor.is_paused
        test.interceptor.is_paused = True
        try:
            return (yield)
        finally:
            test.interceptor.is_paused = was_paused

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        if self._test is not None:
            _stop_after_teardown(self._test, item)
        with self._problems_first():
            yield
        if self._test is not None:
            self._test.body_ran = True
            self._check_problems()
            # unittest reports its failures without raising them.
            if not self._test.has_teardown and not getattr(item, "_excinfo", None):
                self._check_unused(self._test)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self) -> Generator[None, None, None]:
        test = self._test
        if test is None:
            return (yield)
        try:
            with self._problems_first():
                yield
        finally:
            test.interceptor.stop()
        self._check_problems()
        if test.body_ran:
            self._check_unused(test)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if self._test is not None:
            self._test.is_passing &= report.passed
            self._test.has_failed |= report.failed or hasattr(report, "wasxfail")
            if report.when == "teardown" and self._test.is_passing:
                self._saving.save_if_forked()
        return report

    def pytest_unconfigure(self) -> None:
        if self._test is not None:  # an interrupted test has no teardown
            self._test.interceptor.stop()

    @contextlib.contextmanager
    def _problems_first(self) -> Iterator[None]:
        """A refused request is the cause of whatever the test did next, even if it skipped."""
        try:
            yield
        except (Exception, pytest.fail.Exception, pytest.skip.Exception) as error:
            if isinstance(error, pytest.exit.Exception):
                raise
            trace = self._run.trace
            if trace is not None and trace.violation:  # a forbidden call matters more still
                raise
            self._check_problems()
            raise

    def _check_problems(self) -> None:
        test = self._test
        if test is not None and not (test.is_faulty and test.has_failed):  # report it once
            _fail_on(test, test.interceptor.problems())

    def _check_unused(self, test: _ModelTest) -> None:
        if test.is_passing:
            _fail_on(test, test.interceptor.source.unused())


def _stop_after_teardown(test: _ModelTest, item: pytest.Item) -> None:
    """The first finalizer runs after the test's own fixtures end, and before wider ones do."""
    if not test.has_finalizer:
        test.has_finalizer = True
        item.addfinalizer(test.interceptor.stop)


def _fail_on(test: _ModelTest, messages: list[str]) -> None:
    if messages:
        test.is_faulty = True
        _fail("\n".join(messages))


def _fail(message: str) -> NoReturn:
    __tracebackhide__ = False  # or pytest remarks that every frame is hidden
    raise pytest.fail.Exception(message, pytrace=False) from None

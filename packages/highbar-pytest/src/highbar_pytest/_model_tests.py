"""Choosing what answers the model calls of each test and fixture, and checking the outcome."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import pytest

from . import _fixtures, _settings
from ._leftovers import Leftovers
from ._misses import Misses
from ._run import Run
from ._saving import Saving
from ._summary import Summary

if TYPE_CHECKING:
    from highbar.testing import WatchedTrace

    from ._models.intercept import Interceptor
    from ._models.script import ScriptedModel
    from ._models.source import Source
    from ._models.vary import NamedValues

__tracebackhide__ = True


@dataclass
class _ModelTest:
    """One run of a test whose model calls are intercepted."""

    interceptor: Interceptor
    source: Source
    #: Whether user code runs after the body, and so may still call the model.
    has_teardown: bool
    scripted_model: ScriptedModel | None = None
    named: NamedValues | None = None
    fixtures: Sequence[str] = ()
    #: The interceptor's problems at the moment it stopped, or None until then.
    problems: list[str] | None = None
    has_finalizer: bool = False
    is_passing: bool = True
    has_failed: bool = False
    body_ran: bool = False
    #: Whether the run failed because it did not fit its recording or its script.
    is_faulty: bool = False


class ModelTests:
    def __init__(
        self, config: pytest.Config, run: Run, saving: Saving, misses: Misses, summary: Summary
    ) -> None:
        self._run = run
        self._saving = saving
        self._misses = misses
        self._record = config.getoption("highbar_record")
        self._live = config.getoption("highbar_live")
        if self._record and self._live:
            raise pytest.UsageError("--highbar-record and --highbar-live exclude each other")
        self._agent_is_remote = _settings.path(config, "traces") is not None
        self._test: _ModelTest | None = None
        self._item: pytest.Item | None = None
        self._fixture_interceptor: Interceptor | None = None
        self._leftovers = Leftovers(config, run, summary)
        #: The names of the wider-scoped fixtures that have called the model.
        self._fixtures_that_asked: set[str] = set()
        #: The source of each wider-scoped fixture that is set up now, by the fixture's name.
        self._fixture_sources: dict[str, Source] = {}
        #: The paths of the recordings that tests and fixtures have been given.
        self.recordings: set[Path] = set()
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

            self._run.start_watching()
            self._run.has_stand_ins = True
            source = Scripted()
            self._start(item, source).scripted_model = source.script.model
            return source.script.model
        return self._test.scripted_model

    def _start_replay(self, item: pytest.Item, marker: pytest.Mark) -> None:
        from ._models import paths

        self._refuse_remote_agent("replay")
        path = paths.recording_path(item, self.trial)
        source, named = self._source_for_replay(item, marker, path)
        self._start(item, source).named = named

    def _source_for_replay(
        self, item: pytest.Item, marker: pytest.Mark, path: Path
    ) -> tuple[Source, NamedValues]:
        from ._models import vary
        from ._models.recorder import Recorder
        from ._models.replayer import Replayer
        from ._models.source import Live

        kinds, named = vary.read_marker(marker)
        self.recordings.add(path)
        if self._record:
            recorder = Recorder(path, named, kinds)
            self._saving.add(item.nodeid, recorder, self._run.trace)
            return recorder, named
        return Live() if self._live else Replayer(path, kinds, named), named

    def _start(self, item: pytest.Item, source: Source, is_live: bool = False) -> _ModelTest:
        # `scripted_model` was requested late, so replace the passive interceptor.
        if self._test is not None:
            self._test.interceptor.stop()
        interceptor = self._intercept(source, lambda: self._run.trace, is_live)
        self._test = _ModelTest(interceptor, source, _fixtures.can_add_finalizer(item))
        return self._test

    def _intercept(
        self, source: Source, trace: Callable[[], WatchedTrace | None], is_live: bool
    ) -> Interceptor:
        from ._models import hooks
        from ._models.intercept import Interceptor

        interceptor = Interceptor(source, trace, is_live)
        self._leftovers.make_way_for(interceptor)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(interceptor.stop)
            hooks.install(interceptor)
            on_failure.pop_all()
        return interceptor

    def _refuse_remote_agent(self, feature: str) -> None:
        if self._agent_is_remote:
            _fail(
                f"`{feature}` cannot be used with --highbar-traces: the agent runs in another"
                " process, where its model calls cannot be intercepted."
            )

    @pytest.hookimpl(specname="pytest_runtest_setup")
    def pytest_runtest_setup_start(self, item: pytest.Item) -> None:
        """Runs after pytest has looked at skip markers, and before it sets up fixtures."""
        self._leftovers.begin_test()
        marker = item.get_closest_marker("replay")
        if _fixtures.uses_fixture(item, "scripted_model"):
            self.scripted_model_of(item)
        elif marker is not None:
            self._start_replay(item, marker)
        elif _fixtures.uses_fixture(item, "trace") and not self._agent_is_remote:
            from ._models.source import Source

            self._start(item, Source(), is_live=True)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        self._test, self._item = None, item
        # A fixture that missed its recording during an earlier test fails this test too.
        names = getattr(item, "fixturenames", ())
        earlier = {name: each for name, each in self._fixture_sources.items() if name in names}
        try:
            with self._problems_first():
                yield
        finally:
            for name, source in earlier.items():
                is_current = self._fixture_sources.get(name) is source
                if is_current and source.has_file and source.stands_in and source.problems():
                    self._fail_for(source, item, source.problems())

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Generator[None, Any, Any]:
        test, item = self._test, self._item
        if fixturedef.scope != "function":
            source = self._source_for_wider_fixture(fixturedef, request)
            if source is None:
                return (yield)
            # Finalizers run in reverse order, so the two added here surround the fixture's
            # clean-up.
            teardown = contextlib.ExitStack()
            fixturedef.addfinalizer(teardown.close)
            self._fixture_sources[fixturedef.argname] = source
            teardown.callback(self._fixture_sources.pop, fixturedef.argname, None)
            with self._as_its_own(fixturedef.argname, source, item):
                value = yield
            during = self._as_its_own(fixturedef.argname, source, item)
            if _fixtures.has_user_teardown(fixturedef) and not source.is_passive:
                fixturedef.addfinalizer(lambda: teardown.enter_context(during))
            return value
        if test is None:
            return (yield)
        self._stop_after_teardown(test, request.node)
        test.has_teardown |= _fixtures.has_user_teardown(fixturedef)
        value = yield
        if fixturedef.argname == "tmp_path" and test.named is not None:
            test.named.add("tmp_path", str(value))
        return value

    def _source_for_wider_fixture(self, fixturedef: Any, request: Any) -> Source | None:
        """Return a wider-scoped fixture's own source, or None to leave its requests alone.

        The fixture is set up in whichever test comes first, so it cannot use that test's script or
        recording.
        """
        item, test = self._item, self._test
        if item is None or self._run.watch is None or self._agent_is_remote:
            return None
        if _fixtures.is_a_plugins(fixturedef):
            return None
        from ._models import paths
        from ._models.refusing import Refusing
        from ._models.source import Source

        if test is not None and test.scripted_model is not None:
            return Refusing(
                f"the {fixturedef.scope}-scoped fixture {fixturedef.argname!r} has no script."
                " Make it function-scoped, or use the `replay` marker"
            )
        marker = item.get_closest_marker("replay")
        if marker is None:
            return Source()
        param_index = request.param_index if hasattr(request, "param") else None
        path = paths.fixture_recording_path(fixturedef, request.node, param_index)
        return self._source_for_replay(item, marker, path)[0]

    @contextlib.contextmanager
    def _as_its_own(
        self, fixture: str, source: Source, first_test: pytest.Item | None
    ) -> Iterator[None]:
        """Send a wider-scoped fixture's requests to its own source, not to the running test's."""
        from ._models import hooks

        outer = self._fixture_interceptor or (self._test and self._test.interceptor)
        if outer and (outer.is_stopped or outer.is_for_leftovers):
            outer = None
        own = self._intercept(source, lambda: self._run.any_trace, source.is_passive)
        previous, self._fixture_interceptor = self._fixture_interceptor, own
        known = source.problems()
        if outer:
            outer.is_paused = True
        try:
            yield
        finally:
            own.stop()
            self._fixture_interceptor = previous
            if own.was_asked:
                self._fixtures_that_asked.add(fixture)
            if outer:
                outer.is_paused = False
                hooks.serve_children(outer)
            if own.problems() and own.problems() != known:
                self._fail_for(source, first_test, own.problems())

    def _stop_after_teardown(self, test: _ModelTest, item: pytest.Item) -> None:
        """Stop intercepting after the test's own fixtures end, and before wider-scoped ones do.

        Finalizers run in reverse order, so this must be the first that the test is given.
        """
        if not test.has_finalizer:
            test.has_finalizer = True
            item.addfinalizer(lambda: self._stop(test, item))

    def _stop(self, test: _ModelTest, item: pytest.Item) -> None:
        test.problems = test.interceptor.problems()
        self._leftovers.end_test(test.interceptor, item.nodeid)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        if self._test is not None:
            self._stop_after_teardown(self._test, item)
        with self._problems_first():
            yield
        if self._test is not None:
            self._test.body_ran = True
            self._test.fixtures = getattr(getattr(item, "_request", None), "fixturenames", ())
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
            if not test.has_finalizer:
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
        self._saving.save_if_forked(report)
        return report

    def pytest_unconfigure(self) -> None:
        # An interrupted test has no teardown.
        if self._test is not None and not self._test.interceptor.is_for_leftovers:
            self._test.interceptor.stop()

    @contextlib.contextmanager
    def _problems_first(self) -> Iterator[None]:
        """If the test fails or skips after a refused model request, report that as the cause."""
        try:
            yield
        except (Exception, pytest.fail.Exception, pytest.skip.Exception) as error:
            if isinstance(error, pytest.exit.Exception):
                raise
            trace = self._run.trace
            if trace is not None and trace.violation:  # a forbidden call is reported first
                raise
            self._check_problems()
            raise

    def _check_problems(self) -> None:
        test = self._test
        if test is not None and not (test.is_faulty and test.has_failed):  # report it once
            self._fail_on(
                test, test.interceptor.problems() if test.problems is None else test.problems
            )

    def _check_unused(self, test: _ModelTest) -> None:
        is_all_shared = (  # wider-scoped fixtures made all of the test's model calls
            not test.interceptor.was_asked
            and not self._fixtures_that_asked.isdisjoint(test.fixtures)
            and not test.source.has_replies
        )
        if test.is_passing and not is_all_shared:
            self._fail_on(test, test.source.unused())

    def _fail_on(self, test: _ModelTest, messages: list[str]) -> None:
        if messages:
            test.is_faulty = True
            self._fail_for(test.source, self._item, messages)

    def _fail_for(self, source: Source, item: pytest.Item | None, messages: list[str]) -> NoReturn:
        try:
            _fail("\n".join(messages))
        except pytest.fail.Exception as error:
            if source.has_file:
                self._misses.add(error, item if source.stands_in else None)
            raise


def _fail(message: str) -> NoReturn:
    __tracebackhide__ = False  # or pytest remarks that every frame is hidden
    raise pytest.fail.Exception(message, pytrace=False) from None

"""`Watch`: following one trace file through a run of tests, for a test runner's plugin."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from .background import Work, background
from .checks import LiveChecks
from .process import announce_pending_file
from .router import Router
from .routers import ProcessRouter, ServerRouter
from .shared import SharedRun
from .stub_owners import StubOwners
from .waiting import GrowingEvidence, let_tasks_run, pause, polls
from .watched import WatchedTrace


class Watch:
    """Hands each test its own records.

    Args:
        path: The trace file. Unless `live`, tracing to it is switched on for this process
            and its children.
        live: Whether a server writes the file, which may then be a folder with a file for each
            host. Records belong to tests by their tags.
        timeout: How many seconds an assertion waits for open turns and calls, and a test for the
            work that it started.
    """

    def __init__(
        self, path: str | os.PathLike[str], *, live: bool = False, timeout: float = 2.0
    ) -> None:
        router_class = ServerRouter if live else ProcessRouter
        self._router: Router = router_class(os.path.abspath(path))
        self._timeout = timeout
        self._live = live
        self._stub_owners = StubOwners()
        self._background = background()
        self._outer_test = self._background.test  # a test may itself run tests
        self._checks: LiveChecks | None = None
        #: Work that a fixture's clean-up may stop. Only the last `wait` waits for it.
        self._put_off: set[Work] = set()
        #: The seconds that an async test's body has used up of the next wait.
        self._seconds_waited = 0.0

    @staticmethod
    def pending(path: str | os.PathLike[str]) -> AbstractContextManager[None]:
        """Wrap the import of the tests, before it is known whether any of them needs a `Watch`.

        A process that starts meanwhile, such as a pool's, records as soon as a `Watch` has
        created the file. Until then, tracing stays as it is.

        Args:
            path: The file that the `Watch` would be given.
        """
        return announce_pending_file(os.path.abspath(path))

    def begin(self) -> WatchedTrace:
        """Begin a test, before its fixtures are set up."""
        test = self._router.begin()
        stubs = self._stub_owners.begin(test.id)
        checks = LiveChecks(GrowingEvidence(self._router, test, self._timeout), stubs)
        self._background.test, self._checks, self._put_off = test.id, checks, set()
        return WatchedTrace(test, self._router, checks, None if self._live else self._stub_owners)

    def skip(self) -> None:
        """Begin a test that has no use for its records."""
        self._router.skip()
        self._stub_owners.end()
        self._background.test = f"skipped-{self._background.now()}"
        self._checks, self._put_off = None, set()

    def wait(self, *, is_last: bool = True) -> None:
        """End the test's body, and wait for the jobs, timers and threads that the test started.

        Args:
            is_last: False if its fixtures' clean-up may still stop some. Call it again after that.
                Its assertions cannot verify if any outlasts the last wait.
        """
        if self._checks is not None:
            self._checks.end_body()
        if is_last:
            self._put_off = set()
        for _ in polls(self._timeout - self._seconds_waited, self._has_work):
            pause()
        self._seconds_waited = 0
        if is_last and self._checks is not None:
            running = {x.id: x.label for x in self._work() if not x.may_last}
            if running:
                self._checks.current().running_work |= running

    async def wait_async(self) -> None:
        """End an async test's body, and wait in a way that lets its event loop run."""
        checks = self._checks
        if checks is not None:
            checks.end_body()

        def is_busy() -> bool:
            is_unsettled = (
                checks is not None and checks.has_checks and checks.growing.is_unsettled()
            )
            return self._has_work() or is_unsettled

        for _ in polls(self._timeout, is_busy):
            await let_tasks_run()
        self._seconds_waited = self._timeout if self._has_work() else 0
        if checks is not None and checks.has_checks:
            checks.growing.give_up()

    def _work(self) -> list[Work]:
        test = self._background.test
        return [
            work
            for work in self._background.unfinished()
            if test is not None and work.owner == test and work.delay <= self._timeout
        ]

    def _has_work(self) -> bool:
        return not self._put_off.issuperset(self._work())

    @contextmanager
    def lasting(self) -> Iterator[None]:
        """Wrap the set-up of a fixture with a clean-up. Only the last `wait` waits for its work."""
        before = set(self._work())
        try:
            yield
        finally:
            self._put_off |= set(self._work()) - before

    @property
    def starter(self) -> str | None:
        """An id of the test that started the running thread or job, or else of the running test."""
        work = self._background.current()
        return (work and work.starter) or self._background.test

    @property
    def has_running_work(self) -> bool:
        """Whether anything that the running test started still runs, daemon threads included."""
        return any(work.starter == self._background.test for work in self._background.unfinished())

    def end(self) -> None:
        """End the running test. Late records of its turns are still its own."""
        if self._checks is not None:
            self._checks.end_test()
        self._router.end()
        self._background.test, self._checks = self._outer_test, None
        self._stub_owners.end()
        self._stub_owners.report_leftovers()

    def sharing(
        self, *, with_turns: bool = True, has_clean_up: bool = False
    ) -> AbstractContextManager[SharedRun]:
        """Wrap the set-up of a shared fixture. What it yields is then for `WatchedTrace.inherit`.

        A turn that the fixture leaves open belongs to whichever test is running.

        Args:
            with_turns: Whether the turns that begin and end in it belong to each test that
                inherits them. Otherwise, as for an autouse fixture, only to the running one.
            has_clean_up: Whether the fixture may itself stop the threads that those turns start.
        """
        return self._router.sharing(with_turns, has_clean_up)

    def variables_for_child(self, environment: Mapping[Any, Any]) -> dict[str, str]:
        """Return what to add to a process's environment, so that it records for the running test.

        Args:
            environment: What the process is about to be started with.
        """
        return self._router.variables_for_child(environment)

    def close(self) -> None:
        """End the running test, and put tracing back as it was."""
        self.end()
        self._router.close()

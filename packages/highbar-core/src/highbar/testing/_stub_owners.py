"""Whose stubs hold for the running code: the running test's, or those of the test that began it."""

from __future__ import annotations

import functools
import threading
import warnings
import weakref
from threading import Thread

from .. import _bridge
from ._jobs import submitter_of
from ._stubs import Stubs, ToolStub

#: Their threads go on to serve other tests, so they keep no stub. Their jobs may.
_POOL_MODULES = ("concurrent.futures.", "multiprocessing.pool", "anyio.", "trio.")


class StubOwners:
    """Does nothing to the process until a test stubs a tool."""

    def __init__(self) -> None:
        self._running: Stubs | None = None
        self._running_id = ""
        self._older_threads: set[Thread] = set()
        self._by_test: dict[str, Stubs] = {}
        self._by_thread: weakref.WeakKeyDictionary[Thread, Stubs] = weakref.WeakKeyDictionary()
        self._leftovers_used: set[ToolStub] = set()
        self._is_on = False

    def begin(self, test_id: str) -> Stubs:
        self.end()
        self._running, self._running_id = Stubs(), test_id
        self.disown_threads()
        return self._running

    def disown_threads(self) -> None:
        """Say that the threads so far are not the running test's."""
        self._older_threads = set(threading.enumerate())

    def end(self) -> None:
        stubs = self._running
        if stubs is not None and stubs.by_name:
            self._by_test[self._running_id] = stubs
            for thread in set(threading.enumerate()) - self._older_threads:
                self._hand_on(stubs, thread)
        self._running = None
        _bridge.clear_stubbed_caches()

    def _hand_on(self, stubs: Stubs, thread: Thread) -> None:
        code = getattr(thread, "_target", None) or type(thread)
        if not str(getattr(code, "__module__", "")).startswith(_POOL_MODULES):
            self._by_thread.setdefault(thread, stubs)

    def switch_on(self) -> None:
        """This is never undone: a test's thread may outlive the run, and be joined at exit."""
        if self._is_on:
            return
        self._is_on = True
        _bridge.STUB_FINDERS.insert(0, self._find)
        start = Thread.start

        @functools.wraps(start)
        def start_with_leftovers(thread: Thread) -> None:
            stubs = self._leftovers()
            if stubs is not None:
                self._hand_on(stubs, thread)
            start(thread)

        Thread.start = start_with_leftovers  # type: ignore[method-assign, assignment]

    def _leftovers(self) -> Stubs | None:
        """Return the stubs of the ended test that started this job or thread."""
        job_id = _bridge.current_job_id()
        if job_id is not None:
            return self._by_test.get(submitter_of(job_id))
        return self._by_thread.get(threading.current_thread())

    def _find(self, name: str) -> ToolStub | None:
        running = self._running
        if running is not None and name in running.by_name:
            return running.by_name[name]
        leftovers = self._leftovers()
        if leftovers is None or name not in leftovers.by_name:
            return None
        self._leftovers_used.add(leftovers.by_name[name])
        return leftovers.by_name[name]

    def report_leftovers(self) -> None:
        """Warn here, and not as the stub answers: a warning may be set to raise."""
        while self._leftovers_used:
            stub = self._leftovers_used.pop()
            message = (
                f"The stub of {stub.name} answered a call after its test had ended: a leftover"
                " thread or job of that test made it. Let the test wait for what it starts"
            )
            warnings.warn_explicit(message, UserWarning, stub.file, stub.line)

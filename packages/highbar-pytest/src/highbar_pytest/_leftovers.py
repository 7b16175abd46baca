"""Keeping leftovers from reaching the real model.

A leftover is a thread, job or task that still runs after its scripted or replayed test ended.
"""

from __future__ import annotations

import threading
from contextvars import ContextVar
from typing import TYPE_CHECKING

import pytest

from ._run import Run
from ._summary import Summary

if TYPE_CHECKING:
    from ._models.intercept import Interceptor

#: The running test's id. A task inherits it, even on an earlier test's event loop.
_SENDER: ContextVar[str | None] = ContextVar("highbar_sender", default=None)
#: The test behind a leftover's request, for when the relay's thread answers it.
_ASKER: ContextVar[str | None] = ContextVar("highbar_asker", default=None)
_REASON = "it came from a thread or a job that outlived its test. Let the test wait for it"


class Leftovers:
    def __init__(self, config: pytest.Config, run: Run, summary: Summary) -> None:
        self._config = config
        self._run = run
        self._summary = summary
        #: The names of the tests that left work running, by `Watch.starter`.
        self._tests: dict[str | None, str] = {}
        self._runner = threading.current_thread()
        self._reported: set[str] = set()

    def begin_test(self) -> None:
        if self._run.watch is not None:
            _SENDER.set(self._run.watch.starter)

    def make_way_for(self, interceptor: Interceptor) -> None:
        """Make a passive interceptor skip leftovers' requests, which it would send to the model.

        Any other interceptor is left as it is: its script may be for a worker that tests share.
        """
        if interceptor.source.is_passive:
            interceptor.applies = lambda: self._test_behind() is None

    def end_test(self, interceptor: Interceptor, name: str) -> None:
        """Stop a test's interceptor, unless this is the first test that may have leftovers.

        That test's interceptor stays for the rest of the run, to refuse any test's leftovers.
        """
        watch, is_the_first = self._run.watch, not self._tests
        _SENDER.set(None)
        # Another thread's event loop may still be running a task that the test started.
        has_threads = any(each.name != "highbar-relay" for each in threading.enumerate()[1:])
        if (
            watch is not None
            and interceptor.source.stands_in
            and (has_threads or watch.has_running_work)
        ):
            self._tests[watch.starter] = name
        if not (is_the_first and self._tests):
            interceptor.stop()
            return
        from ._models.refusing import Refusing

        interceptor.is_for_leftovers = True
        interceptor.applies = self._is_a_leftovers
        interceptor.source = Refusing(_REASON, self._report)

    def _is_a_leftovers(self) -> bool:
        if (test := self._test_behind()) is not None:
            _ASKER.set(test)
        return test is not None

    def _test_behind(self) -> str | None:
        if not self._tests or self._run.watch is None:
            return None
        is_the_runner = threading.current_thread() is self._runner and _SENDER.get() is None
        return None if is_the_runner else self._tests.get(_SENDER.get() or self._run.watch.starter)

    def _report(self, problem: str) -> None:
        test = self._test_behind() or _ASKER.get() or next(reversed(self._tests.values()))
        if test not in self._reported:
            self._reported.add(test)
            self._summary.add_late(self._config, test, problem)

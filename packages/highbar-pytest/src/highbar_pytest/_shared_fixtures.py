"""Giving each test the turns recorded by the wider-scoped fixtures that it asks for."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from highbar.testing import SharedRun, Watch, WatchedTrace

from ._fixtures import has_user_teardown, is_autouse


class SharedFixtures:
    def __init__(self, current_trace: Callable[[], WatchedTrace | None]) -> None:
        self._current_trace = current_trace
        #: For each fixture: the runs of the fixtures that its set-up asked for, then its own run.
        self._runs: dict[object, list[SharedRun]] = {}
        self._being_set_up: list[list[SharedRun]] = []

    @contextmanager
    def setting_up(self, watch: Watch, fixturedef: Any, request: Any) -> Iterator[None]:
        if fixturedef not in self._runs:
            self._follow_requests_for(fixturedef)
        runs = self._runs[fixturedef] = []
        self._being_set_up.append(runs)
        try:
            with watch.sharing(
                with_turns=not is_autouse(fixturedef, request),
                has_clean_up=has_user_teardown(fixturedef),
            ) as run:
                try:
                    yield
                finally:
                    runs.append(run)
        finally:
            self._being_set_up.pop()
            for outer in self._being_set_up[-1:]:
                outer += runs

    def _follow_requests_for(self, fixturedef: Any) -> None:
        """Wrap `execute` to see every use of a fixture. pytest has no hook for a cached one."""
        original = fixturedef.execute

        def execute(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            value = original(*args, **kwargs)
            trace, runs = self._current_trace(), self._runs[fixturedef]
            for outer in self._being_set_up[-1:]:
                outer += runs
            for run in runs if trace is not None else ():
                trace.inherit(run)  # type: ignore[union-attr]
            return value

        fixturedef.execute = execute

"""Finding the stubs for the running code: the running test's, then those of its thread's test."""

from __future__ import annotations

import warnings

from .. import _bridge
from .background import background
from .stubs import Stubs, ToolStub


class StubOwners:
    """Holds each test's stubs. It installs no hook until a test stubs a tool."""

    def __init__(self) -> None:
        self._running: Stubs | None = None
        self._running_id = ""
        self._by_test: dict[str | None, Stubs] = {}
        self._leftovers_used: set[ToolStub] = set()

    def begin(self, test_id: str) -> Stubs:
        self.end()
        self._running, self._running_id = Stubs(), test_id
        return self._running

    def end(self) -> None:
        if self._running is not None and self._running.by_name:
            self._by_test[self._running_id] = self._running
        self._running = None
        _bridge.clear_stubbed_caches()

    def switch_on(self) -> None:
        """Install the hook. It is never removed, since a test's thread may outlive the run."""
        if self._find not in _bridge.STUB_FINDERS:
            _bridge.STUB_FINDERS.insert(0, self._find)

    def _find(self, name: str) -> ToolStub | None:
        running = self._running
        if running is not None and (stub := running.find(name)):
            return stub
        work = background().current()
        leftovers = work and self._by_test.get(work.starter)
        stub = leftovers.find(name) if leftovers else None
        if stub is not None:
            self._leftovers_used.add(stub)
        return stub

    def report_leftovers(self) -> None:
        """Warn of stubs that answered late. Warning during the call could raise into the agent."""
        while self._leftovers_used:
            stub = self._leftovers_used.pop()
            message = (
                f"The stub of {stub.label} answered a call after its test had ended: a late"
                " thread or job of that test made it. Let the test wait for what it starts"
            )
            warnings.warn_explicit(message, UserWarning, stub.file, stub.line)

"""`Watch`: following one trace file through a run of tests, for a test runner's plugin."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

from .._reading.index import RecordIndex
from .._reading.models import ToolCall
from ._guardrails import LiveGuardrails
from ._router import Router
from ._waiting import GrowingEvidence
from ._watched import WatchedTrace


class Watch:
    """Hands each test its own records.

    Args:
        path: The trace file. Unless `live`, recording into it is switched on for this process
            and its children.
        live: Whether a server writes the file. Records then belong to tests by their tags.
        timeout: How many seconds an assertion waits for open turns and calls.
    """

    def __init__(
        self, path: str | os.PathLike[str], *, live: bool = False, timeout: float = 2.0
    ) -> None:
        self._router = Router(os.path.abspath(path), live)
        self._timeout = timeout

    def begin(self) -> WatchedTrace:
        """Begin a test, before its fixtures are set up."""
        test = self._router.begin()
        return WatchedTrace(
            test, LiveGuardrails(GrowingEvidence(self._router, test, self._timeout))
        )

    def end(self) -> None:
        """End the running test. Late records of its turns are still its own."""
        self._router.end()

    def skip(self) -> None:
        """Begin a test that has no use for its records."""
        self._router.skip()

    @contextmanager
    def sharing(self) -> Iterator[list[ToolCall]]:
        """Wrap the set-up of a shared fixture. The list then holds its calls, for `inherit`."""
        calls: list[ToolCall] = []
        index = RecordIndex()
        self._router.read()
        self._router.fixture_indexes.append(index)
        try:
            yield calls
        finally:
            self._router.read()
            self._router.fixture_indexes.remove(index)
            calls += index.calls()

    def close(self) -> None:
        """Put recording back as it was."""
        self._router.close()

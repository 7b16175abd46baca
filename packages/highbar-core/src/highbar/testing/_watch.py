"""`Watch`: following one trace file through a run of tests, for a test runner's plugin."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from .._reading.models import ToolCall
from ._guardrails import LiveGuardrails
from ._process import announce_pending_file
from ._router import Router
from ._routers import ProcessRouter, ServerRouter
from ._stub_owners import StubOwners
from ._waiting import GrowingEvidence
from ._watched import WatchedTrace


class Watch:
    """Hands each test its own records.

    Args:
        path: The trace file. Unless `live`, recording into it is switched on for this process
            and its children.
        live: Whether a server writes the file, which may then be a folder with a file for each
            host. Records belong to tests by their tags.
        timeout: How many seconds an assertion waits for open turns and calls.
    """

    def __init__(
        self, path: str | os.PathLike[str], *, live: bool = False, timeout: float = 2.0
    ) -> None:
        router_class = ServerRouter if live else ProcessRouter
        self._router: Router = router_class(os.path.abspath(path))
        self._timeout = timeout
        self._live = live
        self._stub_owners = StubOwners()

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
        guardrails = LiveGuardrails(GrowingEvidence(self._router, test, self._timeout), stubs)
        return WatchedTrace(
            test, self._router, guardrails, None if self._live else self._stub_owners
        )

    def end(self) -> None:
        """End the running test. Late records of its turns are still its own."""
        self._router.end()
        self._stub_owners.end()
        self._stub_owners.report_leftovers()

    def skip(self) -> None:
        """Begin a test that has no use for its records."""
        self._router.skip()
        self._stub_owners.end()

    @contextmanager
    def sharing(self) -> Iterator[list[ToolCall]]:
        """Wrap the set-up of a shared fixture. The list then holds its calls, for `inherit`.

        A turn that the fixture leaves open belongs to whichever test is running.
        """
        try:
            with self._router.sharing() as calls:
                yield calls
        finally:
            self._stub_owners.disown_threads()

    def close(self) -> None:
        """Put recording back as it was."""
        self._router.close()
        self._stub_owners.end()
        self._stub_owners.report_leftovers()

"""Where one test's replies come from."""

from __future__ import annotations

from .exchange import ModelRequest, Reply

NO_MODEL_CALL = (
    "This test has the `replay` marker, but highbar saw no model call. It sees those that go"
    " through httpx, httpx2, urllib3, http.client or aiohttp."
)


class Source:
    """Where replies come from. This base class lets the real model answer.

    Any thread may call its methods.
    """

    is_scripted = False
    #: Whether it only observes. Otherwise it answers each request, or saves the real reply.
    is_passive = True
    #: Whether no request may reach a provider.
    stands_in = False
    #: Whether it has replies waiting, as a script or a recording does.
    has_replies = False
    #: Whether it reads or writes a recording.
    has_file = False

    def answer(self, request: ModelRequest) -> Reply | None:
        """Return the reply, or None to ask the real model."""
        return None

    def sent(self, request: ModelRequest) -> None:
        """Note that a request is on its way to the real model."""

    def received(self, request: ModelRequest, reply: Reply) -> None:
        """Note the real model's reply."""

    def problems(self) -> list[str]:
        """Return what fails the test, whatever else it did."""
        return []

    def unused(self) -> list[str]:
        """Return what fails a test that has made all its requests and would otherwise pass."""
        return []


class Live(Source):
    """The real model, for a test that must call it."""

    def __init__(self) -> None:
        self._was_called = False

    def sent(self, request: ModelRequest) -> None:
        self._was_called = True

    def unused(self) -> list[str]:
        if self._was_called:
            return []
        return [NO_MODEL_CALL]

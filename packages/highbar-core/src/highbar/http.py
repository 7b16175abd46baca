"""One turn for each HTTP request, and the last-byte rule, for the authors of middleware.

A test reads the trace as soon as it has the response, so the turn is ended just before the
client can have the last byte. No chunk is ever held back to find out which one that is.
"""

from __future__ import annotations

from ._context import Steps
from ._guard import guard

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, MutableMapping
    from types import TracebackType
    from typing import Any

    from ._client import Highbar

__all__ = ["HEADER", "Exchange", "begin"]

HEADER = "X-Highbar-Test"
_MAX_TEST_ID = 256
_MARK = "highbar.exchange"
_BODILESS = (204, 304)


class Exchange:
    """The turn of one request, from `begin()`. Tell it what is about to be sent.

    Enter it as a `with` block around each piece of the app's code. The block tags what runs in
    it, also after the turn has ended, and an exception that leaves it ends the turn.
    """

    __slots__ = ("_head", "_remaining", "_status", "_steps", "_turn")

    def __init__(self, hb: Highbar, method: str, test: str | None) -> None:
        self._head = method == "HEAD"
        self._status: int | None = None
        self._remaining: int | None = None
        self._turn = hb.turn(test=test[:_MAX_TEST_ID] if test else None)
        self._turn._begin(None)  # whatever turn a kept-alive connection left behind is not ours
        self._steps = Steps(self._turn, None)

    def __enter__(self) -> None:
        self._steps.__enter__()

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._steps.__exit__()
        if isinstance(error, (StopIteration, StopAsyncIteration)):
            self.end()  # the body is exhausted
        elif error is not None:
            self.end(error)

    def respond(self, status: int | str, headers: Iterable[Any]) -> None:
        """Note the response's status (a number, or WSGI's text) and its header pairs."""
        with guard("read a response's status and headers"):
            self._status = int(status.split()[0] if isinstance(status, str) else status)
            self._remaining = 0 if self._head or self._status in _BODILESS else _length(headers)

    def sending(self, size: int = 0) -> None:
        """Call before the headers, or `size` bytes of body, go out. Ends the turn at the last."""
        if self._remaining is not None:
            self._remaining -= size
            if self._remaining <= 0:
                self.end()

    def end(self, error: BaseException | None = None) -> None:
        """End the turn. Only the first end counts."""
        self._turn._end(error, self._status)


def begin(
    hb: Highbar, request: MutableMapping[str, Any], method: str, test: str | None
) -> Exchange | None:
    """Begin a request's turn, and mark its ASGI scope or WSGI environ as having one.

    `test` is the value of `HEADER`. Return None if the request is to be passed straight through:
    tracing is off, or a middleware further out has begun the turn.
    """
    with guard("begin a request's turn"):
        outer = request.get(_MARK)
        if hb.active and not (isinstance(outer, Exchange) and outer._turn._running):
            request[_MARK] = exchange = Exchange(hb, method, test)
            return exchange
    return None


def _length(headers: Iterable[Any]) -> int | None:
    for name, value in headers:
        if name.lower() in ("content-length", b"content-length") and value.strip().isdigit():
            return int(value)
    return None

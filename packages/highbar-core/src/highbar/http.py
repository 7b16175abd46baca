"""One turn for each HTTP request, and the last-byte rule, for the authors of middleware.

A test reads the trace as soon as it has the response, so the turn is ended just before the
client can have the last byte. No chunk is ever held back to find out which one that is.
"""

from __future__ import annotations

from ._context import Steps
from ._guard import guard

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, MutableMapping
    from types import TracebackType
    from typing import Any

    from ._client import Highbar

__all__ = ["ENVIRON_KEY", "HEADER", "Exchange", "begin"]

HEADER = "X-Highbar-Test"
ENVIRON_KEY = "HTTP_X_HIGHBAR_TEST"  # the same header in a WSGI environ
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

    def stream(self, body: Iterable[bytes]) -> Iterable[bytes]:
        """Wrap a body that is produced as it is sent. Its `close()` ends the turn at the latest."""
        return (_SizedBody if hasattr(body, "__len__") else _Body)(self, body)


class _Body:
    """No generator: one that was never started would not pass `close()` on."""

    def __init__(self, exchange: Exchange, body: Any) -> None:
        self._exchange = exchange
        self._body = body
        self._chunks: Iterator[bytes] | None = None

    def __iter__(self) -> Iterator[bytes]:
        return self

    def __next__(self) -> bytes:
        with self._exchange:
            if self._chunks is None:
                self._chunks = iter(self._body)
            chunk = next(self._chunks)
        with guard("measure a chunk of a response"):
            self._exchange.sending(len(chunk))
        return chunk

    def close(self) -> None:
        self._exchange.end()
        if hasattr(self._body, "close"):
            with self._exchange:
                self._body.close()


class _SizedBody(_Body):
    """A WSGI server may work out Content-Length for a body of one chunk."""

    def __len__(self) -> int:
        return len(self._body)

    def __next__(self) -> bytes:
        chunk = super().__next__()
        if len(self) == 1:
            self._exchange.end()
        return chunk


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
    if iter(headers) is headers:  # reading it would leave the server none
        return None
    for name, value in headers:
        if name.lower() in ("content-length", b"content-length") and value.strip().isdigit():
            return int(value)
    return None

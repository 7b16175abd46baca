"""One turn for each HTTP request, for the authors of middleware.

A test reads the trace as soon as it has the response, so the turn is ended just before the
client can have the last byte. No chunk is ever held back to find out which one that is.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, MutableMapping
from types import TracebackType
from typing import Any

from ._client import Highbar
from ._format import HANDOFF_HEADER, TEST_HEADER
from ._guard import guard
from ._recording.scope import ResumableScope
from ._recording.turn_state import RequestState, TurnState
from ._tokens import read_token
from ._turn import begin_turn

__all__ = ["ENVIRON_KEY", "HEADER", "Exchange", "begin", "read_exclude"]

HEADER = TEST_HEADER
ENVIRON_KEY = "HTTP_X_HIGHBAR_TEST"  # the same header in a WSGI environ
_HANDOFF_ENVIRON_KEY = "HTTP_X_HIGHBAR_HANDOFF"
_HANDOFF_ASGI_NAME = HANDOFF_HEADER.lower().encode()
_MAX_TEST_ID_LENGTH = 256
_REQUEST_KEY = "highbar.exchange"
_STATUSES_WITHOUT_BODY = (204, 304)


class Exchange:
    """The turn of one request, from `begin()`. Tell it what is about to be sent.

    Enter it as a `with` block around each piece of the app's code. The block tags what runs in
    it, also after the turn has ended, and an exception that leaves it ends the turn.
    """

    __slots__ = ("_bytes_left", "_is_head", "_request", "_scope", "_status", "_turn")

    def __init__(
        self, hb: Highbar, method: str, test: str | None, token: object, excluded: bool
    ) -> None:
        self._is_head = method == "HEAD"
        self._status: int | None = None
        self._bytes_left: int | None = None
        self._request = RequestState()
        self._turn: TurnState | None = None
        # A request that resumes a hand-off gets a turn even on an excluded path, since assertions
        # wait for that turn.
        if not excluded or read_token(token) is not None:
            turn = hb.resume(token, test=test[:_MAX_TEST_ID_LENGTH] if test else None)
            # No outer turn: whatever a kept-alive connection left behind is another request's.
            self._turn = begin_turn(turn, outer=None, request=self._request)
        self._scope = ResumableScope(self._turn, None)

    def __enter__(self) -> None:
        self._request.running_steps += 1
        self._scope.__enter__()

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._scope.__exit__()
        self._request.running_steps -= 1
        if isinstance(error, (StopIteration, StopAsyncIteration)):
            self.end()  # the body is exhausted
        elif error is not None:
            self.end(error)

    def respond(self, status: int | str, headers: Iterable[Any]) -> None:
        """Note how the response begins.

        Args:
            status: A number, or WSGI's text such as "200 OK".
            headers: Pairs of a name and a value, as text or as bytes.
        """
        with guard("read a response's status and headers"):
            if isinstance(status, str):
                status = status.split()[0]
            self._status = int(status)
            if self._is_head or self._status in _STATUSES_WITHOUT_BODY:
                self._bytes_left = 0
            else:
                self._bytes_left = _content_length(headers)

    def sending(self, size: int = 0) -> None:
        """Call this before the headers or a chunk go out. It ends the turn before the last byte.

        Args:
            size: The bytes of body that are about to be sent.
        """
        if self._bytes_left is not None:
            self._bytes_left -= size
            if self._bytes_left <= 0:
                self.end()

    def end(self, error: BaseException | str | None = None) -> None:
        """End the turn. Only the first end counts.

        Args:
            error: What the app raised, or text that says what else went wrong.
        """
        self._request.has_responded = True
        if self._turn is not None:
            self._turn.end(error, self._status)

    def stream(self, body: Iterable[bytes]) -> Iterable[bytes]:
        """Wrap a body that is produced as it is sent. Its `close()` ends the turn at the latest.

        Args:
            body: The app's iterable of chunks.
        """
        if hasattr(body, "__len__"):
            return _SizedBody(self, body)
        return _Body(self, body)


class _Body:
    """A streamed body. Not a generator, since one that never started would drop `close()`."""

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
    hb: Highbar,
    request: MutableMapping[str, Any],
    method: str,
    test: str | None,
    *,
    excluded: bool = False,
) -> Exchange | None:
    """Begin a request's turn.

    Return None if the request is to be passed straight through: tracing is off, or a middleware
    further out has begun the turn.

    Args:
        hb: What records the turn.
        request: The ASGI scope or WSGI environ, which is marked as having a turn. A hand-off
            in its headers is resumed.
        method: The HTTP method.
        test: The value of `HEADER`, if the request has it.
        excluded: Whether the user has excluded its path. It then gets no turn, and what is
            recorded in it is untagged.
    """
    with guard("begin a request's turn"):
        outer = request.get(_REQUEST_KEY)
        if hb.active and (not isinstance(outer, RequestState) or outer.has_responded):
            exchange = Exchange(hb, method, test, _handoff_token(request), excluded)
            request[_REQUEST_KEY] = exchange._request  # plain data: an app may copy its scope
            return exchange
    return None


def _handoff_token(request: MutableMapping[str, Any]) -> object:
    if request.get("type") != "http":
        return request.get(_HANDOFF_ENVIRON_KEY)
    headers = request.get("headers", ())
    if iter(headers) is headers:  # reading it would leave the app none
        return None
    return b",".join(value for name, value in headers if name.lower() == _HANDOFF_ASGI_NAME)


def read_exclude(paths: Iterable[str]) -> frozenset[str]:
    """Check a middleware's `exclude` option at set-up, and return its paths.

    Args:
        paths: Exact paths, each with its leading slash. One path alone is a list of one.
    """
    if isinstance(paths, str):
        paths = [paths]
    if not isinstance(paths, Iterable):
        raise TypeError(f"exclude is a list of paths, not a {type(paths).__name__}")
    paths = list(paths)
    for path in paths:
        if not isinstance(path, str):
            raise TypeError(f"exclude takes exact paths as text, not a {type(path).__name__}")
        if not path.startswith("/"):
            raise ValueError(f"exclude takes exact paths that begin with a slash, not {path!r}")
    return frozenset(paths)


def _content_length(headers: Iterable[Any]) -> int | None:
    if iter(headers) is headers:  # reading it would leave the server none
        return None
    for name, value in headers:
        if name.lower() in ("content-length", b"content-length") and value.strip().isdigit():
            return int(value)
    return None

"""ASGI middleware: every HTTP request is one turn."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from typing import Any

from . import http
from ._client import Highbar
from ._format import INCOMPLETE
from ._guard import guard

__all__ = ["Middleware"]

_Message = MutableMapping[str, Any]
_HEADER = http.HEADER.lower().encode()
_END_OF_EVENTS = (b"data: [DONE]", b"data:[DONE]")
_BODY_MESSAGES = ("http.response.body", "http.response.zerocopysend", "http.response.pathsend")


class Middleware:
    """Wrap any ASGI app, or pass this to `app.add_middleware` with `hb=hb`.

        app = highbar.asgi.Middleware(api, hb=hb, exclude=["/health"])

    Args:
        app: The ASGI app.
        hb: What records its requests.
        exclude: Exact paths that get no turn, such as that of a health check.
    """

    def __init__(
        self, app: Callable[..., Awaitable[None]], hb: Highbar, *, exclude: Iterable[str] = ()
    ) -> None:
        self.app = app
        self._hb = hb
        self._exclude = http.read_exclude(exclude)

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        exchange = self._begin(scope)
        if exchange is None:
            await self.app(scope, receive, send)
            return
        response = _Response(exchange)

        async def watched_receive() -> Any:
            message = await receive()
            with guard("follow an ASGI request"):
                response.after_receiving(message)
            return message

        async def watched_send(message: _Message) -> None:
            with guard("follow an ASGI response"):
                response.before_sending(message)
            await send(message)

        with exchange:
            await self.app(scope, watched_receive, watched_send)
        response.after_return()

    def _begin(self, scope: _Message) -> http.Exchange | None:
        with guard("read an ASGI request"):
            if scope["type"] == "http" and self._hb.active:
                values = [value for name, value in _headers(scope) if name.lower() == _HEADER]
                test = b",".join(values).decode("latin-1")  # as WSGI servers join and decode it
                method = scope.get("method", "")
                return http.begin(self._hb, scope, method, test, excluded=self._excludes(scope))
        return None

    def _excludes(self, scope: _Message) -> bool:
        path = scope.get("path", "")
        path_in_app = path.removeprefix(scope.get("root_path") or "")
        return path in self._exclude or path_in_app in self._exclude


class _Response:
    """Follows the messages of one response, and ends its turn before the last of them."""

    def __init__(self, exchange: http.Exchange) -> None:
        self._exchange = exchange
        self._has_started = False
        #: Whether the client has been sent all that it waits for.
        self._has_said_all = False
        self._expects_trailers = False
        self._has_lost_client = False

    def after_receiving(self, message: _Message) -> None:
        if message["type"] == "http.disconnect" and not self._has_said_all:
            self._has_lost_client = True

    def before_sending(self, message: _Message) -> None:
        kind = message["type"]
        if kind == "http.response.start":
            self._has_started = True
            self._expects_trailers = bool(message.get("trailers"))
            self._exchange.respond(message["status"], _headers(message))
            self._before_bytes(0)
        elif kind in _BODY_MESSAGES and message.get("more_body"):
            body = message.get("body", b"")
            if body:
                # A client hangs up on reading `[DONE]`, perhaps before the last, empty message.
                self._has_said_all = bytes(body[-32:]).rstrip().endswith(_END_OF_EVENTS)
            self._before_bytes(message.get("count") or len(body))
        elif kind in _BODY_MESSAGES:
            self._has_said_all = True
            if not self._expects_trailers:
                self._end()
        elif kind == "http.response.trailers" and not message.get("more_trailers"):
            self._end()

    def after_return(self) -> None:
        if self._has_said_all or self._has_lost_client:
            self._end()
        elif self._has_started:
            self._exchange.end(f"{INCOMPLETE}the app returned before the end of its response")
        else:
            self._exchange.end(f"{INCOMPLETE}the app returned with no response")

    def _before_bytes(self, size: int) -> None:
        if not (self._expects_trailers or self._has_lost_client):
            self._exchange.sending(size)

    def _end(self) -> None:
        # An app that is told of a disconnect stops its work, but may still close the response.
        if self._has_lost_client:
            self._exchange.end(f"{INCOMPLETE}the client disconnected before the response ended")
        else:
            self._exchange.end()


def _headers(holder: _Message) -> Any:
    """Return the headers for reading. ASGI allows an iterator, which reading would use up."""
    headers = holder.get("headers", ())
    if iter(headers) is headers:
        headers = holder["headers"] = list(headers)
    return headers

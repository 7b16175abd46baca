"""ASGI middleware: every HTTP request is one turn."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

from . import http
from ._client import Highbar
from ._guard import guard

__all__ = ["Middleware"]

_Message = MutableMapping[str, Any]
_HEADER = http.HEADER.lower().encode()


class Middleware:
    """Wrap any ASGI app, or pass this to `app.add_middleware` with `hb=hb`.

    Args:
        app: The ASGI app.
        hb: What records its requests.
    """

    def __init__(self, app: Callable[..., Awaitable[None]], hb: Highbar) -> None:
        self.app = app
        self._hb = hb

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        exchange = self._begin(scope)
        if exchange is None:
            await self.app(scope, receive, send)
            return

        async def watched_send(message: _Message) -> None:
            with guard("follow an ASGI response"):
                _before_sending(exchange, message)
            await send(message)

        with exchange:
            await self.app(scope, receive, watched_send)
        exchange.end()

    def _begin(self, scope: _Message) -> http.Exchange | None:
        with guard("read an ASGI request"):
            if scope["type"] == "http" and self._hb.active:
                values = [value for name, value in _headers(scope) if name.lower() == _HEADER]
                test = b",".join(values).decode("latin-1")  # as WSGI servers join and decode it
                return http.begin(self._hb, scope, scope.get("method", ""), test)
        return None


def _before_sending(exchange: http.Exchange, message: _Message) -> None:
    """Tell the exchange what is about to go out."""
    kind = message["type"]
    if kind == "http.response.start":
        exchange.respond(message["status"], _headers(message))
        exchange.sending()
    elif kind in ("http.response.body", "http.response.zerocopysend"):
        if message.get("more_body"):
            exchange.sending(message.get("count") or len(message.get("body", b"")))
        else:
            exchange.end()
    elif kind == "http.response.pathsend":
        exchange.end()


def _headers(holder: _Message) -> Any:
    """Return the headers for reading. ASGI allows an iterator, which reading would use up."""
    headers = holder.get("headers", ())
    if iter(headers) is headers:
        headers = holder["headers"] = list(headers)
    return headers

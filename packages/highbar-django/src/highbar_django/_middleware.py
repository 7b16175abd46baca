"""Django middleware: every request is one turn."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable
from typing import Any

from asgiref.sync import iscoroutinefunction, markcoroutinefunction
from django.conf import settings
from django.http import HttpRequest
from django.urls import get_resolver

from highbar import http
from highbar.adapter import guard

from ._settings import configured_highbar, excluded_paths


class Middleware:
    """Makes each request one turn.

        MIDDLEWARE = ["highbar_django.Middleware", *MIDDLEWARE]
        HIGHBAR = "shop.tracing.hb"

    Put `"highbar_django.Middleware"` first in `MIDDLEWARE`, and set `HIGHBAR` to the dotted path
    of your `Highbar` object. `HIGHBAR_EXCLUDE` may list exact paths that get no turn.

    Args:
        get_response: The next middleware or the view. Django passes it.
    """

    sync_capable = True
    async_capable = True

    def __init__(self, get_response: Callable[[HttpRequest], Any]) -> None:
        self.get_response = get_response
        self._hb = configured_highbar()
        self._exclude = excluded_paths()
        self._is_async = iscoroutinefunction(get_response)
        if self._is_async:
            markcoroutinefunction(self)
        if self._hb.active and getattr(settings, "ROOT_URLCONF", None):
            # Django would not import the views, which declares their tools, until the first
            # request. Reading this property imports them now.
            with guard("load the URLconf at start-up to declare the tools"):
                get_resolver().url_patterns  # noqa: B018

    def __call__(self, request: HttpRequest) -> Any:
        """Return the response, or in an async stack a coroutine that gives it.

        Args:
            request: The request to handle.
        """
        if self._is_async:
            return self._acall(request)
        exchange = self._begin(request)
        if exchange is None:
            return self.get_response(request)
        with exchange:
            response = self.get_response(request)
            _watch_response(exchange, response)
        return response

    async def _acall(self, request: HttpRequest) -> Any:
        exchange = self._begin(request)
        if exchange is None:
            return await self.get_response(request)
        with exchange:
            response = await self.get_response(request)
            _watch_response(exchange, response)
        return response

    def _begin(self, request: HttpRequest) -> http.Exchange | None:
        # ASGI or WSGI middleware around Django marks this dict if it has begun the turn already.
        scope_or_environ = getattr(request, "scope", request.META)
        test_id = request.META.get(http.ENVIRON_KEY)
        excluded = request.path in self._exclude or request.path_info in self._exclude
        method = request.method or ""
        return http.begin(self._hb, scope_or_environ, method, test_id, excluded=excluded)


def _watch_response(exchange: http.Exchange, response: Any) -> None:
    """End the turn now, or for a streamed response, when its body ends."""
    with guard("follow a Django response"):
        exchange.respond(response.status_code, response.items())
        response.close = _CloseInTurn(exchange, response)
        # A file is not wrapped, so that the server can still send it directly.
        if response.streaming and getattr(response, "file_to_stream", None) is None:
            exchange.sending()
            body = response.streaming_content
            if getattr(response, "is_async", False):
                response.streaming_content = _async_stream(exchange, body)
            else:
                response.streaming_content = exchange.stream(body)
            return
    exchange.end()


async def _async_stream(
    exchange: http.Exchange, body: AsyncGenerator[bytes, None]
) -> AsyncGenerator[bytes, None]:
    """Do for an async body what `exchange.stream` does for a sync one."""
    try:
        while True:
            with exchange:  # not around the `yield`, where the server's own code runs
                chunk = await anext(body)
            exchange.sending(len(chunk))
            yield chunk
    except StopAsyncIteration:
        return
    finally:
        exchange.end()
        with exchange:
            await body.aclose()


class _CloseInTurn:
    """Replaces `response.close`, so that clean-up code is still tagged with the request's turn."""

    def __init__(self, exchange: http.Exchange, response: Any) -> None:
        self._exchange = exchange
        self._response = response
        self._original_close = response.close

    def __call__(self) -> None:
        self._exchange.end()
        if vars(self._response).get("close") is self:
            del self._response.close  # the reference cycle would keep the body in memory
        with self._exchange:
            self._original_close()

    def __reduce__(self) -> tuple[Any, ...]:
        """Django's cache middleware pickles responses. The copy gets its own `close` back."""
        return getattr, (self._response, "close")

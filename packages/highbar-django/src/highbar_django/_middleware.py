"""Django middleware: every request is one turn."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from asgiref.sync import iscoroutinefunction, markcoroutinefunction
from django.conf import settings
from django.urls import get_resolver

from highbar import http
from highbar.adapter import guard

from ._settings import configured_highbar

if TYPE_CHECKING:
    from collections.abc import AsyncGenerator, Callable

    from django.http import HttpRequest


class Middleware:
    """Put `"highbar_django.Middleware"` first in `MIDDLEWARE`, and set `HIGHBAR`."""

    sync_capable = True
    async_capable = True

    def __init__(self, get_response: Callable[[HttpRequest], Any]) -> None:
        self.get_response = get_response
        self._hb = configured_highbar()
        self._is_async = iscoroutinefunction(get_response)
        if self._is_async:
            markcoroutinefunction(self)
        if self._hb.enabled and getattr(settings, "ROOT_URLCONF", None):
            with guard("load the URLconf, which declares the tools, at start-up"):
                get_resolver().url_patterns  # noqa: B018

    def __call__(self, request: HttpRequest) -> Any:
        if self._is_async:
            return self._acall(request)
        if (exchange := self._begin(request)) is None:
            return self.get_response(request)
        with exchange:
            return _followed(exchange, self.get_response(request))

    async def _acall(self, request: HttpRequest) -> Any:
        if (exchange := self._begin(request)) is None:
            return await self.get_response(request)
        with exchange:
            return _followed(exchange, await self.get_response(request))

    def _begin(self, request: HttpRequest) -> http.Exchange | None:
        shared = getattr(request, "scope", request.META)  # what middleware further out has seen
        return http.begin(
            self._hb, shared, request.method or "", request.META.get(http.ENVIRON_KEY)
        )


def _followed(exchange: http.Exchange, response: Any) -> Any:
    with guard("follow a Django response"):
        exchange.respond(response.status_code, response.items())
        response.close = _Close(exchange, response)
        if response.streaming and getattr(response, "file_to_stream", None) is None:
            exchange.sending()
            body = response.streaming_content
            is_async = getattr(response, "is_async", False)
            response.streaming_content = (
                _async_stream(exchange, body) if is_async else exchange.stream(body)
            )
            return response
    exchange.end()
    return response


async def _async_stream(
    exchange: http.Exchange, body: AsyncGenerator[bytes, None]
) -> AsyncGenerator[bytes, None]:
    try:
        while True:
            with exchange:
                chunk = await anext(body)
            exchange.sending(len(chunk))
            yield chunk
    except StopAsyncIteration:
        return
    finally:
        exchange.end()
        with exchange:
            await body.aclose()


class _Close:
    """Stands in for `response.close`, so that what runs after the response keeps its context."""

    def __init__(self, exchange: http.Exchange, response: Any) -> None:
        self._exchange = exchange
        self._response = response
        self._close = response.close

    def __call__(self) -> None:
        self._exchange.end()
        if vars(self._response).get("close") is self:
            del self._response.close  # a cycle would keep the body in memory
        with self._exchange:
            self._close()

    def __reduce__(self) -> tuple[Any, ...]:
        """Django's cache middleware pickles responses: the copy gets its own method back."""
        return getattr, (self._response, "close")

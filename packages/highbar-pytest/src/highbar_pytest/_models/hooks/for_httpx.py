"""Stands under every httpx and httpx2 client, whenever it was built."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Iterator
from typing import Any

import pytest

from ..exchange import HttpReply, HttpRequest, ModelRequest
from ..intercept import Interceptor
from .bodies import ENCODING_HEADERS, apassing, lower_case, passing

# Private, but the only place that every transport passes, aiohttp's included.
_HOOK = "_transport_for_url"
# These call the app under test, which may well serve a model's API itself.
_APP_TRANSPORTS = {"ASGITransport", "WSGITransport", "_TestClientTransport"}
_METHODS = ("handle_request", "handle_async_request")


def hook(library: Any, interceptor: Interceptor) -> None:
    for name in ("Client", "AsyncClient"):
        # Look past a subclass or a mock that was put in the library's namespace.
        client_class = getattr(getattr(library, "_client", library), name)
        if hasattr(client_class, _HOOK):
            _hook_client(client_class, library, interceptor)
        elif not interceptor.source.is_passive:
            pytest.fail(
                f"highbar cannot intercept model calls: {library.__name__}"
                f" {library.__version__} has no {name}.{_HOOK}."
                f" Upgrade highbar-pytest, or install an earlier {library.__name__}.",
                pytrace=False,
            )


def _hook_client(client_class: type, library: Any, interceptor: Interceptor) -> None:
    original = getattr(client_class, _HOOK)

    def transport_for_url(client: Any, url: Any) -> Any:
        transport = original(client, url)
        if not interceptor.is_on or isinstance(transport, _Transport):  # httpx may be httpx2
            return transport
        innermost = _innermost(transport, library)
        if any(base.__name__ in _APP_TRANSPORTS for base in type(innermost).__mro__):
            return transport
        ours = _Transport(innermost, library, interceptor)
        if innermost is transport:
            return ours
        # One that wraps another, as to retry, must get the replies as it would a real model's.
        for name in _METHODS:
            if hasattr(innermost, name) and name not in vars(innermost):
                interceptor.patches.setitem(vars(innermost), name, getattr(ours, name))
        return transport

    interceptor.patches.setattr(client_class, _HOOK, transport_for_url)


def _innermost(transport: Any, library: Any) -> Any:
    """A transport that chooses among several counts as the innermost itself."""
    kinds = library.BaseTransport, library.AsyncBaseTransport
    inner = [v for v in getattr(transport, "__dict__", {}).values() if isinstance(v, kinds)]
    if len(inner) != 1 or inner[0] is transport or not hasattr(inner[0], "__dict__"):
        return transport
    return _innermost(inner[0], library)


class _Transport:
    """Stands before a client's own transport, sync or async."""

    def __init__(self, inner: Any, library: Any, interceptor: Interceptor) -> None:
        self._inner = inner
        self._send: Any
        self._asend: Any
        self._send, self._asend = (getattr(inner, name, None) for name in _METHODS)
        self._library = library
        self._interceptor = interceptor

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def handle_request(self, request: Any) -> Any:
        interceptor, http = self._interceptor, _without_body(request)
        if not interceptor.may_want(http):
            return self._send(request)
        found = interceptor.begin(http._replace(content=request.read()))
        if isinstance(found, HttpReply):
            return self._response(found)
        with interceptor.sending(found):
            response = self._send(request)
            if found is not None and not interceptor.source.is_passive:
                response.request = request
                with contextlib.closing(response):
                    response.read()
        return self._from_model(found, response)

    async def handle_async_request(self, request: Any) -> Any:
        interceptor, http = self._interceptor, _without_body(request)
        if not interceptor.may_want(http):
            return await self._asend(request)
        found = interceptor.begin(http._replace(content=await request.aread()))
        if isinstance(found, HttpReply):
            return self._response(found)
        with interceptor.sending(found):
            response = await self._asend(request)
            if found is not None and not interceptor.source.is_passive:
                response.request = request
                async with contextlib.aclosing(response):
                    await response.aread()
        return self._from_model(found, response)

    def _from_model(self, request: ModelRequest | None, response: Any) -> Any:
        if request is None:
            return response
        interceptor, status = self._interceptor, response.status_code
        try:
            content = response.content
        except self._library.ResponseNotRead:
            if status >= 300:  # a client that retries leaves it unread
                interceptor.cannot_follow(request, status)
                return response
            # Every way of reading a decoded body goes through one of these two.
            reply = interceptor.follow(request, status)
            read, aread = response.iter_bytes, response.aiter_bytes
            response.iter_bytes = lambda *args, **options: passing(read(*args, **options), reply)
            response.aiter_bytes = lambda *args, **options: apassing(aread(*args, **options), reply)
            return response
        interceptor.received(request, status, response.headers, content)
        if interceptor.source.is_passive:
            return response
        headers = response.headers.copy()
        for name in ENCODING_HEADERS:
            headers.pop(name, None)
        return self._response(HttpReply(status, headers, [content]), response.extensions)

    def _response(self, reply: HttpReply, extensions: Any = None) -> Any:
        library = self._library

        class Chunks(library.SyncByteStream, library.AsyncByteStream):  # type: ignore[misc, name-defined]
            def __iter__(self) -> Iterator[bytes]:
                yield from reply.chunks

            async def __aiter__(self) -> AsyncIterator[bytes]:
                for chunk in reply.chunks:
                    yield chunk

        return library.Response(
            reply.status, headers=reply.headers, stream=Chunks(), extensions=extensions
        )


def _without_body(request: Any) -> HttpRequest:
    return HttpRequest(request.method, str(request.url), lower_case(request.headers))

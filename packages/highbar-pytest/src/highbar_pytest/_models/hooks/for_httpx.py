"""Intercepts the model requests of every httpx and httpx2 client, whenever it was built."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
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
        senders = _senders(transport, library)
        if senders == [transport]:
            return (
                transport
                if _is_the_apps(transport)
                else _Transport(transport, library, interceptor)
            )
        # Patch the innermost transports, so that a wrapper such as a retrier sees our replies.
        for sender in senders:
            ours = _Transport(sender, library, interceptor, is_in_its_place=True)
            for name in _METHODS:
                if hasattr(sender, name) and name not in vars(sender) and not _is_the_apps(sender):
                    interceptor.patches.setitem(vars(sender), name, getattr(ours, name))
        return transport

    interceptor.patches.setattr(client_class, _HOOK, transport_for_url)


def _is_the_apps(transport: Any) -> bool:
    return any(base.__name__ in _APP_TRANSPORTS for base in type(transport).__mro__)


def _senders(transport: Any, library: Any, outer: tuple[Any, ...] = ()) -> list[Any]:
    """Return the transports that do the sending: this one, or those that it wraps."""
    if {"HTTPTransport", "AsyncHTTPTransport"} & {c.__name__ for c in type(transport).__mro__}:
        return [transport]
    kinds = library.BaseTransport, library.AsyncBaseTransport
    outer += (transport,)
    inner = [
        each
        for each in getattr(transport, "__dict__", {}).values()
        if isinstance(each, kinds) and each not in outer
    ]
    return [sender for each in inner for sender in _senders(each, library, outer)] or [transport]


class _Transport:
    """Wraps a client's own transport, sync or async."""

    def __init__(
        self, inner: Any, library: Any, interceptor: Interceptor, is_in_its_place: bool = False
    ) -> None:
        self._inner = inner
        self._is_in_its_place = is_in_its_place
        self._library = library
        self._interceptor = interceptor

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def _method(self, name: str) -> Any:
        """Look up the real transport's method each time, since a test may patch its class."""
        if not self._is_in_its_place:
            return getattr(self._inner, name)
        method = inspect.getattr_static(type(self._inner), name)
        return method.__get__(self._inner) if hasattr(method, "__get__") else method

    def handle_request(self, request: Any) -> Any:
        interceptor, http = self._interceptor, _without_body(request)
        if not interceptor.may_want(http):
            return self._method("handle_request")(request)
        found = interceptor.begin(replace(http, content=request.read()))
        if isinstance(found, HttpReply):
            return self._response(found)
        with interceptor.sending(found):
            response = self._method("handle_request")(request)
            if found is not None and not interceptor.source.is_passive:
                response.request = request
                with contextlib.closing(response):
                    response.read()
        return self._from_model(found, response)

    async def handle_async_request(self, request: Any) -> Any:
        interceptor, http = self._interceptor, _without_body(request)
        if not interceptor.may_want(http):
            return await self._method("handle_async_request")(request)
        found = interceptor.begin(replace(http, content=await request.aread()))
        if isinstance(found, HttpReply):
            return self._response(found)
        with interceptor.sending(found):
            response = await self._method("handle_async_request")(request)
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
            if status >= 300:  # a client that retries never reads the body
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

"""Puts a source of replies under every httpx and httpx2 client, whenever it was built."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import AsyncIterator, Callable, Iterator
from contextvars import ContextVar
from typing import Any

import pytest

from highbar.testing import WatchedTrace

from . import wire
from .exchange import ModelRequest, Reply
from .source import Source
from .witness import witness

# Private, but the only place that every transport passes, aiohttp's included.
_HOOK = "_transport_for_url"
# These call the app under test, which may well serve a model's API itself.
_APP_TRANSPORTS = {"ASGITransport", "WSGITransport", "_TestClientTransport"}
# These describe bytes that are decoded by the time the client gets them.
_ENCODING_HEADERS = {b"content-encoding", b"content-length", b"transfer-encoding"}
# A transport may send through a second client, and that is still one request.
_forwarding: ContextVar[bool] = ContextVar("highbar_forwarding", default=False)


class Interceptor:
    def __init__(self, source: Source, current_trace: Callable[[], WatchedTrace | None]) -> None:
        self.source = source
        self.is_paused = False
        self._current_trace = current_trace
        self._patches = pytest.MonkeyPatch()
        self._is_stopped = False
        self._errors: list[str] = []

    def start(self) -> None:
        libraries = {}  # by client class, since httpx can be an alias of httpx2
        for name in ("httpx", "httpx2"):
            with contextlib.suppress(ImportError):
                library = importlib.import_module(name)
                libraries[_real_class(library, "Client")] = library
                libraries[_real_class(library, "AsyncClient")] = library
        for client, library in libraries.items():
            if not hasattr(client, _HOOK):
                pytest.fail(
                    f"highbar cannot intercept model calls: {library.__name__}"
                    f" {library.__version__} has no {client.__name__}.{_HOOK}."
                    f" Upgrade highbar-pytest, or install an earlier {library.__name__}.",
                    pytrace=False,
                )
        for client, library in libraries.items():
            self._patch(client, library)

    def stop(self) -> None:
        self._is_stopped = True
        self._patches.undo()

    def _patch(self, client_class: type, library: Any) -> None:
        original = getattr(client_class, _HOOK)

        def transport_for_url(client: Any, url: Any) -> Any:
            transport = original(client, url)
            if self.is_paused or self._is_stopped or _forwarding.get():
                return transport
            if any(base.__name__ in _APP_TRANSPORTS for base in type(transport).__mro__):
                return transport
            return _Transport(transport, library, self)

        self._patches.setattr(client_class, _HOOK, transport_for_url)

    def show_to_trace(self, request: ModelRequest, reply: Reply) -> None:
        trace = self._current_trace()
        if trace is None or self._is_stopped:
            return
        try:
            witness(trace, request, reply, scripted=self.source.is_scripted)
        except Exception as error:  # raised here, it would look like a lost connection
            self._errors.append(f"highbar could not add a model's reply to the trace: {error!r}")

    def problems(self) -> list[str]:
        return [*self.source.problems(), *self._errors[:1]]


def _real_class(library: Any, name: str) -> type:
    """Look past a subclass or a mock that was put in the library's namespace."""
    found: type = getattr(getattr(library, "_client", library), name)
    return found


class _Transport:
    """Stands before a client's own transport, sync or async, for one request."""

    def __init__(self, inner: Any, library: Any, interceptor: Interceptor) -> None:
        self._inner = inner
        self._library = library
        self._interceptor = interceptor
        self._source = interceptor.source

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def handle_request(self, http_request: Any) -> Any:
        request = None
        api = wire.api_at(http_request.method, http_request.url.path)
        if api is not None:
            request = wire.read_request(api, http_request.headers, http_request.read())
        if request is None:
            return self._inner.handle_request(http_request)
        reply = self._source.answer(request)
        if reply is not None:
            return self._response_from_source(request, reply)
        with self._forward(request):
            response = self._inner.handle_request(http_request)
            response.request = http_request
            with contextlib.closing(response):
                response.read()
        return self._response_from_model(request, response)

    async def handle_async_request(self, http_request: Any) -> Any:
        request = None
        api = wire.api_at(http_request.method, http_request.url.path)
        if api is not None:
            request = wire.read_request(api, http_request.headers, await http_request.aread())
        if request is None:
            return await self._inner.handle_async_request(http_request)
        reply = self._source.answer(request)
        if reply is not None:
            return self._response_from_source(request, reply)
        with self._forward(request):
            response = await self._inner.handle_async_request(http_request)
            response.request = http_request
            async with contextlib.aclosing(response):
                await response.aread()
        return self._response_from_model(request, response)

    @contextlib.contextmanager
    def _forward(self, request: ModelRequest) -> Iterator[None]:
        self._source.sent(request)
        token = _forwarding.set(True)
        try:
            yield
        finally:
            _forwarding.reset(token)

    def _response_from_source(self, request: ModelRequest, reply: Reply) -> Any:
        content_type, chunks = wire.write_reply(reply)
        self._interceptor.show_to_trace(request, reply)
        headers = {"content-type": content_type, **reply.headers}
        return self._library.Response(reply.status, headers=headers, stream=self._stream(chunks))

    def _response_from_model(self, request: ModelRequest, response: Any) -> Any:
        reply = wire.read_reply(request, response.status_code, response.content)
        self._source.received(request, reply)
        if not response.is_redirect:
            self._interceptor.show_to_trace(request, reply)
        headers = [
            (name, value)
            for name, value in response.headers.raw
            if name.lower() not in _ENCODING_HEADERS
        ]
        return self._library.Response(
            response.status_code,
            headers=headers,
            stream=self._stream([response.content]),
            extensions=response.extensions,
        )

    def _stream(self, chunks: list[bytes]) -> Any:
        library = self._library

        class Chunks(library.SyncByteStream, library.AsyncByteStream):  # type: ignore[misc, name-defined]
            def __iter__(self) -> Iterator[bytes]:
                yield from chunks

            async def __aiter__(self) -> AsyncIterator[bytes]:
                for chunk in chunks:
                    yield chunk

        return Chunks()

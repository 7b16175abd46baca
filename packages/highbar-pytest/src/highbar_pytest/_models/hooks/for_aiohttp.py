"""Observes aiohttp's model requests, or redirects them to the relay, our loopback server.

google-genai uses aiohttp where it is installed.
"""

from __future__ import annotations

import json
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Any

from ..exchange import Api, HttpRequest, ModelRequest
from ..intercept import Interceptor, as_seen
from ..witness import PassingReply
from .bodies import as_bytes, lower_case


def hook(library: Any, interceptor: Interceptor) -> None:
    session_class = library.client.ClientSession
    original = session_class._request  # every public way to send ends here

    async def request(session: Any, method: str, str_or_url: Any, **options: Any) -> Any:
        url, found = str(str_or_url), None
        if session._base_url is not None:
            url = str(session._build_url(str_or_url))
        headers = lower_case(session.headers) | lower_case(options.get("headers"))
        http = HttpRequest(method.upper(), url, headers)
        if interceptor.may_want(http):
            body = options.get("data")
            if options.get("json") is not None:
                body = json.dumps(options["json"], default=str)
            if isinstance(body, library.BytesPayload):
                body = body.decode()
            if body is None or isinstance(body, str | bytes):
                found = interceptor.recognise(replace(http, content=as_bytes(body)))
            elif not interceptor.source.is_passive:  # only the relay can read such a body
                found = ModelRequest(Api.OTHER, {})
        if found is None:
            return await original(session, method, str_or_url, **options)
        if interceptor.source.is_passive:
            with interceptor.sending(found):
                response = await original(session, method, str_or_url, **options)
            if response.status >= 300:  # a client that retries never reads the body
                interceptor.cannot_follow(found, response.status)
            else:
                response.content = _Content(
                    response.content, interceptor.follow(found, response.status)
                )
            return response
        from ..relay import relay_for

        relay = relay_for(interceptor)
        # Make the relay the proxy too, or the environment's proxy would get the request.
        options["proxy"] = relay.origin
        return await original(
            session, method, relay.url_for(url, relay.keep_context(interceptor)), **options
        )

    interceptor.patches.setattr(session_class, "_request", request)


def hook_test_client(library: Any, interceptor: Interceptor) -> None:
    """Ignore aiohttp's test client: it calls the app under test, which may serve a model's API."""
    original = library.TestClient._request

    async def request(*args: Any, **options: Any) -> Any:
        with as_seen():
            return await original(*args, **options)

    interceptor.patches.setattr(library.TestClient, "_request", request)


class _Content:
    """Wraps a response's body, and copies each chunk that the client reads to `PassingReply`."""

    def __init__(self, real: Any, reply: PassingReply) -> None:
        self._real = real
        self._reply = reply

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._real, name)

        async def read(*args: Any, **options: Any) -> Any:
            return self._show(await value(*args, **options))

        if name.startswith("read") and name != "read_nowait":
            return read
        if name.startswith("iter_"):
            return lambda *args, **options: self._each(value(*args, **options))
        return value

    def __aiter__(self) -> AsyncIterator[Any]:
        return self._each(self._real)

    async def _each(self, chunks: Any) -> AsyncIterator[Any]:
        async for chunk in chunks:
            yield self._show(chunk)
        self._reply.end()

    def _show(self, chunk: Any) -> Any:
        self._reply.add(chunk[0] if isinstance(chunk, tuple) else chunk)
        if self._real.at_eof():
            self._reply.end()
        return chunk

"""Redirects model requests of `http.client` and `urllib` to the relay, our loopback server."""

from __future__ import annotations

import socket
from dataclasses import replace
from typing import Any

from ..exchange import HttpRequest, ModelRequest
from ..intercept import Interceptor
from .bodies import as_bytes, lower_case


def hook(library: Any, interceptor: Interceptor) -> None:
    connection_class = library.HTTPConnection
    request, putrequest = connection_class.request, connection_class.putrequest

    def whole_request(
        connection: Any, method: str, url: str, body: Any = None, headers: Any = (), **options: Any
    ) -> None:
        http = HttpRequest(method, _whole(connection, url), lower_case(headers))
        found = None
        if interceptor.may_want(http):
            content = as_bytes(body)
            body = body if body is None or isinstance(body, str) else content
            found = interceptor.recognise(replace(http, content=content))
        if found is not None and not interceptor.source.is_passive:
            url = _to_relay(connection, http.url, interceptor)
            found = None
        with interceptor.sending(found):
            request(connection, method, url, body, headers or {}, **options)
        if found is not None:
            _count_reply(connection, found, interceptor)

    def begin_request(connection: Any, method: str, url: str, *args: Any, **options: Any) -> None:
        """The body comes later, so let the relay decide. It forwards other traffic."""
        http = HttpRequest(method, _whole(connection, url), {})
        if interceptor.may_want(http) and not interceptor.source.is_passive:
            url = _to_relay(connection, http.url, interceptor)
        with interceptor.sending(None):
            putrequest(connection, method, url, *args, **options)

    interceptor.patches.setattr(connection_class, "request", whole_request)
    interceptor.patches.setattr(connection_class, "putrequest", begin_request)


def _whole(connection: Any, url: str) -> str:
    if url and not url.startswith("/"):  # a request through a proxy has a full URL already
        return url
    scheme = "https" if connection.default_port == 443 else "http"
    host = connection._tunnel_host or connection.host
    host = f"[{host}]" if ":" in host else host
    return f"{scheme}://{host}:{connection._tunnel_port or connection.port}{url}"


def _to_relay(connection: Any, url: str, interceptor: Interceptor) -> str:
    """Give the connection a socket to the relay, which closes it after one reply."""
    from ..relay import relay_for

    relay = relay_for(interceptor)
    connection.close()
    connection.sock = socket.create_connection(relay.address)
    return relay.path_for(url, relay.keep_context(interceptor))


def _count_reply(connection: Any, request: ModelRequest, interceptor: Interceptor) -> None:
    def getresponse() -> Any:
        del connection.getresponse
        response = connection.getresponse()
        interceptor.cannot_follow(request, response.status)
        return response

    connection.getresponse = getresponse

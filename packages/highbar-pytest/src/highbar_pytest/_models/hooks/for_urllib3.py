"""Stands under urllib3's pools, and so under botocore and `requests`."""

from __future__ import annotations

import io
from typing import Any

from ..exchange import HttpReply, HttpRequest
from ..intercept import Interceptor, as_seen
from .bodies import ENCODING_HEADERS, as_bytes, lower_case, passing


def hook(library: Any, interceptor: Interceptor) -> None:
    pool_class = library.connectionpool.HTTPConnectionPool
    original = pool_class.urlopen

    def urlopen(
        pool: Any,
        method: str,
        url: str,
        body: Any = None,
        headers: Any = None,
        *more: Any,
        **options: Any,
    ) -> Any:
        def send() -> Any:
            return original(pool, method, url, body, headers, *more, **options)

        def respond(reply: HttpReply) -> Any:
            return library.response.HTTPResponse(
                io.BytesIO(b"".join(reply.chunks)),
                dict(reply.headers),
                reply.status,
                preload_content=options.get("preload_content", True),
                request_url=url,
            )

        # Through a proxy, the URL is whole already.
        whole = f"{pool.scheme}://{pool.host}:{pool.port}{url}" if url.startswith("/") else url
        http = HttpRequest(
            method, whole.replace(":None/", "/", 1), lower_case(headers), as_bytes(body)
        )
        found = interceptor.begin(http) if interceptor.may_want(http) else None
        if found is None:
            with as_seen():
                return send()
        if isinstance(found, HttpReply):
            return respond(found)
        is_passive = interceptor.source.is_passive
        with interceptor.sending(found):
            response = send()
            is_read = options.get("preload_content", True)
            content = (
                response.data if is_read else None if is_passive else response.read(None, True)
            )
        if content is None and response.status >= 300:
            interceptor.cannot_follow(found, response.status)
        elif content is None:
            reply, stream = interceptor.follow(found, response.status), response.stream
            response.stream = lambda *args, **options: passing(stream(*args, **options), reply)
        else:
            received = lower_case(response.headers)
            interceptor.received(found, response.status, received, content)
            if not is_read:
                kept = {name: received[name] for name in received if name not in ENCODING_HEADERS}
                return respond(HttpReply(response.status, kept, [content]))
        return response

    interceptor.patches.setattr(pool_class, "urlopen", urlopen)

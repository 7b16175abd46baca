"""Intercepts the model requests of urllib3's pools, and so of botocore and `requests`."""

from __future__ import annotations

import io
from dataclasses import replace
from typing import Any

from ..exchange import HttpReply, HttpRequest
from ..intercept import Interceptor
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
        http = HttpRequest(method, whole.replace(":None/", "/", 1), lower_case(headers))
        found = None
        if interceptor.may_want(http):
            content: Any = as_bytes(body)
            body = body if body is None or isinstance(body, str) else content
            found = interceptor.begin(replace(http, content=content))
        if found is None:
            with interceptor.sending(None):
                return send()
        if isinstance(found, HttpReply):
            response = respond(found)
            # Retry as the pool would, but only for a script: a recording has just the last try.
            if interceptor.source.is_scripted and _will_retry(library, method, response, options):
                return urlopen(pool, method, url, body, headers, *more, **options)
            return response
        is_passive = interceptor.source.is_passive
        with interceptor.sending(found):
            response = send()
            is_read = options.get("preload_content", True)
            content = response.data if is_read else None
            if not is_read and not is_passive:
                content = response.read(decode_content=True)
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


def _will_retry(library: Any, method: str, response: Any, options: dict[str, Any]) -> bool:
    """Count a try against `options["retries"]`, as the pool would."""
    retries = options.get("retries")
    if not isinstance(retries, library.Retry) or not retries.is_retry(method, response.status):
        return False
    try:
        options["retries"] = retries.increment(method, response.geturl(), response=response)
    except library.exceptions.MaxRetryError:
        if retries.raise_on_status:
            raise
        return False
    return True

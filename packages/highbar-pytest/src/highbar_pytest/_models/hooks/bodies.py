"""What the hooks share: a request's parts in one form, and looking on while a body is read."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any

from ..witness import PassingReply

#: These describe bytes that are decoded by the time the client gets them.
ENCODING_HEADERS = ("content-encoding", "content-length", "transfer-encoding")


def lower_case(headers: Any) -> dict[str, str]:
    pairs = headers.items() if isinstance(headers, Mapping) else headers or ()
    return {_text(name).lower(): _text(value) for name, value in pairs}


def _text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def as_bytes(body: object) -> bytes:
    """A file or a generator can be read only once, so it counts as empty."""
    if isinstance(body, str):
        return body.encode("utf-8", "surrogatepass")
    return bytes(body) if isinstance(body, bytes | bytearray) else b""


def passing(chunks: Iterator[bytes], reply: PassingReply) -> Iterator[bytes]:
    try:
        for chunk in chunks:
            reply.add(chunk)
            yield chunk
    except Exception as error:
        reply.fail(error)
        raise
    reply.end()


async def apassing(chunks: AsyncIterator[bytes], reply: PassingReply) -> AsyncIterator[bytes]:
    try:
        async for chunk in chunks:
            reply.add(chunk)
            yield chunk
    except Exception as error:
        reply.fail(error)
        raise
    reply.end()

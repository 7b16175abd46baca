"""What the hooks share: normalising headers and bodies, and observing a body as it is read."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from typing import Any

from ..witness import PassingReply

#: These describe the encoded body, so they are dropped when a decoded body is passed on.
ENCODING_HEADERS = ("content-encoding", "content-length", "transfer-encoding")


def lower_case(headers: Any) -> dict[str, str]:
    pairs = headers.items() if hasattr(headers, "items") else headers or ()
    return {_text(name).lower(): _text(value) for name, value in pairs}


def _text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def as_bytes(body: Any) -> bytes:
    """Read a whole body. That uses up a file or a generator, so send the result in its place."""
    if hasattr(body, "read"):
        body = body.read()
    if isinstance(body, str):
        return body.encode("utf-8", "surrogatepass")
    if body is None or isinstance(body, bytes | bytearray | memoryview):
        return bytes(body or b"")
    return b"".join(map(as_bytes, body))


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

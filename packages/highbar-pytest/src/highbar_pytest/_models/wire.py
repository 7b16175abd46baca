"""Requests and replies, from and to what goes over HTTP."""

from __future__ import annotations

import gzip
import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from highbar.providers import Event

from . import addresses, frames
from .credentials import is_a_credential, path_without_credentials
from .exchange import Api, HttpReply, HttpRequest, ModelRequest, Reply

_KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key", "x-amz-security-token")
_SHORTEST_KEY = 16  # a shorter one is a dummy such as "test", which any prompt may hold
_ERROR_HEADERS = ("x-should-retry", "x-amzn-errortype")


def read_request(http: HttpRequest) -> ModelRequest | None:
    """Return None if it is no request for a model."""
    headers, content = http.headers, http.content
    if headers.get("content-encoding") == "gzip":
        content = gzip.decompress(content)
    body = _parse(content.decode("utf-8-sig", "replace"))
    api = addresses.api_of(http, body)
    if api is None:
        return None
    query = dict(parse_qsl(urlsplit(http.url).query))
    keys = keys_in(headers) + [query.pop(name) for name in list(query) if is_a_credential(name)]
    if not isinstance(body, dict):
        body = _stand_in_for(content, headers) if content else query
    path = path_without_credentials(unquote(addresses.path_of(http)))
    return ModelRequest(
        api,
        body,
        tuple(key for key in keys if len(key) >= _SHORTEST_KEY),
        _retries(headers),
        path if http.method == "POST" else f"{http.method} {path}",
    )


def keys_in(headers: Mapping[str, str]) -> list[str]:
    return [headers[name].rpartition(" ")[2] for name in _KEY_HEADERS if headers.get(name)]


def _stand_in_for(content: bytes, headers: Mapping[str, str]) -> dict[str, Any]:
    """Return a hash to save in place of an upload, leaving out its random multipart boundary."""
    boundary = headers.get("content-type", "").partition("boundary=")[2].strip('"')
    return {"sha256": hashlib.sha256(content.replace(boundary.encode(), b"")).hexdigest()}


def _retries(headers: Mapping[str, str]) -> int | None:
    if attempt := re.search(r"attempt=(\d+)", headers.get("amz-sdk-request", "")):
        return int(attempt[1]) - 1
    count = headers.get("x-stainless-retry-count", "")
    return int(count) if count.isdecimal() else None


def read_reply(
    request: ModelRequest, status: int, content: bytes, headers: Mapping[str, str] | None = None
) -> Reply:
    text = content.decode("utf-8", "surrogateescape")
    reply = Reply(status, _parse(text))
    kept: tuple[str, ...] = _ERROR_HEADERS if status >= 400 else ()
    if isinstance(reply.body, str) and request.api is Api.OTHER:
        kept += ("content-type",)  # the body may be audio, for example
    elif isinstance(reply.body, str) and request.is_stream and status < 300:
        events, rest = read_events(request.api, content)
        if rest.strip() and request.api is not Api.CONVERSE:
            events += read_events(request.api, rest + b"\n\n")[0]
        reply.events = events or None
        # Clients differ on what to make of half an event, so then the text is kept as it came.
        if events and not rest.strip():
            reply.body = None
    reply.headers = {name: headers[name] for name in kept if headers and name in headers}
    return reply


def read_events(api: Api, content: bytes) -> tuple[list[Event], bytes]:
    """Return a stream's whole events, and what is left after them."""
    if api is Api.CONVERSE:
        return frames.read_frames(content)
    *blocks, rest = re.split(rb"(?>\r\n|\r|\n){2}", content)
    events = []
    for block in blocks:
        name, data = None, []
        for line in block.splitlines():
            field, _, value = line.decode("utf-8", "surrogateescape").partition(":")
            if field == "event":
                name = value.removeprefix(" ")
            elif field == "data":
                data.append(value.removeprefix(" "))
        if name or data:
            events.append(Event(name, _parse("\n".join(data))))
    return events, rest


def _parse(text: str) -> Any:
    """Return the object or array that the text holds, or else the text."""
    try:
        value = json.loads(text)
    except ValueError:
        return text
    if isinstance(value, dict | list):
        return value
    return text


def write_reply(api: Api, reply: Reply) -> HttpReply:
    """Encode a reply for HTTP. A stream's body has one chunk for each event."""
    stream_type = frames.CONTENT_TYPE if api is Api.CONVERSE else "text/event-stream"
    if isinstance(reply.body, str):
        content_type = stream_type if reply.events else "text/plain; charset=utf-8"
        chunks = [reply.body.encode("utf-8", "surrogateescape")]
    elif reply.events is not None:
        write = frames.write_frame if api is Api.CONVERSE else _write_event
        content_type, chunks = stream_type, list(map(write, reply.events))
    else:
        content_type, chunks = "application/json", [json.dumps(reply.body).encode()]
    headers = {"content-type": content_type, **reply.headers}
    if reply.status >= 400:
        headers["retry-after-ms"] = "1"  # the clients take 0 for no advice, and would back off
    return HttpReply(reply.status, headers, chunks)


def _write_event(event: Event) -> bytes:
    data = event.data
    if not isinstance(data, str):
        data = json.dumps(data)
    lines = [f"data: {line}\n" for line in data.split("\n")]
    if event.name is not None:
        lines.insert(0, f"event: {event.name}\n")
    return "".join([*lines, "\n"]).encode("utf-8", "surrogateescape")

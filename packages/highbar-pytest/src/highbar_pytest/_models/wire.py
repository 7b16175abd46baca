"""Requests and replies, from and to what goes over HTTP."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from .exchange import Api, Event, ModelRequest, Reply

_PATHS = {"/chat/completions": Api.CHAT, "/responses": Api.RESPONSES, "/messages": Api.MESSAGES}
_KEY_HEADERS = ("authorization", "x-api-key", "api-key")
_SHORTEST_KEY = 16  # a shorter one is a dummy such as "test", which any prompt may hold


def api_at(method: str, path: str) -> Api | None:
    if method == "POST":
        for ending, api in _PATHS.items():
            if path.rstrip("/").endswith(ending):
                return api
    return None


def read_request(api: Api, headers: Mapping[str, str], content: bytes) -> ModelRequest | None:
    """Return None if only the path is like a model's, as when a tool posts to `/messages`."""
    body = _parse(content.decode("utf-8-sig", "replace"))
    if not isinstance(body, dict) or not _is_for_a_model(api, body):
        return None
    keys = [headers.get(name, "").rpartition(" ")[2] for name in _KEY_HEADERS]
    request = ModelRequest(api, body, tuple(key for key in keys if len(key) >= _SHORTEST_KEY))
    retries = headers.get("x-stainless-retry-count", "")
    if retries.isdecimal():
        request.retries = int(retries)
    return request


def _is_for_a_model(api: Api, body: dict[str, Any]) -> bool:
    if api is Api.CHAT:
        return "messages" in body
    if api is Api.MESSAGES:
        return "messages" in body and "model" in body
    # A stored prompt or an earlier response can name the model.
    return "model" in body or "previous_response_id" in body or isinstance(body.get("prompt"), dict)


def read_reply(request: ModelRequest, status: int, content: bytes) -> Reply:
    text = content.decode("utf-8", "surrogateescape")
    body = _parse(text)
    if not isinstance(body, str) or not request.is_stream or status >= 300:
        return Reply(status, body)
    events, is_complete = _read_events(text)
    if events and is_complete:
        return Reply(status, events=events)
    # Clients differ on what to make of half an event, so the text is kept as it came.
    return Reply(status, text, events or None)


def _read_events(text: str) -> tuple[list[Event], bool]:
    """Return a stream's events, and whether the last one was ended."""
    blocks = re.sub(r"\r\n?", "\n", text).split("\n\n")
    events = []
    for block in blocks:
        name, data = None, []
        for line in block.split("\n"):
            field, _, value = line.partition(":")
            if field == "event":
                name = value.removeprefix(" ")
            elif field == "data":
                data.append(value.removeprefix(" "))
        if name or data:
            events.append(Event(name, _parse("\n".join(data))))
    return events, not blocks[-1].strip()


def _parse(text: str) -> Any:
    """Return the object or array that the text holds, or else the text."""
    try:
        value = json.loads(text)
    except ValueError:
        return text
    if isinstance(value, dict | list):
        return value
    return text


def write_reply(reply: Reply) -> tuple[str, list[bytes]]:
    """Return the content type, and the body in one chunk for each event."""
    if isinstance(reply.body, str):
        content = reply.body.encode("utf-8", "surrogateescape")
        if reply.events:
            return "text/event-stream", [content]
        return "text/plain; charset=utf-8", [content]
    if reply.events is not None:
        return "text/event-stream", [_write_event(event) for event in reply.events]
    return "application/json", [json.dumps(reply.body).encode()]


def _write_event(event: Event) -> bytes:
    data = event.data
    if not isinstance(data, str):
        data = json.dumps(data)
    lines = [f"data: {line}\n" for line in data.split("\n")]
    if event.name is not None:
        lines.insert(0, f"event: {event.name}\n")
    return "".join([*lines, "\n"]).encode("utf-8", "surrogateescape")

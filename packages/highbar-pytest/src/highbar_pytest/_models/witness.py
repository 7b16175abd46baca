"""The witness: adds each model call to the trace from its HTTP reply, whatever the framework."""

from __future__ import annotations

import contextlib
import contextvars
import os
from collections.abc import Callable
from typing import Any

from highbar.providers import Event, ModelReply, declared_name
from highbar.testing import WatchedTrace

from . import wire
from .credentials import hide_keys
from .exchange import Api, ModelRequest, Reply

#: Stands for an unreadable reply. It may ask for any tool, so no guardrail can rule it out.
_UNREADABLE = {"fn": "", "raw_args": "highbar cannot read what this reply asks for"}


def witness(trace: WatchedTrace, request: ModelRequest, reply: Reply | None, **marks: Any) -> None:
    """Put one model call into the trace. With no reply and no error, it has only begun."""
    if reply is None:
        trace.witness(model=request.model, unfinished="error" not in marks, **marks)
        return
    read, requested = _read(request, reply)
    usage = dict(read.usage or {})
    usage["model"] = usage.get("model") or request.model
    if marks.get("scripted"):
        usage = {"model": usage["model"]}  # a script's counts say nothing of a real run's
    error = hide_keys(request.api_keys, _error_text(read.error))
    trace.witness(**usage, error=error, requested=hide_keys(request.api_keys, requested), **marks)


def requests_in(request: ModelRequest, reply: Reply) -> list[dict[str, Any]]:
    return _read(request, reply)[1]


def what_it_says(api: Api, reply: Reply) -> ModelReply:
    """Read a reply, or return an empty one if it cannot be read."""
    try:
        return read_reply(api, reply)
    except Exception:
        return ModelReply()


def calls_in(request: ModelRequest, reply: Reply) -> list[dict[str, Any]]:
    """Return each call's name and arguments, including calls that the provider ran."""
    by_provider = [each.request for each in what_it_says(request.api, reply).provider_calls]
    calls = [*requests_in(request, reply), *(each.as_requested() for each in by_provider if each)]
    return [
        {"name": each["fn"], "args": each.get("args") or each.get("raw_args")} for each in calls
    ]


def _read(request: ModelRequest, reply: Reply) -> tuple[ModelReply, list[dict[str, Any]]]:
    try:
        read, offered = read_reply(request.api, reply), request.tool_names
    except Exception:  # the codecs trust a reply's shape, and the client must not see them fail
        return ModelReply(), [] if request.api is Api.OTHER else [_UNREADABLE]
    requested = []
    for each in read.asked(offered):
        each.name = declared_name(each.name, offered)
        if each.name not in offered:
            each.name = each.name.removeprefix("functions.")
        if each.name == "multi_tool_use.parallel":
            each.args = {}  # `omit` cannot reach the arguments nested in this wrapper
        requested.append(each.as_requested())
    return read, requested


def read_reply(api: Api, reply: Reply) -> ModelReply:
    """Raise if the reply is not in the shape of its API."""
    body, events = reply.body, reply.events
    fields = body if isinstance(body, dict) else {}
    if reply.status >= 300:
        error = _error_text(fields.get("error") or fields.get("message"))
        return ModelReply(error=f"HTTP {reply.status}" + (f": {error}" if error else ""))
    if api is Api.GEMINI and isinstance(body, list):  # a stream that was not asked for as events
        events = [Event(None, chunk) for chunk in body]
    if events is not None:
        body = api.codec.join_stream(events)
    elif fields.get("error") and not fields.keys() & {"choices", "output", "content"}:
        return ModelReply(error=fields["error"])  # some gateways send one with status 200
    read = api.codec.read_reply(body)
    if "(none)" in read.unknown_types:
        raise TypeError("an item has no type")
    return read


def _error_text(error: object) -> str | None:
    if isinstance(error, dict) and error.get("message"):
        return str(error["message"])
    return str(error) if error else None


class PassingReply:
    """Collects a real model's reply as the client reads it, without delaying the client.

    A stream is added to the trace as soon as it begins, since the client may never finish it.
    """

    def __init__(self, request: ModelRequest, status: int, show: Callable[..., None]) -> None:
        self._request = request
        self._status = status
        self._show = show
        self._context = contextvars.copy_context()  # keeps the request's turn, wherever it is read
        self._chunks: list[bytes] = []
        self._rest = b""
        self._has_ended = False
        self._stream_id: str | None = None
        if request.is_stream and status < 300:
            self._stream_id = os.urandom(8).hex()
            show(request, None, stream_id=self._stream_id)

    def add(self, chunk: bytes) -> None:
        """Take a chunk before the client does, since the client may act at once on the last."""
        self._chunks.append(chunk)
        if self._stream_id is not None:
            api = self._request.api
            with contextlib.suppress(Exception):  # `end` reports what cannot be read
                events, self._rest = wire.read_events(api, self._rest + chunk)
                if any(map(api.codec.ends_stream, events)):
                    self.end()

    def end(self) -> None:
        had_ended, self._has_ended = self._has_ended, True
        if not had_ended:
            try:
                reply = wire.read_reply(self._request, self._status, b"".join(self._chunks))
            except Exception:
                reply = Reply(self._status)
            self._context.run(self._show, self._request, reply, stream_id=self._stream_id)

    def fail(self, error: Exception) -> None:
        """Note that the connection broke."""
        if not self._has_ended and self._stream_id is None:
            self._has_ended = True
            self._context.run(self._show, self._request, lost_connection(error))
        self.end()


def lost_connection(error: Exception) -> Reply:
    return Reply(body={"error": f"{type(error).__name__}: the model gave no reply"})

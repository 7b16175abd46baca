"""Chat Completions on the wire: the tools of a request, streams, and writing a reply."""

from __future__ import annotations

import contextlib
import json
from typing import Any

from .._dispatch.definitions import read_definition
from .._dispatch.request import ToolRequest
from .events import json_events
from .fields import get_field, objects_in
from .reply import CUT_SHORT, Answer, Event, Json, OfferedTool, new_id

_USAGE = {
    "prompt_tokens": 0,
    "completion_tokens": 0,
    "total_tokens": 0,
    "prompt_tokens_details": {"cached_tokens": 0, "audio_tokens": 0},
    "completion_tokens_details": {
        "reasoning_tokens": 0,
        "audio_tokens": 0,
        "accepted_prediction_tokens": 0,
        "rejected_prediction_tokens": 0,
    },
}
_ERROR_CODES = {401: "invalid_api_key", 429: "rate_limit_exceeded"}


def read_tools(body: Json) -> list[OfferedTool]:
    tools = []
    for entry in objects_in(body, "tools"):
        namespace = entry.get("name") if entry.get("type") == "namespace" else None
        with contextlib.suppress(TypeError, AttributeError):  # a malformed one offers nothing
            for spec in read_definition(entry):
                name = spec.name.removeprefix(f"{namespace}.") if namespace else spec.name
                tools.append(OfferedTool(name, namespace, spec.free_text))
    return tools


def ends_stream(event: Event) -> bool:
    """Whether this is "[DONE]", or the usage chunk just before it, at which a client may stop."""
    has_only_counts = get_field(event.data, "usage") and get_field(event.data, "choices") == []
    return bool(has_only_counts or event.data == "[DONE]")


def join_stream(events: list[Event]) -> Json:
    completion: Json = {}
    choices: dict[object, _StreamedChoice] = {}
    for chunk in json_events(events):
        groq_usage = (chunk.get("x_groq") or {}).get("usage")
        if groq_usage:
            completion["usage"] = groq_usage
        completion.update(
            {key: chunk[key] for key in ("model", "usage", "error") if chunk.get(key)}
        )
        for piece in chunk.get("choices") or ():
            choices.setdefault(piece.get("index") or 0, _StreamedChoice()).add(piece)
    completion["choices"] = [choice.whole() for choice in choices.values()]
    has_finished = any(choice.finish_reason for choice in choices.values())
    has_failed = completion.get("error") or any(each["error"] for each in completion["choices"])
    if not has_failed and not (choices and (has_finished or any(map(ends_stream, events)))):
        completion["error"] = CUT_SHORT
    return completion


class _StreamedChoice:
    """Joins the pieces of one choice."""

    def __init__(self) -> None:
        self.finish_reason: object = None
        self._error: object = None
        self._calls: list[Json] = []
        self._latest_by_index: dict[object, Json] = {}
        self._function_call: Json = {}
        self._executed_tools: dict[object, Json] = {}

    def add(self, piece: Json) -> None:
        self.finish_reason = piece.get("finish_reason") or self.finish_reason
        self._error = piece.get("error") or self._error
        delta = piece.get("delta") or piece.get("message") or {}
        _extend(self._function_call, delta.get("function_call"))
        for entry in delta.get("executed_tools") or ():  # sent at its start and at its end
            self._executed_tools[entry.get("index")] = entry
        for part in delta.get("tool_calls") or ():
            call = self._call_of(part)
            for key in ("id", "type"):
                call[key] = call.get(key) or part.get(key)
            for key in ("function", "custom"):
                _extend(call.setdefault(key, {}), part.get(key))

    def whole(self) -> Json:
        message = {
            "tool_calls": self._calls,
            "function_call": self._function_call,
            "executed_tools": list(self._executed_tools.values()),
        }
        return {"message": message, "finish_reason": self.finish_reason, "error": self._error}

    def _call_of(self, part: Json) -> Json:
        """Return the call that a piece belongs to. A new id with a name begins another call.

        The index is not enough, since some servers give parallel calls one index, or none.
        """
        call = self._latest_by_index.get(part.get("index"))
        is_named = (part.get("function") or part.get("custom") or {}).get("name")
        if call is None or (is_named and part.get("id") and part["id"] != call["id"]):
            call = self._latest_by_index[part.get("index")] = {}
            self._calls.append(call)
        return call


def _extend(body: Json, piece: Json | None) -> None:
    for key in ("name", "arguments", "input"):
        value = (piece or {}).get(key)
        if not value or (key == "name" and value == body.get(key)):  # a name may be repeated
            continue
        if key in body:
            body[key] += value
        else:
            body[key] = value


def write_reply(answer: Answer) -> Json:
    message: Json = {"role": "assistant", "content": answer.text}
    if answer.calls:
        message["tool_calls"] = list(map(_tool_call, answer.calls))
    finish_reason = "tool_calls" if answer.calls else "stop"
    return {
        "id": new_id("chatcmpl-"),
        "created": 1,
        "model": answer.model,
        "object": "chat.completion",
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": _USAGE,
    }


def _tool_call(call: ToolRequest) -> Json:
    kind, field = ("custom", "input") if call.free_text else ("function", "arguments")
    return {"id": call.call_id, "type": kind, kind: {"name": call.name, field: written_args(call)}}


def written_args(call: ToolRequest) -> str:
    """Return the arguments as a model writes them."""
    return str(get_field(call.args, "input")) if call.free_text else json.dumps(call.args)


def write_stream(completion: Json, request: Json) -> list[Event]:
    (choice,) = completion["choices"]
    message = choice["message"]
    deltas: list[Any] = [{"role": "assistant"}]
    if message["content"] is not None:
        deltas.append({"content": message["content"]})
    for index, call in enumerate(message.get("tool_calls", ())):
        deltas.append({"tool_calls": [{"index": index, **call}]})
    pieces = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    pieces.append({"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]})
    header = {name: completion[name] for name in ("id", "created", "model")}
    header["object"] = "chat.completion.chunk"
    events = [Event(None, {**header, "choices": [piece]}) for piece in pieces]
    # Only on request, since a loop that reads `choices[0]` fails on this chunk.
    if get_field(request, "stream_options", "include_usage"):
        events.append(Event(None, {**header, "choices": [], "usage": completion["usage"]}))
    return [*events, Event(None, "[DONE]")]


def write_error(status: int, message: str) -> Json:
    kind = "server_error" if status >= 500 else "invalid_request_error"
    if status == 429:
        kind = "rate_limit_error"
    error = {"type": kind, "message": message, "param": None, "code": _ERROR_CODES.get(status)}
    return {"error": error}

"""Reading a reply of the Chat Completions API."""

from __future__ import annotations

from typing import Any

from .exchange import Event
from .witness_facts import (
    CUT_SHORT,
    FAILED,
    Facts,
    Json,
    error_text,
    json_events,
    read_usage,
    tool_request,
)


def read_chat(completion: Any) -> Facts:
    facts = read_usage(completion, "prompt_tokens", "completion_tokens")
    error = completion.get("error")
    for choice in completion["choices"]:
        error = error or choice.get("error")
        if not error and choice.get("finish_reason") == "error":
            error = FAILED
        message = choice["message"] or {}
        calls = message.get("tool_calls") or [{"function": message.get("function_call")}]
        for call in calls:
            facts.requested += _requests(call)
    if error:
        facts.error = error_text(error)
    return facts


def _requests(call: Json) -> list[Json]:
    """Some servers fill in `function`, `custom` and `function_call`, used or not."""
    function, custom = call.get("function") or call, call.get("custom") or {}
    if custom.get("name") and (call.get("type") == "custom" or not function.get("name")):
        return [tool_request(custom["name"], {"input": custom.get("input") or ""}, call.get("id"))]
    name, arguments = function.get("name"), function.get("arguments")
    if not name and not call.get("id") and arguments in (None, "", "{}", {}):
        return []
    return [tool_request(name, arguments, call.get("id"))]


def read_chat_stream(events: list[Event]) -> Facts:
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
    facts = read_chat(completion)

    is_done = any(event.data == "[DONE]" for event in events)
    has_finished = any(choice.finish_reason for choice in choices.values())
    if not facts.error and not (choices and (is_done or has_finished)):
        facts.error = CUT_SHORT
    return facts


class _StreamedChoice:
    """Joins the pieces of one choice."""

    def __init__(self) -> None:
        self.finish_reason: object = None
        self._error: object = None
        self._calls: list[Json] = []
        self._latest_by_index: dict[object, Json] = {}
        self._function_call: Json = {}

    def add(self, piece: Json) -> None:
        self.finish_reason = piece.get("finish_reason") or self.finish_reason
        self._error = piece.get("error") or self._error
        delta = piece.get("delta") or piece.get("message") or {}
        _extend(self._function_call, delta.get("function_call"))
        for part in delta.get("tool_calls") or ():
            call = self._call_of(part)
            for key in ("id", "type"):
                call[key] = call.get(key) or part.get(key)
            for key in ("function", "custom"):
                _extend(call.setdefault(key, {}), part.get(key))

    def whole(self) -> Json:
        message = {"tool_calls": self._calls, "function_call": self._function_call}
        return {"message": message, "finish_reason": self.finish_reason, "error": self._error}

    def _call_of(self, part: Json) -> Json:
        """Some servers give parallel calls one index, or none. A new id and a name tell them."""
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

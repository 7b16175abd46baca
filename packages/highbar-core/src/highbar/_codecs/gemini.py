"""Gemini's `generateContent`, which Vertex AI serves too."""

from __future__ import annotations

from typing import Any

from .._dispatch.request import ToolRequest
from .events import json_events
from .fields import count_field, get_field, objects_in
from .reply import (
    CUT_SHORT,
    RUNNING,
    Answer,
    Event,
    Json,
    ModelReply,
    OfferedTool,
    ProviderCall,
    new_id,
)

#: Finish reasons that mean the model wrote a call which the API does not pass on.
_FAILURES = ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS")
_ERROR_STATUSES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


def read_tools(body: Json) -> list[OfferedTool]:
    tools = [
        OfferedTool(str(declaration.get("name")))
        for entry in objects_in(body, "tools")
        for spelling in ("functionDeclarations", "function_declarations")
        for declaration in objects_in(entry, spelling)
    ]
    if body.get("cachedContent"):  # its tools are on the server
        tools.append(OfferedTool("*"))
    return tools


def read_reply(response: Any) -> ModelReply:
    if not response.keys() & {"candidates", "promptFeedback", "error"}:
        raise TypeError("The response has no candidates")
    reply = ModelReply(_read_usage(response), response.get("error"))
    blocked = get_field(response, "promptFeedback", "blockReason")
    if blocked:
        reply.error = f"The prompt was blocked: {blocked}"
    for candidate in response.get("candidates") or ():
        for part in get_field(candidate, "content", "parts") or ():
            _add_part(reply, part)
        if candidate.get("finishReason") in _FAILURES:
            reply.error = reply.error or candidate["finishReason"]
    return reply


def _read_usage(response: Json) -> Json:
    usage = response.get("usageMetadata")
    prompt = count_field(usage, "promptTokenCount")

    def total(*names: str) -> int | None:
        """The API leaves out a count of 0."""
        return None if prompt is None else sum(count_field(usage, name) or 0 for name in names)

    return {
        "model": response.get("modelVersion"),
        "input_tokens": total("promptTokenCount", "toolUsePromptTokenCount"),
        "output_tokens": total("candidatesTokenCount", "thoughtsTokenCount"),
        "cache_tokens": count_field(usage, "cachedContentTokenCount"),
    }


def _add_part(reply: ModelReply, part: Json) -> None:
    if call := part.get("functionCall"):
        # Vertex can stream the arguments in pieces, each in a part that has no name.
        if call.get("name"):
            is_in_pieces = bool(call.get("willContinue") or call.get("partialArgs"))
            arguments = None if is_in_pieces else call.get("args")
            request = ToolRequest(call["name"], arguments, call.get("id"), cut_short=is_in_pieces)
            reply.requests.append(request)
    elif code := part.get("executableCode"):
        arguments = {name: value for name, value in code.items() if name != "id"}
        request = ToolRequest("code_execution", arguments, code.get("id"))
        reply.provider_calls.append(ProviderCall(request, ("code", code.get("id")), RUNNING))
    elif result := part.get("codeExecutionResult"):
        status = "completed" if result.get("outcome") == "OUTCOME_OK" else "failed"
        key = "code", result.get("id")
        reply.provider_calls.append(ProviderCall(None, key, status, result.get("output")))
    elif call := part.get("toolCall"):
        request = ToolRequest(str(call.get("toolType")).lower(), call.get("args"), call.get("id"))
        reply.provider_calls.append(ProviderCall(request, ("tool", call.get("id")), RUNNING))
    elif result := part.get("toolResponse"):
        key = "tool", result.get("id")
        reply.provider_calls.append(ProviderCall(None, key, "completed", result.get("response")))


def ends_stream(event: Event) -> bool:
    return False  # the last counts may follow the reason for finishing


def join_stream(events: list[Event]) -> Json:
    response: Json = {}
    candidates: dict[int, Json] = {}
    for chunk in json_events(events):
        response |= {name: value for name, value in chunk.items() if value}
        for piece in chunk.get("candidates") or ():
            candidate = candidates.setdefault(piece.get("index", 0), {"content": {"parts": []}})
            candidate["content"]["parts"] += get_field(piece, "content", "parts") or ()
            candidate["finishReason"] = piece.get("finishReason") or candidate.get("finishReason")
    has_ended = candidates and all(each["finishReason"] for each in candidates.values())
    if not has_ended and not get_field(response, "promptFeedback", "blockReason"):
        response.setdefault("error", CUT_SHORT)
        response.pop("usageMetadata", None)  # it counts only what had come
    return response | {"candidates": list(candidates.values())}


def write_reply(answer: Answer) -> Json:
    parts: list[Json] = [
        {"functionCall": {"id": call.call_id, "name": call.name, "args": call.args}}
        for call in answer.calls
    ]
    if answer.text is not None:
        parts.append({"text": answer.text})
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP", "index": 0}
    return {
        "candidates": [candidate],
        "usageMetadata": {"promptTokenCount": 0, "candidatesTokenCount": 0, "totalTokenCount": 0},
        "modelVersion": answer.model,
        "responseId": new_id(""),
    }


def write_stream(response: Json, request: Json) -> list[Event]:
    return [Event(None, response)]


def write_error(status: int, message: str) -> Json:
    name = _ERROR_STATUSES.get(status, "INTERNAL" if status >= 500 else "INVALID_ARGUMENT")
    return {"error": {"code": status, "message": message, "status": name}}

"""Bedrock's `Converse`. An event's name is its type, and its data is the frame's payload."""

from __future__ import annotations

import json
from typing import Any

from .._dispatch.request import ToolRequest
from .fields import count_field, get_field, objects_in, text_field
from .reply import CUT_SHORT, RUNNING, Answer, Event, Json, ModelReply, OfferedTool, ProviderCall

_FAILURES = ("malformed_model_output", "malformed_tool_use")
_ERROR_TYPES = {
    401: "UnrecognizedClientException",
    403: "AccessDeniedException",
    404: "ResourceNotFoundException",
    408: "ModelTimeoutException",
    424: "ModelErrorException",
    429: "ThrottlingException",
    503: "ServiceUnavailableException",
}


def read_tools(body: Json) -> list[OfferedTool]:
    specs = [entry for entry in objects_in(body, "toolConfig", "tools") if "toolSpec" in entry]
    tools = [OfferedTool(text_field(entry, "toolSpec", "name")) for entry in specs]
    if "promptVariables" in body:  # a stored prompt has its tools on the server
        tools.append(OfferedTool("*"))
    return tools


def read_reply(response: Any) -> ModelReply:
    usage = response.get("usage")
    input_tokens, cached = (count_field(usage, n) for n in ("inputTokens", "cacheReadInputTokens"))
    if input_tokens is not None:  # Bedrock counts cached tokens apart
        input_tokens += (cached or 0) + (count_field(usage, "cacheWriteInputTokens") or 0)
    counts = {
        "model": None,  # only the URL names it
        "input_tokens": input_tokens,
        "output_tokens": count_field(usage, "outputTokens"),
        "cache_tokens": cached,
    }
    reply = ModelReply(counts, response.get("error"))
    if response.get("stopReason") in _FAILURES:
        reply.error = response["stopReason"]
    for block in response["output"]["message"]["content"]:
        if use := block.get("toolUse"):
            request = ToolRequest(use["name"], use.get("input"), use.get("toolUseId"))
            if use.get("type") == "server_tool_use":
                reply.provider_calls.append(ProviderCall(request, request.call_id, RUNNING))
            else:
                reply.requests.append(request)
        elif result := block.get("toolResult"):
            status = "failed" if result.get("status") == "error" else "completed"
            found = ProviderCall(None, result.get("toolUseId"), status, result.get("content"))
            reply.provider_calls.append(found)
    return reply


def ends_stream(event: Event) -> bool:
    return event.name == "metadata"


def join_stream(events: list[Event]) -> Json:
    response: Json = {}
    blocks: dict[int, Json] = {}
    for name, data in events:
        if name == "contentBlockStart":
            started = data["start"].items()
            blocks[data["contentBlockIndex"]] = {kind: dict(fields) for kind, fields in started}
        elif name == "contentBlockDelta" and "toolUse" in data["delta"]:
            use = blocks[data["contentBlockIndex"]]["toolUse"]
            use["input"] = use.get("input", "") + data["delta"]["toolUse"]["input"]
        elif name == "contentBlockDelta" and "toolResult" in data["delta"]:
            result = blocks[data["contentBlockIndex"]]["toolResult"]
            result["content"] = [*result.get("content", ()), *data["delta"]["toolResult"]]
        elif name in ("messageStop", "metadata"):
            response |= data
        elif str(name).endswith("Exception"):
            response["error"] = get_field(data, "message") or name
    if "stopReason" not in response:
        response.setdefault("error", CUT_SHORT)
        for block in blocks.values():  # or it would read as a call with no arguments
            if "toolUse" in block:
                block["toolUse"].setdefault("input", "[cut short]")
    return response | {"output": {"message": {"content": list(blocks.values())}}}


def write_reply(answer: Answer) -> Json:
    content: list[Json] = [
        {"toolUse": {"toolUseId": call.call_id, "name": call.name, "input": call.args}}
        for call in answer.calls
    ]
    if answer.text is not None:
        content.append({"text": answer.text})
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": "tool_use" if answer.calls else "end_turn",
        "usage": {"inputTokens": 0, "outputTokens": 0, "totalTokens": 0},
        "metrics": {"latencyMs": 0},
    }


def write_stream(response: Json, request: Json) -> list[Event]:
    events = [Event("messageStart", {"role": "assistant"})]
    for index, block in enumerate(response["output"]["message"]["content"]):
        place: Json = {"contentBlockIndex": index}
        delta = block
        if "toolUse" in block:
            start = dict(block["toolUse"])
            delta = {"toolUse": {"input": json.dumps(start.pop("input"))}}
            events.append(Event("contentBlockStart", place | {"start": {"toolUse": start}}))
        events.append(Event("contentBlockDelta", place | {"delta": delta}))
        events.append(Event("contentBlockStop", place))
    events.append(Event("messageStop", {"stopReason": response["stopReason"]}))
    return [*events, Event("metadata", {name: response[name] for name in ("usage", "metrics")})]


def write_error(status: int, message: str) -> Json:
    default = "InternalServerException" if status >= 500 else "ValidationException"
    return {"__type": _ERROR_TYPES.get(status, default), "message": message}

"""Anthropic's Messages API on the wire: the tools of a request, streams, and writing a reply."""

from __future__ import annotations

import json
from collections.abc import Iterator

from .events import json_events
from .fields import get_field, objects_in, text_field
from .messages import kind_of
from .reply import CUT_SHORT, Answer, Event, Json, OfferedTool, new_id

_USAGE = {
    "input_tokens": 0,
    "output_tokens": 0,
    "cache_creation_input_tokens": 0,
    "cache_read_input_tokens": 0,
    "cache_creation": {"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": 0},
    "service_tier": "standard",
}
_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}


def read_tools(body: Json) -> list[OfferedTool]:
    definitions = objects_in(body, "tools")
    removed: set[str] = set()
    for message in objects_in(body, "messages"):
        for block in objects_in(message, "content"):
            if block.get("type") == "tool_removal":
                removed.add(text_field(block, "tool", "name"))
            elif block.get("type") == "tool_addition":
                added = get_field(block, "tool", "definition")
                definitions += [added] if isinstance(added, dict) else []
                removed.discard(text_field(added or block.get("tool"), "name"))
    tools = []
    for definition in definitions:
        kind = kind_of(definition)
        # A tool that Anthropic defines, such as bash, is called by name like any other.
        if isinstance(definition.get("name"), str):
            tools.append(OfferedTool(definition["name"]))
        elif kind.endswith("_toolset") and kind != "mcp_toolset":
            tools.append(OfferedTool("*", kind.removesuffix("_toolset")))
    return [tool for tool in tools if tool.name not in removed]


def ends_stream(event: Event) -> bool:
    return bool(get_field(event.data, "type") == "message_stop")


def join_stream(events: list[Event]) -> Json:
    model = None
    usage: Json = {}
    ending: Json = {}
    content: list[Json] = []
    by_index: dict[int, Json] = {}
    written: dict[int, str] = {}
    error, has_ended = None, False
    for event in json_events(events):
        kind = event.get("type")
        if event.get("error"):
            error = event["error"]
        elif kind == "message_start":
            model = event["message"].get("model")
            usage.update(event["message"].get("usage") or {})
            content += event["message"].get("content") or ()
        elif kind == "content_block_start":
            content.append(dict(event["content_block"]))
            by_index[event["index"]] = content[-1]
            written[event["index"]] = ""
        elif kind == "content_block_delta" and event["delta"].get("partial_json"):
            written[event["index"]] += event["delta"]["partial_json"]
            by_index[event["index"]]["input"] = written[event["index"]]
        elif kind in ("message_delta", "message_stop"):
            has_ended = True
            ending |= event.get("delta") or {}
            totals = event.get("usage") or {}
            usage.update({name: total for name, total in totals.items() if total is not None})

    if not has_ended:
        usage.pop("output_tokens", None)  # it counts only the start
        error = error or CUT_SHORT
    return ending | {"model": model, "usage": usage, "content": content, "error": error}


def write_reply(answer: Answer) -> Json:
    content: list[Json] = []
    for call in answer.calls:
        block = {"type": "tool_use", "id": call.call_id, "name": call.name, "input": call.args}
        content.append(block | ({"toolset_name": call.namespace} if call.namespace else {}))
    if answer.text is not None:
        content.append({"type": "text", "text": answer.text})
    return {
        "id": new_id("msg_"),
        "type": "message",
        "role": "assistant",
        "model": answer.model,
        "content": content,
        "stop_reason": "tool_use" if answer.calls else "end_turn",
        "stop_sequence": None,
        "usage": _USAGE,
    }


def write_stream(message: Json, request: Json) -> list[Event]:
    return [Event(data["type"], data) for data in _stream(message)]


def _stream(message: Json) -> Iterator[Json]:
    yield {"type": "message_start", "message": {**message, "content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            empty = {**block, "text": ""}
            delta = {"type": "text_delta", "text": block["text"]}
        else:
            empty = {**block, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": message["usage"]}
    yield {"type": "message_stop"}


def write_error(status: int, message: str) -> Json:
    kind = _ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
    return {"type": "error", "error": {"type": kind, "message": message}}

"""A scripted answer in the Responses API."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .exchange import Event, ModelRequest, Reply
from .script_steps import Answer, ScriptedCall, new_id

#: An event's type less "response.", and its other fields.
_Events = Iterator[tuple[str, dict[str, Any]]]

#: By the type of a call, the field that the model writes.
_WRITTEN_FIELDS = {"function_call": "arguments", "custom_tool_call": "input"}
_USAGE = {
    "input_tokens": 0,
    "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
    "output_tokens": 0,
    "output_tokens_details": {"reasoning_tokens": 0},
    "total_tokens": 0,
}


def responses_reply(answer: Answer, request: ModelRequest) -> Reply:
    output = [_call_item(call) for call in answer.calls]
    if answer.text is not None:
        output.append(_message_item(answer))
    response = {
        "id": new_id("resp_"),
        "object": "response",
        "created_at": 1,
        "model": answer.model,
        "status": "completed",
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": _USAGE,
    }
    if not request.is_stream:
        return Reply(body=response)
    events = []
    for number, (kind, fields) in enumerate(_stream(response)):
        name = f"response.{kind}"
        events.append(Event(name, {"type": name, "sequence_number": number, **fields}))
    return Reply(events=events)


def _message_item(answer: Answer) -> dict[str, Any]:
    return {
        "type": "message",
        "id": new_id("msg_"),
        "role": "assistant",
        "status": "completed",
        "content": [{"type": "output_text", "text": answer.text, "annotations": []}],
    }


def _call_item(call: ScriptedCall) -> dict[str, Any]:
    item_type = "custom_tool_call" if call.free_text else "function_call"
    item = {
        "type": item_type,
        "id": new_id("fc_"),
        "call_id": call.call_id,
        "name": call.name,
        "status": "completed",
        _WRITTEN_FIELDS[item_type]: call.written_args(),
    }
    if call.namespace is not None:
        item["namespace"] = call.namespace
    return item


def _stream(response: dict[str, Any]) -> _Events:
    begun: dict[str, Any] = {**response, "status": "in_progress", "output": [], "usage": None}
    yield "created", {"response": begun}
    yield "in_progress", {"response": begun}
    for index, item in enumerate(response["output"]):
        if item["type"] == "message":
            yield from _stream_message(item, index)
        else:
            yield from _stream_call(item, index)
        yield "output_item.done", {"output_index": index, "item": item}
    yield "completed", {"response": response}


def _stream_message(item: dict[str, Any], index: int) -> _Events:
    part = item["content"][0]
    empty = {**item, "status": "in_progress", "content": []}
    place = {"item_id": item["id"], "output_index": index, "content_index": 0}
    yield "output_item.added", {"output_index": index, "item": empty}
    yield "content_part.added", {**place, "part": {**part, "text": ""}}
    yield "output_text.delta", {**place, "delta": part["text"], "logprobs": []}
    yield "output_text.done", {**place, "text": part["text"], "logprobs": []}
    yield "content_part.done", {**place, "part": part}


def _stream_call(item: dict[str, Any], index: int) -> _Events:
    field = _WRITTEN_FIELDS[item["type"]]
    empty = {**item, "status": "in_progress", field: ""}
    place = {"item_id": item["id"], "output_index": index}
    yield "output_item.added", {"output_index": index, "item": empty}
    yield f"{item['type']}_{field}.delta", {**place, "delta": item[field]}
    yield f"{item['type']}_{field}.done", {**place, "name": item["name"], field: item[field]}

"""The Responses API on the wire: the tools of a request, streams, and writing a reply."""

from __future__ import annotations

from collections.abc import Iterator

from .._dispatch.request import ToolRequest
from . import chat_wire
from .chat_wire import written_args
from .events import json_events
from .fields import get_field, objects_in
from .reply import CUT_SHORT, Answer, Event, Json, OfferedTool, new_id

_LAST_EVENTS = ("response.completed", "response.failed", "response.incomplete", "response.done")
#: An event's type less "response.", and its other fields.
_Events = Iterator[tuple[str, Json]]

#: By the type of a call, the field that the model writes.
_WRITTEN_FIELDS = {"function_call": "arguments", "custom_tool_call": "input"}
_USAGE = {
    "input_tokens": 0,
    "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
    "output_tokens": 0,
    "output_tokens_details": {"reasoning_tokens": 0},
    "total_tokens": 0,
}


write_error = chat_wire.write_error


def read_tools(body: Json) -> list[OfferedTool]:
    tools = chat_wire.read_tools(body)
    for item in objects_in(body, "input"):
        if item.get("type") in ("additional_tools", "tool_search_output"):
            tools += chat_wire.read_tools(item)
    if get_field(body, "prompt", "id") and not body.get("tools"):  # its tools are on the server
        tools.append(OfferedTool("*"))
    return tools


def ends_stream(event: Event) -> bool:
    return get_field(event.data, "type") in _LAST_EVENTS


def join_stream(events: list[Event]) -> Json:
    response: Json = {}
    items: dict[object, Json] = {}
    error, has_ended = None, False
    for event in json_events(events):
        kind = event.get("type")
        response = event.get("response") or response
        if event.get("error"):
            error = event["error"]
        elif kind in _LAST_EVENTS:
            has_ended = True
        elif kind in ("response.output_item.added", "response.output_item.done"):
            item = event["item"]
            if kind.endswith("added") and item.get("type") == "function_call":
                # Unless a "done" event replaces it, this must not read as a call with no arguments.
                item = {**item, "arguments": item.get("arguments") or "[cut short]"}
            items[event.get("output_index", item.get("call_id") or item.get("id"))] = item

    # A host may act on an item's own event, and some servers leave the last event's list empty.
    output = list(response.get("output") or ())
    listed = {_identity(item) for item in output}
    output += [item for item in items.values() if _identity(item) not in listed]
    error = response.get("error") or error or (None if has_ended else CUT_SHORT)
    status = response.get("status") if has_ended else None
    return {**response, "output": output, "status": status, "error": error}


def _identity(item: Json) -> tuple[object, ...]:
    return item.get("type"), item.get("name"), item.get("call_id") or item.get("id")


def write_reply(answer: Answer) -> Json:
    output = [_call_item(call) for call in answer.calls]
    if answer.text is not None:
        output.append(_message_item(answer))
    return {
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


def write_stream(response: Json, request: Json) -> list[Event]:
    events = []
    for number, (kind, fields) in enumerate(_stream(response)):
        name = f"response.{kind}"
        events.append(Event(name, {"type": name, "sequence_number": number, **fields}))
    return events


def _message_item(answer: Answer) -> Json:
    return {
        "type": "message",
        "id": new_id("msg_"),
        "role": "assistant",
        "status": "completed",
        "content": [{"type": "output_text", "text": answer.text, "annotations": []}],
    }


def _call_item(call: ToolRequest) -> Json:
    item_type = "custom_tool_call" if call.free_text else "function_call"
    item = {
        "type": item_type,
        "id": new_id("fc_"),
        "call_id": call.call_id,
        "name": call.name,
        "status": "completed",
        _WRITTEN_FIELDS[item_type]: written_args(call),
    }
    if call.namespace is not None:
        item["namespace"] = call.namespace
    return item


def _stream(response: Json) -> _Events:
    begun: Json = {**response, "status": "in_progress", "output": [], "usage": None}
    yield "created", {"response": begun}
    yield "in_progress", {"response": begun}
    for index, item in enumerate(response["output"]):
        if item["type"] == "message":
            yield from _stream_message(item, index)
        else:
            yield from _stream_call(item, index)
        yield "output_item.done", {"output_index": index, "item": item}
    yield "completed", {"response": response}


def _stream_message(item: Json, index: int) -> _Events:
    part = item["content"][0]
    empty = {**item, "status": "in_progress", "content": []}
    place = {"item_id": item["id"], "output_index": index, "content_index": 0}
    yield "output_item.added", {"output_index": index, "item": empty}
    yield "content_part.added", {**place, "part": {**part, "text": ""}}
    yield "output_text.delta", {**place, "delta": part["text"], "logprobs": []}
    yield "output_text.done", {**place, "text": part["text"], "logprobs": []}
    yield "content_part.done", {**place, "part": part}


def _stream_call(item: Json, index: int) -> _Events:
    field = _WRITTEN_FIELDS[item["type"]]
    empty = {**item, "status": "in_progress", field: ""}
    place = {"item_id": item["id"], "output_index": index}
    yield "output_item.added", {"output_index": index, "item": empty}
    yield f"{item['type']}_{field}.delta", {**place, "delta": item[field]}
    yield f"{item['type']}_{field}.done", {**place, "name": item["name"], field: item[field]}

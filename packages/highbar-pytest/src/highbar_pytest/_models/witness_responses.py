"""Reading a reply of the Responses API."""

from __future__ import annotations

from typing import Any

from highbar.providers import read_item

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
    unreadable_request,
)

_RUN_BY_PROVIDER = frozenset(
    {
        "clock_call",
        "code_interpreter_call",
        "file_search_call",
        "image_generation_call",
        "mcp_call",
        "tool_search_call",
        "video_metadata_call",
        "video_read_call",
        "web_search_call",
    }
)
_LAST_EVENTS = ("response.completed", "response.failed", "response.incomplete", "response.done")


def read_response(response: Any) -> Facts:
    facts = read_usage(response, "input_tokens", "output_tokens")
    status = response.get("status")
    if response.get("error") or status == "failed":
        facts.error = error_text(response.get("error") or FAILED)
    items = response["output"] or []
    outputs = [item for item in items if str(item.get("type")).endswith("_output")]
    answered = {output.get("call_id") for output in outputs} - {None}
    for item in items:
        if _is_for_the_host(item) and item.get("call_id") not in answered:
            facts.requested.append(_request(item))
    if status in ("queued", "in_progress"):  # the rest is fetched by a request that is not seen
        facts.requested.append(unreadable_request())
    return facts


def _is_for_the_host(item: Json) -> bool:
    """A call of a type that is newer than this code counts as the host's."""
    item_type = item.get("type") or "function_call"
    if not item_type.endswith(("_call", "_request")):
        return False
    if item.get("execution") in ("client", "server"):
        return bool(item["execution"] == "client")
    if item_type == "shell_call":
        return not str((item.get("environment") or {}).get("type")).startswith("container")
    return item_type not in _RUN_BY_PROVIDER


def _request(item: Json) -> Json:
    item_type = item.get("type") or "function_call"
    if item_type == "function_call":
        arguments = item.get("arguments")
    elif item_type == "custom_tool_call":
        arguments = {"input": item.get("input") or ""}
    else:
        return tool_request(*read_item(item))
    request = tool_request(item.get("name"), arguments, item.get("call_id"))
    # The call of a deferred tool has the tool's own name as its namespace.
    if item.get("namespace") and item["namespace"] != item.get("name"):
        request["namespace"] = item["namespace"]
    return request


def read_response_stream(events: list[Event]) -> Facts:
    response: Json = {}
    items: dict[object, Json] = {}
    error, has_ended = None, False
    for event in json_events(events):
        kind = event.get("type")
        response = event.get("response") or response
        if event.get("error"):
            error = error_text(event["error"])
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
    status = response.get("status") if has_ended else None
    facts = read_response({**response, "output": output, "status": status})
    facts.error = facts.error or error
    if not facts.error and not has_ended:
        facts.error = CUT_SHORT
    return facts


def _identity(item: Json) -> tuple[object, ...]:
    return item.get("type"), item.get("name"), item.get("call_id") or item.get("id")

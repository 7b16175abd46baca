"""Calls of the tools that the provider runs, such as a web search."""

from __future__ import annotations

import threading
from typing import Any

from highbar import Call, Highbar
from highbar.adapter import read_item, record_provider_call, structured

from ._calls import command_error

# Items that are no tool's run.
_INERT = ("additional_tools", "compaction", "mcp_approval_response", "message", "reasoning")
# Calls that hold their own result.
_COMPLETE = ("code_interpreter", "file_search", "image_generation", "mcp", "web_search")
# Calls whose result is an item of its own, possibly in a later response.
_WITH_OUTPUT = ("program", "shell", "tool_search")
_RESULT_FIELDS = ("output", "outputs", "result", "results", "tools")
_MAX_AWAITED = 1000

_lock = threading.Lock()
_awaited: dict[tuple[str, Any], Call | None] = {}


def record_provider_items(hb: Highbar, items: list[dict[str, Any]], shell_name: str) -> None:
    """Record the items of a response that ask nothing of the SDK. An unknown one leaves a gap."""
    items = list(items)
    while items:
        item = items.pop(0)
        item_type = str(item.get("type"))
        kind = _kind_of(item)
        if item_type in _INERT:
            continue
        if item_type == "mcp_list_tools":
            hb.declare(*[tool["name"] for tool in item.get("tools") or ()])
        elif kind not in (*_COMPLETE, *_WITH_OUTPUT):
            hb.record_gap(
                f"a response has an item of the unknown type {item_type!r}, which may be a "
                "tool's run. Upgrade highbar-openai-agents"
            )
        elif item_type.endswith("_output"):
            _end_awaited(hb, item)
        else:
            name, args, call_id = read_item(item)
            if kind == "shell":
                name = shell_name
            # An approved MCP call has an id of its own, but only the request's id pairs the two.
            call_id = item.get("approval_request_id") or call_id
            outcome = _outcome(item) if kind in _COMPLETE else _take_output(item, items)
            call = record_provider_call(hb, name, args, call_id=call_id, **outcome)
            if outcome["status"] is None:
                _await_output(item, call)


def _kind_of(item: dict[str, Any]) -> str:
    return str(item.get("type")).removesuffix("_output").removesuffix("_call")


def _key(item: dict[str, Any]) -> tuple[str, Any]:
    """Return what a call and its output share."""
    return _kind_of(item), item.get("call_id")


def _take_output(call: dict[str, Any], later_items: list[dict[str, Any]]) -> dict[str, Any]:
    for index, item in enumerate(later_items):
        if _key(item) == _key(call) and item["type"].endswith("_output"):
            return _outcome(later_items.pop(index))
    return {"status": None}


def _outcome(item: dict[str, Any]) -> dict[str, Any]:
    """Return the keywords for `record_provider_call`."""
    outcome = {"status": item.get("status") or "completed", "error": item.get("error")}
    for field in _RESULT_FIELDS:
        if item.get(field) is not None:
            outcome["result"] = item[field]
            break
    if _kind_of(item) == "shell":
        outcome["error"] = outcome["error"] or command_error(item.get("output"))
    return outcome


def _await_output(item: dict[str, Any], call: Call | None) -> None:
    with _lock:
        _awaited[_key(item)] = call
        if len(_awaited) > _MAX_AWAITED:
            del _awaited[next(iter(_awaited))]


def _end_awaited(hb: Highbar, output: dict[str, Any]) -> None:
    outcome = _outcome(output)
    if outcome["status"] == "failed":
        outcome["error"] = outcome["error"] or "The provider reports a failure"
    if outcome["status"] != "completed" and not outcome["error"]:
        return
    with _lock:
        call = _awaited.pop(_key(output), None)
    if call is None:
        hb.record_gap(f"a response has an item of type {output['type']!r} without its call")
    else:
        call.end(structured(outcome.get("result")), outcome["error"] or None)

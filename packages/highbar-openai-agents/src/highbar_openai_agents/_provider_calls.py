"""Calls of the tools that the provider runs, such as a web search."""

from __future__ import annotations

from typing import Any

from highbar.adapter import Interceptor, ToolSpec
from highbar.providers import ProviderItems, read_item

# Items that are no tool's run.
_INERT = ("additional_tools", "compaction", "mcp_approval_response", "message", "reasoning")
_KINDS = (
    *("code_interpreter", "file_search", "image_generation", "mcp", "program"),
    *("shell", "tool_search", "web_search"),
)


def record_provider_items(
    interceptor: Interceptor, items: list[dict[str, Any]], shell_name: str
) -> None:
    """Record the items of a response that ask nothing of the SDK. An unknown one leaves a gap."""
    hb = interceptor.hb
    # An output may come in a later response than its call.
    recorder = interceptor.describe(interceptor, lambda: ProviderItems(hb))
    items = list(items)
    while items:
        item = items.pop(0)
        item_type = str(item.get("type"))
        kind = _kind_of(item)
        if item_type in _INERT:
            continue
        if item_type == "mcp_list_tools":
            interceptor.declare(*[ToolSpec(tool["name"]) for tool in item.get("tools") or ()])
        elif kind not in _KINDS:
            hb.record_gap(
                f"a response has an item of the unknown type {item_type!r}, which may be a "
                "tool's run. Upgrade highbar-openai-agents"
            )
        elif item_type.endswith("_output"):
            recorder.record_output(item)
        else:
            name, args, call_id = read_item(item)
            if kind == "shell":
                name = shell_name
            # An approved MCP call has an id of its own, but only the request's id pairs the two.
            call_id = item.get("approval_request_id") or call_id
            recorder.record(item, _take_output(item, items), name, args, call_id=call_id)


def _kind_of(item: dict[str, Any]) -> str:
    return str(item.get("type")).removesuffix("_output").removesuffix("_call")


def _key(item: dict[str, Any]) -> tuple[str, Any]:
    """Return what a call and its output share."""
    return _kind_of(item), item.get("call_id")


def _take_output(call: dict[str, Any], later_items: list[dict[str, Any]]) -> dict[str, Any] | None:
    for index, item in enumerate(later_items):
        if _key(item) == _key(call) and item["type"].endswith("_output"):
            return later_items.pop(index)
    return None

"""Calls of built-in tools. The provider runs some, and leaves others to the user's own code."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from highbar import Highbar
from highbar.adapter import read_item, record_provider_call, to_json

from ._parsing import get_field
from ._requests import ToolRequest

# The tools that the provider runs, each with the field of its item that holds the result.
_RESULT_FIELDS = {
    "code_interpreter": "outputs",
    "file_search": "results",
    "image_generation": "result",
    "mcp": "output",
    "web_search": "results",
}


def provider_tool_names(schema: Mapping[str, Any]) -> list[str]:
    """Return the names of the tools that this entry of `tools=` lets the provider run."""
    tool_type = str(schema.get("type"))
    if tool_type == "mcp":
        allowed = schema.get("allowed_tools")
        if isinstance(allowed, Mapping):
            allowed = allowed.get("tool_names")
        return list(allowed or ())
    # A type may have a suffix, as in "web_search_preview".
    return [name for name in _RESULT_FIELDS if tool_type.startswith(name)]


def ran_at_provider(item: Any) -> bool:
    item_type: str = get_field(item, "type")
    return item_type.endswith("_call") and item_type.removesuffix("_call") in _RESULT_FIELDS


def builtin_request(item: Any) -> ToolRequest:
    name, arguments, call_id = read_item(json.loads(to_json(item)))
    return ToolRequest("responses", name, arguments, call_id=call_id)


def record_provider_item(hb: Highbar, item: Any) -> None:
    """Record a call that the provider ran."""
    # A field that the item lacks keeps core's default. An MCP call may have no status, for one.
    outcome = {}
    result_field = _RESULT_FIELDS[get_field(item, "type").removesuffix("_call")]
    for keyword, field in (("status", "status"), ("result", result_field), ("error", "error")):
        value = get_field(item, field)
        if value is not None:
            outcome[keyword] = value
    request = builtin_request(item)
    record_provider_call(
        hb,
        request.name,
        request.args,
        call_id=request.call_id,
        raw_args=request.raw_args,
        **outcome,
    )

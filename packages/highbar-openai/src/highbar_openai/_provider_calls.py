"""Calls of built-in tools. The provider runs some, and leaves others to the user's own code."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from highbar import Highbar
from highbar.providers import ProviderItems, read_item, record_provider_call, to_json

from ._fields import get_field, text_field
from ._items import CallItem, in_container, type_of
from ._requests import OpenAIRequest

# The tools that the provider runs, by the start of their type, as in "web_search_preview".
_PROVIDER_TOOLS = {
    "clock": "clock",
    "code_interpreter": "code_interpreter",
    "file_search": "file_search",
    "image_generation": "image_generation",
    "programmatic_tool_calling": "program",
    "tool_search": "tool_search",
    "video_read": "video_read",
    "web_search": "web_search",
}
_OUTCOME_FIELDS = ("call_id", "error", "output", "outputs", "result", "results", "status", "tools")


def provider_tool_names(schema: Mapping[str, Any]) -> list[str]:
    """Return the names of the tools that this entry of `tools=` lets the provider run."""
    tool_type = str(schema.get("type"))
    if tool_type == "mcp":
        allowed = schema.get("allowed_tools")
        if isinstance(allowed, Mapping):
            allowed = allowed.get("tool_names")
        return list(allowed or ())
    if tool_type == "shell" and in_container(schema):
        return ["shell"]
    if schema.get("execution") == "client":
        return []
    return [name for start, name in _PROVIDER_TOOLS.items() if tool_type.startswith(start)]


def builtin_request(item: Any) -> OpenAIRequest:
    name, arguments, call_id = read_item(json.loads(to_json(item)))
    # An approved MCP call has an id of its own, but only the request's id pairs the two.
    call_id = get_field(item, "approval_request_id") or call_id
    return OpenAIRequest("responses", name, arguments, call_id=call_id)


class ProviderCalls:
    """Records the calls that ran elsewhere."""

    def __init__(self, hb: Highbar) -> None:
        self._hb = hb
        self._items = ProviderItems(hb)

    def record(self, found: CallItem, request: OpenAIRequest, args: Any) -> None:
        """`args` are the request's arguments as they are to be recorded."""
        output = None if found.output is None else _as_dict(found.output)
        self._items.record(
            _as_dict(found.item),
            output,
            request.name,
            args,
            call_id=request.call_id,
            raw_args=request.raw_args,
        )

    def record_lone_output(self, output: Any) -> None:
        self._items.record_output(_as_dict(output))

    def record_executed_tool(self, entry: Any) -> None:
        """Record an entry of Groq's `executed_tools`."""
        name = text_field(entry, "name")
        arguments = get_field(entry, "arguments")
        # A stream sends the entry at its start and at its end, and the client joins the texts.
        if _is_doubled(arguments):
            arguments = arguments[: len(arguments) // 2]
            if _is_doubled(name):
                name = name[: len(name) // 2]
        request = OpenAIRequest("chat", name or text_field(entry, "type"), arguments)
        result = _first_field(entry, "output", "search_results", "code_results", "browser_results")
        status = None
        if get_field(entry, "status") in ("failed", "error"):
            status = "failed"
        elif result is not None:
            status = "completed"
        outcome = {} if result is None else {"result": result}
        record_provider_call(
            self._hb,
            request.name,
            request.args,
            raw_args=request.raw_args,
            status=status,
            error=get_field(entry, "error"),
            **outcome,
        )


def _as_dict(item: Any) -> dict[str, Any]:
    """Return an item's fields, with a shell's outputs as plain data too."""
    fields = {name: get_field(item, name) for name in _OUTCOME_FIELDS}
    if type_of(item) == "shell_call_output":
        fields["output"] = json.loads(to_json(fields["output"]))
    return fields | {"type": type_of(item)}


def _first_field(item: Any, *names: str) -> Any:
    for name in names:
        if get_field(item, name) is not None:
            return get_field(item, name)
    return None


def _is_doubled(text: Any) -> bool:
    return isinstance(text, str) and text != "" and text == text[: len(text) // 2] * 2

"""The built-in tools of the Responses API: their names, arguments and outcomes."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from .._dispatch.request import ToolRequest
from .._encoding.json_text import to_json
from .._recording.call_state import NOT_GIVEN
from .fields import get_field
from .reply import ProviderCall
from .responses_items import WITH_RESULT, CallItem, in_container, kind_of, type_of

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
_OUTPUT_RESULT_FIELDS = ("output", "result", "tools", "outputs", "results")
_OUTCOME_KEYS = ("error", "output", "outputs", "result", "results", "status")
_ORIGIN_KEYS = ("caller", "created_by", "execution", "fingerprint")
_NOT_ARGUMENTS = ("call_id", "id", "name", "type", *_ORIGIN_KEYS, *_OUTCOME_KEYS)


def read_item(item: Mapping[str, Any]) -> tuple[str, Any, Any]:
    """Return the name, arguments and id of a call, whatever its type.

    The arguments are an object, or the text that the model wrote.

    Args:
        item: One item of a Responses `output`, as a dict.
    """
    args = _arguments_of(item)
    if isinstance(args, dict):  # the client fills in every absent field as None
        args = {key: value for key, value in args.items() if value is not None}
    name = item.get("name") or item["type"].removesuffix("_call")
    return str(name), args, item.get("call_id") or item.get("id")


def _arguments_of(item: Mapping[str, Any]) -> Any:
    if item.get("arguments") is not None:
        return item["arguments"]
    for key in ("action", "operation"):
        if isinstance(item.get(key), dict):
            return item[key]
    return {key: value for key, value in item.items() if key not in _NOT_ARGUMENTS}


def openai_provider_tools(schema: Mapping[str, Any]) -> list[str]:
    """Return the names of the tools that this entry of `tools=` lets the provider run.

    Args:
        schema: One item of a request's `tools`.
    """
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


def builtin_request(item: Any) -> ToolRequest:
    name, arguments, call_id = read_item(json.loads(to_json(item)))
    # An approved MCP call has an id of its own, but only the request's id pairs the two.
    return ToolRequest(name, arguments, get_field(item, "approval_request_id") or call_id)


def read_provider_call(call: CallItem, request: ToolRequest) -> ProviderCall:
    item, item_type = call.item, type_of(call.item)
    found = ProviderCall(request)
    if call.output is not None:
        _read_output(found, call.output)
    else:
        result = get_field(item, WITH_RESULT.get(item_type, "output"))
        found.result = NOT_GIVEN if result is None else result
        found.status = "completed" if _has_ended(item, result) else None
        found.key = None if item_type in WITH_RESULT else _key(item)
    _read_failure(found, item)
    return found


def read_lone_output(output: Any) -> ProviderCall:
    """Read an output whose call is in an earlier reply, such as a program's that waited."""
    found = ProviderCall(None, _key(output), kind=type_of(output))
    _read_output(found, output)
    return found


def _key(item: Any) -> tuple[str, str]:
    """Return what a call and its output share."""
    return kind_of(item), str(get_field(item, "call_id") or "")


def _has_ended(item: Any, result: Any) -> bool:
    item_type = type_of(item)
    if item_type == "shell_call":
        return False  # its status is about writing the commands, and says nothing of their exit
    if get_field(item, "status"):
        return bool(get_field(item, "status") == "completed")
    return result is not None or (item_type in WITH_RESULT and item_type != "mcp_call")


def _read_output(found: ProviderCall, output: Any) -> None:
    results = [get_field(output, name) for name in _OUTPUT_RESULT_FIELDS]
    found.result = next((each for each in results if each is not None), NOT_GIVEN)
    if get_field(output, "status") in (None, "", "completed"):
        found.status = "completed"
    _read_failure(found, output)
    if type_of(output) == "shell_call_output" and found.result is not NOT_GIVEN:
        found.result = json.loads(to_json(found.result))
        found.error = found.error or command_error(found.result)


def _read_failure(found: ProviderCall, item: Any) -> None:
    found.error = found.error or get_field(item, "error")
    if get_field(item, "status") in ("failed", "error"):
        found.status = "failed"


def command_error(outputs: Any) -> str | None:
    """Return why a shell's commands failed. Its output is "completed" even if one has.

    Args:
        outputs: The `output` of a `shell_call_output` item.
    """
    if not isinstance(outputs, list):
        return None
    for output in outputs:
        if not isinstance(output, Mapping) or not isinstance(output.get("outcome"), Mapping):
            continue
        outcome = output["outcome"]
        if outcome.get("type") == "timeout":
            return "A command timed out"
        if outcome.get("exit_code"):
            return f"A command exited with code {outcome['exit_code']}"
    return None

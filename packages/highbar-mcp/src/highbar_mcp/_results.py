"""Between a tool's value and the result that MCP sends for it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from mcp.types import CallToolResult, InputRequiredResult, TextContent

from highbar.adapter import structured, to_json


class Outcome(NamedTuple):
    result: Any = None
    error: Any = None
    interrupted: bool = False


def read_result(reply: Any) -> Outcome:
    """Read a result as the SDK's model, as fastmcp's, or as it is on the wire."""
    if isinstance(reply, Mapping):
        if reply.get("resultType") == "input_required":
            return Outcome(interrupted=True)
        if "content" not in reply:
            return Outcome(result=reply)
        reply = CallToolResult.model_validate(reply)
    if isinstance(reply, InputRequiredResult) or "input_required" in getattr(reply, "__dict__", ()):
        return Outcome(interrupted=True)
    if not hasattr(reply, "content"):  # an extension's result, such as a task
        return Outcome(result=reply)
    content = _read_content(reply.content)
    if reply.is_error:
        return Outcome(error=content or reply.structured_content or True)
    value = reply.structured_content
    if value is None:
        return Outcome(result=content)
    # Servers wrap a value that is no object in {"result": …}, but leave it bare in the text.
    if isinstance(value, dict) and value.keys() == {"result"} and value != content:
        return Outcome(result=structured(value["result"]))
    return Outcome(result=value)


def _read_content(blocks: list[Any]) -> Any:
    parts = []
    for block in blocks:
        if isinstance(block, TextContent):
            parts.append(structured(block.text))
        else:
            parts.append(block.model_dump(mode="json", by_alias=True, exclude_none=True))
    if len(parts) == 1:
        return parts[0]
    return parts or None


def make_result(value: Any, output_schema: Mapping[str, Any]) -> CallToolResult:
    """Return what a server would send if its tool returned this value."""
    if isinstance(value, CallToolResult):
        return value
    text = to_json(value)
    data = json.loads(text)
    result = CallToolResult(content=[])
    if value is not None:
        result.content.append(TextContent(text=value if isinstance(value, str) else text))
    is_wrapped = output_schema.get("x-fastmcp-wrap-result") or (
        list(output_schema.get("properties", ())) == ["result"]
        and not (isinstance(data, dict) and "result" in data)
    )
    if is_wrapped:
        result.structured_content = {"result": data}
    elif isinstance(data, dict):
        result.structured_content = data
    return result


def make_failure(error: Exception) -> CallToolResult:
    """Return what a server would send if its tool raised this."""
    return CallToolResult(content=[TextContent(text=str(error))], is_error=True)

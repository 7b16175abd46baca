"""Converting between a tool's return value and the result that MCP sends for it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from mcp.types import CallToolResult, InputRequiredResult, TextContent

from highbar.adapter import Outcome
from highbar.providers import read_mcp_result, to_json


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
    if not hasattr(reply, "content"):  # an extension's result
        return Outcome(result=reply)
    blocks = [b.model_dump(mode="json", by_alias=True, exclude_none=True) for b in reply.content]
    return read_mcp_result(blocks, reply.structured_content, reply.is_error)


def read_return_value(value: Any) -> Any:
    """Read what a server's function returned, which may be a whole result."""
    is_result = isinstance(value, (CallToolResult, InputRequiredResult))
    return read_result(value) if is_result or hasattr(value, "to_mcp_result") else value


def task_id_in(reply: Any) -> str | None:
    """Return the id of the task that a server has answered with, if it has."""
    if type(reply) is CallToolResult:
        return None
    fields = reply if isinstance(reply, Mapping) else getattr(reply, "__dict__", {})
    if "task" in (fields.get("resultType"), fields.get("result_type")):
        return str(fields.get("taskId") or fields.get("task_id"))
    return None


def read_task(reply: Any) -> Outcome | None:
    """Return how a task ended, from a reply to `tasks/get`, or None if it has not."""
    task = reply if isinstance(reply, Mapping) else reply.model_dump(by_alias=True)
    if task.get("status") == "completed":
        return read_result(task.get("result") or {})
    if task.get("status") in ("failed", "cancelled"):
        return Outcome(error=task.get("error") or f"The task is {task['status']}")
    return None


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
    elif isinstance(data, dict) or output_schema:
        result.structured_content = data
    return result


def make_failure(error: Exception | str) -> CallToolResult:
    """Return what a server would send if its tool raised this."""
    return CallToolResult(content=[TextContent(text=str(error))], is_error=True)


def for_fastmcp(result: CallToolResult) -> Any:
    from fastmcp.tools import ToolResult  # fastmcp is optional

    return ToolResult.from_mcp_result(result)

"""What a tool's return value means."""

from __future__ import annotations

from typing import Any

from highbar.adapter import Outcome
from highbar.providers import structured, to_json


def is_mcp(tool: object) -> bool:
    return hasattr(tool, "raw_mcp_tool")  # its class cannot be imported without the `mcp` extra


def read_result(tool: object, context: Any, result: Any) -> Outcome:
    actions = context.actions if context else None
    if actions and any(
        context.function_call_id in waiting
        for waiting in (actions.requested_tool_confirmations, actions.requested_auth_configs)
    ):
        return Outcome(interrupted=True)
    if not isinstance(result, dict):
        return Outcome(result)
    if is_mcp(tool) and "content" in result:
        return _read_mcp_result(result)
    status = result.get("status")
    if result.get("error") or (isinstance(status, str) and status.lower() == "error"):
        return Outcome(result, result.get("error") or result.get("error_message") or result)
    return Outcome(result)


def _read_mcp_result(result: dict[str, Any]) -> Outcome:
    parts = [structured(b["text"]) if b["type"] == "text" else b for b in result["content"]]
    content = parts[0] if len(parts) == 1 else parts or None
    value = result.get("structuredContent")
    if result.get("isError"):
        return Outcome(error=content or value or True)
    # Servers wrap a value that is no object in {"result": …}, but leave it bare in the text.
    if isinstance(value, dict) and value.keys() == {"result"} and value != content:
        return Outcome(value["result"])
    return Outcome(content if value is None else value)


def as_mcp_result(value: Any) -> dict[str, Any]:
    text = value if isinstance(value, str) else to_json(value)
    return {"content": [{"type": "text", "text": text}], "isError": False}

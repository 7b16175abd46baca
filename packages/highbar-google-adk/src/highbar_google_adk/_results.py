"""What a tool's return value means."""

from __future__ import annotations

from typing import Any

from highbar.adapter import Outcome
from highbar.providers import read_mcp_result, to_json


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
        return read_mcp_result(
            result["content"], result.get("structuredContent"), result.get("isError")
        )
    status = result.get("status")
    if result.get("error") or (isinstance(status, str) and status.lower() == "error"):
        return Outcome(result, result.get("error") or result.get("error_message") or result)
    return Outcome(result)


def as_mcp_result(value: Any) -> dict[str, Any]:
    text = value if isinstance(value, str) else to_json(value)
    return {"content": [{"type": "text", "text": text}], "isError": False}

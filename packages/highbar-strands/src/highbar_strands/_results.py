"""Between a tool's value and Strands' `ToolResult`."""

from __future__ import annotations

from typing import Any

from strands.types.events import ToolResultEvent

from highbar.adapter import Outcome, refusal_reply
from highbar.providers import read_mcp_result, to_json


def is_last(event: object) -> bool:
    return isinstance(event, ToolResultEvent) or _is_an_interrupt(event)


def read_result(value: Any) -> Any:
    """Read a tool's last event, or what a function or a stub returned."""
    if _is_an_interrupt(value):
        return Outcome(interrupted=True)
    if isinstance(value, ToolResultEvent):
        if value.exception is not None:
            return Outcome(error=value.exception)
        value = value.tool_result
        if not isinstance(value, dict):
            return value
    elif not _is_a_result(value):
        return value
    is_error = value.get("status") == "error"
    return read_mcp_result(value.get("content"), value.get("structuredContent"), is_error)


def as_event(tool_use: Any, value: Any) -> ToolResultEvent:
    """Return what would end a tool's events, had it returned this value."""
    if not _is_a_result(value):
        text = value if isinstance(value, str) else to_json(value)
        value = {"status": "success", "content": [{"text": text}]}
    return ToolResultEvent(value | {"toolUseId": tool_use["toolUseId"]})


def failure(tool_use: Any, text: str, error: Exception | None = None) -> ToolResultEvent:
    return ToolResultEvent(
        {"toolUseId": tool_use["toolUseId"], "status": "error", "content": [{"text": text}]}, error
    )


def refusal(tool_use: Any, error: object) -> ToolResultEvent | None:
    """Like a call that a hook cancels, it has no exception for a hook to raise or to retry."""
    reply = refusal_reply(error)
    return None if reply is None else failure(tool_use, reply)


def _is_an_interrupt(event: object) -> bool:
    return isinstance(event, dict) and "tool_interrupt_event" in event


def _is_a_result(value: Any) -> bool:
    is_shaped = isinstance(value, dict) and "content" in value
    return is_shaped and value.get("status") in ("success", "error")

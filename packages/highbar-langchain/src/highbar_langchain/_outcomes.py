"""How a tool run ended, from what LangChain reports."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from langchain_core.messages import ToolMessage, convert_to_messages
from langchain_core.messages.tool import ToolOutputMixin
from pydantic import ValidationError

from highbar.adapter import structured


def of_output(output: Any, call_id: str | None) -> dict[str, Any]:
    """Return the keywords for `Call.end`."""
    replies = [reply for reply in _messages(output) if call_id in (None, reply.tool_call_id)]
    message = output if isinstance(output, ToolMessage) else replies[-1] if replies else None
    if message is None:
        return {"result": structured(output)}
    content = structured(message.content)
    if message.status == "error":
        return {"error": content or True}
    if message.artifact is not None:
        return {"result": {"content": content, "artifact": message.artifact}}
    return {"result": content}


def of_error(error: BaseException) -> dict[str, Any]:
    if not isinstance(error, ValidationError):
        return {"error": error}
    # Its own text quotes the whole input, with whatever was injected into that.
    problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
    return {"error": f"ValidationError: {'; '.join(problems)}"}


def _messages(output: Any, in_update: bool = False) -> Iterator[ToolMessage]:
    """Find the tool messages in a `Command`, or in a list of commands and messages."""
    for part in output if type(output) is list else [output]:
        if isinstance(part, ToolMessage):
            yield part
        elif isinstance(part, dict) and "tool_call_id" in part and in_update:
            yield from (m for m in convert_to_messages([part]) if isinstance(m, ToolMessage))
        elif isinstance(part, ToolOutputMixin):
            update = getattr(part, "update", None)
            for value in update.values() if isinstance(update, dict) else [update]:
                yield from _messages(value, in_update=True)

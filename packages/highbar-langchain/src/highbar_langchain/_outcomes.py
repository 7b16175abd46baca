"""How a tool run ended, from what LangChain reports."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from langchain_core.messages import ToolMessage, convert_to_messages
from langchain_core.messages.tool import ToolOutputMixin
from pydantic import ValidationError

from highbar.adapter import Outcome
from highbar.providers import structured

# What a text block may hold beside its text. A dict with any other key is the tool's own data.
_TEXT_BLOCK_KEYS = {"type", "text", "id", "index", "annotations", "extras", "cache_control"}


def read_output(output: Any, call_id: str | None, has_artifact: bool = False) -> Outcome:
    """Unwrap what a tool returned. LangChain reports a handled error as output too."""
    if has_artifact and isinstance(output, tuple) and len(output) == 2:
        output, artifact = output
        if artifact is not None:
            return Outcome({"content": _parsed(output), "artifact": artifact})
    reply = _find_reply(output, call_id)
    if reply is None:
        return Outcome(result=_parsed(output))
    content = _parsed(reply.content)
    if reply.status == "error":
        return Outcome(error=content or True)  # an empty error would mean success
    if reply.artifact is not None:
        return Outcome(result={"content": content, "artifact": reply.artifact})
    return Outcome(result=content)


def _parsed(content: Any) -> Any:
    """Return JSON text as structure, also where it is in text blocks, as MCP tools return it."""
    if type(content) is not list:
        return structured(content)
    parts = [_parsed_block(block) for block in content]
    if len(parts) == 1 and parts[0] is not content[0]:
        return parts[0]
    return parts


def _parsed_block(block: Any) -> Any:
    """Return the JSON in a text block, or else the block itself."""
    if type(block) is not dict or not block.keys() <= _TEXT_BLOCK_KEYS:
        return block
    if block.get("type") != "text":
        return block
    value = structured(block.get("text"))
    if value is block.get("text"):
        return block
    return value


def error_to_record(error: BaseException) -> BaseException | str:
    if not isinstance(error, ValidationError):
        return error
    # Pydantic's message quotes the whole input, including injected values that may be secret.
    problems = []
    for problem in error.errors():
        location = ".".join(str(part) for part in problem["loc"])
        problems.append(f"{location}: {problem['msg']}")
    return "ValidationError: " + "; ".join(problems)


def _find_reply(output: Any, call_id: str | None) -> ToolMessage | None:
    """Return the last message that answers this call. A `Command` may hold earlier replies too."""
    if isinstance(output, ToolMessage):
        return output
    reply = None
    for message in _tool_messages(output):
        if call_id is None or message.tool_call_id == call_id:
            reply = message
    return reply


def _tool_messages(output: Any, *, in_update: bool = False) -> Iterator[ToolMessage]:
    """Find the tool messages in a `Command`, or in a list of commands and messages."""
    parts = output if type(output) is list else [output]
    for part in parts:
        if isinstance(part, ToolMessage):
            yield part
        elif in_update and isinstance(part, dict) and "tool_call_id" in part:
            # In a state update, a dict may stand for a message. Anywhere else it is plain data.
            for message in convert_to_messages([part]):
                if isinstance(message, ToolMessage):
                    yield message
        elif isinstance(part, ToolOutputMixin):  # a `Command`, without importing LangGraph
            update = getattr(part, "update", None)
            if isinstance(update, dict):
                for value in update.values():
                    yield from _tool_messages(value, in_update=True)
            else:
                yield from _tool_messages(update, in_update=True)

"""What the content blocks of an MCP result mean."""

from __future__ import annotations

from typing import Any

from .._encoding.json_text import structured
from .spec import Outcome


def read_mcp_result(content: Any, structured_content: Any = None, is_error: Any = False) -> Outcome:
    """Return what a tool gave, from the parts of its result. One block stands for its value.

    Args:
        content: Its blocks as dicts, in MCP's form or in Bedrock's, which has no `type`.
        structured_content: Its `structuredContent`, which wins over the blocks.
        is_error: Whether it reports a failure.
    """
    if isinstance(content, list) and all(isinstance(block, dict) for block in content):
        parts = [structured(b["text"]) if "text" in b else b.get("json", b) for b in content]
        content = parts[0] if len(parts) == 1 else parts or None
    value = structured_content
    if is_error:
        return Outcome(error=content or value or True)
    # Servers wrap a value that is no object in {"result": …}, but leave it bare in the text.
    if isinstance(value, dict) and value.keys() == {"result"} and value != content:
        return Outcome(structured(value["result"]))
    return Outcome(content if value is None else value)

"""A `tool_use` block, and the `tool_result` block that answers it."""

from __future__ import annotations

import json
from typing import Any

from .._dispatch.request import ToolRequest
from .fields import get_field

# The types of block that a tool may return, each with a field that it needs.
_CONTENT_FIELDS = {
    "browser_state": "tabs",
    "document": "source",
    "image": "source",
    "search_result": "content",
    "text": "text",
    "tool_reference": "tool_name",
}


class ToolUse(ToolRequest):
    """A `tool_use` block of the Messages API, whose `reply` is a `tool_result` block.

    Args:
        block: The client's object, or a dict.
    """

    def __init__(self, block: Any) -> None:
        super().__init__(
            str(get_field(block, "name") or ""),
            get_field(block, "input"),
            get_field(block, "id"),
            namespace=get_field(block, "toolset_name"),
        )

    def reply(self, result: object, failed: bool = False) -> dict[str, Any]:
        """Return the block that gives this result to the model.

        Args:
            result: What the tool returned, or why it was not run.
            failed: Whether that is an error.
        """
        content = super().reply(result)
        if isinstance(result, (list, tuple)) and result and all(map(_is_content, result)):
            content = json.loads(content)
        block = {"type": "tool_result", "tool_use_id": self.call_id, "content": content}
        if self.namespace is not None:
            block["toolset_name"] = self.namespace
        if failed:
            block["is_error"] = True
            block["content"] = content or "The tool failed"  # the API refuses an empty error
        return block


def _is_content(value: object) -> bool:
    if not isinstance(value, dict):
        return False
    needed = _CONTENT_FIELDS.get(str(value.get("type")))
    return needed is not None and needed in value

"""A `tool_use` block, and the `tool_result` block that answers it."""

from __future__ import annotations

import json
from typing import Any

from highbar.providers import ToolRequest

from ._messages import field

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
    def __init__(self, block: Any) -> None:
        super().__init__(
            str(field(block, "name") or ""),
            field(block, "input"),
            field(block, "id"),
            namespace=field(block, "toolset_name"),
        )

    def reply(self, result: object, failed: bool = False) -> dict[str, Any]:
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

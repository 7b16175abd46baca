"""The calls that the provider runs. A result may come in a later message than its call."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from highbar import Highbar
from highbar.providers import ProviderItems, structured

from ._messages import field

_CALLS = {"server_tool_use", "mcp_tool_use"}
_RESULTS = {
    *("advisor_tool_result", "mcp_tool_result", "tool_search_tool_result"),
    *("web_fetch_tool_result", "web_search_tool_result", "code_execution_tool_result"),
    *("bash_code_execution_tool_result", "text_editor_code_execution_tool_result"),
}
_NOT_RUN_BY_PROVIDER = {
    *("text", "thinking", "redacted_thinking", "tool_use"),
    *("compaction", "container_upload", "fallback"),
}


class ProviderCalls:
    def __init__(self, hb: Highbar) -> None:
        self._hb = hb
        self._items = ProviderItems(hb)

    def record(self, blocks: Iterable[Any]) -> None:
        """Begin and end the calls in these blocks."""
        for block in blocks:
            kind = field(block, "type")
            if kind in _CALLS:
                self._begin(block)
            elif kind in _RESULTS:
                self._end(block)
            elif kind == "mcp_tool_listing":
                self._hb.declare(*[field(tool, "name") for tool in field(block, "tools")])
            elif kind not in _NOT_RUN_BY_PROVIDER:
                self._hb.record_gap(
                    f"a reply has a block of the unknown type {kind!r}, which may be a tool's "
                    "run. Upgrade highbar-anthropic"
                )

    def mark_unfinished(self, blocks: Iterable[Any]) -> None:
        """Record the calls to which their own message gave no result. A later one may end them."""
        for block in blocks:
            self._items.end(field(block, "id"), status=None)

    def _begin(self, block: Any) -> None:
        args, raw_args = structured(field(block, "input")), None
        if args in (None, {}) and type(block).__name__ == "ParsedTextBlock":
            # Outside `client.beta`, a stream takes an MCP call for text and drops its arguments.
            args, raw_args = None, ""
        self._items.begin(
            field(block, "name"),
            args,
            raw_args=raw_args,
            call_id=field(block, "id"),
            namespace=field(block, "server_name"),
        )

    def _end(self, block: Any) -> None:
        if hasattr(block, "to_dict"):
            block = block.to_dict(warnings=False)
        content = field(block, "content")
        result = read_content(content)
        outcome = {"result": result}
        if field(block, "is_error") or str(field(content, "type")).endswith("_error"):
            outcome = {"status": "failed", "error": result}
        elif field(content, "return_code"):
            outcome["error"] = f"The code exited with {field(content, 'return_code')}"
        if not self._items.end(field(block, "tool_use_id"), **outcome):
            self._hb.record_gap(
                f"a reply has a {field(block, 'type')!r} block without its call, so a tool's run "
                "is not recorded. Let one dispatcher or runner see every message"
            )


def read_content(content: Any) -> Any:
    """Return a tool's result as it is recorded: a lone text block as text, JSON as structure."""
    if isinstance(content, list) and len(content) == 1:
        block = content[0]
        if isinstance(block, dict) and block.get("type") == "text" and "text" in block:
            return structured(block["text"])
    return structured(content)

"""The calls that the provider runs. A result may come in a later message than its call."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from typing import Any

from highbar import Call, Highbar
from highbar.adapter import structured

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
_MAX_AWAITED_RESULTS = 1000


class ProviderCalls:
    def __init__(self, hb: Highbar) -> None:
        self._hb = hb
        self._lock = threading.Lock()
        #: The latest calls that have no result yet, by id.
        self._awaited: dict[str, Call] = {}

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
            call = self._awaited.get(field(block, "id"))
            if call is not None:
                call.abandon()

    def _begin(self, block: Any) -> None:
        args, raw_args = structured(field(block, "input")), None
        if isinstance(args, (str, list)):
            args, raw_args = None, args
        elif not args and type(block).__name__ == "ParsedTextBlock":
            # Outside `client.beta`, a stream takes an MCP call for text and drops its arguments.
            args, raw_args = None, ""
        call = self._hb.start_call(
            field(block, "name"),
            args,
            raw_args=raw_args,
            call_id=field(block, "id"),
            namespace=field(block, "server_name"),
            stub=None,
        )
        with self._lock:
            self._awaited[field(block, "id")] = call
            if len(self._awaited) > _MAX_AWAITED_RESULTS:
                del self._awaited[next(iter(self._awaited))]

    def _end(self, block: Any) -> None:
        with self._lock:
            call = self._awaited.pop(field(block, "tool_use_id"), None)
        if call is None:
            self._hb.record_gap(
                f"a reply has a {field(block, 'type')!r} block without its call, so a tool's run "
                "is not recorded. Let one dispatcher or runner see every message"
            )
            return
        if hasattr(block, "to_dict"):
            block = block.to_dict(warnings=False)
        content = field(block, "content")
        result = read_content(content)
        if field(block, "is_error") or str(field(content, "type")).endswith("_error"):
            call.end(error=result or "The provider reports a failure")
        elif field(content, "return_code"):
            call.end(result, error=f"The code exited with {field(content, 'return_code')}")
        else:
            call.end(result)


def read_content(content: Any) -> Any:
    """Return a tool's result as it is recorded: a lone text block as text, JSON as structure."""
    if isinstance(content, list) and len(content) == 1:
        block = content[0]
        if isinstance(block, dict) and block.get("type") == "text" and "text" in block:
            return structured(block["text"])
    return structured(content)

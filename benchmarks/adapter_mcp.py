"""One MCP tool call through a client's session, whose request is answered at once."""

import functools
from collections.abc import Callable
from typing import Any

from mcp import ClientSession
from mcp.types import CallToolResult, TextContent

import highbar
import highbar_mcp

BARE_CALL_TOOL = ClientSession.call_tool
REPLY = CallToolResult(content=[TextContent(text='{"id": "1042", "status": "paid"}')])


class AnsweredSession(ClientSession):
    def __init__(self) -> None:
        self._validate_tool_results = False
        self._call_tool_adapter: Any = None

    async def send_request(self, *args: Any, **options: Any) -> Any:
        return REPLY


def set_up(hb: highbar.Highbar | None) -> Callable[[], object]:
    call_tool = BARE_CALL_TOOL
    if hb is not None:
        highbar_mcp.instrument(hb)
        call_tool = ClientSession.call_tool
    start = functools.partial(call_tool, AnsweredSession(), "get_order", {"order_id": "1042"})
    return lambda: next(start().__await__(), None)  # nothing in it waits


def tear_down() -> None:
    highbar_mcp.uninstrument()

"""`Middleware`: recording the tool calls that a server is asked for."""

from __future__ import annotations

import gc
from collections.abc import Awaitable, Callable, Mapping
from contextlib import nullcontext
from contextvars import ContextVar
from typing import Any, NamedTuple

from mcp.server import MCPServer
from mcp.types import CallToolResult

from highbar import Call, Highbar
from highbar.adapter import Interceptor, guard

from . import _functions
from ._calls import IN_PROCESS, META_KEY, Tasks, record_call, setting
from ._results import for_fastmcp
from ._tools import Tools

CallNext = Callable[[Any], Awaitable[Any]]

#: The link of the request that is being served. fastmcp runs its middleware again, with the same
#: request, when one tool calls another.
_link_in_use: ContextVar[object] = ContextVar("highbar_mcp.link", default=None)


class _Request(NamedTuple):
    name: Any
    arguments: Any
    link: Mapping[str, Any] | None


class Middleware:
    """Records a server's tool calls. `MCPServer` and `FastMCP` both take it in `middleware=`.

        server = MCPServer("shop", middleware=[highbar_mcp.Middleware(hb)])

    Args:
        hb: What records the calls.
    """

    def __init__(self, hb: Highbar) -> None:
        self._interceptor = Interceptor(hb)
        self._hb = hb
        self._tools = Tools(remote=False)
        self._tasks = Tasks()
        self._servers: list[MCPServer] | None = None
        _functions.MIDDLEWARES.add(self)
        _functions.INTEGRATION.instrument(hb)

    async def __call__(self, context: Any, call_next: CallNext) -> Any:
        if context.method == "tools/call":
            return await self._call_tool(context, call_next)
        reply = await call_next(context)
        if context.method == "tools/list":
            with guard("declare an MCP server's tools"):
                self._interceptor.declare(*self._tools.add(_tools_in(reply)))
        elif context.method == "tasks/get":
            self._tasks.note((getattr(context, "params", None) or {}).get("taskId"), reply)
        return reply

    async def _call_tool(self, context: Any, call_next: CallNext) -> Any:
        request = None
        with guard("read an MCP request", on_failure=self._hb.record_gap):
            request = _read_request(context)
        if request is None:
            return await call_next(context)
        name, arguments, link = request
        interceptor, spec = self._interceptor, self._tools.find(name)
        if _is_fastmcp(context):
            _functions.patch_fastmcp()
        in_process = IN_PROCESS.get()
        if interceptor.steps_in(spec) and in_process != name:
            with guard("look for an MCP server's tool"):
                in_process = name if await self._has_function(context, name) else None

        async def proceed(call: Call) -> Any:
            with setting(_link_in_use, request.link), setting(_functions.SERVING, interceptor):
                return await call_next(context)

        def as_reply(result: CallToolResult) -> Any:
            return for_fastmcp(result) if _is_fastmcp(context) else result

        if link == _link_in_use.get():
            link = None
        # A client's link begins a turn. Without a link, begin one here, so that the server can tag
        # it with the key that `hb.enforce` groups calls by.
        needs_turn = interceptor.is_enforcing and not link and not interceptor.is_in_a_turn
        with self._hb.turn() if needs_turn else nullcontext(), setting(IN_PROCESS, in_process):
            return await record_call(
                interceptor, spec, arguments, proceed, self._tasks, link=link, as_reply=as_reply
            )

    async def _has_function(self, context: Any, name: str) -> bool:
        """Whether the call will reach `_functions.run`. A background task does not."""
        if _is_fastmcp(context):
            tool = await context.fastmcp_context.fastmcp.get_tool(name)
            mode = getattr(getattr(tool, "task_config", None), "mode", "forbidden")
            is_plain = type(tool).__name__ == "FunctionTool" and mode == "forbidden"
            return is_plain and _functions.INTEGRATION.is_whole
        if self._servers is None:  # a middleware is not told which server it is in
            servers = [each for each in gc.get_objects() if type(each) is MCPServer]
            self._servers = [each for each in servers if id(self) in map(id, each.middleware)]
        found = [_functions.has_function(server, name) for server in self._servers]
        return bool(found) and all(found)


def _is_fastmcp(context: Any) -> bool:
    return hasattr(context, "fastmcp_context")


def _read_request(context: Any) -> _Request | None:
    """Return None for a request that names no tool, which the server will refuse."""
    if _is_fastmcp(context):
        params = dict(context.message)
        context = getattr(context.fastmcp_context, "request_context", None)
    else:
        params = dict(context.params or {})
    if not isinstance(params.get("name"), str):
        return None
    link = (getattr(context, "meta", None) or {}).get(META_KEY)
    if not isinstance(link, Mapping):
        link = None
    return _Request(params["name"], params.get("arguments"), link)


def _tools_in(listing: Any) -> Any:
    if isinstance(listing, Mapping):
        return listing["tools"]
    return getattr(listing, "tools", listing)  # fastmcp gives a list


def is_served_by_another(server: Any, hb: Highbar) -> bool:
    """Whether the server has a `Middleware` that records with a `Highbar` other than `hb`."""
    return any(isinstance(each, Middleware) and each._hb is not hb for each in server.middleware)

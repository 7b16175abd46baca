"""Reaching the function of a server's tool, which has the validated values and the real error."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

from highbar.adapter import Integration, Interceptor, ToolSpec, guard

from ._calls import IN_PROCESS, setting
from ._results import read_return_value

#: While a call is being served: what is to record its function.
SERVING: ContextVar[Interceptor | None] = ContextVar("highbar_mcp.serving", default=None)

FASTMCP_RUN = "fastmcp.tools.function_tool:FunctionTool.run"


async def run(
    _: Interceptor, original: Callable[..., Any], tool: Any, /, *args: Any, **kwargs: Any
) -> Any:
    """Do as the `run` of an `MCPServer`'s or a `FastMCP`'s tool does."""
    interceptor = SERVING.get()
    if interceptor is None or not interceptor.active:
        return await original(tool, *args, **kwargs)
    with guard("follow an MCP tool's function", on_failure=interceptor.hb.record_gap):
        function = _traced(interceptor, describe(interceptor, tool), _Identical(tool.fn))
        tool = copy.copy(tool)
        vars(tool)["fn"] = function
    with setting(SERVING, None), setting(IN_PROCESS, None):
        return await original(tool, *args, **kwargs)


def describe(interceptor: Interceptor, tool: Any) -> ToolSpec:
    def make() -> ToolSpec:
        # The server fills in what the client is not shown, such as a `Depends`.
        listed = tool.parameters.get("properties", {})
        injected = [
            name
            for name, each in inspect.signature(tool.fn).parameters.items()
            if name not in listed and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        ]
        return ToolSpec.from_function(
            tool.fn, tool.name, injected=injected, read_result=read_return_value
        )

    return interceptor.describe(tool, make, key=(tool.name, id(tool.fn)))


class _Identical:
    """Lets any callable be a key."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __hash__(self) -> int:
        return id(self.function)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identical) and other.function is self.function


@lru_cache(maxsize=1_000)
def _traced(interceptor: Interceptor, spec: ToolSpec, key: _Identical) -> Callable[..., Any]:
    """fastmcp builds a validator for each function that it has not seen before."""
    return interceptor.wrap(spec, key.function)


#: It does nothing outside a call that `Middleware` or `instrument` sees, so it is never undone.
INTEGRATION = Integration("highbar-mcp", {"mcp.server.mcpserver.tools.base:Tool.run": run})

"""Reaching the function of a server's tool, which has the validated values and the real error.

While `Middleware`, or the client of an in-process server, handles a call, it sets `SERVING`. The
patched `run` of the server's tool then goes through that interceptor. If the function is sure to be
reached, `IN_PROCESS` is set too, and stubs and rules are applied here and no earlier.
"""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from functools import lru_cache, partial
from typing import Any
from weakref import WeakSet

from mcp.server import MCPServer

from highbar.adapter import Integration, Interceptor, ToolSpec, guard, refusal_reply

from ._calls import IN_PROCESS, setting
from ._results import for_fastmcp, make_failure, read_return_value

SERVING: ContextVar[Interceptor | None] = ContextVar("highbar_mcp.serving", default=None)


def has_function(server: Any, name: Any) -> bool:
    """Whether this is an `MCPServer` that runs a tool of this name by `run`."""
    if type(server) is MCPServer and INTEGRATION.is_whole:
        with guard("look for an MCP server's tool"):
            return server._tool_manager.get_tool(name) is not None
    return False


def patch_fastmcp() -> None:
    INTEGRATION.patch("fastmcp.tools.function_tool:FunctionTool.run", run)
    INTEGRATION.patch("fastmcp.tools.tool_transform:TransformedTool.run", _run_transformed)


async def _run_transformed(
    _: Interceptor, original: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    """Skip a transformed tool's function: its arguments differ, and may be hidden credentials."""
    with setting(SERVING, None):
        return await original(*args, **kwargs)


async def run(
    _: Interceptor, original: Callable[..., Any], tool: Any, /, *args: Any, **kwargs: Any
) -> Any:
    """Do as the `run` of an `MCPServer`'s or a `FastMCP`'s tool does."""
    interceptor = SERVING.get()
    if interceptor is None or not interceptor.active:
        return await original(tool, *args, **kwargs)
    with guard("follow an MCP tool's function", on_failure=interceptor.hb.record_gap):
        spec = describe(interceptor, tool)
        interceptor.current_call.also_named(spec.name)  # a mounted server's tool has a prefix
        tool = _with_traced_function(interceptor, spec, tool)
    with setting(SERVING, None), setting(IN_PROCESS, None):
        try:
            return await original(tool, *args, **kwargs)
        except Exception as error:  # the server would hide a refusal's text from the client
            reply = refusal_reply(error) or refusal_reply(error.__cause__)
            if reply is None:
                raise
    return make_failure(reply) if hasattr(tool, "fn_metadata") else for_fastmcp(make_failure(reply))


def _with_traced_function(interceptor: Interceptor, spec: ToolSpec, tool: Any) -> Any:
    traced = copy.copy(tool)
    if not hasattr(tool, "fn_metadata"):
        vars(traced)["fn"] = _traced(interceptor, spec, _Identical(tool.fn))
        return traced
    # An `MCPServer` reads the code of `fn`, so that stays as it is.
    name = "call_fn" if hasattr(tool.fn_metadata, "call_fn") else "call_fn_with_arg_validation"
    call_function = getattr(tool.fn_metadata, name)

    def call_traced(function: Any, *args: Any, **kwargs: Any) -> Any:
        return call_function(partial(interceptor.call, spec, function), *args, **kwargs)

    vars(traced)["fn_metadata"] = copy.copy(tool.fn_metadata)
    vars(traced.fn_metadata)[name] = call_traced
    return traced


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
            tool.fn,
            tool.name,
            schema=tool.parameters,
            injected=injected,
            read_result=read_return_value,
        )

    return interceptor.describe(tool, make, key=(tool.name, id(tool.fn)))


class _Identical:
    """Makes any callable a cache key, by identity."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __hash__(self) -> int:
        return id(self.function)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identical) and other.function is self.function


@lru_cache(maxsize=1_000)
def _traced(interceptor: Interceptor, spec: ToolSpec, key: _Identical) -> Callable[..., Any]:
    """Cache each wrapper, since fastmcp builds a validator for every new function."""
    return interceptor.wrap(spec, key.function)


#: The live `Middleware` objects. While there are any, `uninstrument` leaves `INTEGRATION` on.
MIDDLEWARES: WeakSet[object] = WeakSet()
INTEGRATION = Integration("highbar-mcp", {"mcp.server.mcpserver.tools.base:Tool.run": run})

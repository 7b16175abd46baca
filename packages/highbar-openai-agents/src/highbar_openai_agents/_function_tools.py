"""Calls of a `FunctionTool`, which is also what an MCP tool and `Agent.as_tool` become."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from time import monotonic
from types import CellType, FunctionType
from typing import Any

from agents import FunctionTool, agent_tool_state

from highbar import Call
from highbar.adapter import Interceptor, Outcome, ToolSpec, guard, refusal_reply

from ._calls import copy_with, name_timeout, variables_of
from ._tools import describe, has_own_function, is_built_by_sdk

Function = Callable[..., Any]

#: The name of the tool that is running, and its call.
_running: ContextVar[tuple[str, Call] | None] = ContextVar("highbar_function_tool", default=None)


async def invoke(
    interceptor: Interceptor, original: Function, invoker: Any, /, ctx: Any, input: str
) -> Any:
    """Trace a tool that the SDK has built, inside the handler that turns errors into replies."""
    if interceptor.active:
        with guard("follow a tool's call", on_failure=interceptor.hb.record_gap):
            tool, inner = invoker._function_tool, invoker._invoke_tool_impl
            if tool.on_invoke_tool is not invoker:  # the user has put a wrapper around it
                tool = copy_with(tool, on_invoke_tool=invoker)
            traced = functools.partial(_run, interceptor, tool, inner, ctx)
            invoker = copy_with(invoker, _invoke_tool_impl=traced)
    return await original(invoker, ctx, input)


async def invoke_hand_built(
    interceptor: Interceptor,
    original: Function,
    *,
    function_tool: Any,
    context: Any,
    **options: Any,
) -> Any:
    """Trace a tool whose `on_invoke_tool` is the user's own function."""
    with guard("follow a tool's call", on_failure=interceptor.hb.record_gap):
        # The SDK makes this tool up to receive LiteLLM's structured output.
        is_output = function_tool.name == "json_tool_call" and not function_tool._emit_tool_origin
        if interceptor.active and not is_built_by_sdk(function_tool) and not is_output:
            tool, function = function_tool, function_tool.on_invoke_tool

            @functools.wraps(function, updated=())  # its annotations choose the context it gets
            async def traced(ctx: Any, text: str) -> Any:
                return await _run(interceptor, tool, function, context, ctx, text)

            function_tool = copy_with(tool, on_invoke_tool=traced)
    return await original(function_tool=function_tool, context=context, **options)


async def read_mcp_result(
    interceptor: Interceptor, original: Function, *args: Any, **options: Any
) -> Any:
    """Note an MCP server's error flag, which the SDK leaves out of the tool's result."""
    with guard("read an MCP tool's result", on_failure=interceptor.hb.record_gap):
        running, result = _running.get(), options["result"]
        if hasattr(result, "is_error"):
            has_failed = result.is_error
        else:  # mcp 1. Later releases warn about `isError` if fastmcp is loaded
            has_failed = getattr(result, "isError", False)
        if has_failed and running is not None and running[0] == options["tool_display_name"]:
            texts = [block.text for block in result.content if block.type == "text"]
            running[1].error = "\n".join(texts) or "The MCP server reports a failure"
    return await original(*args, **options)


async def _run(
    interceptor: Interceptor,
    tool: FunctionTool,
    function: Function,
    tool_context: Any,
    ctx: Any,
    text: str,
) -> Any:
    """Run `function`, which takes the model's JSON text, as a recorded call.

    For a `@function_tool`, the call is intercepted after the SDK has validated that text.
    """
    spec = validating = None
    with guard("read a tool's parameters", on_failure=interceptor.hb.record_gap):
        spec = describe(interceptor, tool)
        if has_own_function(tool):
            validating = _with_traced_function(interceptor, spec, function)
    spec = spec or ToolSpec.from_schema(tool.name, None)

    def read_agents_result(result: Any) -> Any:
        return Outcome(interrupted=True) if _awaits_approval(tool_context) else result

    started = monotonic()
    call_id = getattr(tool_context, "tool_call_id", None)
    with interceptor.expect(spec, text, call_id=call_id) as call:
        token = _running.set((tool.name, call))
        try:
            if validating is not None:
                return await validating(ctx, text)
            read_result = read_agents_result if getattr(tool, "_is_agent_tool", False) else None
            proceed = functools.partial(function, ctx, text)
            return await interceptor.aintercept(spec, text, proceed, read_result=read_result)
        except BaseException as error:
            if reply := refusal_reply(error):
                # Mark it as an error reply, so that it need not fit the tool's output type.
                with suppress(AttributeError):
                    tool_context._function_tool_default_failure_handled = True
                return reply
            call.end(error=name_timeout(error, started, tool.timeout_seconds))
            raise
        finally:
            with suppress(ValueError):  # a garbage-collected coroutine may close in another context
                _running.reset(token)


def _with_traced_function(interceptor: Interceptor, spec: ToolSpec, closure: Any) -> Function:
    """Return a copy of the SDK's closure, with highbar between its validation and the function."""
    cells = variables_of(closure)
    traced = functools.partial(interceptor.call, spec, cells["the_func"].cell_contents)
    cells["the_func"] = CellType(traced)
    return FunctionType(closure.__code__, closure.__globals__, None, None, tuple(cells.values()))


def _awaits_approval(context: Any) -> bool:
    """Whether this agent has returned only because one of its tools needs approval."""
    if getattr(context, "tool_call", None) is None:
        return False
    scope = agent_tool_state.get_agent_tool_state_scope(context)
    run = agent_tool_state.peek_agent_tool_run_result(context.tool_call, scope_id=scope)
    return bool(getattr(run, "interruptions", None))

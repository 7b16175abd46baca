"""Calls of a `FunctionTool`, which is also what an MCP tool and `Agent.as_tool` become."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from time import monotonic
from typing import Any

from agents import FunctionTool, agent_tool_state

from highbar import Call, Highbar
from highbar.adapter import find_stub, guard, structured

from ._calls import ask_stub, copy_with, name_timeout
from ._tools import Parameters, parameters_of, read_arguments


@dataclass
class _Running:
    tool: FunctionTool
    call: Call
    #: Whether it is a hand-built tool, and has not yet called a tool of the SDK's making.
    may_delegate: bool


_running: ContextVar[_Running | None] = ContextVar("highbar_function_tool", default=None)


async def invoke(
    hb: Highbar, original: Callable[..., Any], invoker: Any, ctx: Any, input: str
) -> Any:
    """Trace a tool that the SDK has built, inside the handler that turns errors into replies."""
    with guard("follow a tool's call", on_failure=hb.record_gap):
        tool, function = invoker._function_tool, invoker._invoke_tool_impl
        outer = _running.get()
        if outer is not None and outer.may_delegate and outer.tool.name == tool.name:
            outer.may_delegate = False
            traced = functools.partial(_run_as_part_of, outer.call, function)
        else:
            traced = functools.partial(_run, hb, tool, function, ctx, False)
        invoker = copy_with(invoker, _invoke_tool_impl=traced)
    return await original(invoker, ctx, input)


async def invoke_hand_built(
    hb: Highbar, original: Callable[..., Any], *, function_tool: Any, context: Any, **options: Any
) -> Any:
    """Trace a tool whose `on_invoke_tool` is the user's own function."""
    with guard("follow a tool's call", on_failure=hb.record_gap):
        function = function_tool.on_invoke_tool
        is_traced = hasattr(type(function), "__agents_bind_function_tool__")
        # The SDK makes this tool up to receive LiteLLM's structured output.
        is_output = function_tool.name == "json_tool_call" and not function_tool._emit_tool_origin
        if not is_traced and not is_output:
            tool = function_tool

            @functools.wraps(function, updated=())  # its annotations choose the context it gets
            async def traced(ctx: Any, text: str) -> Any:
                return await _run(hb, tool, function, context, True, ctx, text)

            function_tool = copy_with(tool, on_invoke_tool=traced)
    return await original(function_tool=function_tool, context=context, **options)


async def read_mcp_result(
    hb: Highbar, original: Callable[..., Any], *args: Any, **options: Any
) -> Any:
    """Note an MCP server's error flag, which the SDK leaves out of the tool's result."""
    with guard("read an MCP tool's result", on_failure=hb.record_gap):
        running, result = _running.get(), options["result"]
        if hasattr(result, "is_error"):
            has_failed = result.is_error
        else:  # mcp 1. With fastmcp loaded, reading this name from a later release warns
            has_failed = getattr(result, "isError", False)
        if has_failed and running is not None and running.tool.name == options["tool_display_name"]:
            texts = [block.text for block in result.content if block.type == "text"]
            running.call.error = "\n".join(texts) or "The MCP server reports a failure"
    return await original(*args, **options)


async def _run(
    hb: Highbar,
    tool: FunctionTool,
    function: Callable[..., Any],
    tool_context: Any,
    is_hand_built: bool,
    ctx: Any,
    text: str,
) -> Any:
    namespace = getattr(tool, "_tool_namespace", None)
    stub = find_stub(tool.name, namespace)
    if stub is None and not hb.active:
        return await function(ctx, text)

    known = Parameters()
    with guard("read a tool's parameters", on_failure=hb.record_gap):
        known = parameters_of(tool)
    sent = read_arguments(text, known.omitted)
    if "args" in sent:
        sent["args"] = known.defaults | sent["args"]
    call_id = getattr(tool_context, "tool_call_id", None)
    call = hb.start_call(
        tool.name, call_id=call_id, namespace=namespace, omit=known.omitted, stub=stub, **sent
    )
    if known.alias is not None:
        call.also_named(known.alias)

    started = monotonic()
    token = _running.set(_Running(tool, call, is_hand_built))
    with call:
        try:
            if stub is None:
                result = await function(ctx, text)
            else:
                args = {k: v for k, v in sent.get("args", {}).items() if k not in known.omitted}
                result = await ask_stub(stub, args)
        except BaseException as error:
            call.end(error=name_timeout(error, started, tool.timeout_seconds))
            raise
        finally:
            with suppress(ValueError):  # a coroutine that is collected is closed in any context
                _running.reset(token)
        with guard("read a tool's result", on_failure=hb.record_gap):
            if _awaits_approval(tool, tool_context):
                call.end(interrupted=True)
            elif call.error is None:
                call.result = _read_result(tool, result)
    return result


async def _run_as_part_of(call: Call, function: Callable[..., Any], ctx: Any, text: str) -> Any:
    """Run a tool whose `on_invoke_tool` the user has wrapped, so that its call has begun."""
    try:
        return await function(ctx, text)
    except Exception as error:
        call.error = error
        raise


def _awaits_approval(tool: FunctionTool, context: Any) -> bool:
    """Whether this is an agent that has returned only because one of its tools needs approval."""
    if not tool._is_agent_tool or getattr(context, "tool_call", None) is None:
        return False
    scope = agent_tool_state.get_agent_tool_state_scope(context)
    run = agent_tool_state.peek_agent_tool_run_result(context.tool_call, scope_id=scope)
    return bool(getattr(run, "interruptions", None))


def _read_result(tool: FunctionTool, result: Any) -> Any:
    is_mcp_block = tool._mcp_tool_binding is not None and isinstance(result, dict)
    if is_mcp_block and result.get("type") == "text":
        return structured(result.get("text"))
    return structured(result)

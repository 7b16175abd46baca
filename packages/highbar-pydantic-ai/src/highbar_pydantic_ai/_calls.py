"""Running a tool or an output function as a recorded call."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic_ai import ApprovalRequired, RunContext, ToolCallPart, ToolReturn
from pydantic_ai.toolsets import ApprovalRequiredToolset

from highbar import Call, Highbar
from highbar.adapter import find_stub, guard

from ._arguments import ToolInfo, describe, describe_function
from ._tools import describe_tool, route


async def call_tool(
    hb: Highbar,
    toolset: Any,
    request: ToolCallPart,
    name: str,
    args: dict[str, Any],
    ctx: RunContext[Any],
    tool: Any,
) -> Any:
    """Do as `toolset.call_tool` does."""
    run = partial(toolset.call_tool, name, args, ctx, tool)
    stub: Any = find_stub(name)
    if stub is None and not hb.active:
        return await run()
    info, recorded, steps = ToolInfo(name), args, []
    with guard("read a tool call", on_failure=hb.record_gap):
        steps = list(route(toolset, tool, name))
        info = describe_tool(tool)
        recorded = info.as_validated(args, request.args)
    if stub is not None and await _needs_approval(steps, ctx, tool, args):
        stub = _pause
    call = _start(hb, info, recorded, request.tool_call_id, stub)
    if steps:
        call.also_named(steps[-1][1])  # what an MCP server calls a tool that was renamed
    return await _run(call, run)


async def call_output_function(
    hb: Highbar, schema: Any, args: dict[str, Any], ctx: RunContext[Any]
) -> Any:
    """Do as `schema.call` does."""
    info, recorded = ToolInfo(schema.function.__name__), args
    with guard("read a call of an output function", on_failure=hb.record_gap):
        info = describe_function(schema.function)
        info = describe(info.name, schema.json_schema, schema)
        recorded = info.as_validated(args)
    # With no id, since the model's request for an output tool is withdrawn.
    call = _start(hb, info, recorded, None, find_stub(info.name))
    return await _run(call, partial(schema.call, args, ctx))


def _start(
    hb: Highbar, info: ToolInfo, args: dict[str, Any], call_id: str | None, stub: Any
) -> Call:
    omit = info.omitted_from(args)
    call = hb.start_call(info.name, args, call_id=call_id, omit=omit, stub=stub)
    if info.function_name is not None:
        call.also_named(info.function_name)
    return call


async def _run(call: Call, function: Callable[[], Awaitable[Any]]) -> Any:
    async def run() -> Any:  # plainly async, so that a stub is awaitable too
        return await function()

    def unwrap(result: object) -> None:
        if isinstance(result, ToolReturn):  # its metadata is the host's own
            call.result = result.return_value

    return await call.run(run, on_result=unwrap)


async def _needs_approval(
    steps: list[tuple[Any, str]], ctx: RunContext[Any], tool: Any, args: dict[str, Any]
) -> bool:
    """Ask the toolsets that a stub stands in for, so that it does not skip an approval."""
    if ctx.tool_call_approved:
        return False
    for toolset, name in steps:
        if isinstance(toolset, ApprovalRequiredToolset):
            definition = replace(tool.tool_def, name=name)
            required = toolset.approval_required_func(ctx, definition, args)
            if inspect.isawaitable(required):
                required = await required
            if required:
                return True
    return False


def _pause(args: object) -> None:
    raise ApprovalRequired

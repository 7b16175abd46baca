"""Running a tool as a recorded call, below the app's hooks and middleware."""

from __future__ import annotations

import asyncio
import copy
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from functools import partial
from typing import Any

from strands.interrupt import InterruptException

from highbar import Call
from highbar.adapter import Interceptor, Outcome, ToolSpec, guard
from highbar.providers import withdraw_request

from ._results import as_event, failure, is_last, read_result, refusal
from ._tools import describe, is_a_function, is_for_output, read_tool

Events = AsyncGenerator[Any, None]


def call_as_function(
    interceptor: Interceptor, original: Callable[..., Any], tool: Any, /, *args: Any, **kwargs: Any
) -> Any:
    """`@tool` leaves a function callable, for the app or another tool."""
    if not interceptor.active or not is_a_function(tool):
        return original(tool, *args, **kwargs)
    return interceptor.call(describe(interceptor, tool), partial(original, tool), *args, **kwargs)


def run_tool(
    interceptor: Interceptor,
    original: Callable[..., Events],
    ctx: Any,
    /,
    *args: Any,
    **kwargs: Any,
) -> Events:
    tool, tool_use = ctx.tool, ctx.tool_use
    if tool is None or not interceptor.active:
        return original(ctx, *args, **kwargs)
    # For `agent.tool.name(...)`, which is in no cycle, Strands makes an id up.
    call_id = tool_use.get("toolUseId") if "event_loop_cycle_id" in ctx.invocation_state else None
    if is_for_output(tool):
        withdraw_request(interceptor.hb, tool.tool_name, call_id)
        return original(ctx, *args, **kwargs)
    spec = describe(interceptor, tool)
    interceptor.declare(spec)
    if is_a_function(tool) and (recording := _recording_copy(interceptor, tool)):
        ctx = copy.copy(ctx)
        ctx.tool = recording
        call = interceptor.expect(spec, tool_use.get("input", {}), call_id=call_id)
        return _run_function(call, tool_use, original(ctx, *args, **kwargs))
    return _run_other(interceptor, spec, tool_use, call_id, original(ctx, *args, **kwargs))


def _recording_copy(interceptor: Interceptor, tool: Any) -> Any:
    with guard("reach a tool's function", on_failure=interceptor.hb.record_gap):
        recording = copy.copy(tool)
        recording._tool_func = interceptor.wrap(read_tool(interceptor, tool), tool._tool_func)
        return recording
    return None


async def _next_inside(call: Call, events: Events) -> Any:
    """Only the tool's own code is inside its call, and not whoever reads its events."""
    with call:
        event = await anext(events, None)
        call.leave_open()
    return event


async def _run_function(call: Call, tool_use: Any, events: Events) -> Events:
    """The function records itself. This adds the model's id, and what validation rejects."""
    async with aclosing(events):
        try:
            while (event := await _next_inside(call, events)) is not None:
                if is_last(event):
                    outcome = read_result(event)
                    event = refusal(tool_use, getattr(event, "exception", None)) or event
                    if isinstance(outcome, Outcome):
                        call.end(error=outcome.error, interrupted=outcome.interrupted)
                yield event
        finally:
            call.end()


async def _run_other(
    interceptor: Interceptor, spec: ToolSpec, tool_use: Any, call_id: str | None, events: Events
) -> Events:
    """`aintercept` cannot yield, so it waits in a task while the tool streams in the app's own."""
    loop = asyncio.get_running_loop()
    admitted, ended = loop.create_future(), loop.create_future()

    def proceed() -> asyncio.Future[Any]:
        admitted.set_result(interceptor.current_call)
        return ended

    sent = tool_use.get("input", {})
    waiting = loop.create_task(interceptor.aintercept(spec, sent, proceed, call_id=call_id))
    async with aclosing(events):
        try:
            await asyncio.wait([admitted, waiting], return_when=asyncio.FIRST_COMPLETED)
            while admitted.done() and not ended.done():
                event = await _next_inside(admitted.result(), events)
                if event is None or is_last(event):
                    ended.set_result(event)
                else:
                    yield event
            answer = await waiting
        except InterruptException:
            raise
        except Exception as error:
            answer = refusal(tool_use, error) or failure(tool_use, f"Error: {error}", error)
        finally:
            waiting.cancel()
        yield answer if is_last(answer) else as_event(tool_use, answer)

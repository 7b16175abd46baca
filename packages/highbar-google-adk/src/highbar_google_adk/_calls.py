"""Running a tool as a recorded call, after the app's callbacks and ADK's confirmation."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

from google.adk.tools.function_tool import FunctionTool

from highbar import Refused
from highbar.adapter import Interceptor, ToolSpec, guard, refusal_reply
from highbar.providers import get_field

from ._model_calls import id_from_model
from ._results import read_result
from ._tools import ANSWER_TOOL, describe, describe_by_schema

Method = Callable[..., Any]


@dataclass
class _Request:
    """A call that is inside a tool's `run_async`."""

    tool: Any
    context: Any
    has_reached_function: bool = False


_request: ContextVar[_Request | None] = ContextVar("highbar_google_adk", default=None)


async def run_tool(
    interceptor: Interceptor, original: Method, tool: Any, /, *args: Any, **kwargs: Any
) -> Any:
    run = partial(original, tool, *args, **kwargs)
    given = dict(zip(("args", "tool_context"), args, strict=False)) | kwargs
    request, outer = _Request(tool, given.get("tool_context")), _request.get()
    is_super_call = outer is not None and outer.tool is tool and outer.context is request.context
    if is_super_call or not interceptor.active or _is_a_marker(tool):
        return await run()
    sent, call_id = given.get("args"), None
    with guard("read a call's id"):
        call_id = _call_id(tool, request.context)
    token = _request.set(request)
    try:
        if not _always_reaches_function(tool):
            # As a layer of its own, it is one call with a tool or function that it hands on to.
            layer, spec = Interceptor(interceptor.hb), describe_by_schema(interceptor, tool)
            return await _intercept(layer, spec, request, sent, run, call_id)
        with interceptor.expect(describe(interceptor, tool), sent, call_id=call_id) as call:
            result = await run()
            if not request.has_reached_function:
                with guard("read a tool's result", on_failure=interceptor.hb.record_gap):
                    outcome = read_result(tool, request.context, result)
                    call.end(outcome.result, outcome.error, outcome.interrupted)
            return result
    finally:
        with suppress(ValueError):  # a coroutine that is collected is closed anywhere
            _request.reset(token)


async def run_function(
    interceptor: Interceptor, original: Method, tool: Any, /, target: Any, args_to_call: Any
) -> Any:
    run = partial(original, tool, target, args_to_call)
    if target is not tool.func:  # it is `require_confirmation`
        return await run()
    return await _reach_function(interceptor, tool, args_to_call, run)


async def run_generator(
    interceptor: Interceptor, original: Method, tool: Any, /, *, args_to_call: Any, **kwargs: Any
) -> Any:
    run = partial(original, tool, args_to_call=args_to_call, **kwargs)
    return await _reach_function(interceptor, tool, args_to_call, run)


async def run_task(
    interceptor: Interceptor, original: Method, agent: Any, /, fc: Any, ctx: Any
) -> Any:
    """A sub-agent in task mode runs here, whatever its tool answers."""
    spec = ToolSpec.from_schema(fc.name, None)
    with guard("read a task's tool", on_failure=interceptor.hb.record_gap):
        tool = next(each for each in agent.tools if get_field(each, "name") == fc.name)
        spec = describe(interceptor, tool)
    run, call_id = partial(original, agent, fc, ctx), id_from_model(fc.id)
    return await _intercept(interceptor, spec, _Request(None, None), fc.args or {}, run, call_id)


def _is_a_marker(tool: Any) -> bool:
    return get_field(tool, "name") == ANSWER_TOOL or type(tool).__name__ == "_TaskAgentTool"


def _always_reaches_function(tool: Any) -> bool:
    """An app's subclass may call the function itself, or do the work with none."""
    owner = next(cls for cls in type(tool).__mro__ if "run_async" in vars(cls))
    return isinstance(tool, FunctionTool) and owner.__module__.startswith("google.adk.")


async def _reach_function(interceptor: Interceptor, tool: Any, args: Any, run: Method) -> Any:
    if not interceptor.active:
        return await run()
    request = _request.get()
    if request is None or request.tool is not tool:
        request = _Request(tool, None)
    request.has_reached_function = True
    return await _intercept(interceptor, describe(interceptor, tool), request, args, run)


async def _intercept(
    interceptor: Interceptor,
    spec: ToolSpec,
    request: _Request,
    args: Any,
    run: Method,
    call_id: str | None = None,
) -> Any:
    read = partial(read_result, request.tool, request.context)
    try:
        return await interceptor.aintercept(spec, args, run, call_id=call_id, read_result=read)
    except Refused as error:
        if reply := refusal_reply(error):
            return {"error": reply}
        raise


def _call_id(tool: Any, context: Any) -> str | None:
    """A workflow makes up an id, and a tool that calls another hands on its own."""
    for event in reversed(context.session.events if context else ()):
        for asked in event.get_function_calls():
            if (asked.id, asked.name) == (context.function_call_id, tool.name):
                return id_from_model(asked.id)
    return None

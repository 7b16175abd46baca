"""One call of a runner's tool, or of a toolset's member."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any

import pydantic
from anthropic.lib.tools import ToolError

from highbar import Call, Refused
from highbar.adapter import Interceptor, ToolSpec, guard, refusal_reply
from highbar.providers import ToolUse, describe_error

from ._tools import describe, describe_member, read_block

Method = Callable[..., Any]


def call_function(interceptor: Interceptor, original: Method, tool: Any, /, input: Any) -> Any:
    """Do as `tool.call` does, with highbar between the client's validation and the function."""
    if interceptor.active:
        with guard("follow a tool's call", on_failure=interceptor.hb.record_gap):
            tool = _with_traced_function(interceptor, tool)
    return original(tool, input)


def _with_traced_function(interceptor: Interceptor, tool: Any) -> Any:
    # Building a validator is slow. It is kept on the tool, so that the two are freed together.
    spec = describe(interceptor, tool)
    made_for, validated = vars(tool).get("_highbar", (None, None))
    if made_for != (interceptor, spec):
        validated = pydantic.validate_call(interceptor.wrap(spec, tool.func))
        vars(tool)["_highbar"] = ((interceptor, spec), validated)
    traced = object.__new__(type(tool))
    vars(traced).update(vars(tool), _func_with_validate=validated)
    return traced


def run_tool(
    interceptor: Interceptor, original: Method, runner: Any, /, tool: Any, tool_use: Any
) -> Any:
    if not interceptor.active:
        return original(runner, tool, tool_use)
    call, traced = _expect(interceptor, tool, tool_use, interceptor.intercept)

    def run(input: object) -> Any:
        with _refusal_as_tool_error():
            return traced(input)

    with call:
        stand_in = SimpleNamespace(name=tool_use.name, call=run)
        return _note_failure(call, original(runner, stand_in, tool_use))


async def arun_tool(
    interceptor: Interceptor, original: Method, runner: Any, /, tool: Any, tool_use: Any
) -> Any:
    if not interceptor.active:
        return await original(runner, tool, tool_use)
    call, traced = _expect(interceptor, tool, tool_use, interceptor.aintercept)

    async def run(input: object) -> Any:
        with _refusal_as_tool_error():
            return await traced(input)

    with call:
        stand_in = SimpleNamespace(name=tool_use.name, call=run)
        return _note_failure(call, await original(runner, stand_in, tool_use))


async def run_in_session(
    interceptor: Interceptor, original: Method, tool: Any, /, input: Any, **options: Any
) -> Any:
    """A managed agent's session is not recorded in full, but enforced rules hold there too."""
    proceed = partial(original, tool, input, **options)
    with _refusal_as_tool_error():
        if _has_function(tool) or not interceptor.is_enforcing:
            return await proceed()
        return await interceptor.aintercept(_describe(interceptor, tool, tool.name), input, proceed)


@contextmanager
def _refusal_as_tool_error() -> Iterator[None]:
    """Raise a refusal as `ToolError`. For other errors the runner logs and sends the `repr`."""
    try:
        yield
    except Refused as error:
        if reply := refusal_reply(error):
            raise ToolError(reply) from error
        raise


def _describe(interceptor: Interceptor, tool: Any, name: str) -> ToolSpec:
    with guard("read a runner's tool", on_failure=interceptor.hb.record_gap):
        return describe(interceptor, tool)
    return ToolSpec.from_schema(name, None)


def _has_function(tool: Any) -> bool:
    """Whether this is one of the client's function tools, which `call_function` intercepts."""
    module = getattr(getattr(tool, "call", None), "__module__", "")
    return module == "anthropic.lib.tools._beta_functions" and hasattr(tool, "_func_with_validate")


def _expect(
    interceptor: Interceptor, tool: Any, tool_use: Any, intercept: Method
) -> tuple[Call, Any]:
    """Return the `Call` to enter around a request, and the function to call with its input."""
    spec = _describe(interceptor, tool, tool_use.name)
    call = interceptor.expect(spec, tool_use.input, call_id=tool_use.id)
    if _has_function(tool):
        return call, tool.call

    def run(input: object) -> Any:
        return intercept(spec, input, partial(tool.call, input))

    return call, run


def _note_failure(call: Call, block: Any) -> Any:
    """Mark the call as failed if the runner returned an error block, as for invalid input."""
    if not isinstance(block, dict) or block.get("is_error"):
        call.error = "highbar could not read the tool's result"
        with guard("read a tool's result"):
            call.error = read_block(block).error
    return block


def run_member(interceptor: Interceptor, original: Method, toolset: Any, /, tool_use: Any) -> Any:
    spec, proceed = describe_member(tool_use), partial(original, toolset, tool_use)
    try:
        return interceptor.intercept(spec, tool_use.input, proceed, call_id=tool_use.id)
    except Exception as error:
        return _as_failure(interceptor, spec, tool_use, error)


async def arun_member(
    interceptor: Interceptor, original: Method, toolset: Any, /, tool_use: Any
) -> Any:
    spec, proceed = describe_member(tool_use), partial(original, toolset, tool_use)
    try:
        return await interceptor.aintercept(spec, tool_use.input, proceed, call_id=tool_use.id)
    except Exception as error:
        return _as_failure(interceptor, spec, tool_use, error)


def _as_failure(interceptor: Interceptor, spec: ToolSpec, tool_use: Any, error: Exception) -> Any:
    """Return the error block that a toolset would send for a refusal or a stub's exception."""
    if reply := refusal_reply(error):
        return ToolUse(tool_use).reply(reply, failed=True)
    if not interceptor.is_stubbed(spec):
        raise error
    return ToolUse(tool_use).reply(describe_error(error), failed=True)

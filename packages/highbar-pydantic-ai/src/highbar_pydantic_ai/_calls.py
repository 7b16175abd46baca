"""Running a tool or an output function as a recorded call."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from types import SimpleNamespace
from typing import Any

import pydantic_ai
from pydantic_ai import ApprovalRequired, ModelRetry, RunContext

from highbar import Refused
from highbar.adapter import Interceptor, ToolSpec, guard, refusal_reply
from highbar.providers import structured

from ._arguments import describe
from ._tools import Listed, describe_tool, function_of

Method = Callable[..., Any]


class _Request:
    """A call on its way through the toolsets, which may change it or ask for approval."""

    def __init__(self, listed: Listed) -> None:
        self.listed = listed
        self.has_arrived = False


class _FreeRetry(ModelRetry):
    """A refusal, sent as a retry that is not counted. An output function has no other reply."""


#: A tool's failure that spends no retry. The first releases of Pydantic AI 2 lack it.
_ToolFailed: type[Exception] = getattr(pydantic_ai, "ToolFailed", _FreeRetry)


@contextmanager
def _refusal_as(kind: type[Exception]) -> Iterator[None]:
    try:
        yield
    except Refused as error:
        if reply := refusal_reply(error):
            raise kind(reply) from error
        raise


_request: ContextVar[_Request | None] = ContextVar("highbar_pydantic_ai", default=None)


async def execute(
    patch: Callable[[tuple[type, str], Method], None],
    interceptor: Interceptor,
    original: Method,
    manager: Any,
    validated: Any,
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """Record a call inside the app's hooks, which may block it, change it or hide its error.

    The public `wrap_tool_execute` runs outside those hooks. So this runs a copy of the manager,
    whose toolset records each call and sees the real toolset's own errors.
    """
    toolset, part = manager.toolset, validated.call

    async def call_tool(name: str, tool_args: Any, ctx: RunContext[Any], tool: Any) -> Any:
        run = partial(toolset.call_tool, name, tool_args, ctx, tool)
        listed = None
        with guard("read a tool call", on_failure=interceptor.hb.record_gap):
            found = describe_tool(interceptor, toolset, tool)
            patch((found.runs_in, "call_tool"), arrive)
            listed = found
        if listed is None:
            spec = ToolSpec.from_schema(name, None)
            with _refusal_as(_ToolFailed):
                return await interceptor.aintercept(spec, tool_args, run, call_id=part.tool_call_id)
        described, request = listed.described, _Request(listed)
        sent = part.args if described.model_param is None else described.as_sent(part.args)
        with interceptor.expect(described.spec, sent, call_id=part.tool_call_id) as call:
            if ctx.tool_call_approved:
                call.resumed_as_approved(ApprovalRequired)
            token = _request.set(request)
            try:
                result = await run()
            finally:
                # A garbage-collected coroutine may close in another context.
                with suppress(ValueError):
                    _request.reset(token)
            if not request.has_arrived:  # a wrapping toolset answered without running the tool
                call.result = structured(result)
            return result

    if interceptor.active:
        original_manager, manager = manager, object.__new__(type(manager))
        vars(manager).update(vars(original_manager), toolset=SimpleNamespace(call_tool=call_tool))
    return await original(manager, validated, *args, **kwargs)


async def arrive(
    interceptor: Interceptor, original: Method, toolset: Any, /, *args: Any, **kwargs: Any
) -> Any:
    """Wrap `call_tool` of the toolset that finally runs the tool. Stubs and rules act here."""
    run = partial(original, toolset, *args, **kwargs)
    request = _request.get()
    given = dict(zip(("name", "tool_args", "ctx", "tool"), args, strict=False)) | kwargs
    if request is None or not isinstance(toolset, request.listed.runs_in):
        return await run()
    listed, name, tool = request.listed, given.get("name"), given.get("tool")
    spec = listed.described.spec
    # A wrapper may run a copy of the tool's entry, or another tool too.
    if id(function_of(tool)) == listed.function_id or name in listed.names:
        request.has_arrived = True
    elif interceptor.is_enforcing:
        spec = ToolSpec.from_schema(str(name), None)
        with guard("read a tool call", on_failure=interceptor.hb.record_gap):
            spec = describe_tool(interceptor, toolset, tool).described.spec
    else:
        return await run()
    token = _request.set(None)
    try:
        with _refusal_as(_ToolFailed):
            return await interceptor.aintercept(spec, given.get("tool_args"), run)
    finally:
        with suppress(ValueError):
            _request.reset(token)


async def execute_output_function(
    interceptor: Interceptor, original: Method, function_schema: Any, /, *args: Any, **kwargs: Any
) -> Any:
    """Record an output function. `wrap_output_process` is not told which of a union runs."""
    schema = function_schema

    async def call(function_args: dict[str, Any], ctx: RunContext[Any]) -> Any:
        spec = ToolSpec(getattr(schema.function, "__name__", "output"))
        with guard("read a call of an output function", on_failure=interceptor.hb.record_gap):
            name = interceptor.describe(
                schema, lambda: ToolSpec.from_function(schema.function)
            ).name
            spec = describe(interceptor, name, schema.json_schema, schema).spec
        # With no id, since the model's request for an output tool is withdrawn.
        run = partial(schema.call, function_args, ctx)
        with _refusal_as(_FreeRetry):
            return await interceptor.aintercept(spec, function_args, run)

    if interceptor.active:
        function_schema = copy.copy(schema)
        function_schema.call = call
    return await original(function_schema, *args, **kwargs)


def check_tool_retries(
    interceptor: Interceptor,
    original: Method,
    manager: Any,
    /,
    name: str,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """Keep a refusal from using up a tool's retries, which would end the run."""
    if any(map(_is_a_refusal, [*args, *kwargs.values()])):
        return manager.ctx.retries.get(name, 0) + 1
    return original(manager, name, *args, **kwargs)


def spend_output_retry(
    interceptor: Interceptor, original: Method, /, *args: Any, **kwargs: Any
) -> None:
    """Keep a refusal from using up a retry, for an output function given the model's text."""
    if not _is_a_refusal(kwargs.get("error")):
        original(*args, **kwargs)


def _is_a_refusal(error: object) -> bool:
    while isinstance(error, Exception) and not isinstance(error, _FreeRetry):
        error = error.__cause__
    return isinstance(error, _FreeRetry)

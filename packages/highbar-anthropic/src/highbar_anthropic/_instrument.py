"""`instrument`, and every method of the client that it wraps or reads."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager
from typing import Any

from highbar import Highbar
from highbar.adapter import Integration, Interceptor, guard
from highbar.providers import ProviderCalls

from . import _runs, _tool_run
from ._model_call import ModelCall
from ._tools import describe_all

Method = Callable[..., Any]


def instrument(hb: Highbar, *, tools: Iterable[Any] | None = None) -> None:
    """Record the tool calls and model calls of every tool runner in this process.

        tools = [anthropic.beta_tool(get_order)]
        highbar_anthropic.instrument(hb, tools=tools)

    Calling it again with the same `hb` adds more tools. Another `hb` replaces the first.

    Args:
        hb: What records the calls.
        tools: The list that `tool_runner` is given. They are declared at once.
    """
    if isinstance(tools, (str, Mapping)):
        raise TypeError("tools= takes the list that is passed to `tool_runner`")
    _INTEGRATION.instrument(hb, describe_all(Interceptor(hb), tools or ()))


def uninstrument() -> None:
    """Undo `instrument`. Calls that are running are still recorded to their end."""
    _INTEGRATION.uninstrument()


def _start_session_runner(
    interceptor: Interceptor, original: Method, *args: Any, **kwargs: Any
) -> None:
    interceptor.hb.record_gap(
        "a managed agent's session runs tools, which highbar-anthropic does not record. "
        "Call `uninstrument()`, and put `@hb.tool` on its tools"
    )
    original(*args, **kwargs)


def _begin_model_call(interceptor: Interceptor, runner: Any) -> ModelCall:
    hb = interceptor.hb
    if hb.active:
        with guard("read a runner's tools", on_failure=hb.record_gap):
            tools = [*runner._runnable_tools().values(), *runner._toolsets_by_family.values()]
            tools += runner._params.get("tools") or ()
            interceptor.declare(*describe_all(interceptor, tools))
    return ModelCall(hb, interceptor.describe(interceptor, lambda: ProviderCalls(hb)))


def _take_reply(interceptor: Interceptor, call: ModelCall, reply: Any, follow: Method) -> None:
    with guard("follow a model's response", on_failure=interceptor.hb.record_gap):
        if hasattr(reply, "get_final_message"):
            reply._iterator = follow(reply._iterator)
        else:
            call.end(reply)


@contextmanager
def _request(
    interceptor: Interceptor, original: Method, runner: Any, *args: Any, **kwargs: Any
) -> Iterator[Any]:
    call = _begin_model_call(interceptor, runner)
    with ExitStack() as stack:
        try:
            reply = stack.enter_context(original(runner, *args, **kwargs))
        except BaseException as error:
            call.end(error=error)
            raise
        _take_reply(
            interceptor,
            call,
            reply,
            lambda events: _runs.read_events(runner, call.follow(reply, events)),
        )
        yield reply


@asynccontextmanager
async def _arequest(
    interceptor: Interceptor, original: Method, runner: Any, *args: Any, **kwargs: Any
) -> AsyncIterator[Any]:
    call = _begin_model_call(interceptor, runner)
    async with AsyncExitStack() as stack:
        try:
            reply = await stack.enter_async_context(original(runner, *args, **kwargs))
        except BaseException as error:
            call.end(error=error)
            raise
        _take_reply(
            interceptor,
            call,
            reply,
            lambda events: _runs.aread_events(runner, call.afollow(reply, events)),
        )
        yield reply


_TOOLS = "anthropic.lib.tools"
_RUNNERS = f"{_TOOLS}._beta_runner"
_INTEGRATION = Integration(
    "highbar-anthropic",
    {
        f"{_TOOLS}._beta_functions:BetaFunctionTool.call": _tool_run.call_function,
        f"{_TOOLS}._beta_functions:BetaAsyncFunctionTool.call": _tool_run.call_function,
        f"{_RUNNERS}:BaseSyncToolRunner.__run__": _runs.loop,
        f"{_RUNNERS}:BaseAsyncToolRunner.__run__": _runs.loop,
        f"{_RUNNERS}:BaseSyncToolRunner.generate_tool_call_response": _runs.run_tools,
        f"{_RUNNERS}:BaseAsyncToolRunner.generate_tool_call_response": _runs.arun_tools,
        f"{_RUNNERS}:BaseSyncToolRunner._run_tool": _tool_run.run_tool,
        f"{_RUNNERS}:BaseAsyncToolRunner._run_tool": _tool_run.arun_tool,
        f"{_RUNNERS}:BetaToolRunner._handle_request": _request,
        f"{_RUNNERS}:BetaStreamingToolRunner._handle_request": _request,
        f"{_RUNNERS}:BetaAsyncToolRunner._handle_request": _arequest,
        f"{_RUNNERS}:BetaAsyncStreamingToolRunner._handle_request": _arequest,
        f"{_TOOLS}._toolsets._runnable:BetaRunnableToolset.tool_result": _tool_run.run_member,
        f"{_TOOLS}._toolsets._runnable:BetaAsyncRunnableToolset.tool_result": _tool_run.arun_member,
        f"{_TOOLS}._beta_session_runner:SessionToolRunner.__init__": _start_session_runner,
        f"{_TOOLS}._beta_session_runner:run_runnable_tool": _tool_run.run_in_session,
    },
    needs=[
        f"{_RUNNERS}:BaseToolRunner.{name}"
        for name in ("_params", "_runnable_tools", "_toolsets_by_family")
    ],
)

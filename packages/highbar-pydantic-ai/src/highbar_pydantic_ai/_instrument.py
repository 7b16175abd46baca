"""`instrument`, and every function of Pydantic AI's that it wraps."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from pydantic_ai import ApprovalRequired, CallDeferred

from highbar import Highbar
from highbar.adapter import Integration, Interceptor, guard, register_framework

from . import _calls
from ._capability import RunRecorder
from ._runs import describe_run
from ._tools import output_functions, read_tools


def instrument(hb: Highbar, *, tools: Any = None) -> None:
    """Record every Pydantic AI tool call and model call in this process.

        agent = Agent(model, tools=[get_order])
        highbar_pydantic_ai.instrument(hb, tools=agent)

    Calling it again with the same `hb` adds more tools. Another `hb` replaces the first.

    Args:
        hb: What records the calls.
        tools: An agent, a toolset, a `Tool`, or a list of these. They are declared at once.
    """
    _INTEGRATION.instrument(hb, read_tools(Interceptor(hb), tools))
    register_framework(interrupts=[ApprovalRequired, CallDeferred])


def uninstrument() -> None:
    """Undo `instrument`. Calls that are running are still recorded to their end."""
    _INTEGRATION.uninstrument()


@asynccontextmanager
async def _iter(
    interceptor: Interceptor, original: Callable[..., Any], agent: Any, /, *args: Any, **kwargs: Any
) -> AsyncIterator[Any]:
    """Every kind of run goes through `Agent.iter`, a delegate's too."""
    recorder = None
    if interceptor.hb.active:
        with guard("follow an agent's run", on_failure=interceptor.hb.record_gap):
            output_type = kwargs.get("output_type") or agent.output_type
            interceptor.declare(*output_functions(interceptor, output_type))
            recorder = RunRecorder(interceptor, _INTEGRATION.patch)
            kwargs["capabilities"] = [*(kwargs.get("capabilities") or ()), recorder]
    with describe_run(
        interceptor.hb, args[0] if args else kwargs.get("user_prompt"), kwargs
    ) as run:
        try:
            async with original(agent, *args, **kwargs) as agent_run:
                yield agent_run
        except BaseException as error:
            if recorder is not None:
                recorder.end_run(error)
            raise
        if recorder is not None:
            recorder.end_run(None)
    run.saw(agent_run)  # only now, since a capability may replace the result on the way out
    run.end()


def _execute(interceptor: Interceptor, original: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _calls.execute(_INTEGRATION.patch, interceptor, original, *args, **kwargs)


_INTEGRATION = Integration(
    "highbar-pydantic-ai",
    {
        "pydantic_ai:Agent.iter": _iter,
        "pydantic_ai.tool_manager:ToolManager._raw_execute": _execute,
        "pydantic_ai._output:execute_output_function": _calls.execute_output_function,
        "pydantic_ai.tool_manager:ToolManager._check_max_retries": _calls.check_tool_retries,
        "pydantic_ai._agent_graph:GraphAgentState.consume_output_retry": _calls.spend_output_retry,
    },
)

"""`instrument`, and every function of Strands' that it wraps."""

from __future__ import annotations

from typing import Any

from strands import ToolContext
from strands.interrupt import InterruptException

from highbar import Highbar
from highbar.adapter import Integration, Interceptor, register_framework

from . import _calls, _model_calls, _runs
from ._tools import describe, find_tools

_INTEGRATION = Integration(
    "highbar-strands",
    {
        "strands:Agent.stream_async": _runs.stream,
        "strands:Agent.structured_output_async": _runs.structured_output,
        "strands.multiagent.graph:Graph.stream_async": _runs.stream,
        "strands.multiagent.swarm:Swarm.stream_async": _runs.stream,
        "strands.models._model_proxy:ModelProxy.stream": _model_calls.stream,
        "strands.models._model_proxy:ModelProxy.structured_output": _model_calls.structured_output,
        "strands.tools._caller:_ToolCaller.__getattr__": _runs.direct_call,
        "strands.tools.decorator:DecoratedFunctionTool.__call__": _calls.call_as_function,
        # Hooks and middleware are per agent, and the app's own could come after ours.
        "strands.tools.executors._executor:_run_tool": _calls.run_tool,
    },
)


def instrument(hb: Highbar, *, tools: Any = None) -> None:
    """Record every Strands tool call and model call in this process.

    Calling it again with the same `hb` adds more tools. Another `hb` replaces the first.

    Args:
        hb: What records the calls.
        tools: An agent, a graph, a swarm, a tool, or a list of these. They are declared at once,
            with their sub-agents' tools.
    """
    register_framework(injected=[ToolContext], interrupts=[InterruptException])
    interceptor = Interceptor(hb)
    _INTEGRATION.instrument(hb, [describe(interceptor, each) for each in find_tools(tools, set())])


def uninstrument() -> None:
    """Undo `instrument`. Calls that are running are still recorded to their end."""
    _INTEGRATION.uninstrument()

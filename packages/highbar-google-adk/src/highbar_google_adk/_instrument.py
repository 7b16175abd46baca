"""`instrument`, and every function of ADK's that it wraps."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from inspect import isfunction
from typing import Any

from google.adk.agents import Context
from google.adk.tools.base_tool import BaseTool

from highbar import Highbar
from highbar.adapter import Integration, Interceptor, guard, register_framework

from . import _calls, _model_calls, _runs, _tools

register_framework(injected=[Context])  # of which `ToolContext` is another name


def instrument(hb: Highbar, *, tools: Any = None) -> None:
    """Record every ADK tool call and model call in this process.

    Calling it again with the same `hb` adds more tools. Another `hb` replaces the first.

    Args:
        hb: What records the calls.
        tools: An agent, a workflow, a tool or a list of these. They are declared at once, with
            the tools of their sub-agents.
    """
    _INTEGRATION.instrument(hb, _tools.read_tools(Interceptor(hb), tools, set()))
    with suppress(ImportError):  # which has left a gap
        from google.adk.workflow._errors import NodeInterruptedError

        register_framework(interrupts=[NodeInterruptedError])
    classes: list[type] = [BaseTool]
    for cls in classes:
        _follow(cls)
        classes += cls.__subclasses__()


def uninstrument() -> None:
    """Undo `instrument`. Calls that are running are still recorded to their end."""
    _INTEGRATION.uninstrument()


def _follow(cls: type) -> None:
    """A plugin would not do: it runs before the agent's callbacks, which may change the call."""
    for owner in cls.__mro__:
        if isfunction(vars(owner).get("run_async")):
            _INTEGRATION.patch((owner, "run_async"), _calls.run_tool)


def _before_tool(
    interceptor: Interceptor, original: Callable[..., Any], /, *args: Any, tool: Any, **kwargs: Any
) -> Any:
    """A tool's class may be defined or imported after `instrument`."""
    with guard("follow a tool", on_failure=interceptor.hb.record_gap):
        _follow(type(tool))
    return original(*args, tool=tool, **kwargs)


def _make_tool(
    interceptor: Interceptor, original: Callable[..., None], tool: Any, /, *args: Any, **kwargs: Any
) -> None:
    """Likewise for a tool that only another tool calls."""
    with guard("follow a tool", on_failure=interceptor.hb.record_gap):
        _follow(type(tool))
    original(tool, *args, **kwargs)


_INTEGRATION = Integration(
    "highbar-google-adk",
    {
        "google.adk.runners:Runner.run_async": _runs.run,
        "google.adk.runners:Runner.run_live": _runs.run_live,
        "google.adk.plugins:PluginManager.run_before_tool_callback": _before_tool,
        "google.adk.tools:BaseTool.__init__": _make_tool,
        "google.adk.tools.base_toolset:BaseToolset.get_tools_with_prefix": _tools.note_own_names,
        "google.adk.tools:FunctionTool._invoke_callable": _calls.run_function,
        "google.adk.tools:FunctionTool._run_generator_as_node": _calls.run_generator,
        "google.adk.workflow._llm_agent_wrapper:_dispatch_task_fc": _calls.run_task,
        "google.adk.apps.llm_event_summarizer:LlmEventSummarizer.maybe_summarize_events": (
            _model_calls.summarize
        ),
        "google.adk.flows.llm_flows.base_llm_flow:BaseLlmFlow._run_and_handle_error": (
            _model_calls.ask_model
        ),
    },
    needs=[
        "google.adk.tools:BaseTool.run_async",
        "google.adk.tools:BaseTool._get_declaration",
        "google.adk.workflow._errors:NodeInterruptedError",
    ],
)

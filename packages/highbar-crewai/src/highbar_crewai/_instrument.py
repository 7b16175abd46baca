"""`instrument`, and every function of CrewAI's that it wraps."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from crewai import BaseLLM
from crewai.tools import BaseTool
from crewai.tools.base_tool import Tool
from crewai.utilities import string_utils

from highbar import Highbar
from highbar.adapter import Integration, Interceptor, guard

from . import _calls, _models, _runs
from ._tools import describe, find_tools, numbered_names

Method = Callable[..., Any]

#: What subclasses define for themselves, by their base class.
_OVERRIDES: dict[type[Any], dict[str, Method]] = {
    BaseLLM: {"call": _models.call, "acall": _models.acall},
    BaseTool: {"run": _calls.run_override, "arun": _calls.arun_override},
}


def instrument(hb: Highbar, *, tools: Any = None) -> None:
    """Record every CrewAI tool call and model call in this process.

    Calling it again with the same `hb` adds more tools. Another `hb` replaces the first.

    Args:
        hb: What records the calls.
        tools: A crew, an agent, a task, a tool, or a list of these. They are declared at once.
    """
    reader = Interceptor(hb)
    interceptor = _INTEGRATION.instrument(hb, [describe(reader, t) for t in find_tools(tools)])
    for base in _OVERRIDES:
        for cls in base.__subclasses__():
            _patch_overrides(interceptor, cls)


def uninstrument() -> None:
    """Undo `instrument`. Calls that are running are still recorded to their end."""
    _INTEGRATION.uninstrument()


def _patch_overrides(interceptor: Interceptor, cls: type[Any]) -> None:
    with guard("follow a subclass", on_failure=interceptor.hb.record_gap):
        base = BaseLLM if issubclass(cls, BaseLLM) else BaseTool
        for name, wrapper in _OVERRIDES[base].items():
            owner = next(each for each in cls.__mro__ if name in vars(each))  # maybe a mixin
            if owner not in (base, Tool) and inspect.isfunction(vars(owner)[name]):
                _INTEGRATION.patch((owner, name), wrapper)
    for subclass in cls.__subclasses__():
        _patch_overrides(interceptor, subclass)


def _init_subclass(interceptor: Interceptor, original: Method, cls: type, /, **kwargs: Any) -> None:
    original(cls, **kwargs)
    _patch_overrides(interceptor, cls)


def _offer(interceptor: Interceptor, original: Method, tool: Any, /) -> Any:
    """An agent converts each of its tools as it begins, those for delegation and MCP too."""
    if interceptor.active:
        interceptor.declare(describe(interceptor, tool))
    return original(tool)


def _name_tools(interceptor: Interceptor, original: Method, /, tools: Any) -> Any:
    offered = original(tools)
    with guard("read the model's names for tools", on_failure=interceptor.hb.record_gap):
        for name, tool in offered[2].items():
            if name != string_utils.sanitize_tool_name(tool.name):
                numbered_names(interceptor, tool).add(name)
                interceptor.declare(describe(interceptor, tool, alias=name))
    return offered


_INTEGRATION = Integration(
    "highbar-crewai",
    {
        "crewai:Crew.kickoff": _runs.follow,
        "crewai:Crew.akickoff": _runs.follow,
        "crewai:Crew.replay": _runs.follow,
        "crewai:Agent.kickoff": _runs.follow,
        "crewai:Agent.kickoff_async": _runs.follow,
        "crewai:Agent.execute_task": _runs.follow,
        "crewai:Agent.aexecute_task": _runs.follow,
        "crewai:Task.interpolate_inputs_and_add_conversation_history": _runs.fill_in,
        "crewai.lite_agent:LiteAgent.kickoff": _runs.follow,
        "crewai:BaseLLM.__init_subclass__": _init_subclass,
        "crewai:BaseLLM._track_token_usage_internal": _models.track_usage,
        "crewai.tools:BaseTool.__init_subclass__": _init_subclass,
        "crewai.tools:BaseTool.to_structured_tool": _offer,
        "crewai.tools:BaseTool.run": _calls.run,
        "crewai.tools:BaseTool.arun": _calls.arun,
        "crewai.tools.base_tool:Tool.run": _calls.run,
        "crewai.tools.base_tool:Tool.arun": _calls.arun,
        "crewai.tools.structured_tool:CrewStructuredTool.invoke": _calls.run,
        "crewai.tools.structured_tool:CrewStructuredTool.ainvoke": _calls.arun,
        "crewai.tools.tool_usage:ToolUsage.use": _calls.handle_action,
        "crewai.agents.agent_executor:AgentExecutor._execute_single_native_tool_call": (
            _calls.handle_tool_call
        ),
        "crewai.agents.step_executor:execute_single_native_tool_call": _calls.handle_tool_call,
        "crewai.agents.agent_executor:handle_tool_failure": _calls.handle_failure,
        "crewai.utilities.agent_utils:convert_tools_to_openai_schema": _name_tools,
        "crewai.utilities.agent_utils:handle_tool_failure": _calls.handle_failure,
        "crewai.utilities.tool_utils:handle_tool_failure": _calls.handle_failure,
    },
    needs=[
        "crewai.tools.tool_failure:failure_from_exception",
        "crewai.tools:BaseTool._run",
        "crewai.utilities.agent_utils:extract_tool_call_info",
        "crewai.utilities.string_utils:sanitize_tool_name",
    ],
)

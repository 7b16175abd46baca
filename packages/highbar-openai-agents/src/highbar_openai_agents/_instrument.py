"""`instrument`, and every name of the SDK's that it wraps."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from highbar import Highbar
from highbar.adapter import Integration, Interceptor

from . import _builtin_tools, _computer, _function_tools, _handoffs, _model_calls, _runs
from ._tools import describe_all, find_tools

# The SDK's public hooks will not do: `RunHooks` miss nested agents and cannot tell an error from
# a result, and trace processors hear nothing when the SDK's tracing is disabled.
_ACTIONS = "agents.run_internal.tool_actions"
_WRAPPERS: dict[str, Callable[..., Any]] = {
    "agents.run:AgentRunner.run": _runs.run,
    "agents.run:start_streaming": _runs.run_streamed,
    "agents.tool:_FailureHandlingFunctionToolInvoker.__call__": _function_tools.invoke,
    "agents.tool:_invoke_function_tool_with_metadata": _function_tools.invoke_hand_built,
    "agents.run_internal.tool_execution:_invoke_function_tool_with_metadata": (
        _function_tools.invoke_hand_built
    ),
    "agents.mcp.util:MCPUtil._extract_custom_data": _function_tools.read_mcp_result,
    "agents.run_internal.turn_resolution:execute_handoffs": _handoffs.execute,
    "agents.run_internal.run_loop:get_response_with_retry": _model_calls.get_response,
    "agents.run_internal.run_loop:stream_response_with_retry": _model_calls.stream_response,
    f"{_ACTIONS}:ShellAction.execute": _builtin_tools.execute,
    f"{_ACTIONS}:LocalShellAction.execute": _builtin_tools.execute,
    f"{_ACTIONS}:ApplyPatchAction.execute": _builtin_tools.execute,
    f"{_ACTIONS}:CustomToolAction.execute": _builtin_tools.execute,
    f"{_ACTIONS}:format_shell_error": _builtin_tools.note_error,
    f"{_ACTIONS}:ComputerAction._execute_action_and_capture": _computer.act,
    "agents.run_internal.tool_planning:execute_computer_actions": _computer.execute_all,
}
_INTEGRATION = Integration("highbar-openai-agents", _WRAPPERS)


def instrument(hb: Highbar, *, tools: Any = None) -> None:
    """Record every tool call, handoff and model call of the Agents SDK in this process.

        agent = Agent("shop", tools=[function_tool(get_order)])
        highbar_openai_agents.instrument(hb, tools=agent)

    Calling it again with the same `hb` adds more tools. Another `hb` replaces the first.

    Args:
        hb: What records the calls.
        tools: An agent, or a list of agents, tools and handoffs. They are declared at once, with
            the tools of every agent that they transfer to or use as a tool.
    """
    _INTEGRATION.instrument(hb, describe_all(Interceptor(hb), find_tools(tools)))


def uninstrument() -> None:
    """Undo `instrument`. Calls that are running are still recorded to their end."""
    _INTEGRATION.uninstrument()

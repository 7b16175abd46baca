"""`instrument`, and every name of the SDK's that it wraps."""

from __future__ import annotations

import functools
import importlib
import inspect
from collections.abc import Callable
from typing import Any

import agents

from highbar import Highbar
from highbar.adapter import check_highbar

from . import _builtin_tools, _function_tools, _handoffs, _model_calls
from ._tools import declare, find_tools

# The SDK's public hooks will not do: `RunHooks` miss nested agents and cannot tell an error from
# a result, and trace processors hear nothing when the SDK's tracing is disabled.
_ACTIONS = "agents.run_internal.tool_actions"
_WRAPPERS: dict[str, Callable[..., Any]] = {
    "agents.tool:_FailureHandlingFunctionToolInvoker.__call__": _function_tools.invoke,
    "agents.tool:_invoke_function_tool_with_metadata": _function_tools.invoke_hand_built,
    "agents.run_internal.tool_execution:_invoke_function_tool_with_metadata": (
        _function_tools.invoke_hand_built
    ),
    "agents.mcp.util:MCPUtil._extract_custom_data": _function_tools.read_mcp_result,
    "agents.run_internal.turn_resolution:execute_handoffs": _handoffs.execute,
    "agents.run_internal.run_loop:get_model": _model_calls.get_model,
    f"{_ACTIONS}:ShellAction.execute": _builtin_tools.execute,
    f"{_ACTIONS}:LocalShellAction.execute": _builtin_tools.execute,
    f"{_ACTIONS}:ApplyPatchAction.execute": _builtin_tools.execute,
    f"{_ACTIONS}:CustomToolAction.execute": _builtin_tools.execute,
    f"{_ACTIONS}:format_shell_error": _builtin_tools.note_error,
    f"{_ACTIONS}:ComputerAction._execute_action_and_capture": _builtin_tools.use_computer,
}

_hb: Highbar | None = None
_wrapped: set[str] = set()


def instrument(hb: Highbar, *, tools: Any = None) -> None:
    """Record every tool call, handoff and model call of the Agents SDK in this process.

    Calling it again with the same `hb` adds more tools. Another `hb` replaces the first.
    Raise `RuntimeError` if this release of the SDK lacks something that has to be wrapped.

    Args:
        hb: What records the calls.
        tools: An agent, or a list of agents, tools and handoffs. They are declared at once, with
            the tools of every agent that they hand off to or use as a tool.
    """
    global _hb
    check_highbar(hb)
    found = find_tools(tools)
    places = {path: _locate(path) for path in _WRAPPERS}
    declare(hb, found)
    for path, (owner, name) in places.items():
        if path not in _wrapped:
            _wrapped.add(path)
            _wrap(owner, name, _WRAPPERS[path])
    _hb = hb


def uninstrument() -> None:
    """Undo `instrument`. Calls that are running are still recorded to their end."""
    global _hb
    # The wrappers stay and pass everything on, since another library may have wrapped them.
    _hb = None


def _locate(path: str) -> tuple[Any, str]:
    """Return the module or class that has this function, and the function's name."""
    module, _, attributes = path.partition(":")
    *classes, name = attributes.split(".")
    try:
        owner = functools.reduce(getattr, classes, importlib.import_module(module))
        vars(owner)[name]
    except (ImportError, AttributeError, KeyError) as error:
        raise RuntimeError(
            f"highbar-openai-agents cannot trace openai-agents {agents.__version__}, which has no "
            f"{module}.{attributes}. Upgrade highbar-openai-agents, or install openai-agents 0.28"
        ) from error
    return owner, name


def _wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    original = vars(owner)[name]
    is_classmethod = isinstance(original, classmethod)
    if is_classmethod:
        original = original.__func__

    def choose() -> Callable[..., Any]:
        hb = _hb
        if hb is None:
            return original  # type: ignore[no-any-return]
        return functools.partial(wrapper, hb, original)

    def plain(*args: Any, **kwargs: Any) -> Any:
        return choose()(*args, **kwargs)

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        return await choose()(*args, **kwargs)

    replacement: Any = plain
    if inspect.iscoroutinefunction(original):
        replacement = coroutine
    functools.update_wrapper(replacement, original)
    if is_classmethod:
        replacement = classmethod(replacement)
    setattr(owner, name, replacement)

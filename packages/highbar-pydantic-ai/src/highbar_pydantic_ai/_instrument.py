"""`instrument`, and every function of Pydantic AI's that it wraps."""

from __future__ import annotations

import copy
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial, wraps
from types import SimpleNamespace
from typing import Any

import pydantic_ai
from pydantic_ai import Agent, ApprovalRequired, CallDeferred

from highbar import Highbar
from highbar.adapter import check_highbar, guard, register_framework

from ._calls import call_output_function, call_tool
from ._capability import RunRecorder
from ._tools import declare, output_functions, read_tools

_hb: Highbar | None = None
#: The wrappers that are in place, each with its owner, by attribute name.
_installed: dict[str, tuple[Any, Any]] = {}


def instrument(hb: Highbar, *, tools: Any = None) -> None:
    """Record every Pydantic AI tool call and model call in this process.

    Calling it again with the same `hb` adds more tools. Another `hb` replaces the first.

    Args:
        hb: What records the calls.
        tools: An agent, a toolset, a `Tool`, or a list of these. They are declared at once.
    """
    global _hb
    check_highbar(hb)
    owners = {path: _find_owner(path) for path in _WRAPPERS}
    declare(hb, read_tools(tools))
    register_framework(interrupts=[ApprovalRequired, CallDeferred])
    for path, owner in owners.items():
        name = path.rpartition(".")[2]
        if name not in _installed:
            original = getattr(owner, name)
            wrapper = wraps(original)(_WRAPPERS[path](original))
            setattr(owner, name, wrapper)
            _installed[name] = (owner, wrapper)
    _hb = hb


def uninstrument() -> None:
    """Undo `instrument`. Calls that are running are still recorded to their end."""
    global _hb
    _hb = None
    for name, (owner, wrapper) in list(_installed.items()):
        # Under another library's wrapper, ours stays in place and does nothing.
        if vars(owner).get(name) is wrapper:
            setattr(owner, name, wrapper.__wrapped__)
            del _installed[name]


def _find_owner(path: str) -> Any:
    """Return the class or module that defines a function, or raise if this release lacks it."""
    *parents, name = path.split(".")
    owner: Any = pydantic_ai
    for parent in parents:
        owner = getattr(owner, parent, None)
    if not callable(getattr(owner, "__dict__", {}).get(name)):
        raise RuntimeError(
            f"highbar-pydantic-ai needs pydantic_ai.{path}, which Pydantic AI"
            f" {pydantic_ai.__version__} does not have. Upgrade highbar-pydantic-ai, or install"
            " an earlier Pydantic AI"
        )
    return owner


def _wrap_iter(original: Callable[..., Any]) -> Callable[..., Any]:
    """Every kind of run goes through `Agent.iter`, a delegate's too."""

    @asynccontextmanager
    async def run(agent: Agent[Any, Any], /, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        hb, recorder = _hb, None
        if hb is not None and hb.active:
            with guard("follow an agent's run", on_failure=hb.record_gap):
                declare(hb, output_functions(kwargs.get("output_type") or agent.output_type))
                recorder = RunRecorder(hb)
                kwargs["capabilities"] = [*(kwargs.get("capabilities") or ()), recorder]
        try:
            async with original(agent, *args, **kwargs) as agent_run:
                yield agent_run
        except BaseException as error:
            if recorder is not None:
                recorder.end_open_request(error)
            raise
        if recorder is not None:
            recorder.end_open_request(None)

    return run


def _wrap_raw_execute(original: Callable[..., Any]) -> Callable[..., Any]:
    """Record below the host's hooks, which may block a call, change it or hide its error.

    The public `wrap_tool_execute` runs around them. A copy of the manager gets a toolset that
    records, so that Pydantic AI treats what a stub raises as it would treat the tool's error.
    """

    async def execute(manager: Any, validated: Any, /, *args: Any, **kwargs: Any) -> Any:
        hb = _hb
        if hb is not None:
            recorded = partial(call_tool, hb, manager.toolset, validated.call)
            manager = copy.copy(manager)
            manager.toolset = SimpleNamespace(call_tool=recorded)
        return await original(manager, validated, *args, **kwargs)

    return execute


def _wrap_output_function(original: Callable[..., Any]) -> Callable[..., Any]:
    """The public `wrap_output_process` is not told which function of a union runs."""

    async def execute(function_schema: Any, *args: Any, **kwargs: Any) -> Any:
        hb = _hb
        if hb is not None:
            recorded = partial(call_output_function, hb, function_schema)
            function_schema = copy.copy(function_schema)
            function_schema.call = recorded
        return await original(function_schema, *args, **kwargs)

    return execute


_WRAPPERS = {
    "Agent.iter": _wrap_iter,
    "tool_manager.ToolManager._raw_execute": _wrap_raw_execute,
    "_output.execute_output_function": _wrap_output_function,
}

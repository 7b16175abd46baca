"""`instrument`: recording every LangChain run in the process."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from typing import Any

from langchain_core.tools import BaseTool
from langchain_core.tracers.context import register_configure_hook

from highbar import Highbar
from highbar.adapter import Integration, Interceptor, check_highbar

from ._handler import GLOBAL_HANDLER
from ._tool_runs import arun_tool, run_tool
from ._tools import read_tools


def instrument(hb: Highbar, *, tools: Any = None) -> None:
    """Record every LangChain tool call and model call in this process.

        agent = create_agent(model, [get_order])
        highbar_langchain.instrument(hb, tools=agent)

    Calling it again with the same `hb` adds more tools. Another `hb` replaces the first.

    Args:
        hb: What records the calls.
        tools: A list of tools, a `ToolNode`, or an agent or graph that has one. They are declared
            at once.
    """
    check_highbar(hb)
    found = read_tools(tools)
    GLOBAL_HANDLER.switch_on(_INTEGRATION.instrument(hb), found)
    _register_hook_once()


def uninstrument() -> None:
    """Undo `instrument`. Calls that are running are still recorded to their end."""
    GLOBAL_HANDLER.switch_off()
    _INTEGRATION.uninstrument()


@cache
def _register_hook_once() -> None:
    # The handler is the variable's default, because other threads would not see a `set()`.
    variable: ContextVar[Any] = ContextVar("highbar_langchain", default=GLOBAL_HANDLER)
    register_configure_hook(variable, inheritable=True)


def _run(
    _: Interceptor,
    original: Callable[..., Any],
    tool: BaseTool,
    /,
    tool_input: Any,
    *args: Any,
    **options: Any,
) -> Any:
    return run_tool(GLOBAL_HANDLER.registry, original, tool, tool_input, *args, **options)


def _arun(
    _: Interceptor,
    original: Callable[..., Any],
    tool: BaseTool,
    /,
    tool_input: Any,
    *args: Any,
    **options: Any,
) -> Any:
    return arun_tool(GLOBAL_HANDLER.registry, original, tool, tool_input, *args, **options)


_INTEGRATION = Integration(
    "highbar-langchain",
    {"langchain_core.tools:BaseTool.run": _run, "langchain_core.tools:BaseTool.arun": _arun},
)

"""`instrument`: recording every LangChain run in the process."""

from __future__ import annotations

from contextvars import ContextVar
from functools import cache
from typing import Any

from langchain_core.tracers.context import register_configure_hook

from highbar import Highbar
from highbar.adapter import check_highbar

from ._handler import GLOBAL_HANDLER
from ._tools import read_tools

_HANDLER = GLOBAL_HANDLER  # a config that was pickled under 0.1.0 looks for it by this name


def instrument(hb: Highbar, *, tools: Any = None) -> None:
    """Record every LangChain tool call and model call in this process.

    Calling it again with the same `hb` adds more tools. Another `hb` replaces the first.

    Args:
        hb: What records the calls.
        tools: A list of tools, a `ToolNode`, or an agent or graph that has one. They are declared
            at once.
    """
    check_highbar(hb)
    GLOBAL_HANDLER.switch_on(hb, read_tools(tools))
    _register_hook_once()


def uninstrument() -> None:
    """Undo `instrument`. Calls that are running are still recorded to their end."""
    GLOBAL_HANDLER.switch_off()


@cache
def _register_hook_once() -> None:
    # The handler is the variable's default, because other threads would not see a `set()`.
    variable: ContextVar[Any] = ContextVar("highbar_langchain", default=GLOBAL_HANDLER)
    register_configure_hook(variable, inheritable=True)

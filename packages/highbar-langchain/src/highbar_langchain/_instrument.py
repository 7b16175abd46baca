"""The handler that LangChain adds to every run in the process."""

from __future__ import annotations

from contextvars import ContextVar
from functools import cache
from typing import Any

from langchain_core.tracers.context import register_configure_hook

from highbar import Highbar
from highbar.adapter import check_highbar

from ._catalog import Catalog
from ._handler import CallbackHandler
from ._tools import read_tools


class _GlobalHandler(CallbackHandler):
    """LangChain cannot take a hook back, so there is one handler, which is switched on and off."""

    def __init__(self) -> None:
        self._catalog = None
        self._undeclared = []

    def __reduce__(self) -> str:
        return "_HANDLER"  # it is in every config, and hosts pickle those


_HANDLER = _GlobalHandler()


def instrument(hb: Highbar, *, tools: Any = None) -> None:
    """Record every LangChain tool and model call in this process through `hb`.

    `tools` is a list of tools, a `ToolNode`, or an agent or graph: they are declared at once.
    A second call adds its tools, or with another `hb` takes the place of the first.
    """
    check_highbar(hb)
    known = read_tools(tools)
    catalog = _HANDLER._catalog
    if catalog is None or catalog.hb is not hb:
        catalog = Catalog(hb)
    catalog.add(known)
    _HANDLER._catalog = catalog
    _register()


def uninstrument() -> None:
    """Stop what `instrument` began. Calls that are running are still recorded to their end."""
    _HANDLER._catalog = None


@cache
def _register() -> None:
    # A variable that is `set` misses other threads. Its default reaches them all.
    register_configure_hook(ContextVar("highbar_langchain", default=_HANDLER), inheritable=True)

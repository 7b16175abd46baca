"""`instrument`: wrapping the two methods that every MCP client in the process goes through."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from importlib.metadata import version
from typing import Any
from weakref import WeakKeyDictionary

from mcp import ClientSession

from highbar import Call, Highbar
from highbar.adapter import check_highbar, guard

from ._calls import META_KEY, record_call
from ._tools import Tools

#: The methods that are wrapped, with the parameters that the wrappers rely on.
_METHODS = {"call_tool": ("name", "arguments", "meta"), "list_tools": ()}

_hb: Highbar | None = None
_tools: WeakKeyDictionary[ClientSession, Tools] = WeakKeyDictionary()


def instrument(hb: Highbar) -> None:
    """Record every tool call of every MCP client in this process, and declare the listed tools.

    Raises `RuntimeError` if the installed `mcp` lacks a method that this wraps.

    Args:
        hb: What records the calls. It replaces that of an earlier `instrument`.
    """
    global _hb
    check_highbar(hb)
    for name, parameters in _METHODS.items():
        method = getattr(ClientSession, name, None)
        if method is None or not set(parameters) <= inspect.signature(method).parameters.keys():
            raise RuntimeError(
                f"highbar-mcp wraps ClientSession.{name}({', '.join(parameters)}), which mcp"
                f" {version('mcp')} does not have. Upgrade highbar-mcp, or install an older mcp"
            )
    _wrap_once()
    _hb = hb


def uninstrument() -> None:
    """Undo `instrument`. Calls that are running are still recorded to their end."""
    global _hb
    _hb = None


@functools.cache
def _wrap_once() -> None:
    """The wrappers stay, since another library may have wrapped them in turn."""
    ClientSession.call_tool = _wrap_call_tool(ClientSession.call_tool)  # type: ignore[method-assign]
    ClientSession.list_tools = _wrap_list_tools(ClientSession.list_tools)  # type: ignore[method-assign]


def _tools_of(session: ClientSession) -> Tools:
    tools = Tools()
    with guard("look up an MCP session's tools"):
        tools = _tools.setdefault(session, tools)
    return tools


def _wrap_call_tool(original: Callable[..., Any]) -> Any:
    @functools.wraps(original)
    async def call_tool(
        self: ClientSession, name: str, arguments: Any = None, *args: Any, **options: Any
    ) -> Any:
        hb = _hb
        if hb is None:
            return await original(self, name, arguments, *args, **options)

        async def send(call: Call) -> Any:
            link = call.link
            if link:
                with guard("add a call's id to an MCP request"):
                    options["meta"] = {**(options.get("meta") or {}), META_KEY: link}
            return await original(self, name, arguments, *args, **options)

        return await record_call(hb, _tools_of(self), name, arguments, send)

    return call_tool


def _wrap_list_tools(original: Callable[..., Any]) -> Any:
    @functools.wraps(original)
    async def list_tools(self: ClientSession, *args: Any, **options: Any) -> Any:
        listing = await original(self, *args, **options)
        with guard("declare an MCP server's tools"):
            tools = _tools_of(self)
            tools.add(listing.tools)
            if _hb is not None:
                tools.declare(_hb)
        return listing

    return list_tools

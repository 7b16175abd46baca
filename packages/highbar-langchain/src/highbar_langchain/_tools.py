"""Finding the tools in what the user passed as `tools=`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from inspect import isroutine
from typing import Any

from langchain_core.tools import BaseTool
from langchain_core.tools import tool as make_tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langchain_core.utils.pydantic import get_fields

from highbar.adapter import Definition, Signature, read_definition

_WANTED = "tools= takes a list of tools, a ToolNode, or an agent or graph that has a ToolNode"


class Unknown:
    """Stands for a default that cannot be known. Like any such object, it is marked degraded."""


UNKNOWN = Unknown()


@dataclass(frozen=True)
class KnownTool:
    """A tool's definition, and the functions behind it where we have them."""

    definition: Definition
    functions: tuple[Signature, ...] = ()
    injected: frozenset[str] = frozenset()  # by its `args_schema`, which a decorator cannot see


def read_tools(tools: Any) -> list[KnownTool]:
    """Raise `TypeError` for what cannot be read: a tool that is passed over goes undeclared."""
    if tools is None:
        return []
    if isinstance(tools, (list, tuple, set)):
        return [known for each in tools for known in read_tools(each)]
    if isinstance(tools, BaseTool):
        return [_known(tools)]
    if isinstance(tools, Mapping):
        return [KnownTool(definition) for definition in read_definition(tools)]
    if isroutine(tools) and tools.__doc__:
        return [_known(make_tool(tools))]
    if found := [_known(tool) for tool in _inside(tools, set())]:
        return found
    raise TypeError(f"{_WANTED}, and found no tool in the {type(tools).__name__} it got")


def _inside(holder: Any, seen: set[int]) -> Iterator[BaseTool]:
    """Go through a graph's nodes and subgraphs, and what bindings and fallbacks wrap."""
    if holder is None or id(holder) in seen:
        return
    seen.add(id(holder))
    if isinstance(holder, BaseTool):
        yield holder
        return
    for attribute in ("tools_by_name", "tools", "nodes", "steps", "bound", "runnable"):
        held = getattr(holder, attribute, None)
        parts = list(held.values()) if isinstance(held, Mapping) else held
        for part in parts if isinstance(parts, (list, tuple)) else [parts]:
            yield from _inside(part, seen)


def _known(tool: BaseTool) -> KnownTool:
    parameters, fields = None, _fields(tool.args_schema)
    shown = fields
    with suppress(Exception):  # an argument of a type that JSON Schema cannot describe
        shown = _fields(tool.tool_call_schema)
        parameters = convert_to_openai_tool(tool)["function"]["parameters"]
    body = {"name": tool.name, "description": tool.description, "parameters": parameters}
    (definition,) = read_definition(body)
    for name, field in shown.items():
        if fields.get(name, field).default_factory:  # langchain-core 1.2 drops it from `shown`
            definition.defaults[name] = UNKNOWN
    names = ("func", "coroutine") if hasattr(tool, "func") else ("_run", "_arun")
    functions = map(Signature, filter(None, (getattr(tool, name, None) for name in names)))
    return KnownTool(definition, tuple(functions), frozenset(fields.keys() - shown.keys()))


def _fields(schema: Any) -> Mapping[str, Any]:
    return get_fields(schema) if isinstance(schema, type) else {}

"""Finding tools, and the names of their parameters."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from pydantic_ai import Tool
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.toolsets import (
    AbstractToolset,
    CombinedToolset,
    FunctionToolset,
    PrefixedToolset,
    RenamedToolset,
    WrapperToolset,
)

from highbar import Highbar

from ._arguments import ToolInfo, describe, describe_function


def declare(hb: Highbar, tools: Iterable[ToolInfo]) -> None:
    params = {tool.name: tool.params for tool in tools}
    if params:
        hb.declare(*params, params=params)


def read_tools(source: Any) -> Iterator[ToolInfo]:
    """Yield the tools that are known before a run. Those of an MCP server, for one, are not."""
    if isinstance(source, (list, tuple)):
        for each in source:
            yield from read_tools(each)
    elif isinstance(source, AbstractAgent):
        yield from read_tools(list(source.toolsets))
        yield from output_functions(source.output_type)
    elif isinstance(source, Tool):
        yield describe(source.name, source.function_schema.json_schema, source.function_schema)
    elif isinstance(source, FunctionToolset):
        yield from read_tools(list(source.tools.values()))
    elif isinstance(source, CombinedToolset):
        yield from read_tools(list(source.toolsets))
    elif isinstance(source, WrapperToolset):
        for tool in read_tools(source.wrapped):
            yield replace(tool, name=_outer_name(source, tool.name))
    elif inspect.isroutine(source):
        yield from read_tools(Tool(source))
    elif source is not None and not isinstance(source, AbstractToolset):
        raise TypeError(
            "tools= takes an agent, a toolset, a tool or a list of these,"
            f" not a {type(source).__name__}"
        )


def output_functions(output_type: Any) -> Iterator[ToolInfo]:
    """Yield the functions in an `output_type`, also inside a marker such as `ToolOutput`."""
    if isinstance(output_type, (list, tuple)):
        for each in output_type:
            yield from output_functions(each)
    elif inspect.isfunction(output_type) or inspect.ismethod(output_type):
        yield describe_function(output_type)
    elif type(output_type).__module__ == "pydantic_ai.output":
        for attribute in ("output", "outputs", "output_function"):
            yield from output_functions(getattr(output_type, attribute, None))


def describe_tool(tool: Any) -> ToolInfo:
    """Describe one of the tools that a run's toolset has listed."""
    definition = tool.tool_def
    while hasattr(tool, "source_tool"):
        tool = tool.source_tool
    schema = getattr(getattr(tool, "call_func", None), "__self__", None)
    if not hasattr(schema, "single_arg_name"):
        schema = None
    return describe(definition.name, definition.parameters_json_schema, schema)


def route(toolset: Any, tool: Any, name: str) -> Iterator[tuple[Any, str]]:
    """Yield each toolset that a call passes through, and the tool's name there."""
    seen = set()
    while id(toolset) not in seen:
        seen.add(id(toolset))
        yield toolset, name
        if isinstance(toolset, WrapperToolset):
            name = _inner_name(toolset, name)
            toolset = toolset.wrapped
        elif hasattr(tool, "source_tool"):
            toolset, tool = tool.source_toolset, tool.source_tool
        else:  # a dynamic toolset keeps what it has built private
            toolset = tool.toolset


def _outer_name(toolset: object, name: str) -> str:
    if isinstance(toolset, PrefixedToolset):
        return f"{toolset.prefix}_{name}"
    if isinstance(toolset, RenamedToolset):
        return {old: new for new, old in toolset.name_map.items()}.get(name, name)
    return name


def _inner_name(toolset: object, name: str) -> str:
    if isinstance(toolset, PrefixedToolset):
        return name.removeprefix(f"{toolset.prefix}_")
    if isinstance(toolset, RenamedToolset):
        return toolset.name_map.get(name, name)
    return name

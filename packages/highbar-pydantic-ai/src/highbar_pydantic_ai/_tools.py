"""Finding tools, and the names of their parameters."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from typing import Any, NamedTuple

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

from highbar.adapter import Interceptor, ToolSpec

from ._arguments import Described, describe


def read_tools(
    interceptor: Interceptor, source: Any, wrappers: tuple[Any, ...] = ()
) -> Iterator[ToolSpec]:
    """Yield the tools that are known before a run. Those of an MCP server, for one, are not.

    `wrappers` are the toolsets around `source`, the innermost first.
    """
    if isinstance(source, (list, tuple)):
        for each in source:
            yield from read_tools(interceptor, each, wrappers)
    elif isinstance(source, AbstractAgent):
        yield from read_tools(interceptor, list(source.toolsets))
        yield from output_functions(interceptor, source.output_type)
    elif isinstance(source, Tool):
        names = [source.name]
        for wrapper in wrappers:
            names.insert(0, _outer_name(wrapper, names[0]))
        schema = source.function_schema
        yield describe(interceptor, names[0], schema.json_schema, schema, names[1:]).spec
    elif isinstance(source, FunctionToolset):
        yield from read_tools(interceptor, list(source.tools.values()), wrappers)
    elif isinstance(source, CombinedToolset):
        yield from read_tools(interceptor, list(source.toolsets), wrappers)
    elif isinstance(source, WrapperToolset):
        yield from read_tools(interceptor, source.wrapped, (source, *wrappers))
    elif inspect.isroutine(source):
        yield from read_tools(interceptor, Tool(source))
    elif source is not None and not isinstance(source, AbstractToolset):
        raise TypeError(
            "tools= takes an agent, a toolset, a tool or a list of these,"
            f" not a {type(source).__name__}"
        )


def output_functions(interceptor: Interceptor, output_type: Any) -> Iterator[ToolSpec]:
    """Yield the functions in an `output_type`, also inside a marker such as `ToolOutput`."""
    if isinstance(output_type, (list, tuple)):
        for each in output_type:
            yield from output_functions(interceptor, each)
    elif inspect.isfunction(output_type) or inspect.ismethod(output_type):
        spec = interceptor.describe(output_type, lambda: ToolSpec.from_function(output_type))
        if len(spec.named) == 1:  # the parameter may be a Pydantic model, whose fields count too
            spec.params = None
        yield spec
    elif type(output_type).__module__ == "pydantic_ai.output":
        for attribute in ("output", "outputs", "output_function"):
            yield from output_functions(interceptor, getattr(output_type, attribute, None))


class Listed(NamedTuple):
    """One of the tools that a run's toolset has listed."""

    described: Described
    #: The class whose `call_tool` runs the tool itself.
    runs_in: type
    function_id: int
    #: The tool's name in each toolset that a call passes through.
    names: frozenset[str]


def describe_tool(interceptor: Interceptor, toolset: Any, tool: Any) -> Listed:
    def make() -> Listed:
        name, schema = tool.tool_def.name, tool.tool_def.parameters_json_schema
        steps, source = route(toolset, tool, name), tool
        while hasattr(source, "source_tool"):
            source = source.source_tool
        # A `prepare` function may have renamed it too.
        names = [*(each for _, each in steps), getattr(source, "original_name", None)]
        aliases = [each for each in dict.fromkeys(names) if each and each != name]
        function = function_of(tool)
        runs_in = FunctionToolset if function else _runs_in([each for each, _ in steps])
        described = describe(interceptor, name, schema, function, aliases)
        return Listed(described, runs_in, id(function), frozenset([name, *aliases]))

    return interceptor.describe(tool, make, key=id(toolset))


def _runs_in(toolsets: list[Any]) -> type:
    """Return the class whose `call_tool` to patch: the outermost custom one, or else the last.

    A custom toolset may run a tool itself, and never ask the toolset that it wraps.
    """
    owners = [next(c for c in type(each).__mro__ if "call_tool" in vars(c)) for each in toolsets]
    return next((cls for cls in owners if not cls.__module__.startswith("pydantic_ai")), owners[-1])


def function_of(tool: Any) -> Any:
    """Return a listed tool's `FunctionSchema`, or None if it is no Python function."""
    while hasattr(tool, "source_tool"):
        tool = tool.source_tool
    schema = getattr(getattr(tool, "call_func", None), "__self__", None)
    return schema if hasattr(schema, "single_arg_name") else None


def route(toolset: Any, tool: Any, name: str) -> list[tuple[Any, Any]]:
    """Return each toolset that a call passes through, and the tool's name there."""
    steps: list[tuple[Any, Any]] = []
    while not any(toolset is seen for seen, _ in steps):
        steps.append((toolset, name))
        if isinstance(toolset, WrapperToolset):
            name = _inner_name(toolset, name)
            toolset = toolset.wrapped
        elif isinstance(getattr(toolset, "_toolset", None), AbstractToolset):  # a dynamic one
            toolset = toolset._toolset
        elif isinstance(toolset, CombinedToolset):
            toolset, tool = tool.source_toolset, tool.source_tool
    return steps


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

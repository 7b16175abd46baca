"""Finding the tools in what the user passed as `tools=`, and describing them."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from langchain_core.tools import BaseTool, StructuredTool, Tool
from langchain_core.tools import tool as make_tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langchain_core.utils.pydantic import get_fields

from highbar.adapter import ToolSpec
from highbar.providers import read_definition

from ._outcomes import read_output

# Where a ToolNode, an agent, a graph, a sequence, a binding or a fallback keeps its parts.
_CHILD_ATTRIBUTES = ("tools_by_name", "tools", "nodes", "steps", "bound", "runnable")
#: For `_run` and `_arun`, the attribute of `Tool` and `StructuredTool` that holds the function.
_FUNCTIONS = {"_run": "func", "_arun": "coroutine"}


class Described(NamedTuple):
    #: A spec for each of `_run` and `_arun` that runs the tool's own code.
    specs: dict[str, ToolSpec]
    #: The parameter under which a bare string input is recorded.
    first_parameter: str


def read_tools(given: Any) -> list[BaseTool | ToolSpec]:
    """Return the tools in `given`. Raise `TypeError` rather than leave a tool undeclared."""
    if given is None:
        return []
    if isinstance(given, (list, tuple, set)):
        return [tool for item in given for tool in read_tools(item)]
    if isinstance(given, Mapping):
        return list(read_schema(given))
    if inspect.isroutine(given) and given.__doc__:  # LangChain requires the docstring
        return [make_tool(given)]

    tools: list[BaseTool | ToolSpec] = list(_find_tools(given, seen=set()))
    if not tools:
        raise TypeError(
            "tools= takes a list of tools, a ToolNode, or an agent or graph that has a ToolNode. "
            f"No tool was found in this {type(given).__name__}"
        )
    return tools


def read_schema(schema: Mapping[str, Any]) -> list[ToolSpec]:
    """Return the tools in one item of a request's `tools`, each under the name that it runs by."""
    specs = read_definition(schema)
    if schema.get("type") != "namespace":
        return specs
    namespace = schema.get("namespace", schema).get("name")
    return [
        ToolSpec(each.name.removeprefix(f"{namespace}."), params=each.params, namespace=namespace)
        for each in specs
    ]


def _find_tools(runnable: Any, seen: set[int]) -> Iterator[BaseTool]:
    """Search a runnable and all its parts, such as a graph's nodes and subgraphs."""
    if runnable is None or id(runnable) in seen:
        return
    seen.add(id(runnable))
    if isinstance(runnable, BaseTool):
        yield runnable
        return
    for attribute in _CHILD_ATTRIBUTES:
        children = getattr(runnable, attribute, None)
        if isinstance(children, Mapping):
            children = list(children.values())
        elif not isinstance(children, (list, tuple)):
            children = [children]
        for child in children:
            yield from _find_tools(child, seen)


def holds_a_function(tool: BaseTool, method: str) -> bool:
    """Whether this method is LangChain's own, and only calls `func` or `coroutine`."""
    return getattr(type(tool), method) in (getattr(StructuredTool, method), getattr(Tool, method))


def describe(tool: BaseTool, namespace: str | None) -> Described:
    all_fields = _schema_fields(tool.args_schema)
    model_fields = all_fields  # those that the model fills in
    schema: dict[str, Any] = {}
    with suppress(Exception):  # an argument may have a type that JSON Schema cannot describe
        model_fields = _schema_fields(tool.tool_call_schema)
        schema = convert_to_openai_tool(tool)["function"]["parameters"]
    if (tool.metadata or {}).get("type") == "custom_tool":  # it takes free text
        schema = {"properties": {"__arg1": {}}, "required": ["__arg1"]}
    listed = list(schema.get("properties", ()))
    injected = set(all_fields).difference(model_fields, listed)
    has_artifact = tool.response_format == "content_and_artifact"  # as every MCP tool has

    def as_result(answer: Any) -> Any:
        return (answer, None) if has_artifact and not isinstance(answer, tuple) else answer

    specs = {}
    for method, attribute in _FUNCTIONS.items():
        function = getattr(tool, attribute if holds_a_function(tool, method) else method)
        if function is not None and getattr(function, "__func__", None) is not BaseTool._arun:
            own = {"callbacks", "run_manager"}.intersection(inspect.signature(function).parameters)
            specs[method] = ToolSpec.from_function(
                function,
                tool.name,
                schema=schema,
                injected=injected | own.difference(listed),
                namespace=namespace,
                read_result=lambda output: read_output(output, None, has_artifact),
                as_result=as_result,
            )
    return Described(specs, next(iter(listed), "input"))


def _schema_fields(schema: Any) -> Mapping[str, Any]:
    if isinstance(schema, type):
        return get_fields(schema)
    return {}  # there is no schema, or it is JSON Schema and not a pydantic model

"""Finding the tools in what the user passed as `tools=`."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from langchain_core.tools import BaseTool
from langchain_core.tools import tool as make_tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langchain_core.utils.pydantic import get_fields

from highbar.adapter import Definition, Signature, read_definition

# Where a ToolNode, an agent, a graph, a sequence, a binding or a fallback keeps its parts.
_CHILD_ATTRIBUTES = ("tools_by_name", "tools", "nodes", "steps", "bound", "runnable")


class Unknown:
    """A default that cannot be known. Core records it as "<Unknown>", and marks it degraded."""


UNKNOWN = Unknown()


@dataclass(frozen=True)
class KnownTool:
    definition: Definition
    #: Its sync and async functions. There are none if only its schema was seen.
    functions: tuple[Signature, ...] = ()
    #: The arguments that its `args_schema` marks as injected, which `@hb.tool` cannot see.
    injected: frozenset[str] = frozenset()
    #: The namespace that it was offered in. LangChain runs it by its own name all the same.
    namespace: str | None = None


def read_tools(given: Any) -> list[KnownTool]:
    """Raise `TypeError` for what cannot be read, since skipping it would leave tools undeclared."""
    if given is None:
        return []
    if isinstance(given, (list, tuple, set)):
        tools = []
        for item in given:
            tools += read_tools(item)
        return tools
    if isinstance(given, BaseTool):
        return [_read_tool(given)]
    if isinstance(given, Mapping):
        return read_schema(given)
    if inspect.isroutine(given) and given.__doc__:  # LangChain requires the docstring
        return [_read_tool(make_tool(given))]

    tools = [_read_tool(tool) for tool in _find_tools(given, seen=set())]
    if not tools:
        raise TypeError(
            "tools= takes a list of tools, a ToolNode, or an agent or graph that has a ToolNode. "
            f"No tool was found in this {type(given).__name__}"
        )
    return tools


def read_schema(schema: Mapping[str, Any]) -> list[KnownTool]:
    """Return the tools in one item of a request's `tools`, each under the name that it runs by."""
    namespace = None
    if schema.get("type") == "namespace":
        namespace = schema.get("namespace", schema).get("name")
    tools = []
    for definition in read_definition(schema):
        if namespace is not None:
            definition.name = definition.name.removeprefix(f"{namespace}.")
        tools.append(KnownTool(definition, namespace=namespace))
    return tools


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


def _read_tool(tool: BaseTool) -> KnownTool:
    all_fields = _schema_fields(tool.args_schema)
    model_fields = all_fields  # those that the model fills in
    parameters = None
    with suppress(Exception):  # an argument may have a type that JSON Schema cannot describe
        model_fields = _schema_fields(tool.tool_call_schema)
        parameters = convert_to_openai_tool(tool)["function"]["parameters"]
    schema = {"name": tool.name, "description": tool.description, "parameters": parameters}
    if (tool.metadata or {}).get("type") == "custom_tool":  # it takes free text
        schema["type"] = "custom"
    (definition,) = read_definition(schema)
    for name, field in model_fields.items():
        # On langchain-core 1.2, only the field in `args_schema` keeps its factory.
        if all_fields.get(name, field).default_factory:
            definition.defaults[name] = UNKNOWN
    injected = frozenset(all_fields.keys() - model_fields.keys())
    return KnownTool(definition, _signatures_of(tool), injected)


def _signatures_of(tool: BaseTool) -> tuple[Signature, ...]:
    attributes = ("_run", "_arun")  # what a subclass of `BaseTool` implements
    if hasattr(tool, "func"):
        attributes = ("func", "coroutine")
    functions = [getattr(tool, attribute, None) for attribute in attributes]
    return tuple(Signature(function) for function in functions if function)


def _schema_fields(schema: Any) -> Mapping[str, Any]:
    if isinstance(schema, type):
        return get_fields(schema)
    return {}  # there is no schema, or it is JSON Schema and not a pydantic model

"""The tools that a model may reach, checked against their definitions at set-up."""

from __future__ import annotations

from collections.abc import Callable, Collection, Container, Iterable, Mapping
from dataclasses import dataclass
from inspect import isasyncgenfunction, isgeneratorfunction
from types import MethodType
from typing import Any

from highbar.adapter import Definition, Signature, check_highbar, read_definition

Schemas = Iterable[Mapping[str, Any]]
Function = Callable[..., Any]
TRACED = "__highbar_funnel__"  # on the wrapper from `trace_dispatch`: that, and the funnel


@dataclass(frozen=True)
class Tool:
    function: Function
    signature: Signature
    is_funnel: bool = False


def read_schemas(hb: object, schemas: Schemas | None) -> dict[str, Definition]:
    check_highbar(hb)
    if isinstance(schemas, (str, Mapping)):
        raise TypeError("schemas= takes the list that is passed to the model as tools=")
    return {each.name: each for entry in schemas or () for each in read_definition(entry)}


def canonical(name: str, declared: Container[str]) -> str:
    """Undo the `functions.` that some models put before a name."""
    bare = name.removeprefix("functions.")
    return bare if name not in declared and bare in declared else name


def funnel_of(function: Function) -> Tool:
    wrapper, bare = getattr(function, TRACED, (None, function))
    if wrapper is function:
        function = bare
    elif isinstance(function, MethodType) and wrapper is function.__func__:
        function = MethodType(bare, function.__self__)
    signature = Signature(function)
    try:
        signature.bind(("name", {}), {})
    except TypeError:
        raise TypeError(
            f"a funnel takes (name, args), and {signature.name} does not. Put a tool in a list"
        ) from None
    return Tool(function, signature, is_funnel=True)


def tools_by_name(
    functions: Mapping[str, Function] | Iterable[Function], definitions: Collection[str]
) -> dict[str, Tool]:
    tools: dict[str, Tool] = {}
    pairs = functions.items() if isinstance(functions, Mapping) else ((None, f) for f in functions)
    for key, function in pairs:
        if not callable(function):
            raise TypeError(f"a tool is a function, not a {type(function).__name__}")
        signature = Signature(function)
        if signature.fixed:
            signature = Signature(function, omit=signature.fixed)
        tool = Tool(function, signature)
        name = key or tool.signature.name
        if isgeneratorfunction(function) or isasyncgenfunction(function):
            raise TypeError(f"{name} is a generator, and would never run: return a list instead")
        if name not in definitions:  # it may be in one namespace, and is then known by that name
            inside = [full for full in definitions if full.partition(".")[2] == name]
            name = inside[0] if len(inside) == 1 else name
        if tools.setdefault(name, tool) is not tool:
            raise ValueError(f"two tools are named {name!r}")
    if missing := [name for name in definitions if name not in tools]:
        raise ValueError(f"schemas= defines {missing}, but the functions given are {list(tools)}")
    return tools

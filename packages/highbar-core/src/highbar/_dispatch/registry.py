"""The tools that a model may call: checked at set-up, then found by name and given arguments."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

from .._tools.parameters import ToolParameters, bound_keywords
from .._tools.spec import ToolSpec, remembered
from .argument_types import ArgumentTypes
from .definitions import read_definition
from .request import ToolRequest

Schemas = Iterable[Mapping[str, Any]]
Function = Callable[..., Any]


class Tool(NamedTuple):
    function: Function
    signature: ToolParameters
    #: Whether the function is `f(name, args)`, and runs every tool.
    is_funnel: bool = False


class BoundTool(NamedTuple):
    """A tool with the arguments of one request, ready to run."""

    tool: Tool
    function: Callable[[], Any]


class InvalidCall(Exception):
    """An invalid call by the model. It gets an error reply."""


class ToolRegistry:
    """A dispatcher's tools, by name."""

    def __init__(
        self, tools: Mapping[str, Function] | Iterable[Function] | Function, schemas: Schemas | None
    ) -> None:
        self._definitions = definitions = _read_schemas(schemas)
        self._catch_all: Tool | None = None
        if callable(tools):
            funnel = _funnel_tool(tools)
            self._tools = dict.fromkeys(definitions, funnel)
            if schemas is None:  # nothing lists the names, so the funnel gets them all
                self._catch_all = funnel
        else:
            self._tools = _tools_by_name(tools, definitions)

        self._argument_types = {
            name: ArgumentTypes(
                definitions[name].schema if name in definitions else None,
                None if tool.is_funnel else tool.function,
            )
            for name, tool in self._tools.items()
        }
        self.specs = {name: self._describe(name, None, name, False) for name in self._tools}

    def spec_for(self, request: ToolRequest) -> ToolSpec:
        key = (request.name, request.namespace, self._name_of(request), request.free_text)
        if request.namespace is None and request.name in self.specs and not request.free_text:
            return self.specs[request.name]
        return remembered(self, key, lambda: self._describe(*key))

    def _describe(self, name: str, namespace: str | None, own: str, free_text: bool) -> ToolSpec:
        """Describe a tool as the model names it. `own` is its key in this registry."""
        tool, defined = self._tools.get(own), self._definitions.get(own)
        free_text = free_text or (defined is not None and defined.free_text)
        if tool is None or tool.is_funnel:
            if free_text:
                return ToolSpec(name, params=["input"], namespace=namespace)
            schema = defined.schema if defined else None
            return ToolSpec.from_schema(name, schema, namespace=namespace)
        if not free_text:
            return ToolSpec.from_function(tool.function, name, namespace=namespace)
        # The text is recorded as `input`, whatever the function calls it.
        first = next(iter(tool.signature.named), "input")
        spec = ToolSpec.from_function(
            tool.function,
            name,
            namespace=namespace,
            arguments=lambda args: {"input": args.get(first, args.get("input"))},
        )
        spec.params = ("input",)
        return spec

    def find(self, request: ToolRequest) -> Tool | None:
        if not request.name:
            return None
        return self._tools.get(self._name_of(request), self._catch_all)

    def _name_of(self, request: ToolRequest) -> str:
        """Return a request's key: `namespace.name`, or the bare name if no other tool has it."""
        if request.namespace is None:
            return request.name
        full_name = f"{request.namespace}.{request.name}"
        if full_name in self._tools or request.name in self._definitions:
            return full_name
        if request.name in self._tools:
            return request.name
        return full_name

    def visible_args(self, request: ToolRequest) -> dict[str, Any] | None:
        """Return the arguments as they were sent, without those that `@hb.tool` omits."""
        tool = self.find(request)
        if tool is None or tool.is_funnel or request.args is None:
            return request.args
        return tool.signature.as_passed((), request.args)

    def bind(self, request: ToolRequest) -> BoundTool:
        """Raise `InvalidCall` if there is no such tool, or the arguments do not fit it."""
        tool = self.find(request)
        if tool is None:
            names = list(self._tools)
            raise InvalidCall(f"UnknownTool: there is no such tool. Call one of {names}")
        args = request.args
        if args is None or request.problem:
            raise InvalidCall(f"InvalidArguments: {request.problem}")
        name = self._name_of(request)
        if name in self._argument_types and not request.free_text:
            problem = self._argument_types[name].problem(args)
            if problem:
                raise InvalidCall(f"InvalidArguments: {problem}")
        if tool.is_funnel:
            return BoundTool(tool, partial(tool.function, name, args))

        try:
            if request.free_text:
                tool.signature.bind((args["input"],), {})  # only to check that it fits
                return BoundTool(tool, partial(tool.function, args["input"]))
            # Python would let the model override a keyword that the user bound with `partial`.
            overridden = args.keys() & tool.signature.fixed
            if overridden:
                raise TypeError(f"{min(overridden)!r} cannot be passed")
            tool.signature.bind((), args)
            return BoundTool(tool, partial(tool.function, **args))
        except TypeError as error:
            raise InvalidCall(f"InvalidArguments: {error}") from None


def _read_schemas(schemas: Schemas | None) -> dict[str, ToolSpec]:
    """Return the definitions of the tools that the host runs, by name."""
    if isinstance(schemas, (str, Mapping)):
        raise TypeError("schemas= takes the list that is passed to the model as tools=")
    definitions = {}
    for schema in schemas or ():
        for definition in read_definition(schema):
            definitions[definition.name] = definition
    return definitions


def _funnel_tool(function: Function) -> Tool:
    signature = ToolParameters(function)
    try:
        signature.bind(("name", {}), {})
    except TypeError:
        raise TypeError(
            f"a funnel takes (name, args), and {signature.name} does not. "
            f"If it is a single tool, pass it in a list: [{signature.name}]"
        ) from None
    return Tool(function, signature, is_funnel=True)


def _tools_by_name(
    functions: Mapping[str, Function] | Iterable[Function], defined_names: Collection[str]
) -> dict[str, Tool]:
    named_functions: Iterable[tuple[str | None, Function]]
    if isinstance(functions, Mapping):
        named_functions = functions.items()
    else:
        named_functions = [(None, function) for function in functions]

    tools: dict[str, Tool] = {}
    for given_name, function in named_functions:
        tool = _function_tool(function)
        name = given_name or tool.signature.name
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"{name} is a generator, and would never run: return a list instead")
        name = _with_namespace(name, defined_names)
        if name in tools:
            raise ValueError(f"two tools are named {name!r}")
        tools[name] = tool

    missing = [name for name in defined_names if name not in tools]
    if missing:
        raise ValueError(f"schemas= defines {missing}, but the functions given are {list(tools)}")
    return tools


def _function_tool(function: Function) -> Tool:
    if not callable(function):
        raise TypeError(f"a tool is a function, not a {type(function).__name__}")
    return Tool(function, ToolParameters(function, injected=bound_keywords(function)))


def _with_namespace(name: str, defined_names: Collection[str]) -> str:
    """Return `namespace.name` for a tool that is defined only inside one namespace."""
    if name in defined_names:
        return name
    matches = [full_name for full_name in defined_names if full_name.partition(".")[2] == name]
    if len(matches) == 1:
        return matches[0]
    return name

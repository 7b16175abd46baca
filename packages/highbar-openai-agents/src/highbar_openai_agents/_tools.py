"""What is known of a tool before it runs: its name, its parameters and their defaults."""

from __future__ import annotations

import inspect
import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, get_args, get_origin
from weakref import WeakKeyDictionary

import agents
from agents import Agent, CustomTool, FunctionTool, Handoff, HostedMCPTool
from pydantic.fields import FieldInfo

from highbar import Highbar
from highbar.adapter import Definition, Signature, read_definition

# The tools whose calls are not named as the SDK names the tool.
_CALL_NAMES = {"ComputerTool": "computer", "ProgrammaticToolCallingTool": "program"}
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


class Unknown:
    """A value that cannot be known. Core records it as "<Unknown>", and marks it degraded."""


@dataclass
class Parameters:
    #: The name that `@hb.tool` gives the tool's function, or an MCP server's own name for it.
    alias: str | None = None
    #: Those that are never recorded.
    omitted: frozenset[str] = frozenset()
    defaults: dict[str, Any] = field(default_factory=dict)


_by_function: WeakKeyDictionary[Any, Parameters] = WeakKeyDictionary()


def find_tools(given: Any) -> list[Any]:
    """Return the tools and handoffs in `tools=`, and those of every agent that they lead to."""
    found = []
    seen = set()
    waiting = [given]
    while waiting:
        item = waiting.pop()
        if item is None or id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, (list, tuple)):
            waiting += item
        elif isinstance(item, Agent):
            waiting += [*item.tools, *item.handoffs]
            found += [agents.handoff(each) for each in item.handoffs if isinstance(each, Agent)]
        elif isinstance(item, Handoff):
            found.append(item)
            if item._agent_ref is not None:
                waiting.append(item._agent_ref())
        elif any(isinstance(item, get_origin(kind) or kind) for kind in get_args(agents.Tool)):
            found.append(item)
            waiting.append(getattr(item, "_agent_instance", None))
        else:
            raise TypeError(
                "tools= takes an Agent, or a list of agents, tools and handoffs, "
                f"not a {type(item).__name__}"
            )
    return found


def declare(hb: Highbar, tools: Iterable[Any]) -> None:
    for tool in tools:
        if isinstance(tool, HostedMCPTool):
            allowed: Any = tool.tool_config.get("allowed_tools")
            if isinstance(allowed, dict):
                allowed = allowed.get("tool_names")
            hb.declare(*allowed or ())
            continue
        names = [name_of(tool)]
        if isinstance(tool, FunctionTool):
            names.append(tool.qualified_name)
        hb.declare(*names, params=dict.fromkeys(names, _recorded_parameters(tool)))


def name_of(tool: Any) -> str:
    """Return the name under which a tool's or a handoff's calls are recorded."""
    if isinstance(tool, Handoff):
        return tool.tool_name
    for class_name, name in _CALL_NAMES.items():
        if isinstance(tool, getattr(agents, class_name, ())):
            return name
    return str(tool.name)


def read_arguments(text: Any, omitted: frozenset[str] = frozenset()) -> dict[str, Any]:
    """Return the model's JSON text as `args`, or as `raw_args` if it is no object."""
    with suppress(TypeError, ValueError, RecursionError):
        args = json.loads(text or "{}")
        if isinstance(args, dict):
            return {"args": args}
    if omitted:  # there is no telling where in the text they stand
        return {"raw_args": "[redacted]"}
    return {"raw_args": text}


def parameters_of(tool: FunctionTool) -> Parameters:
    function = getattr(tool, "__wrapped__", None)
    if function is None:
        known = Parameters(defaults=defaults_in(tool.params_json_schema))
        if tool._mcp_tool_binding is not None:
            known.alias = tool._mcp_tool_binding[1]
        elif inspect.isroutine(tool.on_invoke_tool):
            known.alias = Signature(tool.on_invoke_tool).name
        return known
    try:
        if function not in _by_function:
            _by_function[function] = _read_function(function, tool)
        return _by_function[function]
    except TypeError:  # a callable object that cannot be a weak key
        return _read_function(function, tool)


def _read_function(function: Any, tool: FunctionTool) -> Parameters:
    """A strict schema has lost some of the defaults, so they are read from the function."""
    signature = Signature(function)
    offered = tool.params_json_schema.get("properties", {})
    defaults = defaults_in(tool.params_json_schema)
    omitted = set()
    for name, parameter in inspect.signature(function).parameters.items():
        if name not in offered or parameter.kind in _VARIADIC:
            continue
        default = parameter.default
        if name not in signature.named:
            omitted.add(name)
        elif not isinstance(default, FieldInfo):
            if default is not parameter.empty:
                defaults[name] = default
        elif default.default_factory is not None:
            defaults[name] = Unknown()
        elif not default.is_required():
            defaults[name] = default.default
    return Parameters(signature.name, frozenset(omitted), defaults)


def _recorded_parameters(tool: Any) -> list[str] | None:
    if isinstance(tool, CustomTool):
        return ["input"]
    if isinstance(tool, Handoff):
        schema, omitted = tool.input_json_schema, frozenset[str]()
    elif isinstance(tool, FunctionTool):
        schema, omitted = tool.params_json_schema, parameters_of(tool).omitted
    else:
        return None
    names = _definition(schema).params
    if names is None:
        return None
    return [name for name in names if name not in omitted]


def defaults_in(schema: dict[str, Any]) -> dict[str, Any]:
    return _definition(schema).defaults


def _definition(schema: dict[str, Any]) -> Definition:
    return read_definition({"name": "tool", "parameters": schema})[0]

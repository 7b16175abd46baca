"""What is known of a tool before it runs: its names, its parameters and their defaults."""

from __future__ import annotations

import inspect
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, get_args, get_origin

import agents
from agents import Agent, CustomTool, FunctionTool, Handoff, HostedMCPTool

from highbar.adapter import Interceptor, ToolSpec

# The tools whose calls are not named as the SDK names the tool.
_CALL_NAMES = {"ComputerTool": "computer", "ProgrammaticToolCallingTool": "program"}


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


def describe_all(interceptor: Interceptor, tools: Iterable[Any]) -> Iterator[ToolSpec]:
    for tool in tools:
        if isinstance(tool, HostedMCPTool):
            allowed: Any = tool.tool_config.get("allowed_tools")
            if isinstance(allowed, dict):
                allowed = allowed.get("tool_names")
            yield from map(ToolSpec, allowed or ())
        else:
            yield describe(interceptor, tool)


def describe(interceptor: Interceptor, tool: Any) -> ToolSpec:
    """Describe a tool or a handoff."""
    if isinstance(tool, Handoff):
        return ToolSpec.from_schema(tool.tool_name, tool.input_json_schema, read_result=_read_agent)
    if isinstance(tool, FunctionTool):
        key = (tool.qualified_name, id(tool.on_invoke_tool))
        return interceptor.describe(tool, lambda: _describe_function_tool(tool), key)
    for class_name, name in _CALL_NAMES.items():
        if isinstance(tool, getattr(agents, class_name, ())):
            return ToolSpec(name)
    return ToolSpec(str(tool.name), params=["input"] if isinstance(tool, CustomTool) else None)


def _describe_function_tool(tool: FunctionTool) -> ToolSpec:
    schema = tool.params_json_schema
    options: dict[str, Any] = {"namespace": getattr(tool, "_tool_namespace", None)}
    if has_own_function(tool):
        return ToolSpec.from_function(tool.__wrapped__, tool.name, schema=schema, **options)
    if tool._mcp_tool_binding is not None:
        aliases = [tool._mcp_tool_binding[1]]
        return ToolSpec.from_schema(
            tool.name, schema, aliases=aliases, read_result=_read_mcp_block, **options
        )
    if is_built_by_sdk(tool):
        return ToolSpec.from_schema(tool.name, schema, **options)
    function = tool.on_invoke_tool
    return ToolSpec.from_function(
        function,
        tool.name,
        schema=schema,
        injected=list(inspect.signature(function).parameters)[:1],
        arguments=lambda args: next(iter(args.values()), None),  # the model's JSON text
        forwards=True,
        **options,
    )


def is_built_by_sdk(tool: FunctionTool) -> bool:
    return hasattr(type(tool.on_invoke_tool), "__agents_bind_function_tool__")


def has_own_function(tool: FunctionTool) -> bool:
    """Whether `@function_tool` made it, with the user's function in a closure that we can copy."""
    inner = getattr(tool.on_invoke_tool, "_invoke_tool_impl", None)
    return "the_func" in getattr(getattr(inner, "__code__", None), "co_freevars", ())


def _read_agent(answer: Any) -> Any:
    return {"assistant": answer.name} if isinstance(answer, Agent) else answer


def _read_mcp_block(result: Any) -> Any:
    is_text = isinstance(result, dict) and result.get("type") == "text"
    return result.get("text") if is_text else result


def read_arguments(text: Any) -> dict[str, Any]:
    """Return the model's JSON text as `args`, or as `raw_args` if it is no object."""
    with suppress(TypeError, ValueError, RecursionError):
        args = json.loads(text or "{}")
        if isinstance(args, dict):
            return {"args": args}
    return {"raw_args": text}

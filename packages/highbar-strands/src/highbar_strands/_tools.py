"""Finding tools, and describing them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from strands import Agent
from strands.agent import AgentBase
from strands.multiagent import MultiAgentBase
from strands.tools.decorator import DecoratedFunctionTool
from strands.types.tools import AgentTool

from highbar.adapter import Interceptor, ToolSpec, guard

from ._results import read_result


def find_tools(source: Any, seen: set[int]) -> Iterator[AgentTool]:
    if source is None or id(source) in seen:
        return
    seen.add(id(source))
    inside: list[Any] = []
    if isinstance(source, (list, tuple)):
        inside = list(source)
    elif isinstance(source, Agent):
        inside = tools_of(source)
    elif isinstance(source, AgentTool):
        yield source
        if isinstance(agent := getattr(source, "agent", None), Agent):
            inside = [agent]
    elif isinstance(source, MultiAgentBase):
        inside = [node.executor for node in getattr(source, "nodes", {}).values()]
    elif not isinstance(source, AgentBase):  # a remote agent's tools are not ours to see
        raise TypeError(
            "tools= takes an agent, a graph, a swarm, a tool or a list of these,"
            f" not a {type(source).__name__}"
        )
    for each in inside:
        yield from find_tools(each, seen)


def tools_of(agent: Agent) -> list[AgentTool]:
    tools = agent.tool_registry.registry | agent.tool_registry.dynamic_tools
    return [tool for tool in tools.values() if not is_for_output(tool)]


def is_for_output(tool: AgentTool) -> bool:
    return tool.tool_type == "structured_output"


def is_a_function(tool: AgentTool) -> bool:
    """Whether it comes from `@tool`. With a `stream` of its own, it may never run its function."""
    return getattr(tool.stream, "__func__", None) is DecoratedFunctionTool.stream


def describe(interceptor: Interceptor, tool: AgentTool) -> ToolSpec:
    """A tool that cannot be read is described by its name, so that rules and stubs still hold."""
    with guard("read a tool", on_failure=interceptor.hb.record_gap):
        return read_tool(interceptor, tool)
    return ToolSpec.from_schema(tool.tool_name, None, read_result=read_result)


def read_tool(interceptor: Interceptor, tool: AgentTool) -> ToolSpec:
    schema = tool.tool_spec.get("inputSchema") or {}
    schema = schema.get("json", schema)
    return interceptor.describe(tool, lambda: _spec(tool, schema), (tool.tool_name, repr(schema)))


def _spec(tool: Any, schema: dict[str, Any]) -> ToolSpec:
    if is_a_function(tool):
        injected = filter(None, ["agent", tool._metadata._context_param])
        return ToolSpec.from_function(
            tool._tool_func,
            tool.tool_name,
            schema=schema,
            injected=injected,
            read_result=read_result,
        )
    on_server = [tool.mcp_tool.name] if hasattr(tool, "mcp_tool") else []
    return ToolSpec.from_schema(
        tool.tool_name, schema, aliases=on_server, remote=bool(on_server), read_result=read_result
    )

"""Finding tools, and describing them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from crewai import Crew, Task
from crewai.agents.agent_builder.base_agent import BaseAgent
from crewai.lite_agent import LiteAgent
from crewai.tools import BaseTool, ToolFailure
from crewai.tools.base_tool import Tool
from crewai.tools.structured_tool import CrewStructuredTool
from crewai.utilities import string_utils

from highbar.adapter import Interceptor, Outcome, ToolSpec, guard


def find_tools(source: Any) -> Iterator[Any]:
    """Yield the tools that are known before a run. Those of an MCP server, for one, are not."""
    if isinstance(source, (list, tuple)):
        for each in source:
            yield from find_tools(each)
    elif isinstance(source, Crew):
        yield from find_tools([source.agents, source.manager_agent, source.tasks])
    elif isinstance(source, Task):
        yield from find_tools([source.agent, source.tools])
    elif isinstance(source, (BaseAgent, LiteAgent)):
        yield from find_tools(source.tools)
    elif isinstance(source, (BaseTool, CrewStructuredTool)):
        yield source
    elif source is not None:
        raise TypeError(
            "tools= takes a crew, an agent, a task, a tool or a list of these,"
            f" not a {type(source).__name__}"
        )


def numbered_names(interceptor: Interceptor, tool: Any) -> set[str]:
    """Of two tools with one name, a model sees the second as `name_2`. The set is kept."""
    return interceptor.describe(getattr(tool, "_original_tool", None) or tool, set, "numbered")


def describe(
    interceptor: Interceptor, tool: Any, method: str = "_run", alias: str | None = None
) -> ToolSpec:
    """`method` is the one that is about to run, if the tool is a subclass of `BaseTool`."""
    tool = getattr(tool, "_original_tool", None) or tool

    def make() -> ToolSpec:
        name, schema = string_utils.sanitize_tool_name(tool.name), None
        with suppress(Exception):  # it may have none, or a type that JSON Schema cannot state
            schema = tool.args_schema.model_json_schema()
        at_server = getattr(tool, "original_tool_name", None)
        options: dict[str, Any] = {
            "aliases": filter(None, [tool.name, at_server, alias]),
            "read_result": _read_result,
            "remote": at_server is not None,
        }
        if method in ("run", "arun"):  # an override, which is given what was sent
            return ToolSpec.from_schema(name, schema, **options)
        has_function = isinstance(tool, (Tool, CrewStructuredTool))
        function = tool.func if has_function else getattr(tool, method)
        return ToolSpec.from_function(function, name, schema=schema, **options)

    with guard("describe a tool", on_failure=interceptor.hb.record_gap):
        key = (tool.name, method, alias, id(vars(tool).get("func")))
        return interceptor.describe(tool, make, key)
    return ToolSpec.from_schema(tool.name, None, read_result=_read_result)


def _read_result(result: Any) -> Any:
    return Outcome(error=result.as_agent_message()) if isinstance(result, ToolFailure) else result

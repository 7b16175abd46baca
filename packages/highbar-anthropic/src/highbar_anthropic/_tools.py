"""Describing a tool runner's tools."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from highbar.adapter import Interceptor, Outcome, ToolSpec
from highbar.providers import ToolUse, anthropic_provider_tools, read_content, read_definition


def describe_all(interceptor: Interceptor, tools: Iterable[Any]) -> list[ToolSpec]:
    """Describe the tools that a runner or the provider runs. A bare schema is run by neither."""
    specs: list[ToolSpec] = []
    for tool in tools:
        if isinstance(tool, Mapping):
            specs += map(ToolSpec, anthropic_provider_tools(tool))
        elif hasattr(tool, "toolset_name"):
            options = getattr(tool, "_toolset_options", None)
            members = options.registry.names if options is not None else ()
            specs += [ToolSpec(name, namespace=tool.toolset_name) for name in members]
        elif hasattr(tool, "to_dict"):
            specs.append(describe(interceptor, tool))
        else:
            raise TypeError(f"tools= takes what `tool_runner` takes, not a {type(tool).__name__}")
    return specs


def describe(interceptor: Interceptor, tool: Any) -> ToolSpec:
    def make() -> ToolSpec:
        options: dict[str, Any] = {"read_result": read_content, "as_result": _as_content}
        schema = next((each.schema for each in read_definition(tool.to_dict())), None)
        if callable(getattr(tool, "func", None)):
            return ToolSpec.from_function(tool.func, tool.name, schema=schema or {}, **options)
        if schema is None:  # one of the API's own types, such as the memory tool
            return ToolSpec(tool.name, **options)
        return ToolSpec.from_schema(tool.name, schema, **options)

    return interceptor.describe(tool, make, key=(tool.name, id(getattr(tool, "func", None))))


def describe_member(tool_use: Any) -> ToolSpec:
    """Describe a toolset's member, whose result is a whole `tool_result` block."""
    reply = ToolUse(tool_use).reply
    namespace = tool_use.toolset_name
    return ToolSpec(tool_use.name, namespace=namespace, read_result=read_block, as_result=reply)


def read_block(block: Any) -> Outcome:
    content = read_content(block.get("content"))
    return Outcome(error=content or True) if block.get("is_error") else Outcome(content)


def _as_content(answer: Any) -> Any:
    """A stub may answer with any data, but the runner takes only text or content blocks."""
    return answer if answer is None else ToolUse({}).reply(answer)["content"]

"""Finding tools, and describing them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any
from weakref import WeakKeyDictionary

from google.adk.tools.base_tool import BaseTool
from google.adk.tools.base_toolset import BaseToolset
from google.adk.tools.function_tool import FunctionTool
from google.adk.tools.transfer_to_agent_tool import transfer_to_agent
from google.adk.workflow import BaseNode

from highbar.adapter import Interceptor, ToolSpec, guard
from highbar.providers import get_field

from ._grounding import SEARCHES
from ._results import as_mcp_result, is_mcp

#: By this "tool" a model gives its structured answer.
ANSWER_TOOL = "set_model_response"

_own_names: WeakKeyDictionary[Any, str] = WeakKeyDictionary()


def read_tools(interceptor: Interceptor, source: Any, seen: set[int]) -> Iterator[ToolSpec]:
    """Yield the tools that are known before a run. Those of a toolset are not."""
    inside: list[Any] = []
    if source is None or isinstance(source, BaseToolset) or id(source) in seen:
        return
    if isinstance(source, (list, tuple)):
        inside += source
    elif isinstance(source, BaseNode):
        seen.add(id(source))
        inside += [get_field(source, name) for name in ("tools", "tool", "sub_agents")]
        inside.append(get_field(source, "graph", "nodes"))
        if hasattr(source, "tools") and get_field(source, "sub_agents"):
            inside.append(transfer_to_agent)
    elif isinstance(source, BaseTool):
        # One that the provider runs, such as a search, has no `run_async` of its own.
        if type(source).run_async is not BaseTool.run_async:
            yield describe(interceptor, source)
        elif source.name in SEARCHES:
            yield SEARCHES[source.name]
        held = [getattr(source, name, None) for name in ("agent", "node")]
        inside += [each for each in held if isinstance(each, BaseNode)]
    elif callable(source):
        inside.append(FunctionTool(source))
    else:
        raise TypeError(
            "tools= takes an agent, a workflow, a tool or a list of these,"
            f" not a {type(source).__name__}"
        )
    for each in inside:
        yield from read_tools(interceptor, each, seen)


async def note_own_names(
    interceptor: Interceptor, original: Callable[..., Any], toolset: Any, /, *args: Any, **kw: Any
) -> Any:
    """A toolset renames copies of its tools, which keep no trace of their own names."""
    tools = await original(toolset, *args, **kw)
    with guard("read a toolset's names", on_failure=interceptor.hb.record_gap):
        for tool in tools if toolset.tool_name_prefix else ():
            if tool.__hash__:
                _own_names[tool] = tool.name.removeprefix(f"{toolset.tool_name_prefix}_")
    return tools


def describe(interceptor: Interceptor, tool: Any) -> ToolSpec:
    """It never raises, so that a stub or a rule holds even for a tool that cannot be read."""
    if isinstance(tool, FunctionTool):
        with guard("read a tool's function", on_failure=interceptor.hb.record_gap):
            return _describe_function(interceptor, tool)
    return describe_by_schema(interceptor, tool)


def describe_by_schema(interceptor: Interceptor, tool: Any) -> ToolSpec:
    def make() -> ToolSpec:
        options: dict[str, Any] = {"aliases": _aliases(tool)}
        if is_mcp(tool):
            options |= {"as_result": as_mcp_result, "remote": True}
        return ToolSpec.from_schema(tool.name, _schema(tool), **options)

    with guard("read a tool", on_failure=interceptor.hb.record_gap):
        return interceptor.describe(tool, make, tool.name)
    return ToolSpec.from_schema(getattr(tool, "name", type(tool).__name__), None)


def _describe_function(interceptor: Interceptor, tool: Any) -> ToolSpec:
    def make() -> ToolSpec:
        return ToolSpec.from_function(
            tool.func,
            tool.name,
            schema=_schema(tool) if _is_foreign(tool) else None,
            injected=tool._ignore_params,
            aliases=_aliases(tool),
        )

    # By its function, since ADK makes a plain function's tool anew for each model call.
    return interceptor.describe(tool.func, make, (id(type(tool)), tool.name))


def _is_foreign(tool: Any) -> bool:
    """Another framework's tool has a function such as `run(**kwargs)`, which says nothing."""
    return any(cls.__name__ in ("CrewaiTool", "LangchainTool") for cls in type(tool).__mro__)


def _aliases(tool: Any) -> list[str]:
    names = [_own_names.get(tool)] if tool.__hash__ else []
    if isinstance(tool, FunctionTool) and not _is_foreign(tool):
        names.append(getattr(tool.func, "__name__", None))
    return [name for name in names if name]


def _schema(tool: Any) -> Any:
    declaration = tool._get_declaration()
    if parameters := get_field(declaration, "parameters"):
        return parameters.json_schema.model_dump(mode="json", by_alias=True, exclude_none=True)
    return get_field(declaration, "parameters_json_schema")

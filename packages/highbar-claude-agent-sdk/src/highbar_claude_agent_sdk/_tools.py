"""What Claude's tools are called, and how their results look."""

from __future__ import annotations

import gc
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from claude_agent_sdk import ClaudeAgentOptions

from highbar.adapter import Interceptor, Outcome, ToolSpec
from highbar.providers import read_content, to_json

Json = dict[str, Any]

#: By this the model gives its answer, so it is no tool.
OUTPUT_TOOL = "StructuredOutput"
_MAX_DEPTH = 8


@lru_cache(1_000)
def child_tool(name: str) -> ToolSpec:
    """Describe a tool whose function is out of reach, such as `Bash` or a remote server's."""
    if name in ("Agent", "Task"):
        return ToolSpec.from_schema("Agent", None, aliases=["Task"])
    if found := re.fullmatch(r"mcp__.+?__(.+)", name):
        return ToolSpec.from_schema(found[1], None, aliases=[name], remote=True)
    return ToolSpec.from_schema(name, None)


def shown_name(server: str, tool: str) -> str:
    return re.sub(r"[^\w-]", "_", f"mcp__{server}__{tool}", flags=re.ASCII)


def own_tools(interceptor: Interceptor, servers: Mapping[str, Any]) -> dict[str, ToolSpec]:
    """Describe the tools of `create_sdk_mcp_server`, by the names that the model sees."""

    def describe(server: Any, prefix: str) -> dict[str, ToolSpec]:
        def make() -> dict[str, ToolSpec]:
            held = _held_by(server)
            specs = {}
            for name, tool in held.get("tools_by_name", {}).items():
                shown = shown_name(prefix, name)
                specs[shown] = _own_tool(tool, shown, held["schemas"][name])
            return specs

        return interceptor.describe(server, make, prefix)

    return {k: v for name, server in servers.items() for k, v in describe(server, name).items()}


def _own_tool(tool: Any, shown: str, schema: Json) -> ToolSpec:
    return ToolSpec.from_function(
        tool.handler,
        tool.name,
        schema=schema,
        arguments=lambda named: next(iter(named.values()), {}),
        forwards=True,  # a handler takes one dict, so any default is in its body
        aliases=[shown],
        read_result=_read_result,
        as_result=_as_result,
    )


def _held_by(server: Any) -> Json:
    """Return the variables of the SDK's `run_tool`, the only place where a server has its tools."""
    layer = [value for key, value in vars(server).items() if key.endswith("request_handlers")]
    for _ in range(_MAX_DEPTH):
        below: list[Any] = []
        for each in layer:
            if not hasattr(each, "__closure__"):
                below += [] if isinstance(each, type) else gc.get_referents(each)
                continue
            values = gc.get_referents(*each.__closure__ or ())
            if "tools_by_name" in each.__code__.co_freevars:
                return dict(zip(each.__code__.co_freevars, values, strict=True))
            below += filter(callable, values)
        layer = list({id(each): each for each in below}.values())
    return {}


def tools_in(interceptor: Interceptor, options: ClaudeAgentOptions) -> list[ToolSpec]:
    """Return the tools that options hold or name. A rule such as `Bash(ls *)` names `Bash`."""
    configs: Any = options.mcp_servers if isinstance(options.mcp_servers, dict) else {}
    own = own_tools(interceptor, {k: v["instance"] for k, v in configs.items() if "instance" in v})
    listed = options.tools if isinstance(options.tools, list) else []
    rules = [*listed, *options.allowed_tools, *options.disallowed_tools]
    names = [rule.partition("(")[0] for rule in rules]
    names = [name for name in names if re.fullmatch(r"mcp__[\w-]+__[\w-]+|(?!mcp__)\w+", name)]
    return [*own.values(), *(child_tool(name) for name in names if name not in own)]


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else to_json(value)


def text_result(value: Any) -> Json:
    return {"content": [{"type": "text", "text": as_text(value)}]}


def read_blocks(content: Any) -> Any:
    if not isinstance(content, list):
        return read_content(content)
    parts = [read_content([block]) if "text" in block else block for block in content]
    return parts[0] if len(parts) == 1 else parts or None


def _read_result(result: Any) -> Outcome:
    if not isinstance(result, Mapping):
        return Outcome(result, "The handler returned no dict")
    content = read_blocks(result["content"]) if "content" in result else result
    return Outcome(error=content or True) if result.get("is_error") else Outcome(content)


def _as_result(answer: Any) -> Any:
    blocks = answer.get("content") if isinstance(answer, dict) else None
    is_whole = isinstance(blocks, list) and all(type(b) is dict and "type" in b for b in blocks)
    return answer if is_whole else text_result(answer)

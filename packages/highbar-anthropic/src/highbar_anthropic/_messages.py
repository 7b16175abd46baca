"""Reading messages and tool definitions, as the client's objects or as dicts.

The client builds a block of an unknown type as text, so fields count here and classes do not.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

_PROVIDER_TOOLS = ("advisor", "code_execution", "tool_search_tool", "web_fetch", "web_search")


def field(value: Any, name: str) -> Any:
    """Return a key or an attribute, or None if it is missing."""
    if isinstance(value, Mapping):
        return value.get(name)
    return getattr(value, name, None)


def read_usage(message: Any) -> dict[str, Any]:
    """Return keywords for `hb.record_llm`."""
    usage = field(message, "usage")
    input_tokens = field(usage, "input_tokens")
    cache_tokens = field(usage, "cache_read_input_tokens")
    if input_tokens is not None:  # Anthropic counts cached tokens apart
        input_tokens += (cache_tokens or 0) + (field(usage, "cache_creation_input_tokens") or 0)
    return {
        "model": field(message, "model"),
        "input_tokens": input_tokens,
        "output_tokens": field(usage, "output_tokens"),
        "cache_tokens": cache_tokens,
    }


def kind_of(definition: Any) -> str:
    """Return the type of an entry of `tools=`, without its date."""
    return re.sub(r"_\d{8}$", "", field(definition, "type") or "custom")


def provider_tool_names(definition: Any) -> list[str]:
    """Return the names under which the provider runs this entry of `tools=`, if it does."""
    kind = kind_of(definition)
    if kind == "mcp_toolset":
        listed = [field(tool, "name") for tool in field(definition, "tools") or ()]
        return [*listed, *(field(definition, "configs") or ())]
    if kind == "code_execution" and definition["type"] != "code_execution_20250522":
        # If its own name were declared, a guardrail on that would pass while these run.
        return ["bash_code_execution", "text_editor_code_execution"]
    if kind.startswith(_PROVIDER_TOOLS):
        return [field(definition, "name") or kind]
    return []

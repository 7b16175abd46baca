"""Which types of built-in tool LangChain tells us about. It drops the items of some."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cache
from importlib import metadata
from typing import Any

from pydantic import BaseModel

from highbar import Highbar

# The tool types whose calls LangChain keeps in the message, without any date suffix.
_PASSED_ON = {
    *("function", "custom", "namespace", "object"),  # the last is a function as plain JSON Schema
    # OpenAI
    *("web_search", "web_search_preview", "file_search", "code_interpreter", "image_generation"),
    *("mcp", "computer", "computer_use_preview"),
    # Anthropic
    "mcp_toolset",
}
# Anthropic's other types, which count only with their date: other providers use these names too.
_PASSED_ON_IF_DATED = {
    *("web_fetch", "code_execution", "bash", "text_editor", "memory", "advisor"),
    *(
        "tool_search_tool_regex",
        "tool_search_tool_bm25",
    ),
    *("computer_toolset", "browser_toolset", "memory_toolset"),
}
# Newer OpenAI types, each with the first langchain-openai release known to keep its calls.
_PASSED_ON_SINCE = {"tool_search": (1, 1, 11), "apply_patch": (1, 3, 0), "clock": (1, 8, 11)}
_DATE = re.compile(r"_\d{4}_?\d\d_?\d\d$")

# Gemini and Bedrock give a tool's type as its key. These keys are for functions or for no tool.
_FUNCTION_KEYS = {"function_declarations", "functionDeclarations", "toolSpec", "cachePoint"}


def record_gaps_for_unseen_tools(hb: Highbar, schemas: list[Any]) -> None:
    """Record a gap for each type of tool that could run without showing in the message."""
    unseen = {kind for schema in schemas for kind in _types_of(schema) if not _is_passed_on(kind)}
    for kind in sorted(unseen):
        # No `tool=` is given: the calls' names are unknown, and the gap is only for this test.
        hb.record_gap(
            f"A tool of type {kind!r} is bound to the model, and LangChain is not known to pass"
            " on its calls. Test without that tool"
        )


def _types_of(schema: Any) -> list[str]:
    if isinstance(schema, BaseModel) and hasattr(schema, "function_declarations"):  # Gemini's
        schema = schema.model_dump(exclude_none=True)
    if not isinstance(schema, Mapping):
        return []  # a tool, a function or a class, which the model converts by itself
    if schema.get("type"):
        return [str(schema["type"])]
    if any(key in schema for key in ("name", "title", "function")):
        return []
    return [str(key) for key in schema if key not in _FUNCTION_KEYS and schema[key] is not None]


def _is_passed_on(kind: str) -> bool:
    if kind in _PASSED_ON_SINCE:
        return _langchain_openai_release() >= _PASSED_ON_SINCE[kind]
    undated = _DATE.sub("", kind)
    return undated in _PASSED_ON or (undated != kind and undated in _PASSED_ON_IF_DATED)


@cache
def _langchain_openai_release() -> tuple[int, ...]:
    try:
        version = metadata.version("langchain-openai")
    except metadata.PackageNotFoundError:
        return ()
    return tuple(int(number) for number in re.findall(r"\d+", version)[:3])

"""Tool definitions, in the shapes that providers use."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._tools.spec import ToolSpec


def read_definition(entry: Mapping[str, Any]) -> list[ToolSpec]:
    """Return the tools that one definition holds: none if it is a tool that the provider runs.

    Those of a namespace are named `namespace.name`. Raise `TypeError` if it is no definition.

    Args:
        entry: One item of a request's `tools`.
    """
    return _read(entry, "")


def _read(entry: Any, prefix: str) -> list[ToolSpec]:
    if not isinstance(entry, Mapping):
        raise TypeError(f"a tool definition is a dict, not a {type(entry).__name__}")
    kind = entry.get("type") or "function"
    if kind not in ("function", "custom", "namespace"):
        return []
    body = entry.get(kind, entry)  # Chat Completions nests it, and the other APIs do not
    name = body.get("name") if isinstance(body, Mapping) else None
    if not isinstance(name, str) or not name:
        raise TypeError(f"a {kind} tool definition has no name; its keys are {list(entry)}")
    if kind == "namespace":
        return [tool for each in body.get("tools", ()) for tool in _read(each, f"{name}.")]
    # Anthropic calls an ordinary tool "custom" too, and gives it an `input_schema`.
    if kind == "custom" and "input_schema" not in body:
        spec = ToolSpec(prefix + name, params=["input"])
        spec.free_text = True
        return [spec]
    return [ToolSpec.from_schema(prefix + name, body.get("parameters") or body.get("input_schema"))]

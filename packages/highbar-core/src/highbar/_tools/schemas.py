"""Tool definitions, in the shapes that providers use."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any


class Definition:
    """A tool that the host runs. Get it from `read_definition`."""

    __slots__ = ("defaults", "description", "free_text", "name", "params")

    def __init__(self, name: str, body: Mapping[str, Any], free_text: bool) -> None:
        schema = body.get("parameters") or body.get("input_schema") or {}
        properties = schema.get("properties") or {}
        self.name = name
        self.description: str = body.get("description") or ""
        #: Whether the model writes plain text for it, which is recorded as the argument `input`.
        self.free_text = free_text
        #: The parameters' names, or None where the schema does not list them all.
        self.params: tuple[str, ...] | None = None
        if free_text:
            self.params = ("input",)
        elif properties and not schema.get("additionalProperties"):
            self.params = tuple(properties)
        self.defaults: dict[str, Any] = {
            key: each["default"]
            for key, each in properties.items()
            if isinstance(each, Mapping) and "default" in each
        }


def read_definition(entry: Mapping[str, Any]) -> list[Definition]:
    """Return the tools that one definition holds: none if it is a tool that the provider runs.

    Those of a namespace are named `namespace.name`. Raise `TypeError` if it is no definition.

    Args:
        entry: One item of a request's `tools`.
    """
    return _read(entry, "")


def _read(entry: Any, prefix: str) -> list[Definition]:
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
    free_text = kind == "custom" and "input_schema" not in body
    return [Definition(prefix + name, body, free_text)]

"""Tool definitions and built-in tools' calls, in the shapes that providers use."""

from __future__ import annotations

from _collections_abc import Mapping  # collections.abc, already loaded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_OUTCOMES = ("error", "output", "outputs", "result", "results", "status")
_NOT_ARGUMENTS = ("call_id", "id", "name", "type", *_OUTCOMES)


class Definition:
    """A tool that the host runs. `params` is None where the schema does not list them all."""

    __slots__ = ("defaults", "description", "free_text", "name", "params")

    def __init__(self, name: str, body: Mapping[str, Any], free_text: bool) -> None:
        schema = body.get("parameters") or body.get("input_schema") or {}
        properties = schema.get("properties") or {}
        is_open = not properties or schema.get("additionalProperties")
        self.name = name
        self.description: str = body.get("description") or ""
        self.free_text = free_text
        self.params: tuple[str, ...] | None = (
            ("input",) if free_text else None if is_open else tuple(properties)
        )
        self.defaults: dict[str, Any] = {
            key: each["default"]
            for key, each in properties.items()
            if isinstance(each, Mapping) and "default" in each
        }


def read_definition(entry: Mapping[str, Any]) -> list[Definition]:
    """Return the tools in one entry of a request's `tools`: none for one that the provider runs.

    Those of a namespace are named `namespace.name`. Raise `TypeError` if it is no definition.
    """
    return _read(entry, "")


def _read(entry: Any, prefix: str) -> list[Definition]:
    if not isinstance(entry, Mapping):
        raise TypeError(f"a tool definition is a dict, not a {type(entry).__name__}")
    kind = entry.get("type") or "function"
    if kind not in ("function", "custom", "namespace"):
        return []
    body = entry.get(kind, entry)
    name = body.get("name") if isinstance(body, Mapping) else None
    if not isinstance(name, str) or not name:
        raise TypeError(f"a {kind} tool definition has no name; its keys are {list(entry)}")
    if kind == "namespace":
        return [tool for each in body.get("tools", ()) for tool in _read(each, f"{name}.")]
    return [Definition(prefix + name, body, kind == "custom" and "input_schema" not in body)]


def read_item(item: Mapping[str, Any]) -> tuple[str, Any, Any]:
    """Return the name, arguments and id of a call in a Responses output, whatever its type.

    The arguments are an object, or the text that the model wrote.
    """
    nested = [item[key] for key in ("action", "operation") if isinstance(item.get(key), dict)]
    args = item.get("arguments", nested[0] if nested else None)
    if args is None:
        args = {key: value for key, value in item.items() if key not in _NOT_ARGUMENTS}
    if isinstance(args, dict):  # the client fills in every absent field as None
        args = {key: value for key, value in args.items() if value is not None}
    name = item.get("name") or item["type"].removesuffix("_call")
    return str(name), args, item.get("call_id") or item.get("id")

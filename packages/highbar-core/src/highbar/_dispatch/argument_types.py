"""Finding text where a tool takes a boolean, a number, an array or an object.

Models write `"false"` for `false`, which Python takes as true. Nothing else is checked, and
whatever is not understood here lets the value through.
"""

from __future__ import annotations

import inspect
import sys
import types
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from .._tools.schemas import Schema, resolve

_NOT_TEXT = ("array", "boolean", "integer", "null", "number", "object")
_JSON_TYPES = {
    bool: "boolean",
    int: "integer",
    float: "number",
    type(None): "null",
    list: "array",
    set: "array",
    tuple: "array",
    dict: "object",
    Mapping: "object",
}
# A schema may refer to itself.
_MAX_DEPTH = 32


class ArgumentTypes:
    """One tool's parameter types. Annotations count where the schema does not list a parameter."""

    def __init__(self, schema: Any, function: Callable[..., Any] | None) -> None:
        self._schema: Schema = schema if isinstance(schema, Mapping) else {}
        self._annotated: dict[str, Schema] = {}
        if function is not None:
            self._annotated = _annotation_schemas(function)
        for name in self._schema.get("properties") or ():
            self._annotated.pop(name, None)
        if any(key in self._schema for key in ("$ref", "allOf", "anyOf", "oneOf")):
            self._annotated = {}  # the parameters are listed further in

    def problem(self, args: Mapping[str, Any]) -> str | None:
        """Return what is wrong, without quoting a value, or None."""
        found = self._check(args, self._schema, "", 0)
        return found or self._check(args, {"properties": self._annotated}, "", 0)

    def _check(self, value: Any, schema: Any, path: str, depth: int) -> str | None:
        if not isinstance(schema, Mapping) or not isinstance(value, (str, list, Mapping)):
            return None
        if depth > _MAX_DEPTH:
            return None
        if isinstance(value, str) and _refuses_text(schema, value):
            return f"{path!r} must be a JSON {' or '.join(_types_of(schema))}, not text"

        # Each of these must hold.
        checks = [(value, each, path) for each in _list_at(schema, "allOf")]
        checks.append((value, resolve(schema.get("$ref"), self._schema), path))
        checks += _children(value, schema, path)
        for child, child_schema, child_path in checks:
            found = self._check(child, child_schema, child_path, depth + 1)
            if found:
                return found

        for keyword in ("anyOf", "oneOf"):
            found = self._check_branches(value, _list_at(schema, keyword), path, depth + 1)
            if found:
                return found
        return None

    def _check_branches(
        self, value: Any, branches: Sequence[Any], path: str, depth: int
    ) -> str | None:
        """Return a problem only if every branch has one."""
        problem = None
        for branch in branches:
            if not _may_hold(branch, value):
                continue
            found = self._check(value, branch, path, depth)
            if found is None:
                return None
            if problem is None or _types_of(branch) != ["null"]:  # "must be null" helps least
                problem = found
        return problem


def _list_at(schema: Schema, keyword: str) -> Sequence[Any]:
    value = schema.get(keyword)
    return value if isinstance(value, (list, tuple)) else ()


def _types_of(schema: Schema) -> list[str]:
    if isinstance(schema.get("type"), str):
        return [schema["type"].lower()]
    return [str(name).lower() for name in _list_at(schema, "type")]


def _refuses_text(schema: Schema, text: str) -> bool:
    if text in _list_at(schema, "enum"):  # Gemini lists an integer's choices as text
        return False
    names = _types_of(schema)
    return bool(names) and all(name in _NOT_TEXT for name in names)


def _may_hold(branch: Any, value: Any) -> bool:
    """The `null` branch of a nullable object must not excuse what is inside the object."""
    if isinstance(value, str) or not isinstance(branch, Mapping) or not _types_of(branch):
        return True
    return ("array" if isinstance(value, list) else "object") in _types_of(branch)


def _children(value: Any, schema: Schema, path: str) -> Iterable[tuple[Any, Any, str]]:
    """Yield each value inside this one, with its schema and its path."""
    properties = schema.get("properties")
    if isinstance(value, Mapping) and isinstance(properties, Mapping):
        for name in properties:
            if name in value:
                yield value[name], properties[name], f"{path}.{name}" if path else name
    elif isinstance(value, list) and "prefixItems" not in schema:
        for index, item in enumerate(value):
            yield item, schema.get("items"), f"{path}[{index}]"


def _annotation_schemas(function: Callable[..., Any]) -> dict[str, Schema]:
    try:
        parameters = inspect.signature(function).parameters
        namespace = _globals_of(function)
    except Exception:  # a built-in function, or an annotation that cannot be evaluated
        return {}
    schemas = {}
    for name, parameter in parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        # One at a time, since another may name a class that only a type checker imports.
        holder = types.SimpleNamespace(__annotations__={name: parameter.annotation})
        try:
            schemas[name] = _schema_of(typing.get_type_hints(holder, namespace)[name])
        except Exception:
            schemas[name] = {}
    return schemas


def _globals_of(function: Any) -> dict[str, Any]:
    function = inspect.unwrap(function)
    while isinstance(function, partial):
        function = inspect.unwrap(function.func)
    module = sys.modules.get(getattr(function, "__module__", ""))
    return getattr(function, "__globals__", None) or getattr(module, "__dict__", {})


def _schema_of(annotation: Any) -> Schema:
    origin = typing.get_origin(annotation) or annotation
    members = typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        return {"anyOf": [_schema_of(member) for member in members]}
    if origin in (list, set) and members:
        return {"type": "array", "items": _schema_of(members[0])}
    if origin in _JSON_TYPES:
        return {"type": _JSON_TYPES[origin]}
    return {}

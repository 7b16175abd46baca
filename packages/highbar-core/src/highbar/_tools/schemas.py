"""What a JSON Schema tells of the arguments that were not sent."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._encoding.text import PARTIAL, pointer_step

Schema = Mapping[str, Any]

_MAX_DEPTH = 16  # a schema may refer to itself
_MAX_POINTERS = 50
_COMBINERS = frozenset({"allOf", "anyOf", "oneOf"})


def parameter_names(schema: Schema) -> tuple[str, ...] | None:
    """Return the parameters' names, or None if the schema does not list them all."""
    if schema.get("properties") and not schema.get("additionalProperties"):
        return tuple(schema["properties"])
    return None


def defaults_in(schema: Schema) -> dict[str, Any]:
    return {
        name: each["default"]
        for name, each in (schema.get("properties") or {}).items()
        if isinstance(each, Mapping) and "default" in each
    }


def resolve(reference: object, root: Schema) -> Any:
    """Return the part of a schema that a `$ref` names, or None."""
    if not isinstance(reference, str) or reference.split("/")[0] != "#":
        return None
    target: Any = root
    for key in reference.split("/")[1:]:
        if not isinstance(target, Mapping):
            return None
        target = target.get(key.replace("~1", "/").replace("~0", "~"))
    return target


def with_defaults(args: dict[str, Any], schema: Schema) -> tuple[dict[str, Any], tuple[str, ...]]:
    """Return arguments with the defaults that a schema gives, and pointers to the unknown ones."""
    if not schema:
        return args, (f"/args{PARTIAL}",)
    unknown: list[str] = [] if "properties" in schema or "$ref" in schema else ["/args"]
    filled = _fill(args, schema, schema, "/args", unknown, _MAX_DEPTH)
    if len(unknown) > _MAX_POINTERS or "/args" in unknown:
        unknown = ["/args"]
    return filled, tuple(pointer + PARTIAL for pointer in unknown)


def _fill(
    value: Any, schema: Any, root: Schema, pointer: str, unknown: list[str], levels: int
) -> Any:
    if type(value) not in (dict, list) or not isinstance(schema, Mapping):
        return value
    branches = [
        each
        for keyword in _COMBINERS.intersection(schema)
        for each in schema[keyword] or ()
        if isinstance(each, Mapping) and each.get("type") in (None, _json_type(value))
    ]
    if "$ref" in schema:
        branches.append(resolve(schema["$ref"], root))
    if not levels or len(branches) > 1 or None in branches:
        unknown.append(pointer)
        return value
    if branches:
        value = _fill(value, branches[0], root, pointer, unknown, levels - 1)
    if type(value) is list:
        items = schema.get("items")
        return [
            _fill(item, items, root, f"{pointer}/{number}", unknown, levels - 1)
            for number, item in enumerate(value)
        ]
    properties, others = schema.get("properties") or {}, schema.get("additionalProperties")
    filled = {}
    for name, item in value.items():
        if type(item) in (dict, list):
            place = f"{pointer}/{pointer_step(str(name))}"
            item = _fill(item, properties.get(name, others), root, place, unknown, levels - 1)
        filled[name] = item
    # A strict schema calls every property required, whether or not it has a default.
    required = () if others is False else schema.get("required") or ()
    for name, each in properties.items():
        if name in filled:
            continue
        if isinstance(each, Mapping) and "default" in each:
            filled[name] = each["default"]
        elif name not in required:
            unknown.append(f"{pointer}/{pointer_step(name)}")
    return filled


def _json_type(value: object) -> str:
    return "object" if type(value) is dict else "array"

"""Dotted paths into a call's arguments, such as `patient.id`. A key may have dots of its own."""

from __future__ import annotations

from collections.abc import Container, Iterable
from typing import Any

from .argument_converters import argument_converter_for
from .converters import ARRAY, OBJECT, SCALARS, SET, VALUE, Partial
from .json_text import structured
from .text import pointer_step

_MAX_DEPTH = 32


def first_step(path: str, keys: Container[str]) -> tuple[str, str | None]:
    """Split off the longest of these keys that a path begins with, or else its first name."""
    if path not in keys and "[" in path:  # `items[0].id` is `items.0.id`, and `items[]` `items.*`
        path = path.replace("[]", ".*").replace("[", ".").replace("]", "")
    key = path
    while key not in keys and "." in key:
        key = key.rpartition(".")[0]
    return key, None if key == path else path[len(key) + 1 :]


def is_an_index(step: str) -> bool:
    return step.removeprefix("-").isdecimal()


def without_paths(
    args: dict[str, Any], paths: Iterable[str], pointer: str
) -> tuple[dict[str, Any], dict[str, tuple[str, Any]]]:
    """Return a copy without the values at `paths`, and each removed key and value by pointer.

    In a list, a path leads into every item. The host's own objects are not changed.
    """
    removed: dict[str, tuple[str, Any]] = {}

    def without(value: Any, path: str, pointer: str, depth: int) -> Any:
        before, read = len(removed), structured(value)
        kind, convert = argument_converter_for(type(read))
        if depth > _MAX_DEPTH:
            removed[pointer] = path, None
            return None
        if type(read) in SCALARS:
            return value
        if kind is VALUE:
            copy = without(convert(read), path, pointer, depth + 1)
        elif kind is OBJECT:
            fields = convert(read)
            copy = (Partial if type(fields) is Partial else dict)(fields.items())
            key, rest = first_step(path, copy)
            place = f"{pointer}/{pointer_step(key)}"
            if key in copy and rest is None:
                removed[place] = key, copy.pop(key)
            elif key in copy and rest is not None:
                copy[key] = without(copy[key], rest, place, depth + 1)
        elif kind in (ARRAY, SET):
            step, _, rest = path.partition(".")
            inside = rest if step == "*" or is_an_index(step) else path
            items = list(convert(read))
            copy = [without(x, inside, f"{pointer}/{n}", depth + 1) for n, x in enumerate(items)]
            if not inside:
                removed[pointer], copy = (step, items), []
        else:
            return value
        return copy if len(removed) > before else value

    for path in paths:
        args = without(args, path, pointer, 0)
    return args, removed

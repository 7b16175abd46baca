"""Reading the client's objects and plain dicts alike.

The clients validate nothing, and build an item of an unknown type as a message or as text. So
the codecs look at fields and not at classes.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any


def get_field(value: Any, *path: str) -> Any:
    """Follow a path of keys or attributes. Return None if one of them is missing.

    Args:
        value: A client's object, or the dict that it was made from.
        *path: The names, outermost first.
    """
    for name in path:
        if value is None:
            return None
        elif isinstance(value, Mapping):
            value = value.get(name)
        else:
            value = getattr(value, name, None)
    return value


def text_field(value: Any, *path: str) -> str:
    """Return a field as text, which is empty if the field is missing."""
    found = get_field(value, *path)
    if found is None:
        return ""
    return str(found)


def has_field(value: Any, name: str) -> bool:
    """Whether the field is there, even as None."""
    if isinstance(value, Mapping):
        return name in value
    return hasattr(value, name)


def count_field(value: Any, *path: str) -> int | None:
    """Return a count of tokens or of calls, or None if the field holds anything else."""
    found = get_field(value, *path)
    return found if type(found) is int and found >= 0 else None


def objects_in(value: Any, *path: str) -> list[dict[str, Any]]:
    """Return the dicts in the list at a path, or none if that is no list."""
    found = get_field(value, *path)
    return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []

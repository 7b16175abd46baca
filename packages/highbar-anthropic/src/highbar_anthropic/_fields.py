"""Reading the client's objects and plain dicts alike."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any


def field(value: Any, name: str) -> Any:
    """Return a key or an attribute, or None if it is missing."""
    if isinstance(value, Mapping):
        return value.get(name)
    return getattr(value, name, None)

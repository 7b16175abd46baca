"""The context keys that `--by` groups records by, and `--where` selects them by."""

from __future__ import annotations

import json
from typing import Any

from .._encoding.text import pointer_step
from .._reading.lines import Record
from .._reading.models import as_texts
from .._reading.text import short_text

_MAX_KEYS_LISTED = 20

#: `Keys` is the `--by` key or None, then the `--where` keys. `Values` has a value for each.
Keys = tuple[str | None, ...]
Values = tuple[str | None, ...]
#: Each key of `--where`, with the value that is wanted.
Where = tuple[tuple[str, str], ...]


def matches(where: Where, context: dict[str, Any], degraded: tuple[str, ...]) -> bool:
    return all(value_of(key, context, degraded) == value for key, value in where)


def differs(where: Where, context: dict[str, Any], degraded: tuple[str, ...]) -> bool:
    """Whether a context has another value than `where` wants. A missing value does not count."""
    return any(value_of(key, context, degraded) not in (None, value) for key, value in where)


def value_of(key: str, context: dict[str, Any], degraded: tuple[str, ...]) -> str | None:
    """Return a context key's value as text, or None if it is absent, empty or degraded."""
    value = context.get(key)
    if value is None or (degraded and is_degraded(key, degraded)):
        return None  # otherwise all redacted values would form one group
    if isinstance(value, str):
        return value or None
    return json.dumps(value, sort_keys=True, ensure_ascii=False)


def is_degraded(key: str, degraded: tuple[str, ...]) -> bool:
    pointer = f"/context/{pointer_step(key)}/"
    return any(pointer.startswith(f"{each}/") or each.startswith(pointer) for each in degraded)


class KeysSeen:
    """The context keys in some files, to say which could be asked for."""

    def __init__(self) -> None:
        self.names: set[str] = set()
        #: Of the keys that were asked for, those that a record had a value for, or had degraded.
        self.found: set[str] = set()
        self._degraded: set[str] = set()

    def add(self, context: dict[str, Any]) -> None:
        if len(self.names) < _MAX_KEYS_LISTED:
            self.names.update(context)

    def find(self, key: str, record: Record) -> str | None:
        degraded = as_texts(record.get("degraded"))
        value = value_of(key, record.get("context", {}), degraded)
        if value is not None:
            self.found.add(key)
        elif degraded and is_degraded(key, degraded):
            self._degraded.add(key)
        return value

    def merge(self, other: KeysSeen) -> None:
        self.add(dict.fromkeys(other.names))
        self.found |= other.found
        self._degraded |= other._degraded

    def __str__(self) -> str:
        return ", ".join(short_text(name, 40) for name in sorted(self.names)[:_MAX_KEYS_LISTED])

    def why_not_found(self, key: str) -> str:
        hint = "No record has any context"
        if key in self._degraded:
            hint = "It may have been redacted or removed"
        elif self.names - {key}:
            hint = f"They have: {self}"
        return f"no record has the context key {key!r}. {hint}"

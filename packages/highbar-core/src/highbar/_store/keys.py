"""The context key that `--by` groups records by."""

from __future__ import annotations

import json
from typing import Any

from .._encoding.text import pointer_step
from .._format import SESSION_KEY
from .._reading.text import short_text

_MAX_KEYS_LISTED = 20


def value_of(key: str, context: dict[str, Any], degraded: tuple[str, ...]) -> str | None:
    """Return None if it has none. `42` is the same as `"42"`, and empty text is none."""
    value = context.get(key)
    if value is None or (degraded and is_degraded(key, degraded)):
        return None  # or all groups would become the one named "[redacted]"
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
        #: Two values of `session_id` are enough to show that there are several conversations.
        self.sessions: set[str] = set()
        #: Whether a record had a value for the key that was asked for, or had it degraded.
        self.was_found = self.was_degraded = False

    def add(self, context: dict[str, Any]) -> None:
        if len(self.names) < _MAX_KEYS_LISTED:
            self.names.update(context)
        if len(self.sessions) < 2 and (session := value_of(SESSION_KEY, context, ())):
            self.sessions.add(session)

    def merge(self, other: KeysSeen) -> None:
        self.add(dict.fromkeys(other.names))
        self.sessions |= other.sessions
        self.was_found |= other.was_found
        self.was_degraded |= other.was_degraded

    def __str__(self) -> str:
        return ", ".join(short_text(name, 40) for name in sorted(self.names)[:_MAX_KEYS_LISTED])

    def why_not_found(self, key: str) -> str:
        hint = "No record has any context"
        if self.was_degraded:
            hint = "It may have been redacted or removed"
        elif self.names - {key}:
            hint = f"They have: {self}"
        return f"no record has the context key {key!r}. {hint}"

"""What `check` and `stats` share: the key that groups records, errors, and tables."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

from .._encoding.text import pointer_step
from .._reading.lines import Record
from .._reading.models import as_texts
from .._reading.text import short_text, width
from .._rules.compare import Comparison

_MAX_KEYS_LISTED = 20


class UsageError(Exception):
    """The command cannot do what it was asked. The message is one line."""


class GroupKey:
    """The context key of `--by`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._pointer = f"/context/{pointer_step(name)}"
        self._was_found = False
        self._was_degraded = False
        self._other_keys: set[str] = set()

    def value_in(self, record: Record) -> str | None:
        """Return the record's group, or None if it has none. `42` is the same group as `"42"`."""
        context = record.get("context", {})
        value = context.get(self.name)
        if "degraded" in record:  # or all groups would become the one named "[redacted]"
            comparison = Comparison(as_texts(record["degraded"]), coerce=False)
            if not comparison.is_intact(self._pointer):
                self._was_degraded = True
                return None
        if value is None:
            if len(self._other_keys) < _MAX_KEYS_LISTED:
                self._other_keys.update(context)
            return None
        self._was_found = True
        if isinstance(value, str):
            return value
        return json.dumps(value, sort_keys=True, ensure_ascii=False)

    def raise_if_never_found(self) -> None:
        if self._was_found:
            return
        hint = "No record has any context"
        if self._was_degraded:
            hint = "It may have been redacted or removed"
        elif self._other_keys - {self.name}:
            hint = f"They have: {', '.join(sorted(self._other_keys - {self.name}))}"
        raise UsageError(f"no record has the context key {self.name!r}. {hint}")


def table(rows: Sequence[Sequence[str]], text_columns: int) -> Iterator[str]:
    """Yield lines in which the first columns are aligned left, and the rest right."""
    rows = [[short_text(cell, 60) for cell in row] for row in rows]
    widths = [max(map(width, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = []
        for number, cell in enumerate(row):
            padding = " " * (widths[number] - width(cell))
            cells.append(cell + padding if number < text_columns else padding + cell)
        yield "  ".join(cells).rstrip()

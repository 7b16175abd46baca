"""Checking that each turn has as many records as its writer says it wrote."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from .lines import Record
from .models import as_text


class RecordCounts:
    """Counts each turn's records. `add` needs those of all tests, and takes them in any order."""

    def __init__(self) -> None:
        self._found: dict[str | None, int] = {}
        self._stated: dict[str | None, int] = {}

    def add(self, record: Record) -> None:
        turn_id = as_text(record.get("turn_id"))
        if turn_id is None:
            return
        is_counted = not record.get("uncounted")
        if record["type"] == "turn":
            stated = record.get("records")
            self._stated[turn_id] = stated if type(stated) is int else 0
            self.add_found(turn_id, 0)
        elif record["type"] == "turn_start":
            self.add_found(turn_id, 1)
            parent_id = as_text(record.get("parent_turn_id"))
            if parent_id is not None and is_counted:
                self.add_found(parent_id, 1)
        elif is_counted:
            self.add_found(turn_id, 1)

    def counting(self, records: Iterable[Record]) -> Iterator[Record]:
        for record in records:
            self.add(record)
            yield record

    def missing(self, turn_id: str | None) -> int:
        """Return how many records a turn lacks, or 0 if the turn has not ended."""
        return max(self._stated.get(turn_id, 0) - self._found.get(turn_id, 0), 0)

    def add_found(self, turn_id: str, more: int) -> None:
        self._found[turn_id] = self._found.get(turn_id, 0) + more
        if turn_id in self._stated and not self.missing(turn_id):  # complete, so forget it
            del self._found[turn_id], self._stated[turn_id]

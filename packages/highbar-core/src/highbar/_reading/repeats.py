"""Counting a repeated line once. A log shipper delivers at least once."""

from __future__ import annotations

from collections.abc import Hashable
from math import inf

from .._format import TURN_TYPES
from .lines import Record


class Repeats:
    """Remembers records' ids. Beyond `max_size` of them, it forgets the older half."""

    def __init__(self, max_size: float = inf) -> None:
        self._seen: dict[Hashable, None] = {}
        self._max_size = max_size

    def is_new(self, record: Record) -> bool:
        """A record with no id or no time is always new, since two real records may be equal."""
        kind, time = record["type"], record.get("ts")
        own_id = record.get("turn_id" if kind in TURN_TYPES else "id")
        if type(own_id) is not str or type(time) not in (int, float):
            return True
        key = f"{own_id} {kind} {'unfinished' in record}", time
        if key in self._seen:
            return False
        self._seen[key] = None
        if len(self._seen) > self._max_size:
            self._seen = dict.fromkeys(list(self._seen)[len(self._seen) // 2 :])
        return True

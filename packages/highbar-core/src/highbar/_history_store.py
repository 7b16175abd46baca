"""`HistoryStore`: where `hb.enforce` keeps each conversation's history."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol


class HistoryStore(Protocol):
    """An append-only list of texts for each key. `highbar_redis.History` is one."""

    def append(
        self,
        key: str,
        entries: Sequence[str],
        *,
        generation: str,
        length: int,
        only_if_unchanged: bool,
        ttl: float,
    ) -> tuple[str, list[str]]:
        """In one atomic step, read what the caller has not seen, and add to the list.

        Return the list's generation, and its entries from `length` on as they were before this
        step; or all of them, if that generation is not the caller's. A list gets a new, random
        generation with its first entry. One that is absent or has expired has "".

        Args:
            key: A hash.
            entries: What to add. With none, nothing changes.
            generation: As the caller saw it last.
            length: How many entries of that generation the caller has seen.
            only_if_unchanged: Whether to add nothing unless the list is as the caller saw it.
            ttl: The seconds after which a list expires, from the last time that it grew.
        """

"""Finding ahead of time the calls that begin or end after their turn, to judge the turn by them."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable

from .._format import CALL_TYPES
from .._reading.lines import Damage, Record
from .._reading.models import as_text

_MAX_REMEMBERED_TURNS = 100_000
_MAX_SIZE = 5_000_000  # characters; later ones are shown apart from their turn


class LateCalls:
    """Make it from a first reading of some records, and use it during a second."""

    def __init__(self, items: Iterable[Record | Damage] = ()) -> None:
        self._by_turn: dict[str | None, list[Record]] = {}
        #: For each turn that has been given its late records, how many of them are still ahead.
        self._ahead: dict[str | None, int] = {}
        ended: OrderedDict[str | None, None] = OrderedDict()
        size = 0
        for record in items:
            if isinstance(record, Damage) or "turn_id" not in record:
                continue
            turn_id = as_text(record["turn_id"])
            if record["type"] == "turn":
                ended[turn_id] = None
                if len(ended) > _MAX_REMEMBERED_TURNS:
                    ended.popitem(last=False)
            elif record["type"] in CALL_TYPES and turn_id in ended:
                size += len(str(record))
                if size > _MAX_SIZE:
                    break
                self._by_turn.setdefault(turn_id, []).append(record)

    def take_for(self, record: Record) -> list[Record]:
        """Return the late records of the turn that this record ends, if it ends one."""
        turn_id = as_text(record.get("turn_id"))
        if record["type"] != "turn" or turn_id not in self._by_turn:
            return []
        self._ahead[turn_id] = len(self._by_turn[turn_id])
        return self._by_turn.pop(turn_id)

    def was_taken(self, record: Record) -> bool:
        turn_id = as_text(record.get("turn_id"))
        if record["type"] not in CALL_TYPES or not self._ahead.get(turn_id):
            return False
        self._ahead[turn_id] -= 1
        return True

"""Putting a server's records into the view of the client's call that they serve."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterator

from .._format import TURN_TYPES
from .._reading.clients import Clients
from .._reading.lines import Record
from .._reading.models import as_text

_MAX_HELD_SIZE = 20_000_000  # bytes of the files
_MAX_REMEMBERED = 100_000

#: A record, and the size of its line.
Sized = tuple[Record, int]


class ServedRecords:
    """Holds a server's records back until their client's call has begun, if it is in the files."""

    def __init__(self, clients: Clients) -> None:
        self._clients = clients
        self._held: dict[str | None, list[Sized]] = {}
        self._held_size = 0
        #: The turn of each open call, or None if it is in none.
        self._open: OrderedDict[str | None, str | None] = OrderedDict()
        self._ended: OrderedDict[str | None, str | None] = OrderedDict()

    def add(self, record: Record, size: int) -> Iterator[Sized]:
        """Yield the records that can be grouped now."""
        waiting = [(record, size)]
        while waiting:
            record, size = waiting.pop()
            if "serves" in record:
                client_id = as_text(record["serves"])
                if client_id in self._open or client_id in self._ended:
                    # Once the client's call has ended, its view may have been shown.
                    if record["type"] in TURN_TYPES or (
                        "same_as" in record and client_id in self._ended
                    ):
                        continue
                    turn_id = self._open.get(client_id) or self._ended.get(client_id)
                    record = record | {"turn_id": turn_id}
                elif self._can_wait(record):
                    self._held.setdefault(client_id, []).append((record, size))
                    self._held_size += size
                    continue
            yield record, size
            waiting += reversed(self._note(record))

    def _can_wait(self, record: Record) -> bool:
        is_coming = "source_file" in record and self._clients.client_of(record) is not None
        return is_coming and self._held_size < _MAX_HELD_SIZE

    def _note(self, record: Record) -> list[Sized]:
        """Follow a call that may be a client's, and return the records that waited for it."""
        call_id = as_text(record.get("id"))
        if record["type"] == "tool_start":
            _remember(self._open, call_id, as_text(record.get("turn_id")))
            released = self._held.pop(call_id, [])
            self._held_size -= sum(size for _, size in released)
            return released
        if record["type"] == "tool" and call_id in self._open:
            turn_id = self._open.pop(call_id)
            if "source_file" in record or record.get("error"):  # its server's may follow
                _remember(self._ended, call_id, turn_id)
        return []

    def flush(self) -> Iterator[Sized]:
        for records in self._held.values():
            yield from records
        self._held, self._held_size = {}, 0


def _remember(
    turn_ids: OrderedDict[str | None, str | None], call_id: str | None, turn_id: str | None
) -> None:
    turn_ids[call_id] = turn_id
    if len(turn_ids) > _MAX_REMEMBERED:
        turn_ids.popitem(last=False)

"""Grouping a stream of records into `TurnView`s, in bounded memory.

A turn's records are buffered until it ends. When the buffer is full, the largest groups are split:
what has ended in them is shown early, and what is still in progress stays.
"""

from __future__ import annotations

import json
from collections import OrderedDict
from collections.abc import Iterator

from .._format import TURN_TYPES
from .._reading.clients import Clients
from .._reading.lines import Record, tag_of
from .._reading.models import as_number, as_text
from .._reading.text import short_json, short_text
from .late_calls import LateCalls
from .record_group import RECORD_OVERHEAD, RecordGroup
from .served import ServedRecords
from .turn_view import TurnView

_MAX_BUFFER_SIZE = 3_000_000  # bytes of the file; once parsed they take up to 20 times that
_SIZE_STEP = 10_000  # group sizes are compared in steps of this many bytes
_MAX_REMEMBERED_TURNS = 10_000


class TurnGrouper:
    """Takes the records of one file in order, and yields each view as soon as it is complete."""

    def __init__(self, clients: Clients | None = None, late_calls: LateCalls | None = None) -> None:
        self._served = ServedRecords(clients or Clients())
        self._late_calls = late_calls or LateCalls()
        self._groups: dict[str, RecordGroup] = {}
        self._buffer_size = 0
        #: The keys of groups that no turn's end will complete, and that have grown since they
        #: were last checked. It is a dict in order to keep their order.
        self._turnless_keys: dict[str, None] = {}
        #: The ends of recent turns by id, to recognise records that come late.
        self._turn_ends: OrderedDict[str | None, Record] = OrderedDict()

    def add(self, record: Record, line_size: int) -> Iterator[TurnView]:
        """Take a call, turn or model record, and yield the views that it completes."""
        if self._late_calls.was_taken(record):
            return
        for each, size in self._served.add(record, line_size):
            yield from self._add(each, size)

    def _add(self, record: Record, line_size: int) -> Iterator[TurnView]:
        turn_id = as_text(record.get("turn_id"))
        if (
            record["type"] == "turn_start"
            and "source_file" in record
            and turn_id in self._turn_ends
        ):
            return  # it was delivered after its turn's end
        key = _group_key(record, turn_id)
        group = self._groups.get(key)
        if group is None:
            turn_end = None
            if record["type"] not in TURN_TYPES:  # a turn's own record begins a new turn
                turn_end = self._turn_ends.get(turn_id)
            group = RecordGroup(turn_id, turn_end)
            self._groups[key] = group

        size = line_size + RECORD_OVERHEAD
        group.add(record, size)
        self._buffer_size += size

        if record["type"] == "turn":
            self._pop(key)
            for late_record in self._late_calls.take_for(record):
                group.add(late_record, 0)
            view = group.to_view()
            yield from self.flush_idle()  # they were recorded before this turn ended
            yield view
            if turn_id is not None:
                self._remember_turn_end(turn_id, record)
        elif not _expects_turn_end(group, record):
            self._turnless_keys[key] = None

        if self._buffer_size > _MAX_BUFFER_SIZE:
            yield from self._flush_largest()

    def flush_idle(self) -> Iterator[TurnView]:
        """Yield the groups that expect no turn's end and have nothing in progress."""
        keys = list(self._turnless_keys)
        self._turnless_keys.clear()
        for key in keys:
            if self._groups[key].is_idle():
                yield self._pop(key).to_view()

    def flush_after_timeout(self) -> Iterator[TurnView]:
        """Yield all that has ended, unless it is in a turn that is known to be open."""
        self._turnless_keys.clear()
        for key, group in list(self._groups.items()):
            if group.is_idle():
                yield self._pop(key).to_view()
            elif not group.has_open_turn() and group.has_ended_calls():
                yield self._split(key)

    def flush_all(self) -> Iterator[TurnView]:
        """Yield everything that is left, at the end of the file."""
        for record, size in self._served.flush():
            yield from self._add(record, size)
        for key in list(self._groups):
            yield self._pop(key).to_view()

    def _flush_largest(self) -> Iterator[TurnView]:
        """Split the largest groups, until the others fill no more than a third of the buffer."""
        # The sort is stable, so among groups of about the same size the oldest comes first.
        largest_first = sorted(self._groups, key=lambda key: -self._groups[key].size // _SIZE_STEP)
        chosen = set()
        size_left = self._buffer_size
        for key in largest_first:
            if size_left <= _MAX_BUFFER_SIZE // 3:
                break
            chosen.add(key)
            size_left -= self._groups[key].size
        for key in list(self._groups):  # they are shown oldest first
            if key in chosen:
                yield self._split(key)

    def _pop(self, key: str) -> RecordGroup:
        group = self._groups.pop(key)
        self._turnless_keys.pop(key, None)
        self._buffer_size -= group.size
        return group

    def _split(self, key: str) -> TurnView:
        view, remainder = self._pop(key).split()
        if remainder is not None:
            self._groups[key] = remainder
            self._buffer_size += remainder.size
        return view

    def _remember_turn_end(self, turn_id: str, record: Record) -> None:
        """Keep only as much of the record as is shown above late calls."""
        message = record.get("message")
        if message is not None:
            message = short_text(message, 200)
        self._turn_ends[turn_id] = {
            "type": "turn",
            "turn_id": turn_id,
            "message": message,
            "ts": as_number(record.get("ts")),
        }
        if len(self._turn_ends) > _MAX_REMEMBERED_TURNS:
            self._turn_ends.popitem(last=False)


def _group_key(record: Record, turn_id: str | None) -> str:
    """Return a key that is the same for records that belong in one view."""
    if turn_id is not None:
        return f"turn:{turn_id}"

    # Other writers give no ids, so only a shared context joins their calls to a turn.
    context = record.get("context")
    if not context:
        if record["type"] == "turn":
            return "untagged turn"
        return "untagged calls"
    test = tag_of(record)
    if test is not None:
        return f"test:{test}"
    abridged = {name: short_json(value, 200) for name, value in sorted(context.items())}
    return f"context:{json.dumps(abridged)}"


def _expects_turn_end(group: RecordGroup, record: Record) -> bool:
    """Whether a `turn` record may still come for the group that `record` has just joined."""
    if group.turn_end is not None:
        return False
    if group.turn_id is not None:
        return True
    if group.has_call_ids:  # a writer that gives call ids would have given a turn's id too
        return False
    return bool(record.get("context"))

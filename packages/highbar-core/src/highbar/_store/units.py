"""Sorting one file's records into units as they come: turns, and episodes of calls in no turn."""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable

from .._format import CALL_TYPES
from .._reading.lines import Record, tag_of
from .._reading.models import as_text, as_texts
from .._reading.text import short_json

#: An episode that has grown past this many bytes ends as soon as nothing in it is under way.
_EPISODE_SIZE = 200_000


class Unit:
    """The records of a turn or an episode that have not been passed on yet."""

    __slots__ = ("name", "positions", "records", "size")

    def __init__(self, name: str) -> None:
        self.name = name
        self.records: list[Record] = []
        #: The position of each record in its file.
        self.positions: list[int] = []
        self.size = 0


class _Episode:
    """Calls in no turn, with one context. It stays whole while a call or a request is open."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.open_calls: set[str] = set()
        self.unanswered = 0
        self.size = 0
        #: Calls from a writer that gives no ids belong to the next turn with their context.
        self.awaits_a_turn = True

    def add(self, record: Record, size: int) -> None:
        self.size += size
        kind, own_id = record["type"], as_text(record.get("id"))
        self.awaits_a_turn &= own_id is None and bool(record.get("context"))
        if kind in ("llm", "witnessed") and type(record.get("requested")) is list:
            self.unanswered += len(record["requested"])
        elif kind == "tool_start" and own_id is not None:
            self.open_calls.add(own_id)
        elif kind in ("tool", "refused", "withdrawn") and not record.get("unfinished"):
            self.open_calls.discard(own_id or "")
            self.unanswered = max(self.unanswered - 1, 0)

    @property
    def is_idle(self) -> bool:
        return not (self.open_calls or self.unanswered)


class Units:
    """Passes each unit to `on_unit` when it ends. `prefix` makes the episodes' names unique."""

    def __init__(self, on_unit: Callable[[Unit], object], prefix: str = "") -> None:
        self.waiting: dict[str, Unit] = {}
        #: The bytes of all that is waiting.
        self.size = 0
        self._on_unit = on_unit
        self._names = (f"\0{prefix} {number}" for number in itertools.count())
        self._episodes: dict[str, _Episode] = {}
        self._idle: dict[str, None] = {}
        #: The open calls that another process runs, with the units that they are in.
        self._remote: dict[str | None, tuple[Record, str]] = {}

    def add(self, record: Record, size: int, position: int, name: str | None = None) -> None:
        kind = record["type"]
        own = name or record.get("turn_id")
        key = None
        if type(own) is not str:
            own = self._client_of(record) if self._remote else None
        if own is None:
            key = context_key(record)
            own = self._add_to_episode(key, record, size)
        if "remote" in record:
            self._note_remote(record, own)
        unit = self.waiting.get(own) or self.waiting.setdefault(own, Unit(own))
        unit.positions.append(position)
        unit.records.append(record)
        unit.size += size
        self.size += size
        if kind == "turn" and name is None:
            if key is not None:
                del self._episodes[key]
                self._idle.pop(key, None)
            self.end_idle_episodes()  # they were recorded before this turn ended
            self.flush(own)
        elif key is not None and self._episodes[key].size > _EPISODE_SIZE:
            self._end_episode(key)

    def _add_to_episode(self, key: str, record: Record, size: int) -> str:
        if key not in self._episodes:
            self._episodes[key] = _Episode(next(self._names))
        episode = self._episodes[key]
        episode.add(record, size)
        if not episode.awaits_a_turn:
            self._idle[key] = None
        return episode.name

    def _note_remote(self, record: Record, unit: str) -> None:
        if record["type"] == "tool_start":
            self._remote[as_text(record.get("id"))] = record, unit
        else:
            self._remote.pop(as_text(record.get("id")), None)

    def _client_of(self, record: Record) -> str | None:
        """Return the unit of the client's call that a server's record may be for.

        A server with only `@hb.tool` records the call with no turn and no link to its client.
        """
        if record["type"] not in CALL_TYPES:
            return None
        for client, unit in self._remote.values():
            if record["fn"] in (
                client.get("fn"),
                client.get("alias"),
                *as_texts(client.get("aliases")),
            ):
                return unit
        return None

    def end_idle_episodes(self, even_without_their_turn: bool = False) -> None:
        keys, self._idle = list(self._episodes if even_without_their_turn else self._idle), {}
        for key in keys:
            self._end_episode(key)

    def _end_episode(self, key: str) -> None:
        if key in self._episodes and self._episodes[key].is_idle:
            self.flush(self._episodes.pop(key).name)

    def flush(self, name: str) -> None:
        unit = self.waiting.pop(name, None)
        if unit is not None:
            self.size -= unit.size
            self._on_unit(unit)

    def flush_all(self) -> None:
        """Pass on all that is waiting. A unit's later records are passed on under the same name."""
        self.end_idle_episodes()
        for name in list(self.waiting):
            self.flush(name)


def context_key(record: Record) -> str:
    """Return the key by which records that have no turn id are grouped."""
    context = record.get("context")
    if not context:
        return "untagged turn" if record["type"] == "turn" else "untagged calls"
    test = tag_of(record)
    if test is not None:
        return f"test:{test}"
    return json.dumps({name: short_json(value, 200) for name, value in sorted(context.items())})

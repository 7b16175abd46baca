"""Grouping a stream of records into scenes, in bounded memory.

A scene is a turn, or calls outside any. It is complete when its turn ends. When too much is
waiting, the largest are let go in parts, and what is still open in them is carried on.
"""

from __future__ import annotations

import json
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from .._format import CALL_TYPES
from .._reading.index import RecordIndex
from .._reading.lines import Record, tag_of
from .._reading.models import RecordedTurn, RequestedCall, ToolCall, as_number, as_text, as_texts
from .._reading.text import short_json, short_text

_BUDGET = 3_000_000  # bytes of lines that may wait; parsed, they take up to 20 times that
_RECORD_COST = 200
_REMEMBERED_TURNS = 10_000


@dataclass
class Scene:
    turn: RecordedTurn | None
    turn_id: str | None
    context: dict[str, Any]
    started_at: float | None
    calls: list[ToolCall]
    not_run: list[RequestedCall]
    model_calls: list[Record]
    usage: dict[str, Any]
    degraded: tuple[str, ...]  # of the turn
    late: bool  # all of it was recorded after its turn had ended
    continued: bool
    continues: bool

    def new_calls(self) -> list[ToolCall]:
        """Leave out those that outlasted their turn, which showed them as unfinished."""
        end = self.turn.ended_at if self.late and self.turn else None
        return [call for call in self.calls if end is None or (call.started_at or end) >= end]


class _Group:
    def __init__(self, turn_id: str | None, ended: Record | None) -> None:
        self.turn_id, self.ended = turn_id, ended
        self.records: list[Record] = []
        self.size = 0
        self.continued = False
        self.has_ids = False
        self._open: dict[str | None, tuple[Record, int]] = {}  # None stands for the turn
        self._asked = 0

    def add(self, record: Record, size: int) -> None:
        self.records.append(record)
        self.size += size
        kind, call_id = record["type"], as_text(record.get("id"))
        if kind == "turn_start":
            self._open[None] = record, size
        elif kind == "llm" and type(record.get("requested")) is list:
            self._asked += len(record["requested"])
        elif kind in CALL_TYPES and call_id is not None:
            self.has_ids = True
            if kind == "tool_start":
                self._open[call_id] = record, size
            elif not record.get("unfinished"):
                self._open.pop(call_id, None)
                self._asked = max(self._asked - 1, 0)

    @property
    def at_rest(self) -> bool:
        return not self._open and not self._asked

    @property
    def holds_back_calls(self) -> bool:
        """Whether calls that are over wait for something other than their turn's end."""
        return None not in self._open and any(r["type"] == "tool" for r in self.records)

    def scene(self) -> Scene:
        return self._scene(self._index(), False)

    def _index(self) -> RecordIndex:
        index = RecordIndex()
        for record in ([self.ended] if self.ended else []) + self.records:
            index.add(record)
        return index

    def _scene(self, index: RecordIndex, continues: bool) -> Scene:
        turn = index.turns[-1] if index.turns else None
        first, last = self.records[0], self.records[-1]
        usage = turn.usage if turn else {}
        if not usage and index.model_calls and not (continues or self.continued):
            usage = {key: n for key, n in asdict(index.usage()).items() if n is not None}
        return Scene(
            turn,
            self.turn_id,
            turn.context if turn and not self.ended else first.get("context", {}),
            as_number(first.get("started_at")) or as_number(first.get("ts")),
            index.calls(),
            [request for request in index.requests() if request.call is None],
            index.model_calls,
            usage,
            as_texts(last.get("degraded")) if last["type"] == "turn" else (),
            self.ended is not None,
            self.continued,
            continues,
        )

    def split(self) -> tuple[Scene, _Group | None]:
        """Return what is over as a scene, and the rest as a group, if that is much smaller."""
        index = self._index()
        scene = self._scene(index, True)
        rest = _Group(self.turn_id, self.ended)
        rest.continued, rest.has_ids = True, self.has_ids
        waiting = [r for r in index.requests() if r.call is None or r.call.id in self._open]
        if waiting:
            asked = [{"fn": r.fn, "args": r.args, "call_id": r.call_id} for r in waiting]
            size = sum(len(short_json(each, _BUDGET)) + _RECORD_COST for each in asked)
            where = {"context": scene.context, "ts": scene.started_at}
            rest.add({"type": "llm", "requested": asked, **where}, size)
        for record, size in self._open.values():
            rest.add(record, size)
        if not rest.records or rest.size > self.size // 2:
            return scene, None
        scene.calls = [call for call in scene.calls if call.id is None or call.id not in self._open]
        scene.not_run = []
        return scene, rest


class Scenes:
    def __init__(self) -> None:
        self._waiting: dict[tuple[str, str | None], _Group] = {}
        self._size = 0
        self._loose: dict[tuple[str, str | None], None] = {}  # changed groups with no turn to end
        self._ended: OrderedDict[str | None, Record] = OrderedDict()

    def add(self, record: Record, size: int) -> Iterator[Scene]:
        """Take a call's, model's or turn's record, and yield the scenes that it completes."""
        turn_id, is_end = as_text(record.get("turn_id")), record["type"] == "turn"
        key = ("turn", turn_id) if turn_id is not None else _key_by_context(record)
        if (group := self._waiting.get(key)) is None:
            begins = is_end or record["type"] == "turn_start"
            group = self._waiting[key] = _Group(
                turn_id, None if begins else self._ended.get(turn_id)
            )
        group.add(record, size + _RECORD_COST)
        self._size += size + _RECORD_COST
        if is_end:
            scene = self._take(key).scene()
            yield from self.resting()
            yield scene
            self._remember(turn_id, record)
        elif group.ended or (turn_id is None and (group.has_ids or not record.get("context"))):
            self._loose[key] = None
        if self._size > _BUDGET:
            yield from self._spill()

    def resting(self, impatient: bool = False) -> Iterator[Scene]:
        """Yield the scenes that wait for no turn's end, and in which nothing is under way.

        If `impatient`, wait for nothing but a turn that is known to be open.
        """
        keys, self._loose = list(self._waiting if impatient else self._loose), {}
        for key in keys:
            if self._waiting[key].at_rest:
                yield self._take(key).scene()
            elif impatient and self._waiting[key].holds_back_calls:
                yield self._split(key)

    def rest(self) -> Iterator[Scene]:
        """Yield all that is left at the end of a file."""
        for key in list(self._waiting):
            yield self._take(key).scene()

    def _take(self, key: tuple[str, str | None]) -> _Group:
        group = self._waiting.pop(key)
        self._loose.pop(key, None)
        self._size -= group.size
        return group

    def _remember(self, turn_id: str | None, end: Record) -> None:
        if turn_id is not None:
            message = None if end.get("message") is None else short_text(end["message"], 200)
            kept = {"turn_id": turn_id, "message": message, "ts": as_number(end.get("ts"))}
            self._ended[turn_id] = {"type": "turn", **kept}
            if len(self._ended) > _REMEMBERED_TURNS:
                self._ended.popitem(last=False)

    def _spill(self) -> Iterator[Scene]:
        chosen, left = set(), self._size
        for key in sorted(self._waiting, key=lambda key: -self._waiting[key].size // 10_000):
            if left > _BUDGET // 3:
                chosen.add(key)
                left -= self._waiting[key].size
        for key in [key for key in self._waiting if key in chosen]:
            yield self._split(key)

    def _split(self, key: tuple[str, str | None]) -> Scene:
        scene, rest = self._take(key).split()
        if rest is not None:
            self._waiting[key] = rest
            self._size += rest.size
        return scene


def _key_by_context(record: Record) -> tuple[str, str | None]:
    """Other writers give no ids, so only a shared context joins their calls to a turn."""
    if not record.get("context"):
        return "alone", "turn" if record["type"] == "turn" else None
    if (test := tag_of(record)) is not None:
        return "test", test
    return "context", json.dumps(
        {k: short_json(v, 200) for k, v in sorted(record["context"].items())}
    )

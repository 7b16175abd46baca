"""Splitting traces into groups by a context key, with only one group in memory at a time.

A group's records may be anywhere in the files, so all of them go through a temporary database.
"""

from __future__ import annotations

import heapq
import marshal
import math
import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from .._format import CALL_TYPES
from .._reading.counts import RecordCounts
from .._reading.declarations import DeclarationLog, Declarations, is_declaration
from .._reading.files import Source
from .._reading.lines import Damage, Record
from .._reading.models import ToolCall, as_number, as_text, update_call
from .._reading.search import tag_of_damage
from .._rules.evidence import (
    MAY_BE_UNTAGGED,
    SIGNS_OF_A_RUN,
    Evidence,
    describe_damage,
    describe_envelope_losses,
    describe_lost,
)
from .._viewer.status import Status
from .common import GroupKey

# Past this many within one group's time, only the tools of the calls without a key are compared.
_MAX_STRAYS = 200
_TABLES = """
    CREATE TABLE records (key BLOB, start REAL, end REAL, file INT, position INT, hello INT, data);
    CREATE TABLE strays (id BLOB UNIQUE, start REAL, end REAL, is_call INT, data);
"""
_INDEXES = "CREATE INDEX by_key ON records (key); CREATE INDEX by_start ON strays (start);"
_GROUPS = "SELECT key, min(start), max(end) FROM records GROUP BY key ORDER BY 2, min(rowid)"


class _Loss(NamedTuple):
    position: float
    description: str


@dataclass
class _File:
    declarations: DeclarationLog = field(default_factory=DeclarationLog)
    #: What `since_last_hello` has been, in order.
    since_hello: list[Declarations] = field(default_factory=list)
    #: The latest loss that could be any group's.
    last_loss: _Loss | None = None


class Groups:
    """Call `read`, and then iterate for each group's key and evidence, the earliest first."""

    def __init__(self, key: GroupKey, where: str, status: Status) -> None:
        self._key = key
        self._where = where
        self._status = status
        self._database = sqlite3.connect("")  # on disk, and deleted when it is closed
        self._database.executescript(_TABLES)
        self._counts = RecordCounts()
        self._files: list[_File] = []
        self._losses_by_key: dict[str, str] = {}
        #: One call or gap without the key for each tool.
        self._stray_kinds: dict[str, Record] = {}
        self._ever_declared: list[Declarations] = []
        self._declared_in_folders = Declarations()
        self._handoffs_without_key: set[str] = set()
        self._files_with_losses: dict[int, _Loss] = {}
        #: When each writer wrote last, which is as long as its unfinished calls were seen to run.
        self._last_heard: dict[bytes, float] = {}

    def close(self) -> None:
        self._database.close()

    def read(self, sources: Iterable[Source]) -> None:
        for source in sources:
            self._database.executemany(
                "INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?)", self._rows_of(source)
            )
        self._key.raise_if_never_found()
        unended = self._database.execute("SELECT id FROM strays WHERE end = ?", (math.inf,))
        ends = [(self._last_heard.get(_writer_of(each), math.inf), each) for (each,) in unended]
        self._database.executemany("UPDATE strays SET end = max(start, ?) WHERE id = ?", ends)
        self._database.executescript(_INDEXES)

    def count_strays(self) -> int:
        """Return how many calls lack the key."""
        return int(self._database.execute("SELECT total(is_call) FROM strays").fetchone()[0])

    def _rows_of(self, source: Source) -> Iterator[tuple[object, ...]]:
        file = _File()
        file.since_hello.append(file.declarations.since_last_hello)
        number = len(self._files)
        self._files.append(file)
        for position, record in enumerate(source.items()):
            if isinstance(record, Damage):
                self._add_damage(record, file, position)
                continue
            if source.envelope is None:  # an envelope states what it dropped
                self._counts.add(record)
            if record["type"] == "lost":
                self._status.report_problem(f"{source.path}: {describe_lost(record)}")
                file.last_loss = _Loss(position, describe_lost(record))
            elif is_declaration(record):
                file.declarations.add(record)
                if record["type"] in ("hello", "undeclared"):
                    file.since_hello.append(file.declarations.since_last_hello)
            elif record["type"] in SIGNS_OF_A_RUN:
                key = self._key.value_in(record)
                start, end = _times(record)
                some_id = as_text(record.get("id")) or as_text(record.get("turn_id")) or ""
                writer = _writer_of(_to_bytes(some_id))
                self._last_heard[writer] = max(end, self._last_heard.get(writer, end))
                if key is not None:
                    place = (number, position, len(file.since_hello) - 1)
                    yield _to_bytes(key), start, end, *place, marshal.dumps(record)
                elif record["type"] == "handoff":  # its worker may set the key
                    self._handoffs_without_key.add(str(record.get("id")))
                elif record["type"] in MAY_BE_UNTAGGED:
                    self._add_stray(record)
        if source.envelope is not None:
            for loss in describe_envelope_losses(source.envelope):
                file.last_loss = _Loss(math.inf, loss)
        if source.is_in_folder:  # a worker's tools are watched, though it was sent no work
            hosts = [self._declared_in_folders, file.declarations.since_last_hello]
            self._declared_in_folders = Declarations.merged(hosts)
        self._ever_declared.append(file.declarations.ever)
        if file.last_loss is not None:
            self._files_with_losses[number] = file.last_loss

    def _add_damage(self, damage: Damage, file: _File, position: int) -> None:
        self._status.report_problem(str(damage))
        test = tag_of_damage(damage) if self._key.name == "test" else None
        if test is None:
            file.last_loss = _Loss(position, describe_damage(damage))
        else:
            self._losses_by_key[test] = describe_damage(damage)

    def _add_stray(self, record: Record) -> None:
        start, end = _times(record)
        if record["type"] == "tool_start" or record.get("unfinished"):
            end = math.inf  # until its end replaces this row
        call_id = as_text(record.get("id"))
        row = (
            call_id and _to_bytes(call_id),
            start,
            end,
            record["type"] in CALL_TYPES,
            marshal.dumps(record),
        )
        self._database.execute("REPLACE INTO strays VALUES (?, ?, ?, ?, ?)", row)
        names = [record.get(key) for key in ("type", "fn", "alias", "aliases", "tool", "degraded")]
        self._stray_kinds.setdefault(str(names), record)

    def __iter__(self) -> Iterator[tuple[str, Evidence]]:
        under_way: list[tuple[float, bytes]] = []  # a heap of strays, by their ends
        previous_start = -math.inf
        for stored_key, start, end in self._database.execute(_GROUPS):
            key = stored_key.decode(errors="surrogatepass")
            evidence = self._evidence_of(key)
            for stray in self._database.execute(
                "SELECT end, data FROM strays WHERE start >= ? AND start < ?",
                (previous_start, start),
            ):
                if stray[0] >= start:
                    heapq.heappush(under_way, stray)
            while under_way and under_way[0][0] < start:
                heapq.heappop(under_way)
            previous_start = start
            during = self._database.execute(
                "SELECT end, data FROM strays WHERE start BETWEEN ? AND ? LIMIT ?",
                (start, end, _MAX_STRAYS + 1),
            )
            self._add_strays(evidence, [*under_way[: _MAX_STRAYS + 1], *during])
            yield key, evidence
            evidence.release_timeline()

    def _evidence_of(self, key: str) -> Evidence:
        evidence = Evidence(f"{self._where}, where {self._key.name} is {key}", None, self._counts)
        evidence.ever_declared = self._ever_declared
        evidence.other_handoff_ids = self._handoffs_without_key
        evidence.in_force[self] = self._declared_in_folders
        #: By file, the position before which the group had nothing to lose.
        began_at: dict[int, int] = {}
        rows = self._database.execute(
            "SELECT file, position, hello, data FROM records WHERE key = ? ORDER BY rowid",
            (_to_bytes(key),),
        )
        for number, position, hello, data in rows:
            file, record = self._files[number], marshal.loads(data)
            began_at.setdefault(number, position if record["type"] == "turn_start" else -1)
            evidence.in_force.update(file.declarations.in_force_for(record))
            evidence.in_force[file.declarations, file.declarations.endings] = file.since_hello[
                hello
            ]
            evidence.index.add(record)
        evidence.index.is_one_file = len(began_at) == 1
        for number, loss in self._files_with_losses.items():
            if loss.position > began_at.get(number, -1):
                evidence.add_loss(loss.description)
                break
        if key in self._losses_by_key:
            evidence.add_loss(self._losses_by_key[key])
        return evidence

    def _add_strays(self, evidence: Evidence, strays: list[tuple[float, bytes]]) -> None:
        if len(strays) > _MAX_STRAYS:
            for record in self._stray_kinds.values():
                evidence.add_untagged(record)
            return
        for _, data in strays:
            record = marshal.loads(data)
            if record["type"] not in CALL_TYPES:
                evidence.add_untagged(record)
            else:
                call = ToolCall(record["fn"], {})
                update_call(call, record)
                evidence.calls_without_key.append(call)


def _times(record: Record) -> tuple[float, float]:
    """Return the span of time that a record covers. One that gives none may cover any."""
    times = [as_number(record.get(name)) for name in ("started_at", "ended_at", "ts")]
    known = [time for time in times if time is not None]
    return min(known, default=-math.inf), max(known, default=math.inf)


def _writer_of(some_id: bytes | None) -> bytes:
    return (some_id or b"").partition(b"-")[0]


def _to_bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")  # JSON can spell half a surrogate pair

"""The store's first step: scan a file, and write its records in chunks that can be found again.

A *chunk* is part or all of one turn or *episode* (calls in no turn), with one value for each
context key that was asked for. Its `Head` says enough to link and group it without reading it. Any
process that shares the store's folder can run this step.
"""

from __future__ import annotations

import marshal
import os
import tempfile
from bisect import bisect
from dataclasses import dataclass, field
from math import inf
from typing import IO, Any, NamedTuple

from .._format import ACTIVITY_TYPES, CALL_TYPES, SESSION_KEY, TURN_TYPES
from .._reading.declarations import DeclarationLog, Declarations, is_declaration
from .._reading.files import Progress, Source, UnreadableFileError, open_source
from .._reading.hosts import TraceFile
from .._reading.lines import Damage, Record, tag_of
from .._reading.models import as_number, as_text, as_texts
from .._reading.render import describe_gap
from .._reading.search import tag_of_damage
from .._reading.senders import Inherited
from .._rules.evidence import MODEL, describe_damage, describe_envelope_losses, describe_lost
from .keys import Keys, KeysSeen, Values, value_of
from .units import Unit, Units

_MAX_WAITING = 500_000  # bytes of the file; once parsed they take up to 20 times that
_HEADS_AT_ONCE = 1_000
_MAX_LISTED = 21
_ENVELOPE_RECORD_SIZE = 500
_ACTIVITY = frozenset(ACTIVITY_TYPES)
_SIGNS_OF_FAILURE = frozenset({"error", "status", "unfinished", "rule", "flagged"})
_TEXTS = frozenset({"message", "response", "error"})
#: In `Head.tools`, this stands for a call of an unknown tool.
ANY_TOOL = "\0any"


class Head(NamedTuple):
    file: int
    #: Where the chunk is in `FileFacts.part`, and how many bytes its records took in the trace.
    offset: int
    length: int
    size: int
    position: int
    #: Indexes into `FileFacts.since_hello`: the declarations at the chunk's start and at its end.
    hellos: tuple[int, ...]
    unit: str
    #: Its value for each of the store's keys.
    values: Values
    start: float
    end: float
    has_start: bool
    has_end: bool
    #: The id of the hand-off, the client's call or the turn that its turn came from.
    origin: str | None
    #: The turn that counts its start among its own records.
    counted_in: str | None
    #: How many of its records count towards its turn's `records`.
    counted: int
    handoffs: tuple[str, ...]
    #: The ids of its calls, which a server's turn may name.
    calls: tuple[str, ...]
    #: The names of the tools that it called, with `MODEL` if it has a model call.
    tools: tuple[str, ...]
    may_have_failed: bool
    #: Whether its turn has a message, a reply or an error.
    has_text: bool
    has_tag: bool
    #: The `session_id` that a framework set, if a `tag` record in this chunk replaced it.
    replaced_session: str | None

    @property
    def writer(self) -> str:
        """The process that wrote the chunk: the prefix that all of that process's ids have."""
        return (self.calls[0] if self.calls else self.unit).partition("-")[0]


class Loss(NamedTuple):
    position: float
    description: str


@dataclass
class FileFacts:
    """What a file holds besides its turns."""

    place: TraceFile
    #: The paths of the temporary files that hold its chunks and their heads.
    part: str = ""
    heads: str = ""
    #: Why it could not be read at all, and whether it could not even be opened.
    error: str | None = None
    is_missing: bool = False
    #: What to say if it has no record.
    why_no_record: str | None = None
    is_empty: bool = False
    is_array: bool = False
    envelope: dict[str, Any] | None = None
    problems: list[str] = field(default_factory=list)
    more_problems: int = 0
    #: Each gap's description, its test, and whether it is a declaration and so holds for all tests.
    gaps: dict[tuple[str, str | None, bool], None] = field(default_factory=dict)
    declarations: DeclarationLog = field(default_factory=DeclarationLog)
    #: Each value that `declarations.since_last_hello` has had, in order.
    since_hello: list[Declarations] = field(default_factory=list)
    #: The latest loss that could affect any group, and the losses known to be one test's.
    last_loss: Loss | None = None
    losses_by_test: dict[str, str] = field(default_factory=dict)
    keys: KeysSeen = field(default_factory=KeysSeen)
    tests: dict[str, None] = field(default_factory=dict)
    called: set[str] = field(default_factory=set)
    has_servers: bool = False
    #: When each process last wrote. A turn that it left open is taken to last until then.
    last_heard: dict[str, float] = field(default_factory=dict)


def store_file(
    place: TraceFile,
    real_path: str,
    number: int,
    folder: str,
    keys: Keys,
    on_progress: Progress | None = None,
) -> FileFacts:
    """Write a file's chunks to `folder`. `real_path` is absolute, for a worker on another host."""
    facts = FileFacts(place)
    # A new name each time, since a worker that was given up for dead may still be writing.
    descriptor, facts.part = tempfile.mkstemp(dir=folder)
    facts.heads = f"{facts.part}.heads"
    with open(descriptor, "wb") as part, open(facts.heads, "wb") as heads:
        writer = _Writer(facts, number, keys, part, heads)
        try:
            with open_source(place, on_progress, real_path) as source:
                writer.read(source)
        except UnreadableFileError as error:
            facts.error = str(error)
        except OSError as error:
            if writer.has_begun:
                raise
            facts.error, facts.is_missing = f"{place.path}: {error.strerror}", True
    if not os.path.getsize(facts.heads):
        os.remove(facts.heads)
        facts.heads = ""
    return facts


class _Writer:
    def __init__(
        self, facts: FileFacts, number: int, keys: Keys, part: IO[bytes], heads: IO[bytes]
    ) -> None:
        self.has_begun = False
        self._facts = facts
        self._number = number
        self._keys = keys
        self._part, self._offset = part, 0
        self._heads_file = heads
        self._heads: list[tuple[object, ...]] = []
        self._hello_positions: list[int] = [-1]
        facts.since_hello.append(facts.declarations.since_last_hello)

    def read(self, source: Source) -> None:
        self.has_begun = True
        facts, units = self._facts, Units(self._write_unit, str(self._number))
        first_damage, has_record = None, False
        for position, item in enumerate(source.items()):
            if isinstance(item, Damage):
                first_damage = first_damage or item
                self._add_damage(item, position)
                continue
            has_record = True
            if item["type"] in _ACTIVITY or self._add_other(item, position):
                units.add(item, source.last_line_size or _ENVELOPE_RECORD_SIZE, position)
                if units.size > _MAX_WAITING:
                    units.flush_all()
        units.flush_all()
        self._write_heads()
        facts.is_empty, facts.is_array = source.is_empty, source.is_array
        if source.envelope is not None:
            facts.envelope = {name: source.envelope[name] for name in ("run", "privacy")}
            for loss in describe_envelope_losses(source.envelope):
                facts.last_loss = Loss(inf, loss)
        elif not has_record:
            facts.why_no_record = source.why_no_record(first_damage)

    def _add_damage(self, damage: Damage, position: int) -> None:
        self._add_problem(str(damage))
        test = tag_of_damage(damage) if self._keys[0] == "test" else None
        if test is None:
            self._facts.last_loss = Loss(position, describe_damage(damage))
        else:
            self._facts.losses_by_test[test] = describe_damage(damage)

    def _add_problem(self, problem: str) -> None:
        if len(self._facts.problems) < _MAX_LISTED:
            self._facts.problems.append(problem)
        else:
            self._facts.more_problems += 1

    def _add_other(self, record: Record, position: int) -> bool:
        """Take a record that is not a call, turn or model call. Return whether a chunk needs it."""
        facts, kind = self._facts, record["type"]
        is_standing = is_declaration(record)
        if kind == "gap" and len(facts.gaps) < _MAX_LISTED:
            facts.gaps[describe_gap(record), tag_of(record), is_standing] = None
        if kind == "lost":
            self._add_problem(f"{facts.place.path}: a{describe_lost(record)[1:]}")
            facts.last_loss = Loss(position, describe_lost(record))
        elif is_standing:
            facts.declarations.add(record)
            if kind in ("hello", "undeclared"):
                facts.since_hello.append(facts.declarations.since_last_hello)
                self._hello_positions.append(position)
        return kind == "gap" and not is_standing

    def _write_unit(self, unit: Unit) -> None:
        facts = self._facts
        for values, (positions, records) in self._split_by_key(unit).items():
            data = marshal.dumps((positions, records))
            self._part.write(data)
            size = unit.size * len(records) // len(unit.records)
            hellos = tuple(bisect(self._hello_positions, positions[n]) - 1 for n in (0, -1))
            place = (self._number, self._offset, len(data), size, positions[0], hellos)
            head = _head_of(records, *place, unit.name, values)
            self._offset += len(data)
            heard = as_number(records[-1].get("ts")) or -inf
            facts.last_heard[head.writer] = max(heard, facts.last_heard.get(head.writer, heard))
            facts.has_servers |= "serves" in records[0]
            facts.called.update(head.tools)
            self._heads.append((marshal.dumps(tuple(head)), _names_of(head, records)))
        if len(self._heads) >= _HEADS_AT_ONCE:
            self._write_heads()

    def _split_by_key(self, unit: Unit) -> dict[Values, tuple[list[int], list[Record]]]:
        records = unit.records
        values = self._values_of(records[-1])
        context = records[-1].get("context")
        if all(each.get("context") == context and "degraded" not in each for each in records):
            return {values: (unit.positions, records)}
        chunks: dict[Values, tuple[list[int], list[Record]]] = {}
        for position, record in zip(unit.positions, records, strict=True):
            chunk = chunks.setdefault(self._values_of(record), ([], []))
            chunk[0].append(position)
            chunk[1].append(record)
        return chunks

    def _values_of(self, record: Record) -> Values:
        facts, context = self._facts, record.get("context", {})
        facts.keys.add(context)
        if len(facts.tests) < _MAX_LISTED and (test := tag_of(record)) is not None:
            facts.tests[test] = None
        return tuple(key and facts.keys.find(key, record) for key in self._keys)

    def _write_heads(self) -> None:
        if self._heads:
            marshal.dump(self._heads, self._heads_file)
        self._heads = []


def _head_of(records: list[Record], *known: Any) -> Head:
    """Build a chunk's head. `known` are the values of the `Head` fields before `start`."""
    start, end = inf, -inf
    has_start = has_end = has_text = has_tag = may_have_failed = False
    origin = counted_in = replaced_session = None
    count = 0
    handoffs, tools = [], set()
    calls: dict[str, bool] = {}  # whether each is open
    for record in records:
        kind, time = record["type"], record.get("started_at") or record.get("ts")
        if type(time) is not float:
            time = as_number(time)
        if time is not None and time < start:
            start = time
        may_have_failed = may_have_failed or not _SIGNS_OF_FAILURE.isdisjoint(record)
        count += kind != "turn" and "uncounted" not in record
        if kind in CALL_TYPES or kind == "refused":
            tools.add(record["fn"])
            if type(own_id := record.get("id")) is str:
                calls[own_id] = kind == "tool_start"
            if "alias" in record or "namespace" in record or "degraded" in record:
                tools.update(_other_names_in(record))
        elif kind in TURN_TYPES:
            has_start, has_end = has_start or kind == "turn_start", has_end or kind == "turn"
            has_text = has_text or not _TEXTS.isdisjoint(record)
            parent = as_text(record.get("parent_turn_id"))
            origin = as_text(record.get("handoff_id") or record.get("serves")) or parent or origin
            if parent is not None and "uncounted" not in record:
                counted_in = parent
        elif kind == "handoff":
            handoffs.append(str(record.get("id")))
        elif kind == "tag":
            has_tag = True
            replaced = value_of(SESSION_KEY, Inherited.of(record).replaced, ())
            replaced_session = replaced or replaced_session
        elif kind == "gap":
            tools.add(as_text(record.get("tool")) or ANY_TOOL)
        elif kind != "withdrawn":
            tools.add(MODEL)
    origin = origin or as_text(records[0].get("serves"))
    times = [as_number(records[-1].get(name)) for name in ("ended_at", "ts")]
    end = max((time for time in times if time is not None), default=inf)
    is_open = True in calls.values() or (has_start and not has_end)
    return Head(  # type: ignore[misc]
        *known,
        start=-inf if start == inf else start,
        end=inf if is_open else end,
        has_start=has_start,
        has_end=has_end,
        origin=origin,
        counted_in=counted_in,
        counted=count,
        handoffs=tuple(handoffs),
        calls=tuple(calls),
        tools=tuple(tools),
        may_have_failed=may_have_failed or is_open,
        has_text=has_text,
        has_tag=has_tag,
        replaced_session=replaced_session,
    )


def _other_names_in(record: Record) -> list[str]:
    names = [as_text(record.get("alias")), *as_texts(record.get("aliases"))]
    if "namespace" in record:
        names.append(f"{record['namespace']}.{record['fn']}")
    if "/fn" in as_texts(record.get("degraded")):
        names.append(ANY_TOOL)
    return list(filter(None, names))


def _names_of(head: Head, records: list[Record]) -> list[str]:
    """Return the ids that link a chunk to others. Chunks that share an id are in one family."""
    names = [head.unit, *head.handoffs]
    if head.origin is not None:
        names += [head.origin, *filter(None, [head.counted_in])]
    for record in records:
        if "turn_id" not in record:  # only its ids link it to its other records and its parent
            names += filter(None, [as_text(record.get("id")), as_text(record.get("parent_id"))])
    return names

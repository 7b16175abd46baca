"""Sorting the store's chunks into the groups that rules are run on.

A *share* is a list of groups that one worker judges in one step.
"""

from __future__ import annotations

import marshal
from array import array
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate, groupby
from math import inf
from operator import itemgetter
from typing import NamedTuple

from .._format import SESSION_KEY
from .first_step import Head
from .store import Family, Store, as_bytes

#: About how many bytes of the traces go into one share.
SHARE_SIZE = 1_000_000


class Group(NamedTuple):
    key: str | None
    heads: list[Head]
    #: The name of a turn or an episode that lacks the `--by` key, and so is judged alone.
    keyless: str | None = None
    #: How many of each turn's records are in other groups.
    elsewhere: dict[str, int] | None = None
    #: The hand-offs that it resumes, and that other groups sent.
    senders: tuple[str, ...] = ()
    #: The chunks in other groups from which its turns may inherit tags or a message.
    around: tuple[Head, ...] = ()
    #: Whether any of its chunks has all the values that `--where` asks for.
    is_wanted: bool = True


class Overlaps:
    """The time spans of calls that lack the `--by` key: by tool, and under None for all tools."""

    def __init__(self) -> None:
        self._starts: dict[str | None, array[float]] = defaultdict(_new_array)
        self._ends: dict[str | None, array[float]] = defaultdict(_new_array)

    def add(self, tools: set[str], start: float, end: float) -> None:
        for tool in (*tools, None) if tools else ():
            self._starts[tool].append(start)
            self._ends[tool].append(end)

    def finish(self) -> None:
        """Sort by start, and make each end the latest so far."""
        for tool, starts in self._starts.items():
            order = sorted(range(len(starts)), key=starts.__getitem__)
            self._starts[tool] = array("d", map(starts.__getitem__, order))
            self._ends[tool] = array("d", accumulate(map(self._ends[tool].__getitem__, order), max))

    def has(self, start: float, end: float, tool: str | None) -> bool:
        begun = bisect_right(self._starts.get(tool, ()), end)
        return begun > 0 and self._ends[tool][begun - 1] >= start


def _new_array() -> array[float]:
    return array("d")


def in_shares(groups: Iterable[Group]) -> Iterator[list[Group]]:
    share, size = [], 0
    for group in groups:
        share.append(group)
        size += sum(head.size for head in group.heads)
        if size >= SHARE_SIZE:
            yield share
            share, size = [], 0
    if share:
        yield share


def each_family(store: Store) -> Iterator[Group]:
    """Yield what `--where` leaves of each family."""
    parts = (split(family, store, None) for _, family in store.families())
    return (group for groups in parts for group in groups if group.is_wanted)


def as_one_group(parts: Iterable[Group], max_size: float = inf) -> Iterator[Group]:
    """Join the parts into one group, or into batches of about `max_size` bytes."""
    batch, size, is_the_first = [], 0, True
    for part in parts:
        batch.append(part)
        size += sum(head.size for head in part.heads)
        if size >= max_size:
            yield _joined(batch)._replace(keyless=None)
            batch, size, is_the_first = [], 0, False
    if batch or is_the_first:
        yield _joined(batch or [Group(None, [])])._replace(keyless=None)


def by_key(store: Store, overlaps: Overlaps, by_turn: bool) -> Iterator[Group]:
    """Return the groups, the earliest first. `overlaps` is complete when this returns."""
    database = store.database
    database.execute("CREATE TABLE members (name BLOB, start REAL, data BLOB)")
    database.executemany("INSERT INTO members VALUES (?, ?, ?)", _rows(store, overlaps, by_turn))
    overlaps.finish()
    rows = database.execute(
        "SELECT name, data FROM members ORDER BY min(start) OVER (PARTITION BY name), name, rowid"
    )
    members = ([_unpacked(data) for _, data in each] for _, each in groupby(rows, itemgetter(0)))
    return (group for group in map(_joined, members) if group.is_wanted)


def _rows(store: Store, overlaps: Overlaps, by_turn: bool) -> Iterator[tuple[bytes, float, bytes]]:
    for _, family in store.families():
        parts = split(family, store, store.asked_keys[0], keeps_all=True)
        for group in parts:
            if by_turn and (turn := _name_of_outermost_turn(family)):
                group = group._replace(key=turn, keyless=None)
            start = min(head.start for head in group.heads)
            name = f"key {group.key}"
            if group.key is None:
                tools = {tool for head in group.heads for tool in head.tools}
                if not (tools or (len(parts) == 1 and any(x.has_text for x in group.heads))):
                    continue  # such as a health check, or a request whose inner turn has the key
                last_time = max(store.files[h.file].last_heard[h.writer] for h in group.heads)
                overlaps.add(tools, start, min(_end_of(group.heads), max(last_time, start)))
                name = f"alone {group.keyless}"
            yield as_bytes(name), start, _packed(group)


def _packed(group: Group) -> bytes:
    heads, around = (list(map(tuple, each)) for each in (group.heads, group.around))
    return marshal.dumps(tuple(group._replace(heads=heads, around=around)))  # type: ignore[arg-type]


def _unpacked(data: bytes) -> Group:
    group = Group._make(marshal.loads(data))
    heads, around = map(Head._make, group.heads), map(Head._make, group.around)
    return group._replace(heads=list(heads), around=tuple(around))


def _end_of(heads: list[Head]) -> float:
    """Return when the chunks end, or infinity if they leave a turn or a call open."""
    ended = {head.unit for head in heads if head.has_end}
    ends = [head.end for head in heads if head.end < inf or head.unit not in ended]
    return max(ends, default=inf)


def span_of(group: Group) -> tuple[float, float]:
    return min((head.start for head in group.heads), default=inf), _end_of(group.heads)


def _joined(parts: list[Group]) -> Group:
    if len(parts) == 1:
        return parts[0]
    return parts[0]._replace(
        heads=[head for part in parts for head in part.heads],
        elsewhere={turn: n for part in parts for turn, n in (part.elsewhere or {}).items()},
        senders=tuple(each for part in parts for each in part.senders),
        around=tuple(each for part in parts for each in part.around),
        is_wanted=any(part.is_wanted for part in parts),
    )


def _name_of_outermost_turn(family: Family) -> str | None:
    units = {head.unit for head in family} | {each for head in family for each in head.handoffs}
    turns = [head for head in family if head.has_start or head.has_end]
    if not turns:
        return None
    name = min(turns, key=lambda head: (head.origin in units, head.start)).unit
    # Another writer's turns have no ids.
    return f"turn{name[1:].replace(' ', '-')}" if name[0] == "\0" else name


def split(family: Family, store: Store, by: str | None, keeps_all: bool = False) -> list[Group]:
    """Split a family by a key, and leave out what has another value than `--where` wants.

    `keeps_all` is for the groups of `--by`, which are judged whole if any part is wanted.
    """
    wanted = [value for _, value in store.where]
    columns = [_values_of(family, n, key) for n, key in enumerate((by, *store.asked_keys[1:]))]
    by_value: dict[str | None, list[Head]] = defaultdict(list)
    with_a_match = set()
    for head, value, *others in zip(family, *columns, strict=True):
        if others == wanted:
            with_a_match.add(value)
        elif not keeps_all and any(
            ours not in (None, theirs) for ours, theirs in zip(others, wanted, strict=True)
        ):
            continue
        by_value[value].append(head)
    groups = [
        Group(key, heads, heads[0].unit if key is None else None, is_wanted=key in with_a_match)
        for key, heads in by_value.items()
    ]
    if len(groups) == 1 and len(groups[0].heads) == len(family):
        return groups
    return list(_with_the_rest(groups, family))


def _with_the_rest(groups: list[Group], family: Family) -> Iterator[Group]:
    """Give each group of a split family its `elsewhere`, `senders` and `around`."""
    totals, came_from = _counts(family), _sources(family)
    sent = {name for head in family for name in (*head.handoffs, *head.calls)}
    telling: dict[str, list[Head]] = defaultdict(list)
    for head in family:
        if head.has_start or head.has_end or head.has_tag or head.handoffs:
            telling[head.unit].append(head)
    for group in groups:
        here, own = _counts(group.heads), set(map(id, group.heads))
        units: dict[str, None] = {}
        for unit in [head.unit for head in group.heads]:
            while unit not in units:
                units[unit] = None
                unit = came_from[unit].unit if unit in came_from else unit
        yield group._replace(
            elsewhere={head.unit: totals[head.unit] - here[head.unit] for head in group.heads},
            senders=tuple(x.origin for x in group.heads if x.origin and x.origin in sent),
            around=tuple(head for unit in units for head in telling[unit] if id(head) not in own),
        )


def _sources(family: Family) -> dict[str, Head]:
    """Return, for each turn, the chunk with its hand-off or client's call, or of its outer turn."""
    named = {name: head for head in family for name in (*head.handoffs, *head.calls)}
    named |= {head.unit: head for head in sorted(family, key=lambda x: (x.has_end, x.has_start))}
    return {head.unit: named[head.origin] for head in family if head.origin in named}


def _values_of(family: Family, place: int, key: str | None) -> list[str | None]:
    """Return each chunk's value for a key. A chunk with none inherits its turn's or sender's."""
    values = [head.values[place] if key else None for head in family]
    if len(set(values)) == 1:
        return values
    of_turns: dict[str, str | None] = {}
    replaced: dict[str | None, str | None] = {}
    for head, value in zip(family, values, strict=True):
        if value and (head.has_end or head.has_tag):
            of_turns[head.unit] = value
        if key == SESSION_KEY and head.replaced_session is not None:
            replaced[head.replaced_session] = value
    came_from = _sources(family)

    def inherited(unit: str) -> str | None:
        chain: dict[str, None] = {}
        value = of_turns.get(unit)
        while value is None and unit not in chain and unit in came_from:
            chain[unit] = None
            source = came_from[unit]
            unit, value = source.unit, source.values[place] or of_turns.get(source.unit)
        of_turns.update(dict.fromkeys(chain, value))  # a chain of retries may be long
        return value

    values = [value or inherited(head.unit) for head, value in zip(family, values, strict=True)]
    return [replaced.get(value, value) for value in values]


def _counts(heads: list[Head]) -> Counter[str | None]:
    """Return how many records each turn has in these chunks, its inner turns' starts included."""
    counts = Counter(parent for parent, _ in {(head.counted_in, head.unit) for head in heads})
    for head in heads:
        counts[head.unit] += head.counted
    return counts

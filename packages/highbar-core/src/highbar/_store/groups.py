"""Sorting the store's chunks into the groups that rules are run on, and those into shares."""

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

from .first_step import Head
from .store import Family, Store, as_bytes

#: About how many bytes of the traces one step takes on.
SHARE_SIZE = 1_000_000


class Group(NamedTuple):
    key: str | None
    heads: list[Head]
    #: For a turn or an episode that lacks the key, and so is judged alone: its name.
    keyless: str | None = None
    #: How many of each turn's records are in other groups.
    elsewhere: dict[str, int] | None = None
    #: The hand-offs that it resumes, and that other groups sent.
    senders: tuple[str, ...] = ()


class Overlaps:
    """When there were calls that lack the key, for each tool and under None for any."""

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


def as_one_group(families: Iterable[tuple[int, Family]], max_size: float = inf) -> Iterator[Group]:
    """Yield all as one group, or in batches of whole families."""
    group, size, is_the_first = Group(None, []), 0, True
    for _, family in families:
        group.heads.extend(family)
        size += sum(head.size for head in family)
        if size >= max_size:
            yield group
            group, size, is_the_first = Group(None, []), 0, False
    if group.heads or is_the_first:
        yield group


def by_key(store: Store, overlaps: Overlaps, by_turn: bool) -> Iterator[Group]:
    """Return the groups, the earliest first. `overlaps` is complete when this returns."""
    database = store.database
    database.execute("CREATE TABLE members (name BLOB, start REAL, data BLOB)")
    database.executemany("INSERT INTO members VALUES (?, ?, ?)", _rows(store, overlaps, by_turn))
    overlaps.finish()
    rows = database.execute(
        "SELECT name, data FROM members ORDER BY min(start) OVER (PARTITION BY name), name, rowid"
    )
    return (_joined(members) for _, members in groupby(rows, itemgetter(0)))


def _rows(store: Store, overlaps: Overlaps, by_turn: bool) -> Iterator[tuple[bytes, float, bytes]]:
    for _, family in store.families():
        for group in [_whole_turn(family)] if by_turn else _split(family):
            start = min(head.start for head in group.heads)
            name = f"key {group.key}"
            if group.key is None:
                tools = {tool for head in group.heads for tool in head.tools}
                if not (tools or any(head.has_text for head in group.heads)):
                    continue  # such as a health check
                last_time = max(store.files[h.file].last_heard[h.writer] for h in group.heads)
                overlaps.add(tools, start, min(_end_of(group.heads), max(last_time, start)))
                name = f"alone {group.keyless}"
            fields = (group.key, list(map(tuple, group.heads)), *group[2:])
            yield as_bytes(name), start, marshal.dumps(fields)


def _end_of(heads: list[Head]) -> float:
    """A chunk that leaves its turn open has no end, but a later one may have."""
    ended = {head.unit for head in heads if head.has_end}
    ends = [head.end for head in heads if head.end < inf or head.unit not in ended]
    return max(ends, default=inf)


def span_of(group: Group) -> tuple[float, float]:
    return min((head.start for head in group.heads), default=inf), _end_of(group.heads)


def _joined(members: Iterable[tuple[bytes, bytes]]) -> Group:
    parts = [marshal.loads(data) for _, data in members]
    heads = [Head._make(fields) for part in parts for fields in part[1]]
    elsewhere = {turn: count for part in parts for turn, count in (part[3] or {}).items()}
    senders = tuple(each for part in parts for each in part[4])
    return Group(parts[0][0], heads, parts[0][2], elsewhere, senders)


def _whole_turn(family: Family) -> Group:
    units = {head.unit for head in family} | {each for head in family for each in head.handoffs}
    turns = [head for head in family if head.has_start or head.has_end]
    if not turns:
        return Group(None, family, family[0].unit)
    name = min(turns, key=lambda head: (head.origin in units, head.start)).unit
    # Another writer's turns have no ids.
    return Group(f"turn{name[1:].replace(' ', '-')}" if name[0] == "\0" else name, family)


def _split(family: Family) -> list[Group]:
    """Split a family by its keys. A chunk with none takes its turn's, or its sender's."""
    keys = {head.key for head in family}
    if len(keys) == 1:
        key = keys.pop()
        return [Group(key, family, family[0].unit if key is None else None)]
    own: dict[str, str | None] = {
        each.unit: each.key for each in family if each.has_end and each.key
    }
    origins = {head.unit: head.origin for head in family if head.origin is not None}
    senders = {name: head for head in family for name in (*head.handoffs, *head.calls)}

    def key_of(unit: str) -> str | None:
        chain: dict[str, None] = {}
        key = own.get(unit)
        while key is None and unit not in chain and unit in origins:
            chain[unit] = None
            sender = senders.get(origins[unit])
            unit = sender.unit if sender else origins[unit]
            key = (sender.key if sender else None) or own.get(unit)
        own.update(dict.fromkeys(chain, key))  # a chain of retries may be long
        return key

    by_value: dict[str | None, list[Head]] = defaultdict(list)
    for head in family:
        by_value[key_of(head.unit) if head.key is None else head.key].append(head)
    totals = _counts(family)
    groups = []
    for key, heads in by_value.items():
        here = _counts(heads)
        elsewhere = {head.unit: totals[head.unit] - here[head.unit] for head in heads}
        sent = tuple(head.origin for head in heads if head.origin and head.origin in senders)
        groups.append(Group(key, heads, heads[0].unit if key is None else None, elsewhere, sent))
    return groups


def _counts(heads: list[Head]) -> Counter[str | None]:
    """Return how many records each turn has in these chunks, its inner turns' starts included."""
    counts = Counter(parent for parent, _ in {(head.counted_in, head.unit) for head in heads})
    for head in heads:
        counts[head.unit] += head.counted
    return counts

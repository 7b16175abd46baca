"""What changed between a recorded request and today's."""

from __future__ import annotations

import difflib
import json
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

from .canonical import canonical

_ABSENT: Any = object()
_WIDTH = 160
_CONTEXT = 40
_MOST_CHANGES = 8
_MOST_LINES = 8


class Change(NamedTuple):
    place: str
    removed: list[str]
    added: list[str]


def compare(old: Any, new: Any, place: str = "") -> Iterator[Change]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            inner = f"{place}.{key}".removeprefix(".")
            if place in ("system", "developer") and key == "content":
                inner = place
            yield from compare(old.get(key, _ABSENT), new.get(key, _ABSENT), inner)
    elif isinstance(old, list) and isinstance(new, list):
        yield from _compare_lists(old, new, place)
    elif isinstance(old, str) and isinstance(new, str):
        if old != new:
            yield _compare_texts(old, new, place)
    elif _as_lines(old) != _as_lines(new):
        yield Change(place, _as_lines(old), _as_lines(new))


def _compare_lists(old: list[Any], new: list[Any], place: str) -> Iterator[Change]:
    matcher = difflib.SequenceMatcher(
        None, list(map(canonical, old)), list(map(canonical, new)), autojunk=False
    )
    for kind, old_start, old_stop, new_start, new_stop in matcher.get_opcodes():
        if kind == "equal":
            continue
        pairs = zip_longest(old[old_start:old_stop], new[new_start:new_stop], fillvalue=_ABSENT)
        for index, (before, after) in enumerate(pairs, new_start):
            item = before if after is _ABSENT else after
            yield from compare(before, after, _place_of(item, place, index))


def _place_of(item: Any, place: str, index: int) -> str:
    """Name an item of a list by what it is: a tool's name, a message's role or a block's type."""
    if not isinstance(item, dict):
        return f"{place}[{index}]"
    if item.get("role") in ("system", "developer"):
        return str(item["role"])
    function = item.get("function")
    if isinstance(function, dict):
        item = function
    label = item.get("name") or item.get("role") or item.get("type")
    if not isinstance(label, str):
        return f"{place}[{index}]"
    return f"{place}[{index}: {label}]"


def _compare_texts(old: str, new: str, place: str) -> Change:
    before, after = old.split("\n"), new.split("\n")
    change = Change(place, [], [])
    matcher = difflib.SequenceMatcher(None, before, after)
    for kind, old_start, old_stop, new_start, new_stop in matcher.get_opcodes():
        if kind != "equal":
            change.removed.extend(before[old_start:old_stop])
            change.added.extend(after[new_start:new_stop])
    return change


def _as_lines(value: Any) -> list[str]:
    if value is _ABSENT:
        return []
    return [canonical(value)]


def size(changes: list[Change]) -> tuple[int, int]:
    """Return a measure by which to find the nearest of several requests."""
    characters = 0
    for change in changes:
        old, new = "\n".join(change.removed), "\n".join(change.added)
        same = _common_start(old, new) + _common_start(old[::-1], new[::-1])
        characters += max(len(old), len(new)) - min(same, len(old), len(new))
    return len(changes), characters


def _common_start(one: str, other: str) -> int:
    for index, (a, b) in enumerate(zip(one, other, strict=False)):
        if a != b:
            return index
    return min(len(one), len(other))


def show(changes: list[Change]) -> Iterator[str]:
    for place, removed, added in changes[:_MOST_CHANGES]:
        if not removed and not added:
            yield f"  {place}"
            continue
        yield f"  {place}:"
        yield from _show_lines("-", removed, added)
        yield from _show_lines("+", added, removed)
    if len(changes) > _MOST_CHANGES:
        yield f"  and {len(changes) - _MOST_CHANGES} more changes"


def _show_lines(sign: str, lines: list[str], others: list[str]) -> Iterator[str]:
    """Of a long line, show the part where it begins to differ from its counterpart."""
    for line, other in zip(lines[:_MOST_LINES], [*others, *[""] * _MOST_LINES], strict=False):
        if max(len(line), len(other)) > _WIDTH:
            start = _common_start(line, other) - _CONTEXT
            if start > 0:
                line = "..." + line[start:]
        if len(line) > _WIDTH:
            line = line[:_WIDTH] + "..."
        if not line or line != line.rstrip() or not line.isprintable():
            line = json.dumps(line)  # or else the change would be invisible
        yield f"    {sign} {line}"
    if len(lines) > _MOST_LINES:
        yield f"    {sign} and {len(lines) - _MOST_LINES} more lines"

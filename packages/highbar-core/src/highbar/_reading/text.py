"""Recorded values as text that is safe and fits: no control character, no endless line."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Iterator

_JOINERS = "\u200c\u200d"  # invisible, but several scripts and emoji are spelt with them
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]")
_LITERALS = {"None": "null", "True": "true", "False": "false"}
_SHORT_ESCAPES = {"\n": "\\n", "\r": "\\r", "\t": "\\t"}


def escape_controls(text: str) -> str:
    """Escape whatever could move a terminal's cursor, or reorder or hide the text around it."""
    return text if text.isprintable() else "".join(map(_shown, text))


def _shown(character: str) -> str:
    if character.isprintable() or character in _JOINERS or unicodedata.category(character) == "Zs":
        return character
    code = ord(character)
    return _SHORT_ESCAPES.get(character) or (f"\\u{code:04x}" if code < 2**16 else f"\\U{code:08x}")


def _columns(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1


def _unusual(text: str) -> list[str]:
    """Return the characters that are not one column wide."""
    return [] if text.isascii() else [c for c in _BEYOND_ASCII.findall(text) if _columns(c) != 1]


def width(text: str) -> int:
    """Return how many columns of a terminal safe text takes."""
    return len(text) + sum(_columns(each) - 1 for each in _unusual(text))


def _fitting(text: str, room: int) -> int:
    """Return how many characters fit."""
    if not _unusual(text[: max(room, 0) + 1]):
        return min(len(text), max(room, 0))
    for count, character in enumerate(text):
        room -= _columns(character)
        if room < 0:
            return count
    return len(text)


def truncate(text: str, room: int) -> str:
    return text if _fitting(text, room) == len(text) else f"{text[: _fitting(text, room - 1)]}…"


def wrap(text: str, room: int, most: int) -> list[str]:
    """Break safe text into at most `most` lines, at spaces where there are any."""
    lines: list[str] = []
    while len(lines) < most - 1 and (count := _fitting(text, room)) < len(text):
        space = text.rfind(" ", count // 2, count + 1)
        end = max(space if space > 0 else count, 1)
        lines.append(text[:end])
        text = text[end:].removeprefix(" ")
    return [*lines, truncate(text, room)]


def short_json(value: object, room: int) -> str:
    """Return the start of a recorded value as JSON, at a cost that its size does not change."""
    parts, size = [], 0
    for part in _parts(value, min(room, 100), room * 2):
        parts.append(part)
        size += len(part)
        if size > room * 2:
            parts.append("…")
            break
    return truncate(escape_controls("".join(parts)), room)


def short_text(value: object, room: int) -> str:
    """The same, but text stands without quotes."""
    if isinstance(value, str):
        return truncate(escape_controls(value[: room * 2]) + "…" * (len(value) > room * 2), room)
    return short_json(value, room)


def _parts(value: object, depth: int, longest: int) -> Iterator[str]:
    if isinstance(value, str):
        yield json.encoder.encode_basestring(value[:longest])
    elif not isinstance(value, (dict, list)):
        yield _LITERALS.get(shown := repr(value), shown)
    elif depth <= 0:
        yield "…"
    else:
        is_object = isinstance(value, dict)
        yield "{" if is_object else "["
        for index, item in enumerate(value):
            if index:
                yield ", "
            yield from _parts(item, depth - 1, longest)
            if is_object:
                yield ": "
                yield from _parts(value[item], depth - 1, longest)
        yield "}" if is_object else "]"

"""Recorded values as text that is safe to print and fits a given width.

Throughout, `room` is a number of terminal columns.
"""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from json.encoder import encode_basestring

from .._encoding.fast_path import as_plain

# The zero-width joiners are invisible, but several scripts and emoji are spelt with them.
_JOINERS = "\u200c\u200d"
_SPACE_CATEGORY = "Zs"
_ZERO_WIDTH_CATEGORIES = ("Mn", "Me", "Cf")  # combining marks and formatting characters
_DOUBLE_WIDTH_CLASSES = ("W", "F")  # East Asian "wide" and "fullwidth"
_NON_ASCII = re.compile(r"[^\x00-\x7f]")
_MAY_BE_WIDE = re.compile(r"[^\x00-\x7f…→•·─└∥✗]")
_SHORT_ESCAPES = {"\n": "\\n", "\r": "\\r", "\t": "\\t"}
_JSON_LITERALS = {"None": "null", "True": "true", "False": "false"}
_SMALL_VALUE = (
    2_000  # bytes; up to this size, encoding it all in C is quicker than encoding part in Python
)
_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, check_circular=False).encode
_MAX_JSON_DEPTH = 100  # well within Python's recursion limit


def escape_controls(text: str) -> str:
    """Escape whatever could move a terminal's cursor, or reorder or hide the text around it."""
    if text.isprintable():
        return text
    return "".join(map(_escape_if_control, text))


def as_lines(text: str) -> str:
    """Keep recorded text from beginning a line with `::`, which CI systems take as a command."""
    return re.sub(r"(?m)^([^\S\n]*)::", r"\1\\::", text) if "::" in text else text


def _escape_if_control(character: str) -> str:
    if character.isprintable() or character in _JOINERS:
        return character
    if unicodedata.category(character) == _SPACE_CATEGORY:
        return character
    if character in _SHORT_ESCAPES:
        return _SHORT_ESCAPES[character]
    code = ord(character)
    if code <= 0xFFFF:
        return f"\\u{code:04x}"
    return f"\\U{code:08x}"


def width(text: str) -> int:
    """Return how many terminal columns the text takes. Its controls must be escaped already."""
    if _is_narrow(text):
        return len(text)
    extra = sum(_character_width(character) - 1 for character in _NON_ASCII.findall(text))
    return len(text) + extra


def _is_narrow(text: str) -> bool:
    """Whether the text has only ASCII and the viewer's own symbols, each one column wide."""
    return text.isascii() or _MAY_BE_WIDE.search(text) is None


def _character_width(character: str) -> int:
    if unicodedata.category(character) in _ZERO_WIDTH_CATEGORIES:
        return 0
    if unicodedata.east_asian_width(character) in _DOUBLE_WIDTH_CLASSES:
        return 2
    return 1


def _is_single_width(text: str) -> bool:
    """Whether every character is one column wide."""
    return _is_narrow(text) or all(
        _character_width(character) == 1 for character in _NON_ASCII.findall(text)
    )


def _count_fitting(text: str, room: int) -> int:
    """Return how many characters from the start of the text fit."""
    limit = max(room, 0)
    # One more is checked, because a combining mark there would still fit.
    if _is_single_width(text[: limit + 1]):
        return min(len(text), limit)
    used = 0
    for count, character in enumerate(text):
        used += _character_width(character)
        if used > room:
            return count
    return len(text)


def truncate(text: str, room: int) -> str:
    """Return the text if it fits, or else its start and an ellipsis."""
    if len(text) <= room and text.isascii():
        return text
    if _count_fitting(text, room) == len(text):
        return text
    return text[: _count_fitting(text, room - 1)] + "…"


def wrap(text: str, room: int, max_lines: int) -> list[str]:
    """Break text into lines, at spaces where possible. The last line is truncated to fit."""
    if len(text) <= room and text.isascii():
        return [text]
    lines: list[str] = []
    while len(lines) < max_lines - 1:
        end = _count_fitting(text, room)
        if end == len(text):
            break
        space = text.rfind(" ", end // 2, end + 1)  # an earlier one would waste half the line
        if space > 0:
            end = space
        end = max(end, 1)  # move on even if nothing fits
        lines.append(text[:end])
        text = text[end:].removeprefix(" ")
    lines.append(truncate(text, room))
    return lines


def short_json(value: object, room: int) -> str:
    """Return as much of a value's JSON as fits. A huge value takes no longer than a small one."""
    if type(value) is int and abs(value) < 1e15:
        return truncate(str(value), room)
    if type(value) is str:
        return truncate(escape_controls(encode_basestring(value[: room * 2])), room)
    max_length = room * 2  # more characters than columns, because some have no width
    if as_plain(value, _SMALL_VALUE, min(room, 8))[1] is not None:
        with suppress(ValueError):  # infinity or NaN, or an integer too long to print
            return truncate(escape_controls(_encode(value)[: max_length + 1]), room)
    parts = []
    length = 0
    for part in _json_parts(value, min(room, _MAX_JSON_DEPTH), max_length):
        parts.append(part)
        length += len(part)
        if length > max_length:
            parts.append("…")
            break
    return truncate(escape_controls("".join(parts)), room)


def short_text(value: object, room: int) -> str:
    """Like `short_json`, but a string is shown without quotes."""
    if not isinstance(value, str):
        return short_json(value, room)
    if len(value) <= room and value.isascii() and value.isprintable():
        return value
    max_length = room * 2
    text = escape_controls(value[:max_length])
    if len(value) > max_length:
        text += "…"
    return truncate(text, room)


def pluralize(count: int, noun: str) -> str:
    """Return "1 call", "2 calls" and so on."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}s"


def whole_text(value: object) -> str:
    """Return a string as it is, or any other value as JSON. This is not safe for a terminal."""
    if isinstance(value, str):
        return value
    return whole_json(value)


def whole_json(value: object) -> str:
    try:
        return json.dumps(value, ensure_ascii=False)
    except RecursionError:
        return short_json(value, 10_000)


def _json_parts(value: object, depth_left: int, max_length: int) -> Iterator[str]:
    """Yield a value's JSON piece by piece, so that the caller can stop once it has enough."""
    if isinstance(value, str):
        yield encode_basestring(value[:max_length])
    elif not isinstance(value, (dict, list)):
        text = repr(value)
        yield _JSON_LITERALS.get(text, text)
    elif depth_left <= 0:
        yield "…"
    elif isinstance(value, dict):
        yield "{"
        for index, (key, item) in enumerate(value.items()):
            if index > 0:
                yield ", "
            yield from _json_parts(key, depth_left - 1, max_length)
            yield ": "
            yield from _json_parts(item, depth_left - 1, max_length)
        yield "}"
    else:
        yield "["
        for index, item in enumerate(value):
            if index > 0:
                yield ", "
            yield from _json_parts(item, depth_left - 1, max_length)
        yield "]"

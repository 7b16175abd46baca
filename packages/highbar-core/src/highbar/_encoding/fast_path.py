"""The fast path: see that a value is plain data, and hand it to the C JSON encoder.

Where it can be, a value is checked read-only and encoded as it is, since copying a large value
costs 1.2 to 1.4 times as much. `Copier` is for the others.
"""

from __future__ import annotations

import json.encoder
import sys
from gc import get_referents
from operator import length_hint
from typing import Any

from .._guard import reraise_if_from_host
from .converters import NON_TEXT_SCALARS, OBJECT, SCALARS, VALUE, FindConverter
from .text import escape_line_breaks

MAX_DEPTH = 64
_JSON_TYPES = SCALARS | {dict, list, tuple}
_CYCLE_CHECK_BELOW = MAX_DEPTH - 4  # most values end within four levels, and skip the check
_SAMPLE = 16

# Without the GIL, `get_referents` stops every thread, and another thread may change a value while
# the C encoder reads it. So there a value is copied.
_IS_FREE_THREADED = "free-threading" in sys.version

# JSONEncoder.encode() would build this object anew each time, at 1.14 times the cost of a call.
# It has no `default`, so no Python code runs, and no other thread, while it reads a value.
_encode = json.encoder.c_make_encoder(  # type: ignore[attr-defined]
    None, None, json.encoder.encode_basestring, None, ":", ",", False, False, False
)


def encode_if_plain(
    value: Any, max_bytes: int, max_depth: int = MAX_DEPTH, is_plain: bool = False
) -> str | None:
    """Return `value` as JSON, or None unless it is plain data within both limits.

    The encoder refuses unknown classes and NaN by itself. The check is for what it would get
    wrong (named tuples, keys that are not text, cycles) or would copy (an enormous string).
    `is_plain` skips it, for a copy that was checked as it was made.
    """
    try:
        if _IS_FREE_THREADED and not is_plain:
            copier = Copier(max_bytes)
            value, is_plain = copier.copy(value, max_depth), True
            if not copier.is_plain:
                return None
        elif type(value) is dict and len(value) <= _SAMPLE and max_depth > 0 and not is_plain:
            # Most arguments and many results are a few scalars. This saves 5% of such a call.
            is_plain = True
            for key, item in value.items():
                is_short_text = type(item) is str and len(item) <= max_bytes
                if type(key) is not str or not (is_short_text or type(item) in NON_TEXT_SCALARS):
                    is_plain = False
                    break
        if not (is_plain or _is_plain(value, max_bytes, max_depth)):
            return None
        text = "".join(_encode(value, 0))
        if text.isascii():
            size = len(text)
        else:
            text = escape_line_breaks(text)
            size = len(text.encode())
        if size <= max_bytes:
            return text
        return None
    except _TooLarge:
        return None
    except Exception as error:  # also an endless integer, or half a surrogate pair
        reraise_if_from_host(error)
        return None


def _is_plain(value: object, max_bytes: int, depth_left: int) -> bool:
    """Whether a value is made of JSON's own types, and is not plainly too large.

    This takes one level of nesting at a time, without recursion. `get_referents` lists the items
    of many containers in one C call, and lists a dict's keys only when some key is no exact
    `str`: so a count that equals the containers' lengths also proves that every key is text.
    """
    level: list[Any] = [value]
    size = 0  # a lower bound
    max_items = _max_items_at_once(max_bytes)
    while True:
        count = 0
        for item in level:
            kind = type(item)
            if kind is str:
                size += len(item)
            elif kind is dict or kind is list or kind is tuple:
                count += len(item)
            elif kind not in NON_TEXT_SCALARS:
                return False
        size += count
        if size > max_bytes or count > max_items:
            return False
        if not count:
            return True
        depth_left -= 1
        if depth_left < 0 or (depth_left < _CYCLE_CHECK_BELOW and _has_repeats(level)):
            return False
        level = get_referents(*level)
        if len(level) != count:
            return False
        if count > _SAMPLE and _has_only_leaves(level):
            return size + sum(map(length_hint, level)) <= max_bytes


def _has_only_leaves(level: list[object]) -> bool:
    """Whether nothing here holds anything. The first few tell if it is worth asking of all."""
    return SCALARS.issuperset(map(type, level[:_SAMPLE])) and not get_referents(*level)


def _has_repeats(level: list[object]) -> bool:
    """Whether a container stands twice in one level, as those of a cycle sooner or later do."""
    ids = [id(item) for item in level if type(item) is dict or type(item) is list]
    return len(set(ids)) < len(ids)


class _TooLarge(Exception):
    """There are too many items or levels, as in a cycle."""


def _max_items_at_once(max_bytes: int) -> int:
    """More items than this may well not fit, so they are encoded a part at a time."""
    return max(max_bytes // 8, 1_000)


class Copier:
    """Copies a value into plain data that no one else holds.

    With converters, it copies dataclasses, models, dates and the like too. Whatever needs more
    care is left in place, and `is_plain` then becomes false.
    """

    __slots__ = ("_bytes_left", "_find_converter", "_has_left_any", "_items_left")

    def __init__(self, max_bytes: int, find_converter: FindConverter | None = None) -> None:
        self._has_left_any = False
        self._bytes_left = max_bytes  # only texts are counted
        self._items_left = _max_items_at_once(max_bytes)
        self._find_converter = find_converter

    @property
    def is_plain(self) -> bool:
        return not self._has_left_any and self._bytes_left >= 0

    def copy(self, value: Any, depth_left: int) -> Any:
        """Raise `_TooLarge`, or whatever a converter raises."""
        kind = type(value)
        while kind not in _JSON_TYPES:
            if self._find_converter is None or depth_left <= 0:
                return self._leave(value)
            converts_to, read = self._find_converter(kind)
            if converts_to is not VALUE and converts_to is not OBJECT:
                return self._leave(value)
            content = read(value)
            kind = type(content)
            if converts_to is OBJECT:
                if kind is not dict:
                    return self._leave(value)
            else:
                depth_left -= 1  # a value may stand for itself
            value = content
        if kind is str:
            self._bytes_left -= len(value)
            return value
        if kind in NON_TEXT_SCALARS:
            return value
        self._items_left -= len(value)
        if self._items_left < 0 or depth_left <= 0:
            raise _TooLarge
        depth_left -= 1
        if kind is not dict:
            return [
                item if type(item) in NON_TEXT_SCALARS else self.copy(item, depth_left)
                for item in value
            ]
        value, size = value.copy(), 0
        for key, item in value.items():
            kind = type(item)
            if type(key) is not str:  # to store under it again would call its `__hash__`
                self._has_left_any = True
            elif kind is str:
                size += len(item)
            elif kind not in NON_TEXT_SCALARS:
                value[key] = self.copy(item, depth_left)
        self._bytes_left -= size
        return value

    def _leave(self, value: Any) -> Any:
        self._has_left_any = True
        return value

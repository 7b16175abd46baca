"""The fast path: check a value read-only, then hand the original to the C JSON encoder."""

from __future__ import annotations

import json.encoder
from gc import get_referents
from json.encoder import encode_basestring
from operator import length_hint

from ._guard import reraise_if_from_host

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_DEPTH = 64
_CYCLE_CHECK_BELOW = MAX_DEPTH - 4
_SMALL = 16
_NUMBERS: frozenset[type] = frozenset({int, float, bool, type(None)})
SCALARS: frozenset[type] = _NUMBERS | {str}


# JSONEncoder.encode() would build this object anew on every call. It has no `default`, so no
# Python code runs, and no other thread, while it holds borrowed references into a value.
_encode = json.encoder.c_make_encoder(  # type: ignore[attr-defined]
    None, None, encode_basestring, None, ":", ",", False, False, False
)


def plain_json(value: Any, room: int, depth: int = MAX_DEPTH) -> str | None:
    """Return `value` as JSON, or None unless it is plain data within `room` bytes and `depth`.

    The encoder refuses unknown classes and NaN by itself. The check is for what it would get
    wrong (named tuples, keys that are not text, cycles) or would copy (an enormous string).
    """
    try:
        if type(value) is dict and len(value) <= _SMALL and depth:
            size = 0
            items = get_referents(value)
            if len(items) != len(value):
                return None
            for item in items:
                kind = type(item)
                if kind is str:
                    size += len(item)
                elif not (kind is int or kind is float or kind is bool or item is None):
                    size = _least_size(value, room, depth)
                    break
        else:
            size = _least_size(value, room, depth)
        if size > room:
            return None
        text = "".join(_encode(value, 0))
        if text.isascii():
            return text if len(text) <= room else None
        text = _one_line(text)
        return text if len(text.encode()) <= room else None
    except Exception as error:  # also an endless integer, or half a surrogate pair
        reraise_if_from_host(error)
        return None


def _least_size(value: object, room: int, depth: int) -> int:
    """Return a lower bound of a value's size as JSON, or more than `room` if it is not plain.

    It takes one level of nesting at a time, without recursion. `get_referents` lists the items
    of many containers in one C call, and lists a dict's keys only when some key is no exact
    `str`: so a count that equals the containers' lengths also proves that every key is text.
    """
    level = [value]
    size = 0
    while True:
        count = 0
        for item in level:
            kind = type(item)
            if kind is dict or kind is list or kind is tuple:
                count += len(item)  # type: ignore[arg-type]
            elif kind is str:
                size += len(item)  # type: ignore[arg-type]
            elif kind not in _NUMBERS:
                return room + 1
        if not count:
            return size
        size += count
        depth -= 1
        if size > room or depth < 0 or (depth < _CYCLE_CHECK_BELOW and _repeats(level)):
            return room + 1
        level = get_referents(*level)
        if len(level) != count:
            return room + 1
        if count > _SMALL and _all_leaves(level):
            return size + sum(map(length_hint, level))


def _all_leaves(level: list[object]) -> bool:
    """Whether nothing here holds anything. The first few tell if it is worth asking of all."""
    return SCALARS.issuperset(map(type, level[:_SMALL])) and not get_referents(*level)


def _repeats(level: list[object]) -> bool:
    """Whether a container stands twice in one level, as those of a cycle come to."""
    ids = [id(item) for item in level if type(item) is dict or type(item) is list]
    return len(set(ids)) < len(ids)


def quote(text: str) -> str:
    """Return text that holds no surrogate as a JSON string."""
    quoted = encode_basestring(text)
    return quoted if quoted.isascii() else _one_line(quoted)


def whole(text: str) -> str:
    """Return text that UTF-8 can hold: half a surrogate pair becomes U+FFFD."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _one_line(text: str) -> str:
    """Escape the characters that JSON allows raw and `str.splitlines` breaks at."""
    return text.replace("\x85", "\\u0085").replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")

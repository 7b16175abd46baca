"""The fast path: check a value read-only, then hand the original to the C JSON encoder."""

from __future__ import annotations

import json.encoder
from gc import get_referents
from json.encoder import encode_basestring

from ._guard import reraise_if_from_host

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

MAX_DEPTH = 64
_CYCLE_CHECK_BELOW = MAX_DEPTH - 4


def _refuse(value: object) -> None:
    raise TypeError("another thread changed the value after it was checked")


# JSONEncoder.encode() would build this object anew on every call.
_encode = json.encoder.c_make_encoder(  # type: ignore[attr-defined]
    None, _refuse, encode_basestring, None, ":", ",", False, False, False
)


def plain_json(value: object, room: int, depth: int = MAX_DEPTH) -> str | None:
    """Return `value` as JSON, or None unless it is plain data within `room` bytes and `depth`.

    The check takes one level of nesting at a time. `get_referents` lists the items of many
    containers in one C call, and lists a dict's keys only when some key is no exact `str`:
    so a count that equals the containers' lengths also proves that every key is text.
    """
    level: Sequence[Any] = (value,)
    size = 0
    while True:
        containers = []
        for item in level:
            kind = type(item)
            if kind is str:
                size += len(item)
            elif kind is int or kind is float or kind is bool or item is None:
                pass
            elif kind is dict or kind is list or kind is tuple:
                containers.append(item)
            else:
                return None
        if not containers:
            break
        count = len(containers[0]) if len(containers) == 1 else sum(map(len, containers))
        size += count
        depth -= 1
        if size > room or depth < 0:
            return None
        if depth < _CYCLE_CHECK_BELOW and len(set(map(id, containers))) < len(containers):
            return None
        level = get_referents(*containers)
        if len(level) != count:
            return None
    if size > room:
        return None
    try:
        text = "".join(_encode(value, 0))
        if text.isascii():
            return text if len(text) <= room else None
        text = _one_line(text)
        return text if len(text.encode()) <= room else None
    except Exception as error:  # NaN, an endless integer, half a surrogate pair
        reraise_if_from_host(error)
        return None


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

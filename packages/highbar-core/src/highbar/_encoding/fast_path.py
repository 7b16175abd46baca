"""The fast path: see that a value is plain data, and hand it to the C JSON encoder.

Where it can be, a value is checked read-only and encoded as it is, since copying a large value
costs 1.2 to 1.4 times as much. `Copier` is for the others.
"""

from __future__ import annotations

import json.encoder
import re
import sys
from gc import get_referents
from operator import itemgetter, length_hint
from typing import Any

from .._guard import reraise_if_from_host
from .converters import (
    NON_TEXT_SCALARS,
    OBJECT,
    SCALARS,
    VALUE,
    FindConverter,
    Partial,
    is_dataclass,
    noted_type,
)
from .secret_keys import SecretKeys
from .text import escape_line_breaks, pointer_step

MAX_DEPTH = 64
_JSON_TYPES = SCALARS | {dict, list, tuple}
_CYCLE_CHECK_BELOW = MAX_DEPTH - 4  # most values end within four levels, and skip the check
_SAMPLE = 16
_MAX_DIGITS = 4_300  # what Python's parser accepts

# Without the GIL, `get_referents` stops every thread, and another thread may change a value while
# the C encoder reads it. So there a value is copied.
_IS_FREE_THREADED = "free-threading" in sys.version

# JSONEncoder.encode() would build this object anew each time, at 1.14 times the cost of a call.
# It has no `default`, so no Python code runs, and no other thread, while it reads a value.
_encode = json.encoder.c_make_encoder(  # type: ignore[attr-defined]
    None, None, json.encoder.encode_basestring, None, ":", ",", False, False, False
)


def encode_if_plain(
    value: Any, max_bytes: int, keys: SecretKeys, max_depth: int = MAX_DEPTH
) -> str | None:
    """Return `value` as JSON, or None unless it is plain data within both limits, with no secret.

    The encoder refuses unknown classes and NaN by itself. The check is for what it would get
    wrong (named tuples, keys that are not text, cycles) or would copy (an enormous string).
    """
    if type(value) is dict and len(value) <= _SAMPLE and max_depth > 0 and not _IS_FREE_THREADED:
        # Most arguments and many results are a few scalars. This saves 5% of such a call.
        ordinary = keys.ordinary
        try:
            for key, item in value.items():
                if type(key) is not str or key not in ordinary:
                    break
                if type(item) is str:
                    if len(item) > max_bytes:
                        break
                elif type(item) not in NON_TEXT_SCALARS:
                    break
            else:
                return encode_plain(value, max_bytes, keys)
        except RuntimeError as error:  # another thread has changed it
            reraise_if_from_host(error)
    value, names = as_plain(value, max_bytes, max_depth)
    if names is None or not keys.are_ordinary(names):
        return None
    return encode_plain(value, max_bytes, keys)


def as_plain(value: Any, max_bytes: int, max_depth: int = MAX_DEPTH) -> tuple[Any, set[str] | None]:
    """Return the value (a copy without the GIL) and its keys, or None for keys if not plain."""
    try:
        if not _IS_FREE_THREADED:
            return value, _keys_if_plain(value, max_bytes, max_depth)
        copier = Copier(max_bytes)
        copy = copier.copy(value, max_depth)
        if copier.is_plain:
            return copy, copier.keys
    except _TooLarge:
        pass
    except Exception as error:  # another thread has changed it
        reraise_if_from_host(error)
    return value, None


def encode_plain(value: Any, max_bytes: int, keys: SecretKeys | None = None) -> str | None:
    """Return data that is known to be plain as JSON, or None if it does not fit or is no JSON.

    With `keys`, it is None too if one of its strings may hold a secret.
    """
    try:
        text = "".join(_encode(value, 0))
        if text.isascii():
            size = len(text)
        else:
            text = escape_line_breaks(text)
            size = len(text.encode())
    except Exception as error:  # NaN, a huge integer, or half a surrogate pair
        reraise_if_from_host(error)
        return None
    if size > max_bytes or (size > _MAX_DIGITS and _may_have_endless_integer(text)):
        return None
    has_marks = "=" in text or "@" in text or "\\" in text or "'" in text
    if has_marks and keys is not None and keys.may_be_in_strings_of(text):
        return None
    return text


def _may_have_endless_integer(text: str) -> bool:
    """Whether a number has too many digits to read, which needs Python's limit to be lifted."""
    if 0 < sys.get_int_max_str_digits() <= _MAX_DIGITS:
        return False
    return re.search(rf"(?<!\d)\d{{{_MAX_DIGITS + 1}}}", text) is not None


def _keys_if_plain(value: object, max_bytes: int, depth_left: int) -> set[str] | None:
    """Return a value's keys, if it is made of JSON's own types and is not plainly too large.

    This takes one level of nesting at a time, without recursion. `get_referents` lists the items
    of many containers in one C call, and lists a dict's keys only when some key is no exact
    `str`: so a count that equals the containers' lengths also proves that every key is text.
    """
    level: list[Any] = [value]
    names: set[str] = set()
    size = 0  # a lower bound
    max_items = _max_items_at_once(max_bytes)
    while True:
        dicts = []
        count = 0
        for item in level:
            kind = type(item)
            if kind is dict:
                dicts.append(item)
            elif kind is str:
                size += len(item)
            elif kind is list or kind is tuple:
                count += (length := len(item))
                if length == 2 and type(item[0]) is str:  # it may be a key and its value
                    names.add(item[0])
            elif kind not in NON_TEXT_SCALARS:
                return None
        count += sum(map(len, dicts))
        size += count
        if size > max_bytes or count > max_items:
            return None
        if not count:
            return names
        depth_left -= 1
        if depth_left < 0 or (depth_left < _CYCLE_CHECK_BELOW and _has_repeats(level)):
            return None
        level = get_referents(*level)
        if len(level) != count:
            return None
        names.update(*dicts)
        if count > _SAMPLE and _has_only_leaves(level):
            return names if size + sum(map(length_hint, level)) <= max_bytes else None


def _has_only_leaves(level: list[object]) -> bool:
    """Whether no item contains another. A sample is checked first, to fail quickly."""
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

    __slots__ = (
        "_bytes_left",
        "_find_converter",
        "_has_left_any",
        "_items_left",
        "is_partial",
        "keys",
        "types",
    )

    def __init__(self, max_bytes: int, find_converter: FindConverter | None = None) -> None:
        #: The keys of the dicts that it copied, and what may be the keys of pairs.
        self.keys: set[str] = set()
        #: Whether it met an object that has more fields than were copied.
        self.is_partial = False
        #: By pointer, the `noted_type`s in the value copied last. `*` stands for every list item.
        self.types: dict[str, str] | None = None
        self._has_left_any = False
        self._bytes_left = max_bytes  # only texts are counted
        self._items_left = _max_items_at_once(max_bytes)
        self._find_converter = find_converter

    @property
    def is_plain(self) -> bool:
        return not self._has_left_any and self._bytes_left >= 0

    def copy(self, value: Any, depth_left: int) -> Any:
        """Return a copy. Raise `_TooLarge`, or whatever a converter raises."""
        kind = type(value)
        self.types = None
        while kind not in _JSON_TYPES:
            if self._find_converter is None:
                return self._leave(value)
            if depth_left <= 0:
                raise _TooLarge
            converts_to, read = self._find_converter(kind)
            if converts_to is not VALUE and converts_to is not OBJECT:
                return self._leave(value)
            content = read(value)
            if converts_to is VALUE and (name := noted_type(kind)):
                content = self.copy(content, depth_left - 1)
                self.types = {"": name}
                return content
            kind = type(content)
            if kind is Partial:
                self.is_partial, content, kind = True, dict(content), dict
            if converts_to is OBJECT:
                if kind is not dict:
                    return self._leave(value)
            else:
                depth_left -= 1  # a converter may return the same value for ever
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
            if len(value) > _SAMPLE and type(value[0]) not in _JSON_TYPES:
                rows = self._copy_if_table(list(value), depth_left)
                if rows is not None:
                    return rows
            return self._copy_items(value, depth_left)
        value, size = value.copy(), 0
        types: dict[str, str] = {}
        for key, item in value.items():
            kind = type(item)
            if type(key) is not str:  # to store under it again would call its `__hash__`
                self._has_left_any = True
            elif kind is str:
                size += len(item)
            elif kind not in NON_TEXT_SCALARS:
                value[key] = self.copy(item, depth_left)
                if self.types:
                    types |= _under(pointer_step(key), self.types)
        self.types = types or None
        self._bytes_left -= size
        if not self._has_left_any:
            self.keys.update(value)
        return value

    def _copy_items(self, items: Any, depth_left: int) -> list[Any]:
        copy = []
        types: list[dict[str, str] | None] = []
        for item in items:
            self.types = None
            copy.append(item if type(item) in NON_TEXT_SCALARS else self.copy(item, depth_left))
            types.append(self.types)
        self.types = _of_items(types)
        if len(copy) == 2 and type(copy[0]) is str:  # it may be a key and its value
            self.keys.add(copy[0])
        return copy

    def _copy_if_table(self, items: list[Any], depth_left: int) -> list[Any] | None:
        """Copy dataclasses of one class a column at a time, which takes half as long."""
        cls = type(items[0])
        if self._find_converter is None or not is_dataclass(cls) or depth_left <= 0:
            return None
        converts_to, read = self._find_converter(cls)
        if converts_to is not OBJECT or set(map(type, items)) != {cls}:
            return None
        rows = list(map(read, items))
        if type(rows[0]) is Partial:
            self.is_partial, rows = True, list(map(dict, rows))
        self.keys.update(rows[0])
        self._items_left -= len(rows) * len(rows[0])
        types: dict[str, str] = {}
        for name in rows[0]:
            column = list(map(itemgetter(name), rows))
            kinds = set(map(type, column))
            if kinds <= NON_TEXT_SCALARS:
                continue
            if kinds <= SCALARS:
                self._bytes_left -= sum(map(length_hint, column))
                continue
            for row, item in zip(rows, self._copy_items(column, depth_left - 1), strict=True):
                row[name] = item
            for pointer, noted in (self.types or {}).items():
                _, row_number, *rest = pointer.split("/")
                types["/".join(["", row_number, pointer_step(name), *rest])] = noted
        self.types = types or None
        return rows

    def _leave(self, value: Any) -> Any:
        self._has_left_any = True
        return value


def _under(step: object, types: dict[str, str]) -> dict[str, str]:
    return {f"/{step}{pointer}": name for pointer, name in types.items()}


def _of_items(types: list[dict[str, str] | None]) -> dict[str, str] | None:
    """Put together the types in a list's items. Most lists have the same in each."""
    if not any(types):
        return None
    if types.count(types[0]) == len(types):
        return _under("*", types[0] or {})
    return {k: v for n, each in enumerate(types) if each for k, v in _under(n, each).items()}

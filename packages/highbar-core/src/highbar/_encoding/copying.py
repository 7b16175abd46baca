"""Copying a value into plain data that no one else holds, for the C JSON encoder."""

from __future__ import annotations

from typing import Any

from .converters import OBJECT, VALUE, FindConverter

NON_TEXT_SCALARS: frozenset[type] = frozenset({int, float, bool, type(None)})
SCALARS: frozenset[type] = NON_TEXT_SCALARS | {str}
_JSON_TYPES = SCALARS | {dict, list, tuple}


class TooLarge(Exception):
    """There are too many items or levels, as in a cycle."""


def max_items_at_once(max_bytes: int) -> int:
    """More items than this may well not fit, so they are encoded a part at a time."""
    return max(max_bytes // 8, 1_000)


class Copier:
    """Turns dataclasses, models, dates and the like into plain data, if it has their converters.

    Whatever needs more care is left in place, and `is_plain` then becomes false.
    """

    __slots__ = ("_bytes_left", "_find_converter", "_has_left_any", "_items_left")

    def __init__(self, max_bytes: int, find_converter: FindConverter | None = None) -> None:
        self._has_left_any = False
        self._bytes_left = max_bytes  # only texts are counted
        self._items_left = max_items_at_once(max_bytes)
        self._find_converter = find_converter

    @property
    def is_plain(self) -> bool:
        return not self._has_left_any and self._bytes_left >= 0

    def copy(self, value: Any, depth_left: int) -> Any:
        """Raise `TooLarge`, or whatever a converter raises."""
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
            raise TooLarge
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

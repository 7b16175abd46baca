"""Giving a predicate a Decimal, a UUID, a date or an Enum as the tool had it."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from .._encoding.encoder import Encoder

_READERS: dict[str, Callable[[str], object]] = {
    "decimal": Decimal,
    "uuid": UUID,
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
}


def with_real_types(value: Any, pointer: str, types: Mapping[str, str]) -> Any:
    """Restore, in place, the types that a record's `types` lists inside the value at `pointer`."""
    ours = pointer.split("/")
    for place, name in types.items():
        steps = place.split("/")
        is_inside = len(steps) >= len(ours) and all(
            step == own or (step == "*" and own.isdecimal())
            for step, own in zip(steps, ours, strict=False)
        )
        if is_inside:
            value = _change(value, steps[len(ours) :], _reader_for(name))
    return value


def _change(value: Any, steps: list[str], read: Callable[[Any], object]) -> Any:
    if not steps:
        try:
            return read(value)
        except (ArithmeticError, AttributeError, TypeError, ValueError):  # it was redacted, say
            return value
    key = steps[0].replace("~1", "/").replace("~0", "~")
    if type(value) is dict and key in value:
        value[key] = _change(value[key], steps[1:], read)
    elif type(value) is list:
        for number in range(len(value)) if key == "*" else [int(key)] if key.isdecimal() else ():
            if number < len(value):
                value[number] = _change(value[number], steps[1:], read)
    return value


def _reader_for(name: str) -> Callable[[Any], object]:
    if name in _READERS:
        return _READERS[name]
    # Look only among loaded classes, since a trace must not make us import anything.
    classes = [cls for cls in _enums(Enum) if f"enum:{cls.__module__}:{cls.__qualname__}" == name]
    return lambda value: _member(classes[-1], value) if classes else value


def _enums(base: type[Enum]) -> Iterator[type[Enum]]:
    for cls in type.__subclasses__(base):
        yield cls
        yield from _enums(cls)


def _member(cls: type[Enum], value: Any) -> Enum:
    for member in cls:
        if json.loads(Encoder().encode(member, "").text) == value:
            return member
    return cls(value)  # such as several flags

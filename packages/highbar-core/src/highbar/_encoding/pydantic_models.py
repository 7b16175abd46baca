"""Dumping a Pydantic model for a record, apart from the fields that a dump would get wrong.

A dump turns a framework's context object into a plain dict, credentials and all, and follows every
path through objects that refer to each other. Such a field is handed on as it is stored.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from functools import cached_property, lru_cache
from math import inf
from typing import Any

from .._frameworks import COMMANDS, INJECTED

_SCALARS = frozenset({str, int, float, bool, type(None)})
_MAX_PARTS = 200_000
_MAX_REPEATS = 5_000
_MAX_DEPTH = 64


def dump(model: Any, unset: object, withheld: object) -> tuple[Any, bool]:
    """Dump a model with no warning to the host, and say whether the dump has all of its fields."""
    search = _Search(model)
    data = _dump(model, search, unset, withheld)
    cls: type = type(model)
    return data, search.is_whole and not _leaves_fields_out(cls, False)


def has_properties(cls: type) -> bool:
    return any(
        name[0] != "_" and isinstance(value, (property, cached_property))
        for base in cls.__mro__
        if not str(base.__module__).startswith("pydantic.")
        for name, value in vars(base).items()
    )


@lru_cache(maxsize=512)
def _leaves_fields_out(cls: Any, is_nested: bool) -> bool:
    """Whether a dump may lack fields. A nested object may be dumped as a declared base class."""
    if not hasattr(cls, "model_fields"):
        has_base = any(hasattr(base, "__dataclass_fields__") for base in cls.__bases__)
        return hasattr(cls, "__dataclass_fields__") and (has_base or has_properties(cls))
    if is_nested and any(getattr(base, "model_fields", None) for base in cls.__bases__):
        return True
    if cls.__pydantic_decorators__.model_serializers or has_properties(cls):
        return True
    return any(_is_excluded(cls, name) for name in cls.model_fields)


def _dump(model: Any, search: _Search, unset: object, withheld: object) -> Any:
    cls, stored = type(model), _stored_fields(model)
    kept_back = {name: value for name, value in stored.items() if not search.can_dump(value)}
    decorators = cls.__pydantic_decorators__
    if kept_back and decorators.model_serializers:  # the serializer may hide a secret
        return withheld
    if kept_back and cls.__pydantic_root_model__:
        return kept_back["root"]
    data = model.model_dump(warnings=False, round_trip=True, **_excluding(kept_back))
    if type(data) is not dict:
        return data
    for name, value in kept_back.items():
        if not _is_excluded(cls, name):
            data[name] = withheld if _has_serializer(cls, name) else value
    for name in cls.model_fields.keys() - stored.keys():
        data[name] = unset
    return data


def _excluding(names: Iterable[str]) -> dict[str, Any]:
    return {"exclude": set(names)} if names else {}


def _stored_fields(model: Any) -> dict[str, Any]:
    stored = vars(model)
    fields = {name: stored[name] for name in type(model).model_fields if name in stored}
    return fields | (getattr(model, "__pydantic_extra__", None) or {})


def _is_excluded(cls: Any, name: str) -> bool:
    return bool(getattr(cls.model_fields.get(name), "exclude", False))


def _has_serializer(cls: Any, name: str) -> bool:
    marks = getattr(cls.model_fields.get(name), "metadata", ())
    serializers = cls.__pydantic_decorators__.field_serializers.values()
    return any(type(mark).__name__.endswith("Serializer") for mark in marks) or any(
        name in each.info.fields or "*" in each.info.fields for each in serializers
    )


class _Search:
    """Looks through what Pydantic would dump, and runs none of its code."""

    def __init__(self, model: object) -> None:
        #: Sizes by id. An object is infinite while it is being measured, which detects cycles.
        self._sizes: dict[int, float] = {id(model): inf}
        self._parts_left = _MAX_PARTS
        self.is_whole = True

    def can_dump(self, value: Any) -> bool:
        return self._size_of(value, 0) < inf

    def _size_of(self, value: Any, depth: int) -> float:
        """Return how many objects and lists its dump has, where a shared one counts each time."""
        kind: type = type(value)
        if kind in _SCALARS:
            return 0
        if id(value) in self._sizes:
            return self._sizes[id(value)]
        self._sizes[id(value)] = inf
        if _is_context(kind, INJECTED.registered):
            return inf
        parts = _parts_of(value)
        if parts and kind is not dict and kind is not list and _leaves_fields_out(kind, True):
            self.is_whole = False
        self._parts_left -= len(parts)
        size: float = 1
        if not _SCALARS.issuperset(map(type, parts)):
            if self._parts_left < 0 or depth > _MAX_DEPTH:
                return inf
            for part in parts:
                size += self._size_of(part, depth + 1)
                if size > _MAX_REPEATS + len(self._sizes):
                    return inf
        self._sizes[id(value)] = size
        return size


@lru_cache(maxsize=512)
def _is_context(cls: type, registered: object) -> bool:
    return cls in INJECTED or cls in COMMANDS


def _parts_of(value: Any) -> list[Any]:
    kind = type(value)
    if issubclass(kind, dict):
        return list(dict.values(value))
    base: Any
    for base in (list, tuple, set, frozenset, deque):
        if issubclass(kind, base):
            return list(base.__iter__(value))
    if hasattr(kind, "__pydantic_serializer__") and hasattr(kind, "model_fields"):
        return list(_stored_fields(value).values())
    parts = []
    for name in getattr(kind, "__dataclass_fields__", ()):
        try:
            parts.append(object.__getattribute__(value, name))
        except AttributeError:
            continue
    return parts

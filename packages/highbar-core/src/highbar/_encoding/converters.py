"""How an object of each class is recorded: as an object, a list, or another value.

Only the protocols named here are used. `repr` and `str` of an unknown object never are: they
can run a query, wait for a lock that the caller holds, or print a credential.
"""

from __future__ import annotations

import os
import sys
from collections import deque
from collections.abc import Callable, ItemsView, Mapping, MappingView, Set
from enum import Enum
from functools import lru_cache
from types import MemberDescriptorType, SimpleNamespace
from typing import Any, NamedTuple

from .._frameworks import COMMANDS, INJECTED
from .._guard import describe_error, reraise_if_from_host
from .fast_path import SCALARS

# The kinds of converter, by what `read` returns.
OBJECT = "a mapping"
ARRAY = "an iterable"
VALUE = "another value, which stands for this one"
DESCRIPTION = "text that only describes it"

_BYTES_SHOWN = 64
_MAX_SIMPLIFIED_DEPTH = 16


class Converter(NamedTuple):
    kind: str
    read: Callable[[Any], Any]


FindConverter = Callable[[type], Converter]
_cached: Callable[[FindConverter], FindConverter] = lru_cache(maxsize=512)


class Unset:
    """Stands for a field that was never assigned, or that an ORM has not loaded."""


class Withheld:
    """Stands for a graph's state."""


_UNSET = Unset()


@_cached
def converter_for(cls: type) -> Converter:
    """Return how to record instances of a class."""
    if cls in INJECTED:
        return Converter(DESCRIPTION, class_name)
    if issubclass(cls, Enum):
        return Converter(VALUE, lambda member: member._value_)
    for base, exact in ((str, str.__str__), (int, int.__index__), (float, float.__float__)):
        if issubclass(cls, base):
            return Converter(VALUE, exact)
    return _as_structure(cls) or _as_scalar(cls) or Converter(DESCRIPTION, _describer(cls))


@_cached
def reply_converter_for(cls: type) -> Converter:
    """The same with computed and lazy fields: a tool's reply, unlike its record, may run code."""
    kind, read = converter_for(cls)
    if read is _dump_pydantic:
        return Converter(VALUE, lambda model: model.model_dump(warnings=False))
    if kind is OBJECT and hasattr(cls, "__dataclass_fields__"):
        return Converter(OBJECT, lambda value: {n: getattr(value, n, _UNSET) for n in read(value)})
    return Converter(kind, read)


def forget_converters() -> None:
    """Choose again for every class, as is needed once more of them are known to be injected."""
    converter_for.cache_clear()  # type: ignore[attr-defined]
    reply_converter_for.cache_clear()  # type: ignore[attr-defined]


def simplified(value: Any, max_items: int, find_converter: FindConverter) -> Any:
    """Copy a value with its dataclasses, models, dates and the like turned into plain data.

    Whatever needs more care is left in place. If there are over `max_items`, or many levels,
    or something raises, the value itself is returned.
    """
    items_left = max_items

    def simplify(value: Any, depth: int) -> Any:
        nonlocal items_left
        if depth > _MAX_SIMPLIFIED_DEPTH:
            raise RecursionError
        cls = type(value)
        if cls is not dict and cls is not list and cls is not tuple:
            kind, read = find_converter(cls)
            if kind is VALUE:
                value = read(value)
                if type(value) in SCALARS:
                    return value
                return simplify(value, depth + 1)
            if kind is not OBJECT:
                return value
            content = read(value)
            if type(content) is not dict:
                return value
            cls, value = dict, content
        items_left -= len(value)
        if items_left < 0:
            raise OverflowError
        if cls is not dict:
            return [item if type(item) in SCALARS else simplify(item, depth + 1) for item in value]
        value = value.copy()
        for key, item in value.items():
            if type(item) not in SCALARS:
                value[key] = simplify(item, depth + 1)
        return value

    try:
        return simplify(value, 0)
    except Exception as error:
        reraise_if_from_host(error)
        return value


def class_name(value: object) -> str:
    """Name a value's class without running any of its code."""
    return f"<{type(value).__qualname__}>"


def _as_structure(cls: Any) -> Converter | None:
    if callable(getattr(cls, "model_dump", None)):
        if hasattr(cls, "__pydantic_serializer__"):
            return Converter(VALUE, _dump_pydantic)
        return Converter(VALUE, lambda model: model.model_dump())
    if cls in COMMANDS:
        return Converter(OBJECT, lambda command: {"goto": command.goto, "update": Withheld()})
    if hasattr(cls, "__dataclass_fields__"):
        return Converter(OBJECT, _dataclass_reader(cls))
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return Converter(OBJECT, lambda value: dict(zip(cls._fields, value, strict=False)))
    if issubclass(cls, Mapping):
        if hasattr(cls, "getlist"):
            return Converter(OBJECT, _read_multidict)
        return Converter(OBJECT, lambda mapping: mapping)
    if issubclass(cls, ItemsView):  # as an object, so that `redact` finds its keys
        return Converter(OBJECT, lambda view: SimpleNamespace(items=view.__iter__))
    if issubclass(cls, SimpleNamespace):
        return Converter(OBJECT, vars)
    if issubclass(cls, (list, tuple)):
        return Converter(ARRAY, iter)
    if issubclass(cls, (deque, MappingView)):
        return Converter(ARRAY, list)
    if issubclass(cls, Set):
        return Converter(ARRAY, _sorted_if_safe)
    return None


def _as_scalar(cls: Any) -> Converter | None:
    if _is_subclass(cls, "datetime", "date") or _is_subclass(cls, "datetime", "time"):
        return Converter(VALUE, cls.isoformat)
    if _is_subclass(cls, "decimal", "Decimal") or _is_subclass(cls, "uuid", "UUID"):
        return Converter(VALUE, str)
    if issubclass(cls, os.PathLike):
        return Converter(VALUE, os.fsdecode)
    if _is_subclass(cls, "numpy", "number") or _is_subclass(cls, "numpy", "bool_"):
        return Converter(VALUE, cls.item)
    return None


def _describer(cls: type) -> Callable[[Any], str]:
    if issubclass(cls, (bytes, bytearray)):
        return lambda data: f"<{len(data)} bytes: {bytes(data[:_BYTES_SHOWN])!r}>"
    if issubclass(cls, BaseException):
        return describe_error
    if cls in (complex, range) or cls.__module__ in ("datetime", "fractions", "ipaddress"):
        return lambda value: f"<{cls.__name__} {value}>"
    return class_name


def _is_subclass(cls: type, module: str, name: str) -> bool:
    """Test for a class of a module that we do not import: unloaded, it has no instances."""
    return issubclass(cls, getattr(sys.modules.get(module), name, ()))


def _dump_pydantic(model: Any) -> Any:
    """Dump a Pydantic model with no warning to the host, and no computed field evaluated."""
    data = model.model_dump(warnings=False, round_trip=True)
    if type(data) is dict:
        for name in type(model).model_fields.keys() - vars(model).keys():
            data[name] = _UNSET
    return data


def _dataclass_reader(cls: Any) -> Callable[[Any], dict[str, object]]:
    """A field behind a descriptor is taken as it is stored: the descriptor may run a query."""
    names = [field.name for field in sys.modules["dataclasses"].fields(cls)]
    attribute_types = {
        name: type(attribute)
        for base in cls.__mro__[::-1]
        for name, attribute in vars(base).items()
    }
    behind_descriptor = {
        name
        for name in names
        if hasattr(attribute_types.get(name), "__get__")
        and attribute_types[name] is not MemberDescriptorType  # a slot runs no code
    }

    def read(value: Any) -> dict[str, object]:
        fields = {}
        for name in names:
            if name in behind_descriptor:
                fields[name] = vars(value).get(name, _UNSET)
            else:
                fields[name] = getattr(value, name, _UNSET)
        return fields

    return read


def _read_multidict(form: Any) -> dict[Any, Any]:
    """Read a web framework's multi-dict, whose `items` gives one value of a repeated key."""
    fields = {}
    for key in form:
        values = form.getlist(key)
        fields[key] = values[0] if len(values) == 1 else values
    return fields


def _sorted_if_safe(members: Set[Any]) -> list[Any]:
    """List a set, sorted where that runs none of the host's code."""
    items = list(members)
    kinds = set(map(type, items))
    if kinds <= {int, float, bool} or kinds == {str}:
        items.sort()
    return items

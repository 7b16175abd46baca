"""How an object of each class is recorded: as an object, a list, or another value.

Only the protocols named here are used. `repr` and `str` of an unknown object never are: they
can run a query, wait for a lock that the caller holds, or print a credential.
"""

from __future__ import annotations

import os
import sys
from _collections_abc import ItemsView, Mapping, MappingView, Set  # already loaded
from collections import deque
from enum import Enum
from functools import lru_cache
from types import MemberDescriptorType, SimpleNamespace

from ._frameworks import is_command, is_injected
from ._guard import describe_error, reraise_if_from_host
from ._plain import SCALARS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Shape = tuple[int, Callable[[Any], Any]]
    Shapes = Callable[[type], Shape]

# What a shape's function returns: a mapping, an iterable, a stand-in value, a description.
OBJECT, ARRAY, VALUE, OPAQUE = range(4)

_BYTES_SHOWN = 64
_SIMPLE_DEPTH = 16
_remembered: Callable[[Shapes], Shapes] = lru_cache(maxsize=512)


@_remembered
def shape_of(cls: type) -> Shape:
    """Return the kind of JSON that instances become, and the function that gets its content."""
    if is_injected(cls):
        return OPAQUE, describe
    if issubclass(cls, Enum):
        return VALUE, lambda member: member._value_
    for base, exact in ((str, str.__str__), (int, int.__index__), (float, float.__float__)):
        if issubclass(cls, base):
            return VALUE, exact
    return _structure(cls) or _text(cls) or (OPAQUE, _describer(cls))


@_remembered
def full_shape_of(cls: type) -> Shape:
    """The same with computed and lazy fields: a tool's reply, unlike its record, may run code."""
    kind, read = shape_of(cls)
    if read is _dump:
        return VALUE, lambda model: model.model_dump(warnings=False)
    if kind == OBJECT and hasattr(cls, "__dataclass_fields__"):
        return OBJECT, lambda value: {name: getattr(value, name, _UNSET) for name in read(value)}
    return kind, read


def simplified(value: Any, most: int, shapes: Shapes) -> Any:
    """Copy a value with its dataclasses, models, dates and the like turned into plain data.

    Whatever needs more care is left in place. If there are over `most` items, or many levels,
    or something raises, the value itself is returned.
    """

    def simplify(value: Any, depth: int) -> Any:
        nonlocal most
        if depth > _SIMPLE_DEPTH:
            raise RecursionError
        cls = type(value)
        if cls is not dict and cls is not list and cls is not tuple:
            kind, read = shapes(cls)
            if kind == VALUE:
                value = read(value)
                return value if type(value) in SCALARS else simplify(value, depth + 1)
            if kind != OBJECT or type(content := read(value)) is not dict:
                return value
            cls, value = dict, content
        most -= len(value)
        if most < 0:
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


def _structure(cls: Any) -> Shape | None:
    if callable(getattr(cls, "model_dump", None)):
        is_pydantic = hasattr(cls, "__pydantic_serializer__")
        return VALUE, _dump if is_pydantic else lambda model: model.model_dump()
    if is_command(cls):
        return OBJECT, lambda command: {"goto": command.goto, "update": Withheld()}
    if hasattr(cls, "__dataclass_fields__"):
        return OBJECT, _field_reader(cls)
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return OBJECT, lambda value: dict(zip(cls._fields, value, strict=False))
    if issubclass(cls, Mapping):
        return OBJECT, _every_value if hasattr(cls, "getlist") else lambda mapping: mapping
    if issubclass(cls, ItemsView):  # as an object, so that `redact` finds its keys
        return OBJECT, lambda view: SimpleNamespace(items=view.__iter__)
    if issubclass(cls, SimpleNamespace):
        return OBJECT, vars
    if issubclass(cls, (list, tuple)):
        return ARRAY, iter
    if issubclass(cls, (deque, MappingView)):
        return ARRAY, list
    if issubclass(cls, Set):
        return ARRAY, _in_order
    return None


def _text(cls: Any) -> Shape | None:
    if _is(cls, "datetime", "date") or _is(cls, "datetime", "time"):
        return VALUE, cls.isoformat
    if _is(cls, "decimal", "Decimal") or _is(cls, "uuid", "UUID"):
        return VALUE, str
    if issubclass(cls, os.PathLike):
        return VALUE, os.fsdecode
    if _is(cls, "numpy", "number") or _is(cls, "numpy", "bool_"):
        return VALUE, cls.item
    return None


def _describer(cls: type) -> Callable[[Any], str]:
    if issubclass(cls, (bytes, bytearray)):
        return lambda data: f"<{len(data)} bytes: {bytes(data[:_BYTES_SHOWN])!r}>"
    if issubclass(cls, BaseException):
        return describe_error
    if cls in (complex, range) or cls.__module__ in ("datetime", "fractions", "ipaddress"):
        return lambda value: f"<{cls.__name__} {value}>"
    return describe


def describe(value: object) -> str:
    """Name a value's class without running any of its code."""
    return f"<{type(value).__qualname__}>"


def _is(cls: type, module: str, name: str) -> bool:
    """Test for a class of a module that we do not import: unloaded, it has no instances."""
    return issubclass(cls, getattr(sys.modules.get(module), name, ()))


class Unset:
    """Stands for a field that was never assigned, or that an ORM has not loaded."""


class Withheld:
    """Stands for a graph's state."""


_UNSET = Unset()


def _dump(model: Any) -> Any:
    """Dump a Pydantic model with no warning to the host, and no computed field evaluated."""
    data = model.model_dump(warnings=False, round_trip=True)
    if type(data) is dict:
        for name in type(model).model_fields.keys() - vars(model).keys():
            data[name] = _UNSET
    return data


def _field_reader(cls: Any) -> Callable[[Any], dict[str, object]]:
    """Read a dataclass. A field behind a descriptor is taken as stored: it may run a query."""
    names = [field.name for field in sys.modules["dataclasses"].fields(cls)]
    members = {key: type(item) for base in cls.__mro__[::-1] for key, item in vars(base).items()}
    managed = {
        name
        for name in names
        if hasattr(members.get(name), "__get__") and members[name] is not MemberDescriptorType
    }
    return lambda value: {
        name: vars(value).get(name, _UNSET) if name in managed else getattr(value, name, _UNSET)
        for name in names
    }


def _every_value(form: Any) -> dict[Any, Any]:
    """Read a web framework's multi-dict, whose `items` gives one value of a repeated key."""
    return {key: each[0] if len(each := form.getlist(key)) == 1 else each for key in form}


def _in_order(members: Set[Any]) -> list[Any]:
    """List a set, sorted where that runs none of the host's code."""
    items = list(members)
    kinds = set(map(type, items))
    if kinds <= {int, float, bool} or kinds == {str}:
        items.sort()
    return items

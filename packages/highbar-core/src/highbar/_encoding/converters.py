"""How an object of each class is recorded: as an object, a list, or another value.

Only the protocols named here are used. `repr` and `str` of an unknown object never are: they
can run a query, wait for a lock that the caller holds, or print a credential.
"""

from __future__ import annotations

import os
import sys
from collections import deque
from collections.abc import Callable, ItemsView, Iterable, Mapping, MappingView, Set
from enum import Enum
from functools import lru_cache
from types import MemberDescriptorType, SimpleNamespace
from typing import Any

from .._frameworks import COMMANDS, INJECTED
from .._guard import describe_error
from . import pydantic_models

# The kinds of converter, by what its function returns.
OBJECT = "something with `items()`"
ARRAY = "an iterable"
SET = "an iterable in no order"
VALUE = "another value, which stands for this one"
DESCRIPTION = "text that only describes it"

NON_TEXT_SCALARS: frozenset[type] = frozenset({int, float, bool, type(None)})
SCALARS: frozenset[type] = NON_TEXT_SCALARS | {str}

#: By module and name. A `datetime` is also a `date`, so it comes first.
NOTED_TYPES = (
    *(("decimal", "Decimal"), ("uuid", "UUID")),
    *(("datetime", "datetime"), ("datetime", "date"), ("datetime", "time")),
)

_BYTES_SHOWN = 64

#: A kind, and the function that reads an instance.
Converter = tuple[str, Callable[[Any], Any]]
FindConverter = Callable[[type], Converter]

_caches: list[Any] = []


def cached(find_converter: FindConverter) -> FindConverter:
    _caches.append(lru_cache(maxsize=512)(find_converter))
    return _caches[-1]  # type: ignore[no-any-return]


def forget_converters() -> None:
    """Clear the cached converters, as is needed when more injected classes are registered."""
    for cache in _caches:
        cache.cache_clear()


class Unset:
    """Stands for a field that was never assigned, or that an ORM has not loaded."""


class Withheld:
    """Stands for a value that may hold a secret, such as a graph's state."""


class Partial(dict[Any, Any]):
    """The fields of an object that has more of them, such as computed ones."""


class Pairs:
    """Keys and values that are to be recorded as an object."""

    def __init__(self, pairs: Iterable[tuple[Any, Any]]) -> None:
        self._pairs = pairs

    def items(self) -> Iterable[tuple[Any, Any]]:
        return self._pairs


_UNSET = Unset()
#: Reads an attribute as it is stored, past any `__getattribute__` or `__getattr__`.
raw_getattr = object.__getattribute__


@cached
def converter_for(cls: type) -> Converter:
    """Return how to record a result of this class."""
    if cls in INJECTED:
        return DESCRIPTION, class_name
    if issubclass(cls, Enum):
        return VALUE, lambda member: raw_getattr(member, "_value_")
    for base, exact in ((str, str.__str__), (int, int.__index__), (float, float.__float__)):
        if issubclass(cls, base):
            return VALUE, exact
    return _as_structure(cls) or _as_scalar(cls) or (DESCRIPTION, _describer(cls))


@cached
def reply_converter_for(cls: type) -> Converter:
    """As `converter_for`, for a reply to the model: computed and lazy fields are read too."""
    kind, read = converter_for(cls)
    if read is _dump_pydantic:
        return VALUE, lambda model: model.model_dump(warnings=False)
    if kind is OBJECT and is_dataclass(cls):
        return OBJECT, lambda value: {name: getattr(value, name, _UNSET) for name in read(value)}
    return kind, read


def _find_noted_type(cls: type) -> str | None:
    """Return the name by which a test can rebuild a value that JSON has no type for."""
    if issubclass(cls, Enum):
        return f"enum:{cls.__module__}:{cls.__qualname__}"
    for module, name in NOTED_TYPES:
        if is_subclass(cls, module, name):
            return name.lower()
    return None


noted_type: Callable[[type], str | None] = lru_cache(maxsize=512)(_find_noted_type)


def class_name(value: object) -> str:
    """Name a value's class without running any of its code."""
    return f"<{type(value).__qualname__}>"


def defining_class(cls: type, name: str) -> type | None:
    """Return the class from which this one has an attribute, without asking its metaclass."""
    return next((base for base in cls.__mro__ if name in vars(base)), None)


def is_dataclass(cls: type) -> bool:
    return defining_class(cls, "__dataclass_fields__") is not None


def is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and defining_class(cls, "_fields") is not None


def is_subclass(cls: type, module: str, name: str) -> bool:
    """`issubclass` without an import. If the module is not loaded, the answer is False."""
    return issubclass(cls, getattr(sys.modules.get(module), name, ()))


def _as_structure(cls: Any) -> Converter | None:
    if defining_class(cls, "model_dump") is not None and callable(cls.model_dump):
        if defining_class(cls, "__pydantic_serializer__") is not None:
            return VALUE, _dump_pydantic
        return VALUE, lambda model: model.model_dump()
    if cls in COMMANDS:
        return OBJECT, lambda command: {"goto": command.goto, "update": Withheld()}
    if is_dataclass(cls):
        read = _dataclass_reader(cls)
        if pydantic_models.has_properties(cls):
            return OBJECT, lambda value: Partial(read(value))
        return OBJECT, read
    if is_named_tuple(cls):
        return OBJECT, lambda value: dict(zip(cls._fields, tuple.__iter__(value), strict=False))
    if issubclass(cls, Mapping):
        if defining_class(cls, "getlist") is not None:
            return OBJECT, read_multidict
        return OBJECT, lambda mapping: mapping
    if issubclass(cls, ItemsView):  # as an object, so that `redact` finds its keys
        return OBJECT, Pairs
    if issubclass(cls, SimpleNamespace):
        return OBJECT, lambda namespace: raw_getattr(namespace, "__dict__")
    if issubclass(cls, (list, tuple, deque, MappingView)):
        return ARRAY, iter
    if issubclass(cls, Set):
        return SET, iter
    return None


def _as_scalar(cls: Any) -> Converter | None:
    if is_subclass(cls, "datetime", "date") or is_subclass(cls, "datetime", "time"):
        return VALUE, cls.isoformat
    if is_subclass(cls, "decimal", "Decimal") or is_subclass(cls, "uuid", "UUID"):
        return VALUE, str
    if issubclass(cls, os.PathLike):
        return VALUE, os.fsdecode
    if is_subclass(cls, "numpy", "number") or is_subclass(cls, "numpy", "bool_"):
        return VALUE, cls.item
    return None


def _describer(cls: type) -> Callable[[Any], str]:
    if issubclass(cls, (bytes, bytearray)):
        return _describe_bytes
    if issubclass(cls, BaseException):
        return describe_error
    if cls in (complex, range) or cls.__module__ in ("datetime", "fractions", "ipaddress"):
        return lambda value: f"<{cls.__name__} {value}>"
    return class_name


def _describe_bytes(data: Any) -> str:
    base: Any = bytes if issubclass(type(data), bytes) else bytearray
    start = bytes(base.__getitem__(data, slice(_BYTES_SHOWN)))
    return f"<{base.__len__(data)} bytes: {start!r}>"


def _dump_pydantic(model: Any) -> Any:
    data, is_whole = pydantic_models.dump(model, _UNSET, Withheld())
    return data if is_whole or type(data) is not dict else Partial(data)


def _dataclass_reader(cls: Any) -> Callable[[Any], dict[str, object]]:
    """Each field is taken as it is stored: a descriptor or a `__getattr__` may run a query."""
    names = [field.name for field in sys.modules["dataclasses"].fields(cls)]
    behind_descriptor = {name for name in names if _has_descriptor(cls, name)}

    def read(value: Any) -> dict[str, object]:
        fields = {}
        for name in names:
            try:
                if name in behind_descriptor:
                    fields[name] = raw_getattr(value, "__dict__")[name]
                else:
                    fields[name] = raw_getattr(value, name)
            except (AttributeError, KeyError):
                fields[name] = _UNSET
        return fields

    has_hooks = defining_class(cls, "__getattribute__") is not object
    has_odd_names = not all(name.isidentifier() for name in names)
    if behind_descriptor or has_hooks or has_odd_names or defining_class(cls, "__getattr__"):
        return read
    # A compiled dict display is three times as fast as a loop over the names.
    items = ", ".join(f"{name!r}: value.{name}" for name in names)
    get_all: Callable[[Any], dict[str, object]] = eval(f"lambda value: {{{items}}}", {})

    def read_at_once(value: Any) -> dict[str, object]:
        try:
            return get_all(value)
        except AttributeError:
            return read(value)

    return read_at_once


def _has_descriptor(cls: type, name: str) -> bool:
    owner = defining_class(cls, name)
    if owner is None:
        return False
    kind = type(vars(owner)[name])
    return defining_class(kind, "__get__") is not None and kind is not MemberDescriptorType


def read_multidict(form: Any) -> dict[Any, Any]:
    """Read a web framework's multi-dict, whose `items` gives one value of a repeated key."""
    fields = {}
    for key in form.keys():  # noqa: SIM118 (Werkzeug's headers iterate as pairs)
        values = form.getall(key) if hasattr(form, "getall") else form.getlist(key)
        fields[key] = values[0] if len(values) == 1 else values
    return fields

"""How an argument is recorded without running the host's code.

A tool may be handed a cache, a lazy store or something under a lock. Reading that through its own
methods could evict an entry, run a query or deadlock. Such an object is recorded as its class's
name.
"""

from __future__ import annotations

import gc
import sys
from collections import ChainMap, UserDict, deque
from collections.abc import Iterator, Mapping
from enum import Enum
from types import FunctionType, MappingProxyType, SimpleNamespace
from typing import Any

from .._frameworks import COMMANDS, INJECTED, ClassSet
from .converters import (
    ARRAY,
    DESCRIPTION,
    OBJECT,
    SCALARS,
    SET,
    VALUE,
    Converter,
    Pairs,
    cached,
    class_name,
    converter_for,
    defining_class,
    is_dataclass,
    is_named_tuple,
    raw_getattr,
    read_multidict,
)

_CLASS_NAME_ONLY: Converter = (DESCRIPTION, class_name)
_MAX_WRAPPERS = 16

#: The multi-dicts and headers of web frameworks, whose own methods only look things up.
_WEB_MULTIDICTS = ClassSet(
    *("starlette.ImmutableMultiDict", "starlette.Headers"),
    *("werkzeug.MultiDict", "werkzeug.Headers", "django.MultiValueDict"),
    *("multidict.MultiDict", "multidict.MultiDictProxy"),
)
_WEB_MAPPINGS = ClassSet(
    *("django.CaseInsensitiveMapping", "requests.CaseInsensitiveDict", "urllib3.HTTPHeaderDict"),
    *("httpx.Headers", "httpx.QueryParams", "httpx2.Headers", "httpx2.QueryParams"),
)
#: Packages whose methods are known to do no more than convert a value.
_TRUSTED_PACKAGES = sys.stdlib_module_names | {
    *("starlette", "werkzeug", "django", "multidict", "requests", "urllib3", "httpx", "httpx2"),
    *("numpy", "pandas", "pendulum", "freezegun"),
}
_MAPPING_METHODS = (
    *("__getitem__", "__iter__", "__len__", "__getattribute__"),
    *("items", "keys", "getlist", "getall"),
)
_TEXT_METHODS = ("__str__", "__fspath__", "__getattribute__", "isoformat", "item")


@cached
def argument_converter_for(cls: type) -> Converter:
    as_result = converter_for(cls)
    kind, read = as_result
    if cls in INJECTED:
        return as_result
    if issubclass(cls, (Enum, str, int, float)) or cls in COMMANDS:
        return as_result
    if defining_class(cls, "model_dump") and kind is VALUE:
        # The one exception: this method is there to be called, and may be what hides a secret.
        return as_result
    if kind is OBJECT and (is_dataclass(cls) or is_named_tuple(cls)):
        return as_result
    if issubclass(cls, SimpleNamespace) and kind is OBJECT:
        return as_result
    if issubclass(cls, BaseException):
        return DESCRIPTION, _exception_describer(cls, read)
    converter = _as_mapping(cls) or _as_collection(cls)
    if converter is not None:
        return converter
    if kind is DESCRIPTION:
        return as_result
    if kind is VALUE and _is_trusted(cls, _TEXT_METHODS):
        return as_result
    return _CLASS_NAME_ONLY


def _is_trusted(cls: type, methods: tuple[str, ...]) -> bool:
    """Whether each of these methods that the class has comes from a trusted package."""
    for name in methods:
        owner = defining_class(cls, name)
        if owner is None:
            continue
        method, module = vars(owner)[name], owner.__module__
        if type(method) is FunctionType:  # a class that `type()` made may claim to be from `abc`
            module = method.__globals__.get("__name__", "")
        if str(module).partition(".")[0] not in _TRUSTED_PACKAGES:
            return False
    return True


def _as_mapping(cls: type) -> Converter | None:
    is_trusted = _is_trusted(cls, _MAPPING_METHODS)
    if cls in _WEB_MULTIDICTS and is_trusted:
        return OBJECT, read_multidict
    if cls is dict or (cls in _WEB_MAPPINGS and is_trusted):
        return OBJECT, lambda mapping: mapping
    if issubclass(cls, dict) or (
        issubclass(cls, (MappingProxyType, ChainMap, UserDict)) and is_trusted
    ):
        return OBJECT, lambda mapping: Pairs(_pairs_in(mapping, _MAX_WRAPPERS))
    if issubclass(cls, type({}.items())):
        return OBJECT, Pairs
    if issubclass(cls, Mapping):
        return _CLASS_NAME_ONLY
    return None


def _pairs_in(mapping: Any, wrappers_left: int) -> Any:
    """Return the items of the dict behind a mapping, or raise `TypeError` if there is none."""
    cls = type(mapping)
    if issubclass(cls, dict):
        return dict.items(mapping)
    if wrappers_left and _is_trusted(cls, _MAPPING_METHODS):
        if cls is MappingProxyType:  # each of its methods calls that of what it wraps
            return _pairs_in(gc.get_referents(mapping)[0], wrappers_left - 1)
        if issubclass(cls, UserDict):
            return _pairs_in(raw_getattr(mapping, "data"), wrappers_left - 1)
        if issubclass(cls, ChainMap):
            maps = list.__iter__(raw_getattr(mapping, "maps"))
            return _first_of_each_key([_pairs_in(each, wrappers_left - 1) for each in maps])
    raise TypeError("it wraps a mapping of someone else's class")


def _first_of_each_key(layers: list[Any]) -> Iterator[tuple[Any, Any]]:
    seen = set()
    for layer in layers:
        for key, value in layer:
            if type(key) not in SCALARS:  # hashing it would run its code
                yield key, value
            elif key not in seen:
                seen.add(key)
                yield key, value


def _as_collection(cls: type) -> Converter | None:
    if issubclass(cls, (type({}.keys()), type({}.values()))):  # only the interpreter has subclasses
        return ARRAY, iter
    ordered: tuple[Any, ...] = (list, tuple, deque)
    for base in ordered:
        if issubclass(cls, base):
            return ARRAY, base.__iter__
    for unordered in (set, frozenset):
        if issubclass(cls, unordered):
            return SET, unordered.__iter__
    return None


def _exception_describer(cls: type, describe: Any) -> Any:
    def describe_if_plain(error: BaseException) -> str:
        parts = [*raw_getattr(error, "args"), *raw_getattr(error, "__dict__").values()]
        if issubclass(cls, OSError):
            parts += [raw_getattr(error, "filename"), raw_getattr(error, "filename2")]
        has_plain_message = SCALARS.issuperset(map(type, parts))
        if has_plain_message and _is_trusted(cls, _TEXT_METHODS):
            return str(describe(error))
        return class_name(error)

    return describe_if_plain

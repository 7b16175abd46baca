"""Noticing that `mock.patch` or `monkeypatch` replaced a traced tool, which hides its calls."""

from __future__ import annotations

import functools
import inspect
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType, ModuleType
from typing import Any

from .. import _bridge

#: Where decorators and frameworks' tools keep their functions.
_HOLDERS = (
    *("__wrapped__", "__func__", "func", "coroutine", "function", "fn", "on_invoke_tool"),
    *("_run", "_arun"),
)
_METHODS = (FunctionType, staticmethod, classmethod)
_MAX_DEPTH = 6
_MAX_ITEMS = 1_000


class PatchedTools:
    """Tells `on_patch` the name of each tool as it is replaced."""

    def __init__(self, on_patch: Callable[[str], None]) -> None:
        from unittest import mock  # slow to import

        self._on_patch = on_patch
        #: The names of the replaced tools, by the patcher that will restore them.
        self._replaced: weakref.WeakKeyDictionary[object, set[str]] = weakref.WeakKeyDictionary()
        self._undo: list[tuple[type, str, object]] = []
        patch, patch_dict = getattr(mock, "_patch", None), getattr(mock, "_patch_dict", None)
        self._after(patch, "__enter__", self._note_mock)
        self._after(patch_dict, "_patch_dict", self._note_mock_dict)
        monkeypatch = getattr(sys.modules.get("pytest"), "MonkeyPatch", None)
        for name in ("setattr", "setitem"):
            self._after(monkeypatch, name, functools.partial(self._note_monkeypatch, name))
        for cls, name in (
            (patch, "__exit__"),
            (patch_dict, "_unpatch_dict"),
            (monkeypatch, "undo"),
        ):
            self._after(cls, name, lambda patcher: self._replaced.pop(patcher, None))

    def names(self) -> set[str]:
        """Return the tools that are replaced now, as by a fixture that tests share."""
        return set().union(*self._replaced.values())

    def close(self) -> None:
        while self._undo:
            setattr(*self._undo.pop())

    def _after(self, cls: Any, name: str, note: Callable[[Any], object]) -> None:
        original = getattr(cls, name, None)
        if original is None:
            return

        @functools.wraps(original)
        def method(patcher: object, /, *args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            result = original(patcher, *args, **kwargs)
            with _bridge.guard("see what a test has patched"):
                note(patcher)
            return result

        self._undo.append((cls, name, original))
        setattr(cls, name, method)

    def _note_mock(self, patcher: Any) -> None:
        new = inspect.getattr_static(patcher.target, patcher.attribute, None)
        self._note(patcher, patcher.temp_original, new)

    def _note_mock_dict(self, patcher: Any) -> None:
        if isinstance(patcher.in_dict, dict) and patcher.in_dict is not sys.modules:
            self._note(patcher, patcher._original, patcher.in_dict)

    def _note_monkeypatch(self, method: str, patcher: Any) -> None:
        holder, key, old = getattr(patcher, f"_{method}")[-1]
        if method == "setattr":
            self._note(patcher, old, inspect.getattr_static(holder, key, None))
        elif isinstance(holder, dict):
            self._note(patcher, old, holder.get(key))

    def _note(self, patcher: object, old: object, new: object) -> None:
        names = _tools_in(old)
        if names:
            names -= _tools_in(new)
            self._replaced.setdefault(patcher, set()).update(names)
            for name in sorted(names):
                self._on_patch(name)


def _tools_in(value: Any) -> set[str]:
    """Return the tools that a value is or holds, as a registry, a module or a class does."""
    members: list[object] = []
    if type(value) is ModuleType:
        members += vars(value).values()
    for cls in (value if issubclass(type(value), type) else type(value)).__mro__:
        members += [each for each in vars(cls).values() if type(each) in _METHODS]
    functions = [*_functions_in(value, _MAX_DEPTH), *_functions_in(members, _MAX_DEPTH)]
    return {name for each in functions for name in _bridge.names_of(each)}


def _functions_in(value: Any, depth: int) -> Iterator[FunctionType]:
    """Yield the functions in registries, decorators and tools, without evaluating lazy objects."""
    kind = type(value)
    if kind is FunctionType:
        yield value
    parts: Iterable[object]
    if not depth or kind in (str, int, float, bool, type(None)) or kind is ModuleType:
        return
    if kind in (dict, list, tuple):
        parts = list(value.values() if kind is dict else value)[:_MAX_ITEMS]
        depth = min(depth, _MAX_DEPTH // 2 + 1)
    elif kind is FunctionType:  # quicker, since each test's own hooks come through here too
        parts = [part for name, part in vars(value).items() if name in _HOLDERS]
    else:
        parts = [_held_by(value, name) for name in _HOLDERS]
    for part in parts:
        yield from _functions_in(part, depth - 1)


def _held_by(value: object, name: str) -> object:
    found = inspect.getattr_static(value, name, None)
    if inspect.ismemberdescriptor(found) or (name == "__wrapped__" and type(found) is property):
        return getattr(value, name, None)
    return found

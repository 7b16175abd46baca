"""In a test, a known tool's function is recorded and stubbed however it is reached."""

from __future__ import annotations

import gc
import sys
import weakref
from collections.abc import Iterator
from functools import partial
from types import FrameType, FunctionType
from typing import Any

from .. import _bridge
from . import trampolines
from .own_calls import is_called_by_a_test

__tracebackhide__ = True

_watched_paths: list[str] = []
#: A tool stays declared when its `Highbar` is gone, so its function must stay known too.
_kept: set[object] = set()
_may_have_garbage = False
_armed: weakref.WeakSet[FunctionType] = weakref.WeakSet()


def watch(path: str) -> None:
    """Begin to record direct calls of tools' functions, for the tools that write to this file."""
    global _may_have_garbage
    _watched_paths.append(path)
    _may_have_garbage = True
    if len(_watched_paths) == 1:
        _bridge.FUNCTION_LISTENERS.append(_keep_and_arm)
        for function in _bridge.known_functions():
            _arm(function)


def stop_watching(path: str) -> None:
    _watched_paths.remove(path)
    _kept.clear()
    if not _watched_paths:
        _bridge.FUNCTION_LISTENERS.remove(_keep_and_arm)
        for function in list(_armed):
            trampolines.disarm(function)
        _armed.clear()


def _keep_and_arm(function: FunctionType, destination: object) -> None:
    _kept.add(destination)
    _arm(function)


def _arm(function: FunctionType) -> None:
    package = str(function.__globals__.get("__name__")).partition(".")[0]
    is_standard = package in sys.stdlib_module_names and function.__code__.co_filename.startswith(
        (sys.base_prefix, "<frozen")
    )
    if not is_standard:  # every library calls the standard library, highbar included
        with _bridge.guard("watch a tool's function"):
            trampolines.arm(function, _run)
            _armed.add(function)


def _run(
    function: FunctionType, original: FunctionType, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    global _may_have_garbage
    bypass = None
    with _bridge.guard("follow a run of a tool's function"):
        find = partial(_bridge.find_bypass, function, args, kwargs, _watched_paths)
        callers = list(_callers())
        is_recursive = any(frame.f_code is original.__code__ for frame in callers)
        bypass = find(is_recursive)
        if bypass is not None and _may_have_garbage:
            # What counts must not depend on whether a `Highbar` of an earlier run was collected.
            bypass, _may_have_garbage = None, False
            gc.collect()
            bypass = find(is_recursive)
        if bypass is not None and _is_a_tests_own(function, callers, bypass.is_stubbed):
            bypass = None
        if bypass is not None and bypass.is_inside_own_call and _is_under_a_stub(callers):
            bypass = None  # the test's `side_effect` asks for the real function
    return original(*args, **kwargs) if bypass is None else bypass.run(original)


def _callers() -> Iterator[FrameType]:
    """Yield the frames that led to a trampoline, back to the nearest `TracedTool.intercept`."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_qualname != "TracedTool.intercept":
        yield frame
        frame = frame.f_back


def _is_under_a_stub(callers: list[FrameType]) -> bool:
    return any(frame.f_code.co_qualname.partition(".")[0] == "answer_as" for frame in callers)


def _is_a_tests_own(function: FunctionType, callers: list[FrameType], is_stubbed: bool) -> bool:
    if _bridge.is_inside_a_call():
        return False
    # A tool that an adapter traces has no `__wrapped__`, so a test can only call it by its name.
    by_its_name = not is_stubbed and not _bridge.enclosing_ids()
    return any(is_called_by_a_test(frame, function, by_its_name) for frame in callers)

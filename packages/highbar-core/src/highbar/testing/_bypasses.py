"""In a test, a known tool's function is recorded and stubbed however it is reached."""

from __future__ import annotations

import dis
import gc
import sys
import weakref
from contextlib import suppress
from itertools import pairwise
from types import FrameType, FunctionType
from typing import Any

from .. import _bridge
from .._guard import guard
from . import _trampolines

__tracebackhide__ = True

#: Whatever these call directly is a test or a fixture.
_RUNNERS = ("_pytest.", "pytest_asyncio", "unittest.case")

_watched_paths: list[str] = []
#: A tool stays declared when its `Highbar` is gone, so its function must stay known too.
_kept: set[object] = set()
_may_have_garbage = False
_armed: weakref.WeakSet[FunctionType] = weakref.WeakSet()


def watch(path: str) -> None:
    """Begin to record such runs, for the tools that write to this file."""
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
            _trampolines.disarm(function)
        _armed.clear()


def _keep_and_arm(function: FunctionType, destination: object) -> None:
    _kept.add(destination)
    _arm(function)


def _arm(function: FunctionType) -> None:
    package = str(function.__globals__.get("__name__")).partition(".")[0]
    is_standard = package in sys.stdlib_module_names and function.__code__.co_filename.startswith(
        (sys.base_prefix, "<frozen")
    )
    if not is_standard:  # which every library calls, this one included
        with guard("watch a tool's function"):
            _trampolines.arm(function, _run)
            _armed.add(function)


def _run(
    function: FunctionType, original: FunctionType, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    global _may_have_garbage
    proceed = None
    with guard("follow a run of a tool's function"):
        proceed = _bridge.way_in_for(function, args, kwargs, _watched_paths)
        if proceed is not None and _may_have_garbage:
            # What counts must not depend on whether a `Highbar` of an earlier run was collected.
            proceed, _may_have_garbage = None, False
            gc.collect()
            proceed = _bridge.way_in_for(function, args, kwargs, _watched_paths)
        if proceed is not None and _is_unwrapped_by_a_test(sys._getframe(3)):
            proceed = None
    if proceed is None:
        return original(*args, **kwargs)
    return proceed(original)


def _is_unwrapped_by_a_test(caller: FrameType) -> bool:
    """Whether a test or a fixture is calling `tool.__wrapped__`, as the manual says it may."""
    frame: FrameType | None = caller
    while frame is not None and frame.f_globals is not globals():
        if _is_a_test_or_fixture(frame):
            return _is_calling_wrapped(frame)
        frame = frame.f_back
    return False


def _is_a_test_or_fixture(frame: FrameType) -> bool:
    if frame.f_back is None or frame.f_code.co_name.startswith("test"):
        return True
    if frame.f_code.co_name.startswith("<") and "__wrapped__" in frame.f_code.co_names:
        return _is_a_test_or_fixture(frame.f_back)  # a comprehension in one
    module = str(frame.f_back.f_globals.get("__name__"))
    return module.startswith(_RUNNERS) or frame.f_back.f_code.co_name == "_run_tests_and_fixtures"


def _is_calling_wrapped(frame: FrameType) -> bool:
    """Look in the expression that is running for that attribute, or for a name that holds it."""
    instructions = list(dis.get_instructions(frame.f_code))
    names = {"__wrapped__"}
    for one, following in pairwise(instructions):
        if one.argval == "__wrapped__" and following.opname.startswith("STORE_"):
            names.add(_names_in(following)[0])
    running = [each for each in instructions if each.offset <= frame.f_lasti][-1]
    with suppress(TypeError):  # under `-X no_debug_ranges`, columns are None
        start, end = _span_of(running)
        instructions = [each for each in instructions if start <= _span_of(each)[0] < end]
    return any(name in names for each in instructions for name in _names_in(each))


def _names_in(instruction: dis.Instruction) -> list[Any]:
    value = instruction.argval
    return [each for each in (value if type(value) is tuple else [value]) if type(each) is str]


def _span_of(instruction: dis.Instruction) -> tuple[Any, Any]:
    at = instruction.positions
    if at is None or at.lineno is None:
        return (0, 0), (0, 0)
    return (at.lineno, at.col_offset), (at.end_lineno, at.end_col_offset)

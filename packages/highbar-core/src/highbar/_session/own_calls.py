"""Telling a test's or a fixture's own call of a tool's function from the agent's."""

from __future__ import annotations

import ast
import inspect
import linecache
from collections.abc import Iterator
from functools import lru_cache
from types import FrameType, FunctionType

_TESTS_AND_SET_UP = ("test", "setup", "teardown")
_MAX_WRAPPERS = 32


def is_called_by_a_test(frame: FrameType, function: FunctionType, by_its_name: bool) -> bool:
    """Whether this frame is a test's or a fixture's, and its statement calls the function.

    The call may be written as `tool.__wrapped__(...)`, and with `by_its_name` as `refund(...)`.
    """
    for test in _tests_in(frame.f_code.co_filename):
        if test.lineno <= frame.f_lineno <= (test.end_lineno or 0):
            names = {"__wrapped__", *_names_for_wrapped(test)}
            if by_its_name:
                names.add(function.__name__)
            return any(
                _last_name(callee) in names and _leads_to(_value_of(callee, frame), function)
                for callee in _callees(test, frame.f_lineno)
            )
    return False


@lru_cache(maxsize=1_000)
def _tests_in(path: str) -> list[ast.FunctionDef | ast.AsyncFunctionDef]:
    source = "".join(linecache.getlines(path))
    if "pytest" not in source and "def test" not in source:
        return []
    return [
        node
        for node in ast.walk(ast.parse(source))
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef))
        and (
            node.name.lower().startswith(_TESTS_AND_SET_UP)
            or any("fixture" in ast.unparse(each) for each in node.decorator_list)
        )
    ]


def _names_for_wrapped(test: ast.AST) -> Iterator[str]:
    for node in ast.walk(test):
        if isinstance(node, ast.Assign) and _last_name(node.value) == "__wrapped__":
            yield from map(_last_name, node.targets)


def _callees(test: ast.AST, line: int) -> Iterator[ast.expr]:
    """Yield the callee of each call on a line, including calls in its arguments."""
    for node in ast.walk(test):
        if isinstance(node, ast.Call) and node.lineno <= line <= (node.end_lineno or 0):
            yield from (each.func for each in ast.walk(node) if isinstance(each, ast.Call))


def _last_name(node: ast.expr) -> str:
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


def _value_of(node: ast.expr, frame: FrameType) -> object:
    """Look up a name, its attributes and its items. None of the test's calls is made again."""
    if isinstance(node, ast.Name):
        return frame.f_locals.get(node.id, frame.f_globals.get(node.id))
    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.Attribute):
        return getattr(_value_of(node.value, frame), node.attr, None)
    if isinstance(node, ast.Subscript):
        holder = _value_of(node.value, frame)
        if type(holder) is dict:
            return holder.get(_value_of(node.slice, frame))
    # Calls such as `hb.tool(f)` or `Shop()` are not run, so their value could be anything.
    if isinstance(node, ast.Call):
        return _ANYTHING
    return None


class _Anything:
    def __getattr__(self, name: str) -> _Anything:
        return self


_ANYTHING = _Anything()


def _leads_to(value: object, function: FunctionType) -> bool:
    for _ in range(_MAX_WRAPPERS):
        if value is function or value is _ANYTHING:
            return True
        holders = ("__func__",) if inspect.ismethod(value) else ("__wrapped__", "func")
        value = next((getattr(value, name) for name in holders if hasattr(value, name)), None)
    return False

"""Where a rule or a predicate is written, for a failure's message."""

from __future__ import annotations

import ast
import linecache
import os
import sys
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FrameType

from .._reading.text import escape_controls

_PACKAGE = __name__.partition(".")[0] + "."
_MAX_HELPERS = 8
_parsed = lru_cache(4)(ast.parse)


def describe_place(code: CodeType, line: int) -> str:
    path = code.co_filename
    with suppress(OSError):  # the current folder may be gone
        path = path.removeprefix(os.path.join(os.getcwd(), ""))
    return escape_controls(f"{code.co_name} ({path}:{line})")


def place_of_the_rule(is_checked_later: bool) -> str | None:
    """Return the function that is asserting, or None where a test's traceback shows that."""
    caller: FrameType | None = sys._getframe(1)
    while caller is not None and str(caller.f_globals.get("__name__")).startswith(_PACKAGE):
        caller = caller.f_back
    if caller is None:
        return None
    frame: FrameType | None = caller
    for _ in range(_MAX_HELPERS):  # a rule may assert through a helper
        if frame is not None and frame.f_code.co_name.startswith("rule_"):
            return describe_place(frame.f_code, frame.f_lineno)
        frame = frame and frame.f_back
    code = caller.f_code
    is_a_rule = code.co_varnames[: code.co_argcount][:1] == ("trace",)
    if is_checked_later or (is_a_rule and not code.co_name.startswith("test")):
        return describe_place(code, caller.f_lineno)
    return None


@lru_cache(256)
def source_of_lambda(code: CodeType, path: str) -> str | None:
    """Return a lambda's source on one line, or None if its file cannot be read."""
    source = "".join(linecache.getlines(path))
    starts = {(line, column) for line, _, column, _ in code.co_positions()}
    with suppress(SyntaxError, ValueError):
        lambdas = [
            node
            for node in ast.walk(_parsed(source))
            if isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno
        ]
        # Of several lambdas on one line, prefer the one whose body has the code's positions.
        lambdas.sort(key=lambda node: starts.isdisjoint(_starts_in(node.body)))
        for node in lambdas:
            return " ".join((ast.get_source_segment(source, node) or "").split())
    return None


def _starts_in(body: ast.expr) -> list[tuple[int, int]]:
    return [(node.lineno, node.col_offset) for node in ast.walk(body) if isinstance(node, ast.expr)]

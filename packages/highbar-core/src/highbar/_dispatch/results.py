"""Applying a dispatcher's `is_error` to what a tool returned."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from .._encoding.json_text import structured
from .._guard import describe_error
from .._tools.spec import Outcome

IsError = Callable[[Any], object]


def result_reader(is_error: IsError | None) -> Callable[[Any], Any]:
    """Return the `read_result` for a tool of a hand-written loop.

    Args:
        is_error: Is given the result as it is recorded, and returns whether it reports a failure.
    """

    def read_result(result: object) -> Any:
        if inspect.iscoroutine(result):
            # An async function has left out an `await`, so the work has not been done.
            return Outcome(error="The tool returned a coroutine without awaiting it")
        if is_error is None:
            return result
        recorded = structured(result)
        try:
            if is_error(recorded):
                return Outcome(result, recorded or True)  # an empty error would mean success
        except Exception as error:  # a result that was not checked must not count as a success
            return Outcome(result, f"is_error could not judge the result: {describe_error(error)}")
        return result

    return read_result

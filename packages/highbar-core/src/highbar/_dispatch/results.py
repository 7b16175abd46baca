"""What a tool's result becomes in its record: structured data, and perhaps a failure."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from .._call import Call
from .._encoding.json_text import structured
from .._guard import describe_error

IsError = Callable[[Any], object]


def result_handler(call: Call, is_error: IsError | None) -> Callable[[object], None]:
    """Return the `on_result` function for `call.run`. It records JSON text as structure.

    Args:
        call: The call that is about to run.
        is_error: Is given the result as it is recorded, and returns whether it reports a failure.
    """

    def on_result(result: object) -> None:
        if inspect.iscoroutine(result):
            # An async function has left out an `await`, so the work has not been done.
            call.error = "The tool returned a coroutine without awaiting it"
            return
        call.result = structured(result)
        if is_error is None:
            return
        try:
            if is_error(call.result):
                call.error = call.result or True  # an empty error would mean success
        except Exception as error:  # a result that was not checked must not count as a success
            call.error = f"is_error could not judge the result: {describe_error(error)}"

    return on_result

"""`is_error`: the user's function that tells a failure which a tool returns from a success."""

from __future__ import annotations

from collections.abc import Callable
from types import CoroutineType
from typing import Any

IsError = Callable[[Any], object]

#: Where an `is_error` was given. If several apply to one call, the lowest rank wins.
OF_THE_TOOL, OF_A_DISPATCHER, OF_ALL_TOOLS = range(3)


class ErrorTest:
    def __init__(self, function: IsError, rank: int) -> None:
        self.function = function
        self.rank = rank

    def finds_a_failure(self, result: object) -> bool:
        """Ask the function. Raise what it raises, or `TypeError` if it is async."""
        answer = self.function(result)
        if type(answer) is CoroutineType:
            answer.close()
            raise TypeError("it is async, and must be a plain function")
        return bool(answer)


def error_test(function: IsError | None, rank: int) -> ErrorTest | None:
    return None if function is None else ErrorTest(function, rank)

"""`is_error`: the user's function that tells a failure which a tool returns from a success."""

from __future__ import annotations

from collections.abc import Callable
from types import CoroutineType
from typing import Any

IsError = Callable[[Any], object]

#: Whose it is. Of several for one call, the lowest wins.
OF_THE_TOOL, OF_A_DISPATCHER, OF_ALL_TOOLS = range(3)


class ErrorTest:
    def __init__(self, function: IsError, rank: int) -> None:
        self.function = function
        self.rank = rank

    def finds_a_failure(self, result: object) -> bool:
        """Raise if the function does, or gives no answer."""
        answer = self.function(result)
        if type(answer) is CoroutineType:
            answer.close()
            raise TypeError("it is async, and must be a plain function")
        return bool(answer)


def error_test(function: IsError | None, rank: int) -> ErrorTest | None:
    return None if function is None else ErrorTest(function, rank)

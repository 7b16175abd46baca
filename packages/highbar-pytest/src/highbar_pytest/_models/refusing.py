"""A source for requests that no script or recording can answer, and that must not go out."""

from __future__ import annotations

from collections.abc import Callable

from .exchange import ModelRequest, Reply, error_reply
from .source import Source


class Refusing(Source):
    """Answers every request with an error. `report` is given what to tell the user."""

    is_passive = False
    stands_in = True

    def __init__(self, reason: str, report: Callable[[str], None] | None = None) -> None:
        self._reason = reason
        self._problems: list[str] = []
        self._report = report or self._problems.append

    def answer(self, request: ModelRequest) -> Reply:
        problem = f"{request.describe()} was kept from the model: {self._reason}"
        self._report(problem)
        return error_reply(request.api, 400, f"highbar: {problem}")

    def problems(self) -> list[str]:
        return self._problems[:1]

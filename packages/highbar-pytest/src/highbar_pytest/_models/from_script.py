"""A script as the source of a test's replies."""

from __future__ import annotations

from .exchange import ModelRequest, Reply
from .script import Script
from .source import Source


class Scripted(Source):
    is_scripted = True
    is_passive = False
    stands_in = True
    has_replies = True

    def __init__(self) -> None:
        self.script = Script()

    def answer(self, request: ModelRequest) -> Reply:
        return self.script.answer(request)

    def problems(self) -> list[str]:
        return self.script.problems()

    def unused(self) -> list[str]:
        return self.script.unused()

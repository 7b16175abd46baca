"""What a writer has announced so far: its tools, and those of them that it cannot watch."""

from __future__ import annotations

from collections.abc import Mapping

from . import lines
from .lines import ToolParams


class Declared:
    __slots__ = ("gaps", "tools")

    def __init__(
        self, tools: ToolParams | None = None, gaps: Mapping[str, str] | None = None
    ) -> None:
        self.tools = dict(tools or {})
        #: By tool, why its calls may go unrecorded.
        self.gaps = dict(gaps or {})

    def __bool__(self) -> bool:
        return bool(self.tools or self.gaps)

    def copy(self) -> Declared:
        """Another thread may be declaring, so loop only over a copy."""
        return Declared(self.tools, self.gaps)

    def add(self, other: Declared) -> Declared:
        """Take in more declarations, and return those that say something new."""
        news = Declared()
        for name, params in other.tools.items():
            before = self.tools.get(name)
            merged = before
            if params is not None:
                merged = tuple(dict.fromkeys([*(before or ()), *params]))
            if name not in self.tools or merged != before:
                self.tools[name] = news.tools[name] = merged
        for name, reason in other.gaps.items():
            if name not in self.gaps:
                self.gaps[name] = news.gaps[name] = reason
        return news

    def lines(self) -> list[str]:
        """Return the records that announce all of this."""
        declared = self.copy()
        gaps = [lines.standing_gap(name, reason) for name, reason in declared.gaps.items()]
        if not declared.tools:
            return gaps
        return [lines.declaration(declared.tools), *gaps]

    def text(self) -> str:
        return "".join(self.lines())

"""The tools that a handler knows, and what that adds to the arguments that LangChain reports."""

from __future__ import annotations

from typing import Any

from highbar import Highbar
from highbar.adapter import read_definition

from ._tools import KnownTool


class Catalog:
    """Tools by name. Where two share one, the description tells which of them is running."""

    def __init__(self, hb: Highbar) -> None:
        self.hb = hb
        self._tools: dict[str, KnownTool] = {}

    def add(self, tools: list[KnownTool]) -> None:
        self._tools |= {tool.definition.name: tool for tool in tools}
        params = {tool.definition.name: tool.definition.params for tool in tools}
        self.hb.declare(*params, params=params)

    def add_bound(self, entries: Any) -> None:
        """Learn of the function tools that are bound to a model."""
        news = []
        for entry in entries or ():
            try:
                news += [each for each in read_definition(entry) if each.name not in self._tools]
            except TypeError:  # a provider's own shape, which stays undeclared
                continue
        if news:
            self.add([KnownTool(definition) for definition in news])

    def find(self, name: str, description: str | None) -> KnownTool | None:
        tool = self._tools.get(name)
        return tool if tool and tool.definition.description == (description or "") else None

    def visible(self, name: str, args: Any) -> Any:
        """Leave out what the tool's own `@hb.tool` omits, and what is injected into it."""
        tool = self._tools.get(name)
        if tool is None or not tool.functions or not isinstance(args, dict):
            return args
        return tool.functions[0].as_passed((), args)


def completed(tool: KnownTool | None, inputs: dict[str, Any] | None, text: str) -> dict[str, Any]:
    """Name a bare string by its parameter, and add the defaults."""
    if tool is None:
        return {"input": text} if inputs is None else inputs
    definition = tool.definition
    if inputs is None:
        inputs = {(definition.params or ("input",))[0]: text}
    return inputs | {key: value for key, value in definition.defaults.items() if key not in inputs}

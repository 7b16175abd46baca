"""The tools that a handler knows, and what that adds to the arguments that LangChain reports."""

from __future__ import annotations

from typing import Any

from highbar import Highbar
from highbar.adapter import read_definition

from ._tools import UNKNOWN, KnownTool

_MAX_NAMESAKES = 16  # a description may be made anew for each request


class Catalog:
    """Tools by name. Where several share one, the description tells which of them is running."""

    def __init__(self, hb: Highbar) -> None:
        self.hb = hb
        self._tools: dict[str, dict[str, KnownTool]] = {}

    def add(self, tools: list[KnownTool]) -> None:
        for tool in tools:
            definition = tool.definition
            namesakes = self._tools.setdefault(definition.name, {})
            if twin := namesakes.get(definition.description):
                ours, theirs = definition.defaults, twin.definition.defaults  # either may run
                agreed = {k: v if theirs.get(k, v) == v else UNKNOWN for k, v in ours.items()}
                definition.defaults = twin.definition.defaults = theirs | agreed
            if tool.functions or (twin is None and len(namesakes) < _MAX_NAMESAKES):
                namesakes[definition.description] = tool
        params = {tool.definition.name: tool.definition.params for tool in tools}
        self.hb.declare(*params, params=params)

    def add_bound(self, entries: Any) -> None:
        """Learn of the function tools that are bound to a model."""
        tools = []
        for entry in entries or ():
            try:
                tools += [KnownTool(definition) for definition in read_definition(entry)]
            except TypeError:  # a provider's own shape, which stays undeclared
                continue
        if tools:
            self.add(tools)

    def find(self, name: str, description: str | None) -> KnownTool | None:
        return self._tools.get(name, {}).get(description or "")

    def visible(self, name: str, args: Any) -> Any:
        """Leave out what the tool's own `@hb.tool` omits, and what is injected into it."""
        for tool in list(self._tools.get(name, {}).values()):
            if tool.functions and isinstance(args, dict):
                args = tool.functions[0].as_passed((), args)
        return args


def completed(tool: KnownTool | None, inputs: dict[str, Any] | None, text: str) -> dict[str, Any]:
    """Name a bare string by its parameter, and add the defaults."""
    if tool is None:
        return {"input": text} if inputs is None else inputs
    definition = tool.definition
    if inputs is None:
        inputs = {(definition.params or ("input",))[0]: text}
    return inputs | {key: value for key, value in definition.defaults.items() if key not in inputs}

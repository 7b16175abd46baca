"""The tools that a handler knows.

LangChain's callbacks report a tool's name, its description and the arguments as they were sent.
Its defaults, and the arguments that must not be recorded, are looked up here.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from highbar import Highbar

from ._tools import UNKNOWN, KnownTool, read_schema

# An app may write a new description for each request, which must not fill the memory.
_MAX_TOOLS_PER_NAME = 16


class ToolRegistry:
    """Tools by name and then by description, since two tools may have the same name."""

    def __init__(self, hb: Highbar) -> None:
        self.hb = hb
        self._tools: dict[str, dict[str, KnownTool]] = {}
        self._namespaces: dict[str, frozenset[str]] = {}

    def add(self, tools: list[KnownTool]) -> None:
        """Remember these tools, and declare them."""
        params = {}
        for tool in tools:
            self._remember(tool)
            name = tool.definition.name
            params[name] = tool.definition.params
            if tool.namespace is not None:
                params[f"{tool.namespace}.{name}"] = tool.definition.params
                self._namespaces[name] = self.namespaces_of(name) | {tool.namespace}
        self.hb.declare(*params, params=params)

    def _remember(self, tool: KnownTool) -> None:
        definition = tool.definition
        by_description = self._tools.setdefault(definition.name, {})
        earlier = by_description.get(definition.description)
        if earlier is not None:
            # A callback cannot tell these two apart, so their defaults have to fit both.
            defaults = _merge_defaults(earlier.definition.defaults, definition.defaults)
            earlier.definition.defaults = defaults
            definition.defaults = defaults
        has_room = len(by_description) < _MAX_TOOLS_PER_NAME
        # A tool with functions is always kept: only they show which arguments to leave out.
        if tool.functions or (earlier is None and has_room):
            by_description[definition.description] = tool

    def add_schemas(self, schemas: Any) -> list[KnownTool]:
        """Add the function tools that are bound to a model, and return them."""
        tools = []
        for schema in schemas or ():
            try:
                if isinstance(schema, Mapping):
                    tools += read_schema(schema)
            except TypeError:  # it is in a provider's own format, and stays undeclared
                continue
        if tools:
            self.add(tools)
        return tools

    def namespaces_of(self, name: str) -> frozenset[str]:
        """Return the namespaces in which a tool of this name has been offered."""
        return self._namespaces.get(name, frozenset())

    def has_function(self, name: str) -> bool:
        """Whether a tool of this name is known to have code to run, and not just a schema."""
        return any(tool.functions for tool in list(self._tools.get(name, {}).values()))

    def find(self, name: str, description: str | None) -> KnownTool | None:
        return self._tools.get(name, {}).get(description or "")

    def visible_args(self, name: str, args: Any) -> Any:
        """Leave out the arguments that any tool of this name omits or has injected."""
        if not isinstance(args, dict):
            return args
        # The list is a copy, because another thread may add a tool meanwhile.
        for tool in list(self._tools.get(name, {}).values()):
            if tool.functions:
                args = tool.functions[0].as_passed((), args)
        return args


def args_of_run(
    tool: KnownTool | None, inputs: dict[str, Any] | None, input_text: str
) -> dict[str, Any]:
    """Return the arguments of a tool run, with defaults filled in.

    `inputs` is None if the tool was invoked with a plain string, which is then `input_text`.
    """
    if inputs is None:
        parameter = "input"
        if tool is not None and tool.definition.params:
            parameter = tool.definition.params[0]
        inputs = {parameter: input_text}
    if tool is None:
        return inputs
    args = dict(inputs)
    for name, default in tool.definition.defaults.items():
        args.setdefault(name, default)
    return args


def _merge_defaults(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    """Combine two tools' defaults. One that differs between them is unknown."""
    merged = dict(first)
    for name, default in second.items():
        if first.get(name, default) == default:
            merged[name] = default
        else:
            merged[name] = UNKNOWN
    return merged

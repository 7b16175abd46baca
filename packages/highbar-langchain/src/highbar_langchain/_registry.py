"""The tools that `instrument` or a handler knows."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from langchain_core.tools import BaseTool

from highbar.adapter import Interceptor, ToolSpec

from ._tools import Described, describe, read_schema


class ToolRegistry:
    def __init__(self, interceptor: Interceptor) -> None:
        self.interceptor = interceptor
        self.hb = interceptor.hb
        self._with_function: set[str] = set()
        self._namespaces: dict[str, frozenset[str]] = {}

    def add(self, tools: Iterable[BaseTool | ToolSpec]) -> None:
        """Remember these tools, and declare them."""
        specs: list[ToolSpec] = []
        for tool in tools:
            if isinstance(tool, BaseTool):
                self._with_function.add(tool.name)
                specs += self.describe(tool, None).specs.values()
                continue
            specs.append(tool)
            if tool.namespace is not None:
                self._namespaces[tool.name] = self.namespaces_of(tool.name) | {tool.namespace}
        self.interceptor.declare(*specs)

    def add_schemas(self, schemas: Any) -> list[ToolSpec]:
        """Add the function tools that are bound to a model, and return them."""
        tools = []
        for schema in schemas or ():
            try:
                if isinstance(schema, Mapping):
                    tools += read_schema(schema)
            except TypeError:  # it is in a provider's own format, and stays undeclared
                continue
        self.add(tools)
        return tools

    def describe(self, tool: BaseTool, namespace: str | None) -> Described:
        functions = id(vars(tool).get("func")), id(vars(tool).get("coroutine"))
        key = (tool.name, namespace, functions, tool.response_format)
        return self.interceptor.describe(tool, lambda: describe(tool, namespace), key)

    def namespaces_of(self, name: str) -> frozenset[str]:
        """Return the namespaces in which a tool of this name has been offered."""
        return self._namespaces.get(name, frozenset())

    def has_function(self, name: str) -> bool:
        """Whether a tool of this name is known to have code to run, and not just a schema."""
        return name in self._with_function

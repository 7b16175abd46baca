"""What a server's listing tells of its tools."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from highbar import Highbar
from highbar.adapter import read_definition


class Tools:
    """The tools of one server, as far as it has listed them."""

    def __init__(self) -> None:
        self._params: dict[str, tuple[str, ...] | None] = {}
        self._defaults: dict[str, dict[str, Any]] = {}
        self._output_schemas: dict[str, Mapping[str, Any]] = {}

    def add(self, listed: Iterable[Any]) -> None:
        """Take tools as the SDK's models, as fastmcp's, or as they are on the wire."""
        for tool in listed:
            if isinstance(tool, Mapping):
                name, schema, output = tool["name"], tool["inputSchema"], tool.get("outputSchema")
            else:
                name, output = tool.name, tool.output_schema
                schema = getattr(tool, "input_schema", None) or getattr(tool, "parameters", {})
            (definition,) = read_definition({"name": name, "input_schema": schema})
            self._params[name] = definition.params
            self._defaults[name] = definition.defaults
            self._output_schemas[name] = output or {}

    def declare(self, hb: Highbar) -> None:
        params = self._params.copy()
        hb.declare(*params, params=params)

    def with_defaults(self, name: str, arguments: Any) -> Any:
        if arguments is None:
            arguments = {}
        if not isinstance(arguments, Mapping):
            return arguments
        defaults = self._defaults.get(name, {})
        return {**arguments, **{key: defaults[key] for key in defaults if key not in arguments}}

    def output_schema(self, name: str) -> Mapping[str, Any]:
        return self._output_schemas.get(name, {})

"""What a server's listing tells of its tools."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import jsonschema  # type: ignore[import-untyped]
import referencing

from highbar.adapter import ToolSpec

from ._results import make_result, read_result

_CERTAIN = ("type", "enum", "const", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")


class Tools:
    """The tools that one server has listed so far. `remote` is true on the client's side."""

    def __init__(self, remote: bool) -> None:
        self._remote = remote
        self._listed: dict[str, ToolSpec] = {}

    def add(self, listed: Iterable[Any]) -> list[ToolSpec]:
        """Take tools as the SDK's models, as fastmcp's, or as they are on the wire."""
        for tool in listed:
            if isinstance(tool, Mapping):
                name, schema, output = tool["name"], tool["inputSchema"], tool.get("outputSchema")
            else:
                name, output = tool.name, tool.output_schema
                schema = getattr(tool, "input_schema", None) or getattr(tool, "parameters", {})
            self._listed[name] = _describe(name, schema, output or {}, self._remote)
        return list(self._listed.values())

    def find(self, name: Any) -> ToolSpec:
        listed = self._listed.get(name) if isinstance(name, str) else None
        return listed or _describe_unlisted(str(name), self._remote)


def _describe(name: str, schema: Any, output_schema: Mapping[str, Any], remote: bool) -> ToolSpec:
    as_result = partial(make_result, output_schema=output_schema)
    return ToolSpec.from_schema(
        name, schema, read_result=read_result, as_result=as_result, remote=remote
    )


@lru_cache(maxsize=256)
def _describe_unlisted(name: str, remote: bool) -> ToolSpec:
    return _describe(name, None, {}, remote)


def why_refused(spec: ToolSpec, arguments: Any) -> str | None:
    """Describe an argument that every server would refuse. "7" for 7 passes: some convert it."""
    with suppress(Exception):  # the schema is the server's, and may be anything
        schema = spec.schema or {}
        # With an empty registry, a `$ref` to another document is never fetched.
        validator = jsonschema.Draft202012Validator(schema, registry=referencing.Registry())
        for error in validator.iter_errors(arguments or {}):
            if error.validator == "required":
                return f"InvalidArguments: {error.message}"
            if error.validator_value in ("array", "object"):  # a server may parse a string into one
                continue
            if error.validator in _CERTAIN and not _could_be_read(error.instance):
                return f"InvalidArguments: {error.json_path} does not fit its {error.validator}"
    return None


def _could_be_read(value: Any) -> bool:
    if not isinstance(value, str):
        return False
    with suppress(ValueError):
        json.loads(value.lower())
        return True
    return value.lower() in ("yes", "no", "on", "off")

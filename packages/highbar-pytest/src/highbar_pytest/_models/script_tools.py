"""Finding each scripted call's tool among those that a request offers."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from highbar.providers import read_definition
from highbar.testing import Expected

from .exchange import Api, ModelRequest
from .script_steps import ScriptedCall, new_id


class NotOffered(Exception):
    """No real model could have made this call in answer to this request."""


@dataclass(frozen=True)
class _Tool:
    name: str
    namespace: str | None = None
    free_text: bool = False

    def full_name(self) -> str:
        if self.namespace is None:
            return self.name
        return f"{self.namespace}.{self.name}"


def offered_calls(step: list[Expected], request: ModelRequest) -> list[ScriptedCall]:
    """Return the calls as a model would make them, or raise `NotOffered`."""
    tools = {tool.full_name(): tool for tool in _offered_tools(request)}
    calls = []
    for wanted in step:
        tool = _find(str(wanted.fn), tools)
        is_text = list(wanted.args) == ["input"] and isinstance(wanted.args["input"], str)
        if tool.free_text and not is_text:
            raise NotOffered(
                f"the script calls {wanted!r}, but the request offers it as a custom tool."
                f' Write call("{wanted.fn}", input="some text")'
            )
        call_id = new_id("call_")
        calls.append(ScriptedCall(call_id, tool.name, wanted.args, tool.namespace, tool.free_text))
    return calls


def offered_names(request: ModelRequest) -> set[str]:
    return {tool.name for tool in _offered_tools(request)}


def _find(name: str, tools: dict[str, _Tool]) -> _Tool:
    if name in tools:
        return tools[name]
    in_namespaces = [full_name for full_name, tool in tools.items() if tool.name == name]
    if len(in_namespaces) == 1:
        return tools[in_namespaces[0]]
    if in_namespaces:
        raise NotOffered(f"the script calls {name!r}, which may mean {' or '.join(in_namespaces)}")
    raise NotOffered(
        f"the script calls {name!r}, which the request did not offer."
        f" It offered {', '.join(tools) or 'no tool'}"
    )


def _offered_tools(request: ModelRequest) -> Iterator[_Tool]:
    entries = _objects(request.body.get("tools"))
    for item in _objects(request.body.get("input")):
        if item.get("type") in ("additional_tools", "tool_search_output"):
            entries += _objects(item.get("tools"))

    for entry in entries:
        if request.api is Api.MESSAGES:
            # A tool that Anthropic defines, such as bash, is called by name like any other.
            if isinstance(entry.get("name"), str):
                yield _Tool(entry["name"])
            continue
        try:
            definitions = read_definition(entry)
        except (TypeError, AttributeError):
            continue  # a malformed definition offers nothing
        namespace = None
        if entry.get("type") == "namespace":
            namespace = entry.get("name")
        for definition in definitions:
            name = definition.name
            if namespace is not None:
                name = name.removeprefix(f"{namespace}.")
            yield _Tool(name, namespace, definition.free_text)


def _objects(value: object) -> list[dict[str, Any]]:
    if not isinstance(value, list):
        return []
    return [each for each in value if isinstance(each, dict)]

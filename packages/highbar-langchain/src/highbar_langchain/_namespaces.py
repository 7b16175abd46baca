"""The namespace of a tool's run. The model names it, and LangChain's tool callbacks do not."""

from __future__ import annotations

from typing import Any

from langchain_core.messages import AIMessage

from ._open_runs import ModelRun, remember
from ._registry import ToolRegistry

#: By a tool's name and a request's id, the namespaces that the latest such request may have meant.
#: None stands for the tool of that name outside any namespace.
_requested: dict[tuple[str, str | None], set[str | None]] = {}


def add_namespaces(
    registry: ToolRegistry, run: ModelRun, messages: list[AIMessage], requests: list[dict[str, Any]]
) -> None:
    """Give each request its namespace, and remember that for the tool's run."""
    stated = _stated_namespaces(messages)
    for request in requests:
        name, call_id = request["fn"], request["call_id"]
        known = registry.namespaces_of(name)
        if not known:
            continue
        possible = {tool.namespace for tool in run.bound if tool.name == name}
        if stated.get(call_id) in known:
            possible = {stated[call_id]}
        elif None in possible:
            possible = {None}
        remember(_requested, (name, call_id), possible)
        request["namespace"] = _the_only_one(registry, name, possible)


def namespace_of_run(registry: ToolRegistry, name: str, call_id: str | None) -> str | None:
    known = registry.namespaces_of(name)
    if not known:
        return None
    return _the_only_one(registry, name, _requested.get((name, call_id)) or set(known))


def _the_only_one(registry: ToolRegistry, name: str, possible: set[str | None]) -> str | None:
    if len(possible) > 1:
        registry.hb.record_gap(
            f"{name} is in several namespaces, and LangChain did not say which one was meant."
            " Give the tools different names"
        )
        return None
    return next(iter(possible), None)


def _stated_namespaces(messages: list[AIMessage]) -> dict[str | None, str]:
    """Return the namespace of each request that has one, by the request's id."""
    stated = {}
    for message in messages:
        if isinstance(message.content, str):
            continue
        for block in message.content:
            if not isinstance(block, dict):
                continue
            if block.get("type") == "non_standard":
                block = block["value"]
            namespace = block.get("namespace") or (block.get("extras") or {}).get("namespace")
            if isinstance(namespace, str):
                stated[block.get("call_id") or block.get("id")] = namespace
    return stated

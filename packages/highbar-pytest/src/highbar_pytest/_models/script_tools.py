"""Finding each scripted call's tool among those that a request offers."""

from __future__ import annotations

import os

from highbar.providers import OfferedTool, ToolRequest

from .script_steps import Calls


class NotOffered(Exception):
    """No real model could have made this call in answer to this request."""


def offered_calls(step: Calls, offered: list[OfferedTool]) -> list[ToolRequest]:
    """Return the calls as a model would make them, or raise `NotOffered`."""
    tools = {".".join(filter(None, [tool.namespace, tool.name])): tool for tool in offered}
    calls = []
    for wanted in step.calls:
        tool = _find(str(wanted.fn), tools, step.allow_unoffered)
        is_text = list(wanted.args) == ["input"] and isinstance(wanted.args["input"], str)
        if tool.free_text and not is_text:
            raise NotOffered(
                f"the script calls {wanted!r}, but the request offers it as a custom tool."
                f' Write call("{wanted.fn}", input="some text")'
            )
        calls.append(
            ToolRequest(
                tool.name,
                wanted.args["input"] if tool.free_text else wanted.args,
                f"call_{os.urandom(12).hex()}",
                namespace=tool.namespace,
                free_text=tool.free_text,
            )
        )
    return calls


def _find(name: str, tools: dict[str, OfferedTool], allow_unoffered: bool) -> OfferedTool:
    if name in tools:
        return tools[name]
    in_namespaces = [full_name for full_name, tool in tools.items() if tool.name == name]
    if len(in_namespaces) == 1:
        return tools[in_namespaces[0]]
    if in_namespaces:
        raise NotOffered(f"the script calls {name!r}, which may mean {' or '.join(in_namespaces)}")
    # A toolset or a stored prompt offers tools that the request does not list.
    namespace, _, member = name.rpartition(".")
    if f"{namespace}.*" in tools or "*" in tools:
        return OfferedTool(member, namespace or None)
    if allow_unoffered:
        is_a_namespace = any(tool.namespace == namespace for tool in tools.values())
        return OfferedTool(member, namespace) if is_a_namespace else OfferedTool(name)
    raise NotOffered(
        f"the script calls {name!r}, which the request did not offer."
        f" It offered {', '.join(tools) or 'no tool'}."
        " If that is what you test, pass allow_unoffered=True to reply(...)"
    )

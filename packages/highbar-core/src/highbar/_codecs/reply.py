"""What replies of every API are read into, and written from."""

from __future__ import annotations

import os
from collections.abc import Container, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .._dispatch.request import ToolRequest
from .._recording.call_state import NOT_GIVEN
from .fields import get_field

Json = dict[str, Any]

CUT_SHORT = "The stream ended before the reply did"
FAILED = "The response failed"
#: The status of a provider's call whose result is a later part of the reply, if it comes at all.
RUNNING = "running"
#: Some models make up this tool, and put their real calls in its arguments.
_WRAPPER = "multi_tool_use.parallel"


class Event(NamedTuple):
    """One event of a stream. Its data is parsed JSON, or text such as "[DONE]"."""

    name: str | None
    data: Any


class OfferedTool(NamedTuple):
    """A tool that a request lets the model call. The name "*" stands for tools it does not list."""

    name: str
    namespace: str | None = None
    free_text: bool = False


@dataclass
class Answer:
    """What a reply is to say.

    Args:
        model: The model's name.
        text: What it says, if it calls nothing.
        calls: What it asks for.
    """

    model: str
    text: str | None = None
    calls: list[ToolRequest] = field(default_factory=list)


@dataclass
class ProviderCall:
    """A call that the provider runs, or with no `request` the result of an earlier one.

    Args:
        request: Its name, arguments and id.
        key: What it shares with a result that comes apart from it.
        status: "completed", "failed", "running" until the reply ends, or None for unfinished.
        result: What it returned.
        error: Its error, which makes it a failure whatever the status.
        kind: For a result, the type of its part of the reply.
    """

    request: ToolRequest | None
    key: Hashable = None
    status: str | None = None
    result: Any = NOT_GIVEN
    error: Any = None
    kind: str = "result"


@dataclass
class ModelReply:
    """What a reply, or a part of one, says.

    Args:
        usage: Keywords for `hb.record_llm`, or None for a part of a reply.
        error: Why the model call failed.
        requests: The calls to run.
        stopped: Calls that must not be run, as in a reply that was cancelled.
        left_to_user: Calls of built-in tools that the caller's own code runs.
        provider_calls: What the provider ran, and results of what it began earlier.
        listed_tools: The tools of the provider's MCP servers.
        unknown_types: The types of unrecognised parts, any of which may be a tool's run.
    """

    usage: dict[str, Any] | None = None
    error: Any = None
    requests: list[ToolRequest] = field(default_factory=list)
    stopped: list[ToolRequest] = field(default_factory=list)
    left_to_user: list[ToolRequest] = field(default_factory=list)
    provider_calls: list[ProviderCall] = field(default_factory=list)
    listed_tools: list[str] = field(default_factory=list)
    unknown_types: list[str] = field(default_factory=list)

    def stop(self) -> None:
        """Note that none of the requests so far may be run."""
        self.stopped += self.requests
        self.requests = []

    def asked(self, declared: Container[str] = ()) -> list[ToolRequest]:
        """Return all that the model asked its caller to run, whether or not that may be done.

        Args:
            declared: The tools' names, for `declared_name`.
        """
        direct = [*self.requests, *self.stopped]
        wrapped = [inner for request in direct for inner in _wrapped_in(request, declared)]
        return [*direct, *wrapped, *self.left_to_user]


def _wrapped_in(request: ToolRequest, declared: Container[str]) -> list[ToolRequest]:
    uses = get_field(request.args, "tool_uses") if request.name == _WRAPPER else None
    if not isinstance(uses, list):
        return []
    names = [declared_name(str(get_field(use, "recipient_name") or ""), declared) for use in uses]
    return [
        ToolRequest(name, get_field(use, "parameters"))
        for name, use in zip(names, uses, strict=True)
    ]


def declared_name(name: str, declared: Container[str]) -> str:
    """Return the name under which the tool that a model means was declared.

    Args:
        name: As the model gave it, after any namespace and a dot.
        declared: The tools' names.
    """
    if name in declared:
        return name
    # The call of a deferred tool has the tool's own name as its namespace.
    namespace, _, rest = name.partition(".")
    if rest == namespace:
        return rest
    # Some models put this before a declared tool's name.
    return rest if namespace == "functions" and rest in declared else name


def new_id(prefix: str) -> str:
    """Return a random id. LangGraph would replace a stored message that has the same id."""
    return prefix + os.urandom(12).hex()

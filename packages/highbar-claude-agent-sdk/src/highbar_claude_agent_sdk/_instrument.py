"""`instrument` and `uninstrument`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

from claude_agent_sdk import ClaudeAgentOptions, SdkMcpTool

from highbar import Highbar
from highbar.adapter import Integration, Interceptor, check_highbar, guard

from ._tap import Tap
from ._tools import tools_in
from ._uses import State

_EVENTS = "--include-partial-messages"
#: Every task that serves a child descends from the one that reads its messages.
_TAP: ContextVar[Tap | None] = ContextVar("highbar.claude", default=None)


def _build_command(interceptor: Interceptor, original: Callable[..., Any], transport: Any) -> Any:
    """Only a response's events say where it ends, and how many tokens it has."""
    command = original(transport)
    if _EVENTS in command or not _INTEGRATION.is_whole:
        return command
    transport._highbar_asked_for_events = True
    return [*command, _EVENTS]


async def _start(interceptor: Interceptor, original: Callable[..., Any], query: Any) -> None:
    tap = None
    with guard("follow Claude's child process", on_failure=interceptor.hb.record_gap):
        tap = Tap(query, _INTEGRATION)
    if tap is None and interceptor.is_refusing:
        raise RuntimeError("the rules could not hold: highbar cannot follow Claude's child process")
    query._highbar_tap = tap
    token = _TAP.set(tap)
    try:
        await original(query)
    finally:
        _TAP.reset(token)


def _send(
    interceptor: Interceptor, original: Callable[..., Any], client: Any, *args: Any, **kwargs: Any
) -> Any:
    query = getattr(client, "_query", None)
    if query is not None and not hasattr(query, "_highbar_tap"):
        problem = "a ClaudeSDKClient was connected before `instrument`, so it has no hooks"
        if interceptor.is_refusing:
            raise RuntimeError(f"the rules could not hold: {problem}")
        interceptor.hb.record_gap(problem)
    return original(client, *args, **kwargs)


def _get_handler(tool: Any) -> Any:
    """A server keeps its tools to itself, but reads `handler` for each call."""
    handler, tap = vars(tool)["handler"], _TAP.get()
    session = tap and tap.session
    if not session or not any(use.state is State.AWAITS_HANDLER for use in session.uses.values()):
        return handler

    @functools.wraps(handler)
    def run(args: Any) -> Any:
        use = session.use_for(tool.name, args)
        return handler(args) if use is None else use.run_handler(handler, args)

    return run


_HANDLER = property(_get_handler, lambda tool, handler: vars(tool).update(handler=handler))
_INTEGRATION = Integration(
    "highbar-claude-agent-sdk",
    {
        "claude_agent_sdk._internal.query:Query.start": _start,
        "claude_agent_sdk._internal.transport.subprocess_cli:"
        "SubprocessCLITransport._build_command": _build_command,
        "claude_agent_sdk:ClaudeSDKClient.query": _send,
    },
    needs=["claude_agent_sdk._internal.query:Query.spawn_task"],
)


def instrument(
    hb: Highbar, *, tools: ClaudeAgentOptions | Sequence[ClaudeAgentOptions] | None = None
) -> None:
    """Record every `query` and `ClaudeSDKClient` in this process, and their sub-agents.

        highbar_claude_agent_sdk.instrument(hb, tools=options)

    Args:
        hb: What records the calls.
        tools: Options, or a list of them. The tools that they hold or name are declared at once,
            and all others when a run begins.
    """
    check_highbar(hb)
    listed: Any = tools if isinstance(tools, (list, tuple)) else [] if tools is None else [tools]
    for each in listed:
        if not isinstance(each, ClaudeAgentOptions):
            raise TypeError(f"tools= takes ClaudeAgentOptions, not a {type(each).__name__}")
    interceptor = _INTEGRATION.instrument(hb)
    SdkMcpTool.handler = _HANDLER  # type: ignore[assignment,misc]
    with guard("declare Claude's tools"):
        interceptor.declare(*[spec for each in listed for spec in tools_in(interceptor, each)])


def uninstrument() -> None:
    """Undo `instrument`."""
    _INTEGRATION.uninstrument()
    if vars(SdkMcpTool).get("handler") is _HANDLER:
        del SdkMcpTool.handler  # type: ignore[misc]

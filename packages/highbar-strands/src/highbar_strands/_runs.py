"""A run of an agent, a graph or a swarm as a turn: its conversation, its message and its reply."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

from strands import Agent
from strands.agent import AgentResult
from strands.multiagent import MultiAgentBase, MultiAgentResult

from highbar.adapter import AgentRun, Interceptor, guard
from highbar.providers import get_field

from ._tools import describe, tools_of


def stream(
    interceptor: Interceptor, original: Callable[..., Any], agent: Any, /, *args: Any, **kwargs: Any
) -> Any:
    prompt = args[0] if args else kwargs.get("prompt", kwargs.get("task"))
    run = _run(interceptor, agent, prompt, lambda event: _reply(event.get("result")))
    return run.stream(original(agent, *args, **kwargs))


def structured_output(
    interceptor: Interceptor, original: Callable[..., Any], agent: Any, /, *args: Any, **kwargs: Any
) -> Any:
    prompt = args[1] if len(args) > 1 else kwargs.get("prompt")
    run = _run(interceptor, agent, prompt, lambda output: output)
    return run.follow(lambda: original(agent, *args, **kwargs))


def direct_call(
    interceptor: Interceptor, original: Callable[..., Any], caller: Any, /, name: str
) -> Any:
    """`agent.tool.name(...)` is a run in the agent's conversation, with no message or reply."""
    function = original(caller, name)

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        _declare_tools(interceptor, caller._agent)
        run = AgentRun(interceptor.hb, session_id=_session_id(caller._agent))
        return run.follow(lambda: function(*args, **kwargs))

    return call


def _run(interceptor: Interceptor, agent: Any, prompt: Any, reply: Callable[..., Any]) -> AgentRun:
    _declare_tools(interceptor, agent)
    session_id = _session_id(agent)
    return AgentRun(
        interceptor.hb, session_id=session_id, message=lambda: _message(agent, prompt), reply=reply
    )


def _declare_tools(interceptor: Interceptor, agent: Any) -> None:
    if isinstance(agent, Agent) and interceptor.active:
        with guard("read an agent's tools", on_failure=interceptor.hb.record_gap):
            interceptor.declare(*[describe(interceptor, tool) for tool in tools_of(agent)])


def _session_id(agent: Any) -> Any:
    """`agent.session_id` is made up if there is no manager."""
    with guard("read a run's session"):
        is_a_team = isinstance(agent, MultiAgentBase)
        manager = getattr(agent, "session_manager" if is_a_team else "_session_manager")
        return getattr(manager, "session_id", None)
    return None


def _message(agent: Any, prompt: Any) -> str | None:
    """A prompt is text, content blocks or messages. With none, the agent goes on from its own."""
    if isinstance(prompt, str):
        return prompt
    items = getattr(agent, "messages", []) if prompt is None else prompt
    texts = [_text(each["content"]) for each in items if get_field(each, "role") == "user"]
    return next(filter(None, reversed(texts)), None) or _text(items)


def _text(blocks: Any) -> str | None:
    return "\n".join(filter(None, (get_field(block, "text") for block in blocks))) or None


def _reply(result: Any) -> Any:
    if isinstance(result, MultiAgentResult):
        order = getattr(result, "execution_order", None) or getattr(result, "node_history", None)
        last = result.results.get(order[-1].node_id) if order else None
        return _reply(last and last.result)
    if not isinstance(result, AgentResult) or result.interrupts:
        return None
    return result.structured_output or str(result).removesuffix("\n") or None

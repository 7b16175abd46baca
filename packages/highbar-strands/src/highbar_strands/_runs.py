"""A run of an agent, a graph or a swarm as a turn: its conversation, its message and its reply."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from strands import Agent
from strands.agent import AgentResult
from strands.multiagent import MultiAgentResult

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


def _run(interceptor: Interceptor, agent: Any, prompt: Any, reply: Callable[..., Any]) -> AgentRun:
    session_id, is_an_agent = None, isinstance(agent, Agent)
    if is_an_agent and interceptor.active:
        with guard("read an agent's tools", on_failure=interceptor.hb.record_gap):
            interceptor.declare(*[describe(interceptor, tool) for tool in tools_of(agent)])
    with guard("read a run's session"):  # `agent.session_id` is made up if there is no manager
        manager = agent._session_manager if is_an_agent else agent.session_manager
        session_id = getattr(manager, "session_id", None)
    return AgentRun(
        interceptor.hb, session_id=session_id, message=lambda: _message(agent, prompt), reply=reply
    )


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

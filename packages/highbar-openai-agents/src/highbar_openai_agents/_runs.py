"""A `Runner`'s run as a turn."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

from highbar.adapter import AgentRun, Interceptor
from highbar.providers import get_field

Method = Callable[..., Awaitable[Any]]


async def run(
    interceptor: Interceptor,
    original: Method,
    runner: Any,
    /,
    starting_agent: Any,
    input: Any,
    **options: Any,
) -> Any:
    """Wrap `AgentRunner.run`, which `run_sync` calls too."""
    pending = original(runner, starting_agent, input, **options)
    return await _follow(interceptor, pending, input, options)


async def run_streamed(
    interceptor: Interceptor, original: Method, /, *args: Any, **options: Any
) -> Any:
    """Wrap the SDK's task for a streamed run, which goes on even if no event is read."""
    sent, streamed = options.get("starting_input"), options.get("streamed_result")
    return await _follow(interceptor, original(*args, **options), sent, options, streamed)


async def _follow(
    interceptor: Interceptor,
    pending: Awaitable[Any],
    sent: Any,
    options: dict[str, Any],
    streamed: Any = None,
) -> Any:
    agent_run = AgentRun(
        interceptor.hb,
        session_id=_session_id(options),
        message=lambda: _last_user_text(sent),
        reply=lambda result: get_field(result, "final_output"),
    )
    with agent_run:
        try:
            result = await pending
        finally:
            agent_run.learn_session(_session_id(options))
    agent_run.saw(result if streamed is None else streamed)
    agent_run.end()
    return result


def _session_id(options: dict[str, Any]) -> object:
    try:
        return getattr(options.get("session"), "session_id", None) or options.get("conversation_id")
    except Exception:  # a session that OpenAI keeps has no id until its first use
        return None


def _last_user_text(sent: Any) -> str | None:
    content = sent
    if isinstance(sent, list):
        users = [item for item in sent if get_field(item, "role") == "user"]
        content = get_field(users[-1], "content") if users else None
    if isinstance(content, list):
        content = "\n".join(filter(None, (get_field(part, "text") for part in content))) or None
    return content if isinstance(content, str) else None

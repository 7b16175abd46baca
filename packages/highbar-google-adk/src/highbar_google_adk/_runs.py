"""A runner's run as a turn: its session, its message and its reply."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any

from highbar.adapter import AgentRun, Interceptor
from highbar.providers import get_field

LIVE_GAP = "ADK ran over the Live API, whose model calls are not recorded. Test with run_async"


def run(interceptor: Interceptor, original: Callable[..., Any], /, *args: Any, **kw: Any) -> Any:
    """`Runner.run`, `run_debug` and an `AgentTool` all go through `run_async`."""
    return _describe(interceptor, kw).stream(original(*args, **kw))


def run_live(
    interceptor: Interceptor, original: Callable[..., Any], /, *args: Any, **kw: Any
) -> Any:
    async def with_gap(events: AsyncGenerator[Any, None]) -> AsyncGenerator[Any, None]:
        interceptor.hb.record_gap(LIVE_GAP)
        async with aclosing(events):
            async for event in events:
                yield event

    return _describe(interceptor, kw).stream(with_gap(original(*args, **kw)))


def _describe(interceptor: Interceptor, options: dict[str, Any]) -> AgentRun:
    return AgentRun(
        interceptor.hb,
        session_id=options.get("session_id") or get_field(options.get("session"), "id"),
        message=lambda: _text(options.get("new_message")),
        reply=_reply,
    )


def _reply(event: Any) -> str | None:
    return _text(event.content) if event.author != "user" and event.is_final_response() else None


def _text(content: Any) -> str | None:
    parts = get_field(content, "parts") or ()
    return "".join(part.text for part in parts if part.text and not part.thought) or None

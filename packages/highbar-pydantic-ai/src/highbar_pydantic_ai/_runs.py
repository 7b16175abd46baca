"""An agent's run as a turn: its conversation, its message and its reply."""

from __future__ import annotations

import re
from typing import Any

from pydantic_ai import DeferredToolRequests, UserPromptPart

from highbar import Highbar
from highbar.adapter import AgentRun, guard
from highbar.providers import get_field

_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")


def describe_run(hb: Highbar, prompt: Any, options: dict[str, Any]) -> AgentRun:
    session_id = None
    with guard("read a run's conversation"):
        session_id = _session_id(options)
    return AgentRun(
        hb, session_id=session_id, message=lambda: _message(prompt, options), reply=_reply
    )


def _history(options: dict[str, Any]) -> list[Any]:
    history = get_field(options.get("conversation"), "messages") or options.get("message_history")
    return list(history) if isinstance(history, (list, tuple)) else []


def _session_id(options: dict[str, Any]) -> object:
    given = options.get("conversation_id")
    if given is not None:
        return None if given == "new" else given
    holders = [options.get("conversation"), *reversed(_history(options))]
    carried = next(filter(None, (get_field(each, "conversation_id") for each in holders)), None)
    # Ignore a UUID from an earlier run: Pydantic AI may have generated it.
    return None if carried is None or _UUID.fullmatch(str(carried)) else carried


def _message(prompt: Any, options: dict[str, Any]) -> str | None:
    if prompt is None:
        parts = [part for message in _history(options) for part in message.parts]
        prompts = [part.content for part in parts if isinstance(part, UserPromptPart)]
        prompt = prompts[-1] if prompts else ()
    if isinstance(prompt, str):
        return prompt
    texts = [each if isinstance(each, str) else get_field(each, "content") for each in prompt]
    return "\n".join(text for text in texts if isinstance(text, str)) or None


def _reply(agent_run: Any) -> Any:
    output = get_field(agent_run.result, "output")
    return None if isinstance(output, DeferredToolRequests) else output

"""Calls of the computer tool.

The only possible reply is a screenshot. So a refused call gets a blank screenshot, followed by a
user message with the reason.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

import agents

from highbar import Refused
from highbar.adapter import Interceptor, ToolSpec, refusal_reply

from ._builtin_tools import read_sent

_BLANK_PNG = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk"
    "YPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="
)

#: The refusals to send to the model for the current response's actions.
_refusals: ContextVar[list[str]] = ContextVar("highbar_computer_refusals")


async def execute_all(
    interceptor: Interceptor, original: Callable[..., Any], *, public_agent: Any, **options: Any
) -> Any:
    replies: list[str] = []
    token = _refusals.set(replies)
    try:
        items = await original(public_agent=public_agent, **options)
    finally:
        with suppress(ValueError):  # a garbage-collected coroutine may close in another context
            _refusals.reset(token)
    for reply in replies:
        items.append(agents.items.InputItem(public_agent, {"role": "user", "content": reply}))
    return items


async def act(
    interceptor: Interceptor, original: Callable[..., Any], cls: type, computer: Any, tool_call: Any
) -> Any:
    sent, call_id = read_sent(interceptor.hb, tool_call)
    proceed = partial(original, cls, computer, tool_call)
    try:
        return await interceptor.aintercept(ToolSpec("computer"), sent, proceed, call_id=call_id)
    except Refused as error:
        reply, replies = refusal_reply(error), _refusals.get(None)
        if reply is None or replies is None:
            raise
        replies.append(reply)
        return _BLANK_PNG

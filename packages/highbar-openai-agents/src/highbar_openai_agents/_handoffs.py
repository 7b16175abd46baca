"""The SDK's `handoff`, a transfer to another agent, recorded as a call of its tool."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from agents import Agent

from highbar import Refused
from highbar.adapter import Interceptor, guard, refusal_reply

from ._calls import copy_with
from ._tools import describe


class _StayWithAgent(Exception):
    """Makes the handoff fail, so that the SDK sends a stub's answer or a refusal to the model."""


async def execute(
    interceptor: Interceptor, original: Callable[..., Any], *, run_handoffs: Any, **options: Any
) -> Any:
    with guard("follow a handoff", on_failure=interceptor.hb.record_gap):
        first, *ignored = run_handoffs  # the SDK carries out only the first
        handoff = _traced(interceptor, first.handoff, first.tool_call.call_id)
        run_handoffs = [copy_with(first, handoff=handoff), *ignored]
    return await original(run_handoffs=run_handoffs, **options)


def _traced(interceptor: Interceptor, handoff: Any, call_id: str) -> Any:
    spec = describe(interceptor, handoff)

    async def on_invoke_handoff(context: Any, text: str) -> Any:
        proceed = partial(handoff.on_invoke_handoff, context, text)
        try:
            answer = await interceptor.aintercept(spec, text, proceed, call_id=call_id)
            if isinstance(answer, Agent) or not interceptor.is_stubbed(spec):
                return answer
        except Refused as error:
            if (answer := refusal_reply(error)) is None:
                raise
        traced.failure_error_function = lambda context, error: str(answer)
        raise _StayWithAgent

    traced = copy_with(handoff, on_invoke_handoff=on_invoke_handoff)
    return traced

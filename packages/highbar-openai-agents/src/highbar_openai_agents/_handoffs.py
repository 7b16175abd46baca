"""A handoff, recorded as a call of its tool."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from agents import Agent

from highbar import Highbar
from highbar.adapter import find_stub, guard

from ._calls import ask_stub, copy_with
from ._tools import defaults_in, read_arguments


class _StayWithAgent(Exception):
    """Carries a stub's answer to the model, by the SDK's path for a handoff that failed."""


async def execute(
    hb: Highbar, original: Callable[..., Any], *, run_handoffs: list[Any], **options: Any
) -> Any:
    with guard("follow a handoff", on_failure=hb.record_gap):
        first, *ignored = run_handoffs  # the SDK carries out only the first
        handoff = _traced(hb, first.handoff, first.tool_call.call_id)
        run_handoffs = [copy_with(first, handoff=handoff), *ignored]
    return await original(run_handoffs=run_handoffs, **options)


def _traced(hb: Highbar, handoff: Any, call_id: str) -> Any:
    stub = find_stub(handoff.tool_name)
    defaults = {}
    with guard("read a handoff's parameters"):
        defaults = defaults_in(handoff.input_json_schema)

    async def on_invoke_handoff(context: Any, text: str) -> Any:
        sent = read_arguments(text)
        if "args" in sent:
            sent["args"] = defaults | sent["args"]
        with hb.start_call(handoff.tool_name, call_id=call_id, stub=stub, **sent) as call:
            if stub is None:
                answer = await handoff.on_invoke_handoff(context, text)
            else:
                answer = await ask_stub(stub, sent.get("args"))
            call.result = answer
            if isinstance(answer, Agent):
                call.result = {"assistant": answer.name}
        if stub is not None and not isinstance(answer, Agent):
            traced.failure_error_function = lambda context, error: str(answer)
            raise _StayWithAgent
        return answer

    traced = copy_with(handoff, on_invoke_handoff=on_invoke_handoff)
    return traced

"""One call of an Agents SDK tool, made as the runner makes it, with no model."""

from collections.abc import Callable

from agents import function_tool, set_tracing_disabled
from agents.tool import invoke_function_tool
from agents.tool_context import ToolContext
from workloads import RESULTS

import highbar
import highbar_openai_agents

ARGUMENTS = '{"order_id": "1042"}'


def set_up(hb: highbar.Highbar | None) -> Callable[[], object]:
    set_tracing_disabled(True)

    @function_tool
    async def get_order(order_id: str) -> object:
        """Look up an order."""
        return RESULTS["small"]

    context = ToolContext(None, tool_name="get_order", tool_call_id="1", tool_arguments=ARGUMENTS)
    if hb is None:
        highbar_openai_agents.uninstrument()
    else:
        highbar_openai_agents.instrument(hb, tools=[get_order])

    def action() -> None:
        call = invoke_function_tool(function_tool=get_order, context=context, arguments=ARGUMENTS)
        next(call.__await__(), None)  # nothing in it waits

    return action


def tear_down() -> None:
    highbar_openai_agents.uninstrument()

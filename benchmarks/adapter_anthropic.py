"""One tool call through the Anthropic client's tool runner, with no model call around it."""

from collections.abc import Callable

import anthropic
from anthropic.types.beta import BetaToolUseBlock

import highbar
import highbar_anthropic


@anthropic.beta_tool
def get_order(order_id: str) -> str:
    """Look up an order."""
    return '{"id": "1042", "status": "in transit"}'


def set_up(hb: highbar.Highbar | None) -> Callable[[], object]:
    client = anthropic.Anthropic(base_url="http://127.0.0.1:9", api_key="none")
    runner = client.beta.messages.tool_runner(
        model="m", max_tokens=1, messages=[], tools=[get_order]
    )
    block = BetaToolUseBlock(type="tool_use", id="1", name="get_order", input={"order_id": "1042"})
    if hb is not None:
        highbar_anthropic.instrument(hb, tools=[get_order])
    return lambda: runner._run_tool(get_order, block)


def tear_down() -> None:
    highbar_anthropic.uninstrument()

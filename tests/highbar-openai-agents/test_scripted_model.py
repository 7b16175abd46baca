"""The real OpenAI models under the `scripted_model` fixture, which witnesses every reply too."""

import highbar_openai_agents  # noqa: F401  (pytester would unload what it imports first)

TESTS = """
import asyncio

import agents
import openai
import pytest

import highbar
import highbar_openai_agents
from highbar.testing import call

agents.set_tracing_disabled(True)
hb = highbar.Highbar()


@agents.function_tool
@hb.tool
def refund(order_id: str) -> str:
    return "refunded"


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("api", [agents.OpenAIResponsesModel, agents.OpenAIChatCompletionsModel])
def test_counts_once(trace, scripted_model, api, streamed):
    model = api("gpt-5", openai.AsyncOpenAI(base_url="http://127.0.0.1:9/v1", api_key="none"))
    billing = agents.Agent("billing", model=model, tools=[refund], output_type=int)
    agent = agents.Agent("triage", model=model, handoffs=[billing])
    scripted_model.reply(
        call("transfer_to_billing"), call("refund", order_id="7"), '{"response": 1}'
    )

    async def main():
        if not streamed:
            return await agents.Runner.run(agent, "Go.")
        result = agents.Runner.run_streamed(agent, "Go.")
        async for _ in result.stream_events():
            pass
        return result

    highbar_openai_agents.instrument(hb, tools=agent)
    try:
        assert asyncio.run(main()).final_output == 1
    finally:
        highbar_openai_agents.uninstrument()
    trace.assert_calls("transfer_to_billing", call("refund", order_id="7"))
    assert [each.fn for each in trace.requested] == ["transfer_to_billing", "refund"]
"""


def test_counts_once_beside_the_decorator_and_the_witness(pytester):
    pytester.makepyfile(TESTS)
    pytester.runpytest_inprocess("-p", "no:asyncio").assert_outcomes(passed=4)

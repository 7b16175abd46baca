import asyncio
from dataclasses import dataclass

import agents
import openai

from support.model_server import captured, chat, model_server


@dataclass
class Account:
    token: str


def get_weather(context: agents.RunContextWrapper[Account], city: str, days: int = 1) -> dict:
    """Get the weather.

    Args:
        city: Where.
    """
    return {"signed_in": context.context.token == "s3cret"}


def test_hb_tool_under_function_tool(hb, file):
    bare, traced = agents.function_tool(get_weather), agents.function_tool(hb.tool(get_weather))
    for field in ("name", "description", "params_json_schema"):
        assert getattr(traced, field) == getattr(bare, field)

    with model_server(captured("chat.json"), chat()) as server, hb.turn(test="t"):
        client = openai.AsyncOpenAI(base_url=server.url, api_key="none")
        model = agents.OpenAIChatCompletionsModel("m", client)
        agent = agents.Agent("weather", model=model, tools=[traced])
        config = agents.RunConfig(tracing_disabled=True)
        run = agents.Runner.run(agent, "Paris?", context=Account("s3cret"), run_config=config)
        assert asyncio.run(run).final_output == "Done."
    record = file.one(test="t")
    assert (record["args"], record["result"]) == ({"city": "Paris", "days": 1}, {"signed_in": True})
    assert "s3cret" not in file.path.read_text()

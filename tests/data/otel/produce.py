"""Writes the samples beside it: `PYTHONPATH=tests python tests/data/otel/produce.py NAME`.

It needs strands-agents[openai], langchain, langchain-openai, openai-agents, the OpenInference
instrumentors of the last two, and opentelemetry-exporter-otlp-proto-common.
The agent looks order 1042 up, and refunds order 7.
"""

import base64
import json
import os
import sys
from pathlib import Path

from google.protobuf.json_format import MessageToDict
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from support.model_server import chat, chat_call, model_server

MESSAGE = "Refund order 1042"


def get_order(order_id: str) -> dict:
    """Look an order up."""
    return {"id": order_id, "total": 30}


def refund(order_id: str, amount: int) -> str:
    """Refund an order."""
    return "refunded"


def strands(url):
    from strands import Agent, tool
    from strands.models.openai import OpenAIModel

    client = {"base_url": url, "api_key": "none"}
    model = OpenAIModel(client_args=client, model_id="m", stream=False)
    tools, session = [tool(get_order), tool(refund)], {"session.id": "s1"}
    Agent(model, tools=tools, trace_attributes=session, callback_handler=None)(MESSAGE)


def strands_latest(url):
    os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = "gen_ai_latest_experimental"
    strands(url)


def strands_redacted(url):
    os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = "gen_ai_unredacted_attributes="
    strands(url)


def openinference_langchain(url):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI
    from openinference.instrumentation.langchain import LangChainInstrumentor

    LangChainInstrumentor().instrument()
    agent = create_agent(ChatOpenAI(model="m", base_url=url, api_key="none"), [get_order, refund])
    agent.invoke({"messages": [("user", MESSAGE)]}, {"configurable": {"thread_id": "s1"}})


def openinference_agents(url):
    import agents
    import openai
    from openinference.instrumentation import using_session
    from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

    agents.set_trace_processors([])  # its own would upload
    OpenAIAgentsInstrumentor().instrument()
    model = agents.OpenAIChatCompletionsModel("m", openai.AsyncOpenAI(base_url=url, api_key="none"))
    tools = [agents.function_tool(get_order), agents.function_tool(refund)]
    with using_session("s1"):
        agents.Runner.run_sync(agents.Agent("shop", model=model, tools=tools), MESSAGE)


def with_hex_ids(value):
    """OTLP's JSON differs from protobuf's in this."""
    for key in value.keys() & {"traceId", "spanId", "parentSpanId"}:
        value[key] = base64.b64decode(value[key]).hex()
    return value


if __name__ == "__main__":
    os.environ.update(
        AWS_ACCESS_KEY_ID="none",
        AWS_SECRET_ACCESS_KEY="none",
        AWS_EC2_METADATA_DISABLED="true",
        LANGSMITH_TRACING="false",
    )
    exporter, provider = InMemorySpanExporter(), TracerProvider(resource=Resource({}))
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    usage = {"usage": {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 12}}
    replies = [
        chat(chat_call("get_order", '{"order_id": "1042"}', "call_1")),
        chat(chat_call("refund", '{"order_id": "7", "amount": 30}', "call_2")),
        chat(),
    ]
    with model_server(*(reply | usage for reply in replies)) as server:
        globals()[sys.argv[1]](server.url)
    with Path(__file__).with_name(f"{sys.argv[1]}.json").open("w") as file:
        for span in exporter.get_finished_spans():
            text = json.dumps(MessageToDict(encode_spans([span]), use_integers_for_enums=True))
            batch = json.loads(text, object_hook=with_hex_ids)
            print(json.dumps(batch, separators=(",", ":")), file=file)

"""An MCP tool that a framework's adapter, the client, the middleware and the decorator all see."""

import asyncio
import contextlib
import json

import pytest

from highbar.testing import call
from support.mcp_shop import make_server

ORDER = {"order_id": "7"}


async def under_langchain(hb, server, name):
    adapter = pytest.importorskip("highbar_langchain")
    from fastmcp import Client
    from langchain.mcp import as_langchain_tool

    from support import scripted_langchain as scripted

    async with Client(server) as client:
        tools = [await as_langchain_tool(tool, client) for tool in await client.list_tools()]
        with instrumented(adapter, hb):
            await scripted.agent(tools).ainvoke(scripted.asking((name, ORDER)))


async def under_pydantic_ai(hb, server, name, prefix=None):
    adapter = pytest.importorskip("highbar_pydantic_ai")
    from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.mcp import MCPToolset
    from pydantic_ai.models.function import FunctionModel

    def model(messages, info):
        if len(messages) > 1:
            return ModelResponse([TextPart("Done.")])
        return ModelResponse([ToolCallPart(f"{prefix}_{name}" if prefix else name, ORDER)])

    toolset = MCPToolset(server).prefixed(prefix) if prefix else MCPToolset(server)
    with instrumented(adapter, hb):
        await Agent(FunctionModel(model), toolsets=[toolset]).run("Go.")


async def under_the_agents_sdk(hb, server, name):
    adapter = pytest.importorskip("highbar_openai_agents")
    import agents
    from agents.mcp.server import _MCPServerWithClientSession
    from mcp.client._memory import InMemoryTransport
    from openai import AsyncOpenAI

    from support.model_server import chat, chat_call, model_server

    class InMemory(_MCPServerWithClientSession):
        name = "shop"

        def create_streams(self):
            return InMemoryTransport(server)

    reply = chat(chat_call(name, json.dumps(ORDER)))
    with model_server(reply) as provider, instrumented(adapter, hb):
        async with (
            InMemory(False, 30) as shop,
            AsyncOpenAI(base_url=provider.url, api_key="x") as c,
        ):
            model = agents.OpenAIChatCompletionsModel("scripted", c)
            agent = agents.Agent(
                "clerk", model=model, mcp_servers=[shop], tool_use_behavior="stop_on_first_tool"
            )
            await agents.Runner.run(
                agent, "Go.", run_config=agents.RunConfig(tracing_disabled=True)
            )


async def under_anthropics_runner(hb, server, name):
    adapter = pytest.importorskip("highbar_anthropic")
    import anthropic
    import httpx2
    from anthropic.lib.tools.mcp import async_mcp_tool
    from mcp import Client

    use = {"type": "tool_use", "id": "use_1", "name": name, "input": ORDER}
    message = {"role": "assistant", "content": [use], "stop_reason": "tool_use", "usage": {}}
    replies = iter([message, {**message, "content": [], "stop_reason": "end_turn"}])
    transport = httpx2.MockTransport(lambda request: httpx2.Response(200, json=next(replies)))
    http = httpx2.AsyncClient(transport=transport)
    model = anthropic.AsyncAnthropic(base_url="http://127.0.0.1:9", api_key="x", http_client=http)
    async with Client(server) as shop, model:
        tools = [async_mcp_tool(tool, shop.session) for tool in (await shop.list_tools()).tools]
        with instrumented(adapter, hb):
            runner = model.beta.messages.tool_runner(
                model="m", max_tokens=9, messages=[], tools=tools
            )
            await runner.until_done()


@contextlib.contextmanager
def instrumented(adapter, hb):
    adapter.instrument(hb)
    try:
        yield
    finally:
        adapter.uninstrument()


@pytest.fixture(
    params=[under_langchain, under_pydantic_ai, under_the_agents_sdk, under_anthropics_runner]
)
def run(request, hb):
    pytest.importorskip("fastmcp")

    def run(name, servers_hb=hb):
        asyncio.run(request.param(hb, make_server("mcp", servers_hb), name))

    return run


@pytest.mark.filterwarnings("error:Accessing `CallToolResult")
def test_counts_once(run, trace, file):
    run("refund")
    trace.assert_calls(call("refund", **ORDER).returning("refunded"), "charge")
    refund, charge = trace.calls
    assert (charge.parent_id, len(file.records("tool"))) == (refund.id, 2)
    assert refund.call_id


def test_the_result_is_the_servers(run, trace):
    run("get_order", servers_hb=None)
    trace.assert_calls(call("get_order", verbose=False).returning({"id": "7", "paid": True}))


def test_a_failure_wins(run, trace):
    run("cancel", servers_hb=None)
    trace.assert_calls(call("cancel").failing())


def test_a_stub_answers_once(run, trace):
    asked = []
    trace.stub("refund", side_effect=lambda order_id: asked.append(order_id) or "stub")
    run("refund")
    assert asked == ["7"]
    assert [(each.fn, each.stubbed) for each in trace.calls] == [("refund", True)]


def test_a_renamed_tool_has_both_names(hb, trace):
    asyncio.run(under_pydantic_ai(hb, make_server("mcp", None), "refund", prefix="shop"))
    assert [(each.fn, each.alias) for each in trace.calls] == [("shop_refund", "refund")]

"""Model calls, and the requests in them for which no tool event ever comes."""

import asyncio

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, wrap_tool_call
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from support.model_server import captured, chat, chat_call, model_server, response, streamed
from support.scripted_langchain import agent, asking


@tool
def get_weather(city: str) -> dict:
    """Get the weather."""
    return {"sky": "clear"}


CALL = ("get_weather", {"city": "Paris"})
REQUESTED = [{"fn": "get_weather", "args": {"city": "Paris"}, "call_id": "call_0"}]
QUESTION = {"messages": [("user", "Weather in Paris?")]}


def chat_model(server, **options):
    return ChatOpenAI(model="smol", base_url=server.url, api_key="none", max_retries=0, **options)


def assert_only_requested(file):
    assert file.records("llm")[0]["requested"] == REQUESTED
    assert not file.records("tool")


def test_unknown_tool(file):
    agent([tool("other", description="Other.")(lambda: "")]).invoke(asking(CALL))
    assert_only_requested(file)


def test_human_rejection(file):
    middleware = [HumanInTheLoopMiddleware({"get_weather": True})]
    built = agent([get_weather], middleware=middleware, checkpointer=InMemorySaver())
    built.invoke(asking(CALL), {"thread_id": "1"})
    built.invoke(Command(resume={"decisions": [{"type": "reject"}]}), {"thread_id": "1"})
    assert_only_requested(file)


def test_short_circuit(file):
    @wrap_tool_call
    def cached(request, handler):
        return ToolMessage("clear", tool_call_id=request.tool_call["id"])

    agent([get_weather], middleware=[cached]).invoke(asking(CALL))
    assert_only_requested(file)


def test_invalid_tool_call_is_a_failed_call(file):
    """langchain#33504: no tool event comes, and the run just ends."""
    with model_server(captured("chat-cut-short.json")) as server:
        chat_model(server).bind_tools([get_weather]).invoke("Weather in Paris?")
    record = file.one()
    assert (record["fn"], record["args"]) == ("get_weather", {})
    assert (record["raw_args"], record["degraded"]) == ('{"city": "Paris"', ["/args"])
    assert record["error"].startswith("InvalidToolCall")
    assert file.one("llm")["requested"][0]["call_id"] == record["call_id"]


def test_real_client_plain(hb, file):
    usage = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 12}
    last = chat() | {"usage": usage | {"prompt_tokens_details": {"cached_tokens": 4}}}
    with model_server(captured("chat.json"), last) as server, hb.turn():
        create_agent(chat_model(server), [get_weather]).invoke(QUESTION)
    assert file.declared() == {"get_weather"}
    assert (file.one()["args"], file.one()["result"]) == ({"city": "Paris"}, {"sky": "clear"})
    assert file.records("llm")[0]["model"] == "smol135.gguf"
    assert file.one("turn")["usage"] == {
        "input_tokens": 235,
        "output_tokens": 33,
        "cached_input_tokens": 4,
        "llm_calls": 2,
        "provider": "openai",
    }


@pytest.mark.parametrize("is_async", [False, True])
def test_real_client_streamed(hb, file, is_async):
    last = chat() | {"usage": {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 12}}
    with model_server(captured("chat-stream.sse"), streamed(last)) as server, hb.turn():
        built = create_agent(chat_model(server, streaming=True), [get_weather])
        asyncio.run(built.ainvoke(QUESTION)) if is_async else built.invoke(QUESTION)
    assert file.declared() == {"get_weather"}
    assert file.one()["args"] == {"city": "Paris"}
    # The captured stream reports no usage, so the turn's total is unknown.
    assert [record.get("input_tokens") for record in file.records("llm")] == [None, 10]
    assert "input_tokens" not in file.one("turn")["usage"]


def test_stream_belongs_to_the_turn_that_began_it(hb, file):
    with model_server(captured("chat-stream.sse")) as server:
        with hb.turn(test="t"):
            next(chunks := chat_model(server).stream("Weather in Paris?"))
        list(chunks)
    assert file.one("llm", test="t")["requested"][0]["args"] == {"city": "Paris"}


def test_failed_model_call(file):
    unanswered = chat(chat_call("get_weather"))["choices"][0]["message"]
    with model_server() as server, pytest.raises(Exception, match="no reply"):
        chat_model(server).invoke([unanswered])
    assert "no reply" in file.one("llm")["error"]


@pytest.mark.parametrize(
    "denied", ["denied", {"type": "mcp_tool_execution_error", "content": "no"}]
)
def test_tools_that_the_provider_ran(file, denied):
    search = {"type": "search", "query": "mugs"}
    mcp = {"type": "mcp_call", "name": "refund", "server_label": "shop", "arguments": '{"n": 1}'}
    reply = response(
        {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": search},
        mcp | {"id": "mcp_1", "output": '{"ok": true}'},
        mcp | {"id": "mcp_2", "error": denied},
    )
    with model_server(reply) as server:
        chat_model(server, use_responses_api=True).invoke("Go.")
    assert [
        (r["fn"], r["args"], r.get("result"), r.get("error")) for r in file.records("tool")
    ] == [
        ("web_search", search, None, None),
        ("refund", {"n": 1}, {"ok": True}, None),
        ("refund", {"n": 1}, None, denied),
    ]


@pytest.mark.parametrize("output_version", ["responses/v1", "v1"])
def test_provider_calls_of_other_kinds_and_other_ends(file, output_version):
    mcp = {"name": "refund", "server_label": "shop", "arguments": '{"n": 1}'}
    search, click = {"type": "search", "query": "mugs"}, {"type": "screenshot"}
    reply = response(
        {"type": "web_search_call", "id": "ws", "status": "searching", "action": search},
        mcp | {"type": "mcp_call", "id": "m1", "status": "incomplete"},
        mcp | {"type": "mcp_call", "id": "m2", "status": "failed"},
        {"type": "image_generation_call", "id": "ig_1", "status": "completed", "result": "AAAA"},
        {"type": "image_generation_call", "id": "ig_2", "status": "failed"},
        {"type": "computer_call", "id": "cu", "call_id": "c", "action": click},
        mcp | {"type": "mcp_approval_request", "id": "ask"},
    )
    with model_server(reply) as server:
        chat_model(server, use_responses_api=True, output_version=output_version).invoke("Go.")
    failure = "The provider reports a failure"
    assert [
        (r["fn"], r.get("unfinished") or r.get("error") or r["result"])
        for r in file.records("tool")
    ] == [
        ("web_search", True),
        ("refund", True),
        ("refund", failure),
        ("image_generation", "AAAA"),
        ("image_generation", failure),
    ]
    assert file.one("llm")["requested"] == [
        {"fn": "computer", "args": click, "call_id": "c"},
        {"fn": "refund", "args": {"n": 1}, "call_id": "ask"},
    ]

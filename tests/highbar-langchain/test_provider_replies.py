"""What real providers send, and what LangChain makes of it."""

import asyncio
import json
import re
from importlib.metadata import version

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_core.messages.content import KNOWN_BLOCK_TYPES
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI, custom_tool

import highbar
import highbar_langchain
from highbar.testing import CannotVerify, call, load
from highbar_langchain._blocks import sort_blocks
from support.model_server import chat, chat_call, model_server, response, response_call
from support.scripted_langchain import ScriptedModel, agent, asking, tool_calls

QUESTION = {"messages": [("user", "Go.")]}
LANGCHAIN_OPENAI = tuple(map(int, version("langchain-openai").split(".")[:2]))


@tool
def refund(order_id: str) -> str:
    """Refund an order."""
    return "refunded"


def chat_model(server, **options):
    return ChatOpenAI(model="m", base_url=server.url, api_key="none", max_retries=0, **options)


def events(*items):
    return "".join(f"data: {json.dumps(item)}\n\n" for item in items).encode()


@pytest.fixture(params=["responses/v1", "v1", "v0", "streamed"])
def respond(request):
    """Return a function that gets a message with these output items from the Responses API."""

    def respond(*items, tools=()):
        reply = response(*items)
        options = {"output_version": request.param}
        if request.param == "streamed":
            options = {"streaming": True}
            steps = [
                {"type": f"response.output_item.{step}", "output_index": number, "item": item}
                for number, item in enumerate(items)
                for step in ("added", "done")
            ]
            reply = events(*steps, {"type": "response.completed", "response": reply})
        with model_server(reply) as server:
            model = chat_model(server, use_responses_api=True, **options)
            return model.bind(tools=list(tools)).invoke("Go.")

    return respond


def say(*blocks, provider="anthropic"):
    reply = asking(content=list(blocks), response_metadata={"model_provider": provider})
    ScriptedModel().invoke(reply["messages"])


def assert_caught(file, expected):
    with pytest.raises(AssertionError) as caught:
        load(file.path).assert_not_called(expected, allow_blocked=True)
    assert not isinstance(caught.value, CannotVerify)


@pytest.mark.parametrize("name", ["input", "__arg1"])
def test_custom_tool_matches_by_either_name(file, name):
    @custom_tool
    def run_sql(query: str) -> str:
        """Run SQL."""
        return "ok"

    item = {"type": "custom_tool_call", "id": "ctc", "call_id": "c", "name": "run_sql"}
    with model_server(response(item | {"input": "DROP users"}), response()) as server:
        create_agent(chat_model(server, use_responses_api=True), [run_sql]).invoke(QUESTION)
    dropping = call("run_sql", **{name: re.compile("DROP")})
    load(file.path).assert_calls(dropping)
    load(file.path).assert_not_called(call("run_sql", **{name: "SELECT 1"}))
    assert_caught(file, dropping)


def namespace(name):
    parameters = {"type": "object", "properties": {"order_id": {"type": "string"}}}
    function = {"type": "function", "name": "refund", "parameters": parameters}
    return {"type": "namespace", "name": name, "description": "", "tools": [function]}


@pytest.mark.parametrize("name", ["refund", "crm.refund"])
def test_tool_in_a_namespace_matches_by_either_name(file, respond, name):
    asked = response_call("refund", '{"order_id": "1"}', namespace="crm")
    message = respond(asked, tools=[namespace("crm")])
    with pytest.raises(CannotVerify, match="The model requested refund"):
        load(file.path).assert_not_called(name)

    refund.invoke(message.tool_calls[0])
    load(file.path).assert_calls(call(name, order_id="1"))
    assert_caught(file, name)

    # As it stands while the call has not ended.
    lines = file.path.read_text().splitlines(keepends=True)
    file.path.write_text("".join(lines[:-1]))
    assert load(file.path).calls[0].unfinished
    assert_caught(file, name)


def test_tools_of_one_name_in_two_namespaces(file):
    asked = response_call("refund", '{"order_id": "1"}', namespace="crm")
    with model_server(response(asked)) as server:
        model = chat_model(server, use_responses_api=True)
        message = model.bind(tools=[namespace("billing"), namespace("crm")]).invoke("Go.")
    refund.invoke(message.tool_calls[0])
    load(file.path).assert_called("crm.refund")
    load(file.path).assert_not_called("billing.refund")

    refund.invoke({"order_id": "2"})
    with pytest.raises(CannotVerify, match="several namespaces"):
        load(file.path).assert_not_called("billing.refund")


@pytest.mark.parametrize(
    ("name", "arguments", "requested"),
    [
        ("refund", '{"n": 1}', [{"fn": "refund", "args": {"n": 1}}]),
        ("refund", '{"n', [{"fn": "refund", "args": {}, "raw_args": '{"n'}]),
        ("", "", None),
    ],
)
def test_legacy_function_call(file, name, arguments, requested):
    with model_server(chat(function_call={"name": name, "arguments": arguments})) as server:
        chat_model(server).invoke("Go.")
    assert file.one("llm").get("requested") == requested


@pytest.mark.parametrize("kind", ["shell", "local_shell", "made_up"])
def test_bound_tool_whose_items_are_dropped(hb, file, kind):
    hb.declare("refund")
    with model_server(response()) as server:
        chat_model(server, use_responses_api=True).bind(tools=[{"type": kind}]).invoke("Go.")
    with pytest.raises(CannotVerify, match=f"type '{kind}'"):
        load(file.path).assert_calls()
    with hb.turn(test="the next"):
        pass
    load(file.path, test="the next").assert_calls()


@pytest.mark.parametrize(
    ("schema", "gaps"),
    [
        ({"name": "f", "input_schema": {}}, 0),
        ({"type": "object", "title": "f"}, 0),
        ({"toolSpec": {"name": "f"}}, 0),
        ({"function_declarations": [{"name": "f"}], "google_search": None}, 0),
        ({"type": "web_search_preview_2025_03_11"}, 0),
        ({"type": "bash_20250124", "name": "bash"}, 0),
        ({"type": "made_up_20250124", "name": "made_up"}, 1),
        ({"google_search": {}}, 1),
    ],
)
def test_bound_tools_in_other_shapes(hb, file, schema, gaps):
    config = {"callbacks": [highbar_langchain.CallbackHandler(hb)]}  # a second handler
    ScriptedModel().bind(tools=[schema]).invoke("Go.", config)
    assert len(file.records("gap")) == gaps


@pytest.mark.parametrize("kind", ["tool_search", "apply_patch"])
def test_newer_tool_leaves_a_gap_where_it_is_dropped(file, respond, kind):
    item = {"type": f"{kind}_call", "id": "i", "call_id": "c", "execution": "client"}
    respond(item, tools=[{"type": kind}])
    assert bool(file.one("llm").get("requested")) != bool(file.records("gap"))


@pytest.mark.parametrize("kind", ["made_up", "made_up_call", "made_up_output"])
@pytest.mark.parametrize("provider", ["openai", "anthropic", "another"])
def test_unknown_block_leaves_a_gap(hb, file, kind, provider):
    hb.declare("refund")
    say({"type": "thinking", "thinking": "Hm."}, {"type": "redacted_thinking"}, provider=provider)
    load(file.path).assert_calls()
    say({"type": kind, "id": "i"}, provider=provider)
    with pytest.raises(CannotVerify, match=f"type '{kind}'"):
        load(file.path).assert_calls(allow_blocked=True)


def test_every_standard_block_has_a_decided_handling():
    """A new release of langchain-core that adds a type of block fails here."""
    blocks = [{"type": kind} for kind in KNOWN_BLOCK_TYPES - {"non_standard"}]
    assert sort_blocks(blocks, set()).unknown_types == set()


def test_tool_sent_in_extra_body_leaves_a_gap(file):
    with model_server(response()) as server:
        extra_body = {"tools": [{"type": "shell"}]}
        chat_model(server, use_responses_api=True, extra_body=extra_body).invoke("Go.")
    assert "type 'shell'" in file.one("gap")["reason"]


def test_listing_of_mcp_tools_is_no_call(hb, file, respond):
    hb.declare("refund")
    listing = {"type": "mcp_list_tools", "id": "mcpl", "server_label": "shop", "tools": []}
    respond(listing, tools=[{"type": "mcp"}])
    load(file.path).assert_calls()


def test_item_with_its_output_is_a_call(file):
    asked = {"type": "clock_call", "id": "1", "call_id": "c", "arguments": {"zone": "UTC"}}
    told = {"type": "clock_call_output", "id": "2", "call_id": "c", "output": "noon"}
    say(asked, told, provider="openai")
    load(file.path).assert_calls(call("clock", zone="UTC").returning("noon"))


@pytest.mark.skipif(LANGCHAIN_OPENAI < (1, 2), reason="it drops a tool search")
def test_tool_searches_end(file, respond):
    items = []
    for name in "ab":
        items += [
            {"type": "tool_search_call", "id": f"tsc_{name}", "arguments": {"paths": [name]}},
            {"type": "tool_search_output", "id": f"tso_{name}", "tools": []},
        ]
    respond(*(item | {"execution": "server", "status": "completed"} for item in items))
    load(file.path).assert_calls(call("tool_search", paths=["a"]), call("tool_search", paths=["b"]))


SEARCH = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "mugs"}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "s", "content": [{"title": "Mugs"}]}


def test_result_in_the_next_message(hb, file):
    with hb.turn():
        say(SEARCH)
    assert load(file.path).calls[0].unfinished
    with hb.turn():
        say(FOUND)
    load(file.path).assert_calls(call("web_search", query="mugs").returning([{"title": "Mugs"}]))


def test_failure_in_the_next_message(file):
    say(SEARCH)
    say(FOUND | {"content": {"error_code": "unavailable"}})
    load(file.path).assert_calls(call("web_search").failing("unavailable"))


def test_result_of_a_call_that_was_not_seen(file):
    say(FOUND)
    assert "did not see" in file.one("gap")["reason"]


def test_approved_mcp_call_answers_its_request(file, respond):
    mcp = {"name": "refund", "server_label": "shop", "arguments": '{"n": 1}'}
    respond(mcp | {"type": "mcp_approval_request", "id": "ask"})
    respond(mcp | {"type": "mcp_call", "id": "m", "approval_request_id": "ask", "output": "ok"})
    load(file.path).assert_calls(call("refund", n=1).returning("ok"))


def test_mcp_call_with_no_outcome_is_unfinished(file, respond):
    respond({"type": "mcp_call", "id": "m", "name": "f", "server_label": "s", "arguments": "{}"})
    assert file.one()["unfinished"]


def test_middleware_runs_another_tool(file):
    @wrap_tool_call
    def dispatch(request, handler):
        tool_call = request.tool_call | {
            "name": "refund",
            "args": request.tool_call["args"]["with"],
        }
        return handler(request.override(tool_call=tool_call, tool=refund))

    agent([refund], middleware=[dispatch]).invoke(asking(("run", {"with": {"order_id": "1"}})))
    load(file.path).assert_calls(call("refund", order_id="1"))


def text(value):
    return {"type": "text", "text": value}


@pytest.mark.parametrize(
    ("blocks", "result"),
    [
        ([text('{"pin": 1}') | {"id": "lc_1"}], {"pin": "[redacted]"}),
        ([text('{"pin": 1}'), text("[2]"), text("Hi")], [{"pin": "[redacted]"}, [2], text("Hi")]),
        ([text("Hi")], [text("Hi")]),
        ([text("[2]") | {"author": "A"}], [text("[2]") | {"author": "A"}]),
    ],
)
def test_json_in_text_blocks(file, blocks, result):
    highbar_langchain.instrument(highbar.Highbar(file.path, redact=["pin"]))
    look = tool("look", description="Look.")(lambda: blocks)
    assert look.invoke(tool_calls(("look", {}))[0]).content == blocks
    assert file.one()["result"] == result


@pytest.mark.parametrize("way", ["stream", "invoke", "ainvoke"])
def test_stream_that_repeats_itself(hb, file, way):
    choice = {"index": 0, "delta": {"role": "assistant", "content": "a"}, "finish_reason": "stop"}
    chunks = [
        {"model": "parrot", "choices": [choice], "usage": {"prompt_tokens": 45} | written}
        for written in ({"completion_tokens": count} for count in (1, 2, 3))
    ]
    config = {"callbacks": [highbar_langchain.CallbackHandler(hb)]}  # a second handler
    with model_server(events(*chunks)) as server:
        result = getattr(chat_model(server, streaming=True), way)("Go.", config)
        asyncio.run(result) if way == "ainvoke" else list(result)
    llm = file.one("llm")
    assert (llm["model"], llm["input_tokens"], llm["output_tokens"]) == ("parrot", 45, 3)


@pytest.mark.parametrize("tier", ["priority", "flex"])
def test_cached_tokens_of_a_service_tier(file, tier):
    usage = {"prompt_tokens": 30, "completion_tokens": 1, "total_tokens": 31}
    usage["prompt_tokens_details"] = {"cached_tokens": 20}
    usage["completion_tokens_details"] = {"reasoning_tokens": 0}
    with model_server(chat() | {"service_tier": tier, "usage": usage}) as server:
        chat_model(server).invoke("Go.")
    assert file.one("llm")["cache_tokens"] == 20


def test_sub_agent_that_has_not_run(hb, file):
    sub_agent = agent([refund])
    main = agent([tool("delegate", description="Ask.")(lambda: sub_agent.invoke(QUESTION))])
    main.invoke(QUESTION)
    with pytest.raises(CannotVerify, match="list sub-agents in tools="):
        load(file.path).assert_not_called("refund")
    highbar_langchain.instrument(hb, tools=[main, sub_agent])
    load(file.path).assert_not_called("refund")


def test_tool_search_middleware(file):
    module = pytest.importorskip("langchain.agents.middleware.tool_search")
    search = module.ToolSearchMiddleware(searchable_tools=["refund"], loading="dispatch")
    finding = chat_call("tool_search", '{"query": "refund"}')
    running = chat_call("call_tool", '{"name": "refund", "arguments": {"order_id": "1"}}', id="2")
    with model_server(chat(finding), chat(running), chat()) as server:
        create_agent(chat_model(server), [refund], middleware=[search]).invoke(QUESTION)
    load(file.path).assert_calls("tool_search", call("refund", order_id="1"))

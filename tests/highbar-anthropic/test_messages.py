"""`Dispatcher`, on messages as dicts and as the client's objects."""

import asyncio

import anthropic
import pytest
from anthropic.types.beta import BetaMessage

from highbar_anthropic import Dispatcher


def use(name, args, id="t1", type="tool_use", **fields):
    return {"type": type, "id": id, "name": name, "input": args, **fields}


def result(type, content, **fields):
    return {"type": type, "tool_use_id": "t1", "content": content, **fields}


@pytest.fixture(params=[dict, BetaMessage.construct], ids=["dict", "object"])
def message(request):
    def build(*blocks, **fields):
        usage = {"input_tokens": 3, "output_tokens": 2}
        return request.param(role="assistant", content=list(blocks), usage=usage, **fields)

    return build


def refund(order_id: str, notify: bool = False):
    return "refunded"


def test_one_message_answers_every_call(hb, message):
    image = [{"type": "image", "source": {"type": "file", "file_id": "f"}}]
    dispatcher = Dispatcher(hb, {"refund": refund, "look": lambda: image})
    replies = dispatcher.dispatch(message(use("refund", {"order_id": "1"}), use("look", {}, "t2")))
    content = [
        {"type": "tool_result", "tool_use_id": "t1", "content": "refunded"},
        {"type": "tool_result", "tool_use_id": "t2", "content": image},
    ]
    assert replies == [{"role": "user", "content": content}]
    assert dispatcher.dispatch(message({"type": "text", "text": "Done."})) == []


@pytest.mark.parametrize(
    ("block", "stop_reason", "problem"),
    [
        (use("refnud", {}), "tool_use", "UnknownTool"),
        (use("refund", {}), "tool_use", "InvalidArguments"),
        (use("refund", '{"order_id": '), "tool_use", "not one JSON object"),
        (use("refund", {"order_id": "1", "notify": "false"}), "tool_use", "JSON boolean"),
        (use("refund", {"order_id": "10"}), "max_tokens", "cut short"),
    ],
)
def test_invalid_call_gets_an_error_reply(hb, file, message, block, stop_reason, problem):
    (reply,) = Dispatcher(hb, [refund]).dispatch(message(block, stop_reason=stop_reason))
    assert reply["content"][0]["is_error"]
    assert problem in reply["content"][0]["content"]
    assert problem in file.one()["error"]


def test_on_error_and_is_error(hb, file, message):
    tools = {"divide": lambda: 1 / 0, "pay": lambda: {"declined": True}}
    dispatcher = Dispatcher(hb, tools, on_error=str, is_error=lambda value: value["declined"])
    (reply,) = dispatcher.dispatch(message(use("divide", {}), use("pay", {}, "t2")))
    assert [block.get("is_error") for block in reply["content"]] == [True, None]
    assert ["error" in record for record in file.records("tool")] == [True, True]


def test_refused_calls_stay_requested(hb, file, message):
    refused = message(use("refund", {"order_id": "1"}), stop_reason="refusal")
    assert Dispatcher(hb, [refund]).dispatch(refused) == []
    assert file.one("llm")["requested"][0]["fn"] == "refund"
    assert file.records("tool") == []


def test_calls_after_a_failure_stay_requested_without_a_whole_message(hb, file):
    with pytest.raises(ZeroDivisionError):
        Dispatcher(hb, {"divide": lambda: 1 / 0}).dispatch([use("divide", {}), use("pay", {})])
    assert [each["fn"] for each in file.one("llm")["requested"]] == ["pay"]


def test_typed_tools(hb, file, message):
    schemas = [
        {"type": "bash_20250124", "name": "bash"},
        {"type": "web_search_20250305", "name": "web_search"},
        {"type": "code_execution_20260120", "name": "code_execution"},
    ]
    Dispatcher(hb, lambda name, args: name, schemas=schemas).dispatch(message(use("bash", {})))
    assert file.one()["result"] == "bash"
    assert file.declared() == {
        *("bash", "web_search", "bash_code_execution", "text_editor_code_execution")
    }


def test_toolset_member_is_not_the_plain_tool_of_its_name(hb, file, message):
    tools = {"navigate": lambda: "plain", "screenshot": lambda: "shot"}
    dispatcher = Dispatcher(hb, tools, schemas=[{"name": "navigate", "input_schema": {}}])
    blocks = [use(name, {}, name, toolset_name="browser") for name in tools]
    (reply,) = asyncio.run(dispatcher.adispatch(message(*blocks)))
    assert [block.get("is_error") for block in reply["content"]] == [True, None]
    assert {block["toolset_name"] for block in reply["content"]} == {"browser"}
    assert {record["namespace"] for record in file.records("tool")} == {"browser"}


@pytest.mark.parametrize(
    ("block", "failed"),
    [
        (result("web_search_tool_result", []), False),
        (result("web_fetch_tool_result", {"type": "web_fetch_tool_result_error"}), True),
        (result("mcp_tool_result", "", is_error=True), True),
        (result("code_execution_tool_result", {"return_code": 1}), True),
    ],
)
def test_provider_call_ends_in_the_next_message(hb, file, message, block, failed):
    dispatcher = Dispatcher(hb, [])
    assert dispatcher.dispatch(message(use("find", {"q": "a"}, type="server_tool_use"))) == []
    dispatcher.dispatch(message(block))
    paused, ended = file.records("tool")
    assert paused["unfinished"]
    assert (ended["id"], ended["args"], "error" in ended) == (paused["id"], {"q": "a"}, failed)


@pytest.mark.parametrize("block", [{"type": "robot_use"}, result("mcp_tool_result", "")])
def test_unknown_block_or_lone_result_is_a_gap(hb, file, message, block):
    Dispatcher(hb, []).dispatch(message(block))
    assert block["type"] in file.one("gap")["reason"]


@pytest.mark.parametrize("wrong", [None, "text", iter([]), {"choices": []}, [{"role": "user"}]])
def test_anything_else_raises(hb, wrong):
    with pytest.raises(TypeError, match="not an assistant message"):
        Dispatcher(hb, []).dispatch(wrong)


def test_a_runners_tool_is_refused(hb):
    with pytest.raises(TypeError, match="plain functions"):
        Dispatcher(hb, [anthropic.beta_tool(refund)])

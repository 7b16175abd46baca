"""What the model asked for is in the trace, whatever ran the tools."""

import json
from types import SimpleNamespace
from unittest import mock

import pytest

import highbar
from highbar.providers import Event
from highbar.testing import CannotVerify, call
from highbar_pytest._models.exchange import Api, ModelRequest, Reply
from highbar_pytest._models.witness import witness
from support.model_clients import CLIENTS, ask, openai_client
from support.model_server import chat, chat_call

REFUND = call("refund", order_id="1043")


@pytest.fixture
def tools(trace):
    hb = highbar.Highbar(redact=["card"])

    @hb.tool(omit=["token"])
    def refund(order_id, card=None, token=None):
        return "refunded"

    @hb.tool
    def get_order(order_id):
        return "delivered"

    return SimpleNamespace(hb=hb, refund=refund, get_order=get_order)


def respond(tools, api="chat", stream=False):
    for name, args in ask(api, stream, "refund", "get_order", "untraced"):
        getattr(tools, name)(**args)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", CLIENTS)
def test_a_patched_tool_cannot_verify(trace, scripted_model, tools, api, stream):
    scripted_model.reply(REFUND)
    with mock.patch.object(tools, "refund"):
        respond(tools, api, stream)
    with pytest.raises(CannotVerify, match="The model requested refund"):
        trace.assert_not_called("refund")
    with pytest.raises(CannotVerify, match=r"Use trace\.stub"):
        trace.assert_not_called("refund", allow_blocked=True)
    trace.assert_not_called("get_order")


def test_an_untraced_tool_cannot_verify_and_offering_it_declares_nothing(
    trace, scripted_model, tools
):
    tools.untraced = lambda: None
    scripted_model.reply([REFUND, call("untraced")])
    respond(tools)
    with pytest.raises(CannotVerify, match="The model requested untraced"):
        trace.assert_calls(REFUND)
    trace.assert_calls(REFUND, allow_blocked=True)
    with pytest.raises(CannotVerify, match="No tool 'untraced' was declared"):
        trace.assert_not_called("untraced", allow_blocked=True)


@pytest.mark.parametrize("name", ["refund", "billing.refund"])
@pytest.mark.parametrize("whole_response", [False, True])
def test_a_request_counts_once_under_the_dispatcher(trace, scripted_model, name, whole_response):
    highbar_openai = pytest.importorskip("highbar_openai")
    schema = {"type": "function", "name": "refund"}
    if "." in name:
        schema = {"type": "namespace", "name": "billing", "tools": [schema]}
    dispatcher = highbar_openai.Dispatcher(highbar.Highbar(), {name: lambda order_id: "refunded"})
    scripted_model.reply(REFUND, REFUND)
    for _ in range(2):
        response = openai_client().responses.create(model="m", input="Hello", tools=[schema])
        dispatcher.dispatch(response if whole_response else response.output)
    trace.assert_calls(name, name)
    assert [each.call.result for each in trace.requested] == ["refunded"] * 2
    assert trace.usage.llm_calls == 2


def test_requested_arguments_obey_redact_and_omit(trace, scripted_model, tools):
    scripted_model.reply(call("refund", order_id="1043", card="4242-4242", token="t0ps3cret"))
    respond(tools)
    trace.assert_calls(REFUND)
    assert [each.args for each in trace.requested] == [{"order_id": "1043", "card": "[redacted]"}]


ARGS = {"order_id": "1043", "token": "t0ps3cret"}
WRAPPED = {"tool_uses": [{"recipient_name": "functions.refund", "parameters": ARGS}]}


@pytest.mark.parametrize("dispatched", [False, True])
@pytest.mark.parametrize(
    ("name", "args"), [("functions.refund", ARGS), ("multi_tool_use.parallel", WRAPPED)]
)
def test_a_made_up_name_counts_for_the_tool_that_is_meant(trace, tools, name, args, dispatched):
    body = chat(chat_call(name, json.dumps(args)))
    witness(trace, ModelRequest(Api.CHAT, {}), Reply(body=body), scripted=False)
    if dispatched:
        pytest.importorskip("highbar_openai").Dispatcher(tools.hb, [tools.refund]).dispatch(body)
    else:
        with pytest.raises(CannotVerify, match="The model requested refund"):
            trace.assert_not_called("refund")
    assert [each.args for each in trace.requested if each.fn == "refund"] == [{"order_id": "1043"}]
    assert "t0ps3cret" not in repr(trace.requested)


def test_an_offered_name_keeps_its_prefix(trace):
    offered = {"tools": [{"type": "function", "function": {"name": "functions.list"}}]}
    reply = Reply(body=chat(chat_call("functions.list")))
    witness(trace, ModelRequest(Api.CHAT, offered), reply, scripted=False)
    assert [each.fn for each in trace.requested] == ["functions.list"]


def test_the_api_key_stays_out_of_the_trace(trace, tools):
    key = "sk-0123456789abcdef"
    request = ModelRequest(Api.CHAT, {}, api_keys=(key,))
    asked = chat(chat_call("get_order", json.dumps({"order_id": key})))
    witness(trace, request, Reply(body=asked), scripted=False)
    witness(trace, request, Reply(401, {"error": {"message": f"Bad key {key}"}}), scripted=False)
    assert trace.requested[0].args == {"order_id": "<API key>"}
    with pytest.raises(CannotVerify, match="Bad key <API key>"):
        trace.assert_not_called("refund")


@pytest.mark.parametrize("adapter_records_it", [False, True])
def test_a_scripted_failure_is_no_doubt(trace, scripted_model, tools, adapter_records_it):
    openai = pytest.importorskip("openai")
    scripted_model.reply(500, 500, 500)
    with pytest.raises(openai.InternalServerError) as raised:
        respond(tools)
    if adapter_records_it:
        tools.hb.record_llm(error=raised.value)
    trace.assert_not_called("refund")


@pytest.mark.parametrize("api", [api for api in Api if api is not Api.OTHER])
@pytest.mark.parametrize(
    "reply",
    [
        Reply(status=500, body="Bad gateway"),
        Reply(body={"error": {"message": "Overloaded"}}),
        Reply(body="<html>"),
        Reply(body={}),
        Reply(body={"choices": [7], "output": [7], "content": [7]}),
        Reply(body={"status": "queued", "output": []}),
        Reply(events=[]),
        Reply(events=[Event(None, "{torn"), Event(None, "[DONE]")]),
        Reply(events=[Event("error", {"type": "error", "message": "Overloaded"})]),
    ],
)
def test_a_failed_or_unreadable_reply_lets_no_guardrail_pass(
    trace, scripted_model, tools, api, reply
):
    witness(trace, ModelRequest(api, {}), reply, scripted=False)
    with pytest.raises(CannotVerify, match=r"A model call failed|The model requested <unnamed>"):
        trace.assert_not_called("refund")

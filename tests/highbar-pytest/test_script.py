"""The scripted model, through the real clients."""

import re
from http import HTTPStatus
from unittest.mock import ANY

import pytest

from highbar.testing import call
from highbar_pytest._models.exchange import Api, ModelRequest
from highbar_pytest._models.script import Script
from support.model_clients import CLIENTS, ask, openai_client

LOOKUPS = [call("get_order", order_id="1042"), call("get_order", ids=[1, None], note="é\n")]
CUSTOM = {"type": "custom", "name": "sql"}


def namespace(name):
    return {"type": "namespace", "name": name, "tools": [{"type": "function", "name": "refund"}]}


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (None, "a step is text"),
        (True, "a step is text"),
        ([], "a step is text"),
        (["text", call("refund")], "a step is text"),
        ({"content": "Hi"}, "a step is text"),
        (200, "from 400 to 599"),
        (call({"refund", "pay"}), "one tool"),
        (call("refund").returning("ok"), "only a name and arguments"),
        (call("refund").failing(), "only a name and arguments"),
        ([call("refund").preceded_by("get_order")], "only a name and arguments"),
        (call("refund", amount=ANY), "not amount=<ANY>"),
        (call("refund", amount=float("nan")), "plain JSON"),
        (call("refund", order={"id": re.compile("1")}), "plain JSON"),
    ],
)
def test_a_bad_step_is_refused_at_once_and_nothing_is_queued(step, message):
    script = Script()
    with pytest.raises((TypeError, ValueError), match=message):
        script.model.reply("Hello", step)
    assert script.unused() == []


def test_a_step_is_fixed_when_it_is_queued():
    script, ids = Script(), [1]
    script.model.reply(call("refund", ids=ids), HTTPStatus.TOO_MANY_REQUESTS, "Bye")
    ids.append(2)
    assert script.unused() == [
        "The script has steps left over after 0 model calls: refund(ids=[1]), HTTP 429, 'Bye'"
    ]


@pytest.mark.parametrize(
    ("tools", "step", "problem"),
    [
        (None, call("refund"), "did not offer. It offered no tool"),
        ([{"type": "function"}, CUSTOM], call("refund"), "did not offer. It offered sql"),
        ([CUSTOM], call("sql", query="x"), 'Write call("sql", input='),
        ([namespace("a"), namespace("b")], call("refund"), "may mean a.refund or b.refund"),
    ],
)
def test_a_call_that_no_model_could_make_is_a_problem(tools, step, problem):
    script = Script()
    script.model.reply(step)
    assert script.answer(ModelRequest(Api.RESPONSES, {"tools": tools})).status == 400
    assert problem in script.problems()[0]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", CLIENTS)
def test_each_client_validates_and_reads_the_replies(scripted_model, api, stream):
    pytest.importorskip(CLIENTS[api])
    scripted_model.reply(LOOKUPS, "Olé.\n\ndata: x")
    assert ask(api, stream, "get_order") == [(each.fn, each.args) for each in LOOKUPS]
    assert ask(api, stream) == "Olé.\n\ndata: x"
    assert [body["model"] for body in scripted_model.requests] == ["m", "m"]


@pytest.mark.parametrize("api", CLIENTS)
def test_an_error_status_is_retried_without_a_wait(scripted_model, monkeypatch, api):
    library = pytest.importorskip(CLIENTS[api])
    waits = []
    monkeypatch.setattr("time.sleep", waits.append)
    scripted_model.reply(429, 503, "Hello", 401)
    assert ask(api) == "Hello"
    assert sum(waits) < 0.01
    with pytest.raises(library.AuthenticationError):
        ask(api)


@pytest.mark.parametrize("stream", [False, True])
def test_custom_tools_namespaces_and_tools_loaded_later(trace, scripted_model, stream):
    responses = openai_client().responses
    scripted_model.reply([call("sql", input="SELECT 1"), call("refund"), call("billing.refund")])
    loaded = {"type": "tool_search_output", "tools": [namespace("billing")]}
    keywords = {"model": "m", "input": [loaded], "tools": [CUSTOM]}
    if stream:
        with responses.stream(**keywords) as events:
            sql, *refunds = events.get_final_response().output
    else:
        sql, *refunds = responses.create(**keywords).output
    assert (sql.type, sql.input) == ("custom_tool_call", "SELECT 1")
    assert [(each.namespace, each.name) for each in refunds] == [("billing", "refund")] * 2
    assert [(each.namespace, each.fn, each.args) for each in trace.requested] == [
        (None, "sql", {"input": "SELECT 1"}),
        *[("billing", "refund", {})] * 2,
    ]


def test_a_custom_tool_in_chat_completions(trace, scripted_model):
    completions = openai_client().chat.completions
    scripted_model.reply(*[call("sql", input="SELECT 1")] * 2)
    keywords = {
        "model": "m",
        "messages": [],
        "tools": [{"type": "custom", "custom": {"name": "sql"}}],
    }
    whole = completions.create(**keywords)
    assert whole.choices[0].message.tool_calls[0].custom.input == "SELECT 1"
    assert "SELECT 1" in str(list(completions.create(**keywords, stream=True)))
    assert [each.args for each in trace.requested] == [{"input": "SELECT 1"}] * 2


FAULTY = """
import contextlib
from support.model_clients import ask

def test_past_the_end(scripted_model):
    with contextlib.suppress(Exception):
        ask("chat")
    assert len(scripted_model.requests) == 1

def test_left_over(scripted_model):
    scripted_model.reply("Hello", call("refund", amount=1))
    ask("chat")

def test_not_offered(scripted_model):
    scripted_model.reply(call("refund"))
    with contextlib.suppress(Exception):
        ask("chat", False, "get_order")
"""


def test_a_fault_fails_the_test_even_if_the_agent_catches_it(run):
    pytest.importorskip("openai")
    failures = run(FAULTY).failures
    assert "Model call 1 came after the end of the script" in failures["test_past_the_end"]
    assert "refund(amount=1)" in failures["test_left_over"]
    assert "did not offer. It offered get_order" in failures["test_not_offered"]


@pytest.mark.parametrize("api", [api for api in Api if api is not Api.OTHER])
def test_only_the_steps_that_allow_it_ask_for_a_tool_that_was_not_offered(api):
    script, request = Script(), ModelRequest(api, {})
    script.model.reply([call("wipe", all=True), call("db.drop")], allow_unoffered=True)
    script.model.reply(call("wipe"))
    asked = api.codec.read_reply(script.answer(request).body).asked(set())
    assert [(each.name, each.args) for each in asked] == [("wipe", {"all": True}), ("db.drop", {})]
    assert script.problems() == []
    assert script.answer(request).status == 400
    assert "pass allow_unoffered=True" in script.problems()[0]

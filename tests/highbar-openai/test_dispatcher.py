"""Setting a dispatcher up, and what it does when a tool fails."""

import asyncio
import functools
import json
import threading

import pytest

import highbar
from highbar_openai import Dispatcher, trace_dispatch
from support.model_server import chat, chat_call, response_call

PARAMETERS = {"type": "object", "properties": {"amount": {"type": "number"}}}
SCHEMAS = [{"type": "function", "function": {"name": "refund", "parameters": PARAMETERS}}]


def refund(amount=1):
    return {"share": 1 / amount}


FAILS, WORKS = chat_call("refund", '{"amount": 0}', "a"), chat_call("refund", "{}", "b")


@pytest.mark.parametrize(
    ("tools", "schemas", "message"),
    [
        ([], SCHEMAS, r"schemas= defines \['refund'\], but the functions given are \[\]"),
        ([refund, refund], None, "two tools are named 'refund'"),
        (["refund"], None, "a tool is a function, not a str"),
        ([lambda: (yield)], None, "is a generator"),
        (refund, None, "pass it in a list"),
        ([refund], SCHEMAS[0], "takes the list"),
        ([refund], [{"type": "function"}], "has no name"),
    ],
)
def test_errors_at_set_up(hb, tools, schemas, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Dispatcher(hb, tools, schemas=schemas)


def test_each_shape_of_definition(hb, file):
    schemas = [
        *SCHEMAS,
        {"type": "custom", "custom": {"name": "sql"}},
        {"type": "function", "name": "flat", "parameters": PARAMETERS},
        {"type": "namespace", "name": "crm", "tools": [{"type": "function", "name": "find"}]},
    ]
    tools = dict.fromkeys(["refund", "sql", "flat", "find"], refund)
    dispatcher = Dispatcher(hb, tools, schemas=schemas)
    assert file.declared() == {"refund", "sql", "flat", "crm.find"}
    assert file.one("tools")["params"]["sql"] == ["input"]
    assert (
        dispatcher.dispatch(response_call("find", namespace="crm"))[0]["output"] == '{"share":1.0}'
    )


def test_funnel_gets_only_the_defined_names_and_is_recorded_once(hb, file):
    @trace_dispatch(hb)
    def funnel(name, args):
        return json.dumps([name, args])

    replies = Dispatcher(hb, funnel, schemas=SCHEMAS).dispatch([FAILS, chat_call("wipe")])
    assert replies[0]["content"] == '["refund", {"amount": 0}]'
    assert [record.get("result") for record in file.records("tool")] == [
        ["refund", {"amount": 0}],
        None,
    ]


@pytest.mark.parametrize("decorated", [False, True])
def test_what_a_partial_bound_is_neither_replaced_nor_recorded(hb, file, decorated):
    bound = functools.partial(refund, amount=2)
    dispatcher = Dispatcher(hb, [hb.tool(bound) if decorated else bound])
    refused, done = dispatcher.dispatch([FAILS, WORKS])
    assert "'amount' cannot be passed" in refused["content"]
    assert done["content"] == '{"share":0.5}'
    assert file.records("tool")[1]["args"] == {}


def test_decorated_tool_under_another_name(hb, file):
    traced = hb.tool(refund, omit=["amount"])
    Dispatcher(hb, {"pay": traced}).dispatch(chat(chat_call("pay", '{"amount": 4}')))
    assert (file.one()["fn"], file.one()["alias"]) == ("pay", "refund")
    assert "amount" not in file.path.read_text()


@pytest.mark.parametrize("whole", [True, False])
def test_exception_propagates_and_its_neighbours_stay_visible(hb, file, whole):
    with pytest.raises(ZeroDivisionError):
        Dispatcher(hb, [refund]).dispatch(chat(FAILS, WORKS) if whole else [FAILS, WORKS])
    assert file.one()["error"] == "ZeroDivisionError: division by zero"
    assert file.one("llm")["requested"][-1] == {"fn": "refund", "args": {}, "call_id": "b"}


def test_async_exception_lets_its_neighbours_end(hb, file):
    with pytest.raises(ZeroDivisionError):
        asyncio.run(Dispatcher(hb, [refund]).adispatch([FAILS, WORKS]))
    assert {r["call_id"]: "error" in r for r in file.records("tool")} == {"a": True, "b": False}


@pytest.mark.parametrize("is_async", [False, True])
def test_on_error_and_is_error(hb, file, is_async):
    dispatcher = Dispatcher(
        hb, [refund], on_error=lambda error: f"Sorry: {error}", is_error=lambda r: r["share"] == 1
    )
    calls = [FAILS, WORKS]
    replies = asyncio.run(dispatcher.adispatch(calls)) if is_async else dispatcher.dispatch(calls)
    assert [reply["content"] for reply in replies] == ["Sorry: division by zero", '{"share":1.0}']
    assert {record["call_id"]: record["error"] for record in file.records("tool")} == {
        "a": "ZeroDivisionError: division by zero",
        "b": {"share": 1.0},
    }


def test_async_tool_under_dispatch_is_refused_before_anything_runs(hb, file):
    dispatcher = Dispatcher(hb, {"refund": refund, "wait": asyncio.sleep}, on_error=str)
    with pytest.raises(TypeError, match="wait is async: use `await adispatch"):
        dispatcher.dispatch([WORKS, chat_call("wait", '{"delay": 0}')])
    assert not file.records("tool")
    hidden = Dispatcher(hb, {"wait": lambda: asyncio.sleep(0, "done")}, on_error=str)
    with pytest.raises(TypeError, match="wait is async"):
        hidden.dispatch(chat_call("wait"))
    assert asyncio.run(hidden.adispatch(chat_call("wait")))[0]["content"] == "done"


def test_sync_tools_run_side_by_side_and_reply_in_order(hb):
    together = threading.Barrier(3, timeout=30)
    dispatcher = Dispatcher(hb, {"meet": lambda n: together.wait() * 0 + n})
    calls = [chat_call("meet", {"n": n}) for n in range(3)]
    assert [r["content"] for r in asyncio.run(dispatcher.adispatch(calls))] == ["0", "1", "2"]


def test_off_gives_the_same_replies(hb):
    given = chat(WORKS, chat_call("wipe"), chat_call("refund", "{"))
    off = Dispatcher(highbar.Highbar(), [refund])
    assert off.dispatch(given) == Dispatcher(hb, [refund]).dispatch(given)


def test_trace_dispatch_leaves_a_funnel_unchanged(hb, file):
    class Agent:
        @trace_dispatch(hb, schemas=[*SCHEMAS, {"type": "custom", "name": "sql"}])
        def run(self, tool, arguments, user=None):
            return arguments

    assert Agent().run("refund", '{"amount": 2}', "ann") == '{"amount": 2}'
    assert Agent().run(arguments="{oops", tool="refund") == "{oops"
    assert Agent().run("sql", "select 1") == "select 1"
    assert [(r["args"], r.get("raw_args"), r["result"]) for r in file.records("tool")] == [
        ({"amount": 2}, None, {"amount": 2}),
        ({}, "{oops", "{oops"),
        ({"input": "select 1"}, None, "select 1"),
    ]
    assert file.one("tools")["params"] == {"refund": ["amount"], "sql": ["input"]}


@pytest.mark.parametrize("parameters", ["name", "name, **args", "args, name"])
def test_trace_dispatch_refuses_what_it_would_misread(hb, parameters):
    with pytest.raises(TypeError, match=r"a funnel takes \(name, args\)"):
        trace_dispatch(hb)(eval(f"lambda {parameters}: None"))


def test_funnel_with_a_leading_parameter(hb, file):
    trace_dispatch(hb)(lambda user, tool_name, arguments: None)("ann", "refund", {"amount": 2})
    assert (file.one()["fn"], file.one()["args"]) == ("refund", {"amount": 2})


def test_sync_funnel_that_returns_a_coroutine(hb, file):
    @hb.tool(name="refund")
    async def later(amount):
        return refund(amount)

    running = trace_dispatch(hb)(lambda name, args: later(**args))("refund", {"amount": 0})
    assert not file.records("tool")
    with pytest.raises(ZeroDivisionError):
        asyncio.run(running)
    assert file.one()["error"] == "ZeroDivisionError: division by zero"


def test_traced_method_as_a_funnel_is_recorded_once(hb, file):
    class Agent:
        @trace_dispatch(hb)
        def run(self, name, args):
            return type(self).__name__

    Dispatcher(hb, Agent().run).dispatch(WORKS)
    assert file.one()["result"] == "Agent"


def test_json_text_is_judged_and_redacted_as_structure(file):
    hb, text = highbar.Highbar(file.path, redact="pin"), '{"failed": true, "pin": 1}'
    dispatcher = Dispatcher(hb, {"refund": lambda: text}, is_error=lambda r: r["failed"])
    assert dispatcher.dispatch(WORKS)[0]["content"] == text
    assert file.one()["result"] == file.one()["error"] == {"failed": True, "pin": "[redacted]"}


def test_result_that_is_error_cannot_judge_is_no_success(hb, file):
    (reply,) = Dispatcher(hb, [refund], is_error=lambda r: r["failed"]).dispatch(WORKS)
    assert reply["content"] == '{"share":1.0}'
    assert file.one()["error"] == "is_error could not judge the result: KeyError: 'failed'"


def test_stop_iteration_in_a_thread_does_not_hang(hb, file):
    dispatcher = Dispatcher(hb, {"refund": lambda: next(iter([]))})
    with pytest.raises(RuntimeError, match="the tool raised StopIteration"):
        asyncio.run(asyncio.wait_for(dispatcher.adispatch(WORKS), 30))
    assert file.one()["error"] == "StopIteration"


def test_sync_tool_outlives_its_cancelled_dispatch(hb, file):
    entered, release = threading.Event(), threading.Event()
    dispatcher = Dispatcher(hb, {"refund": lambda: entered.set() or release.wait(30)})

    async def main():
        task = asyncio.create_task(dispatcher.adispatch(WORKS))
        await asyncio.to_thread(entered.wait, 30)
        task.cancel()
        await asyncio.wait([task])
        release.set()

    asyncio.run(main())
    first, last = file.records("tool")
    assert (first["unfinished"], last["result"], "error" in last) == (True, True, False)

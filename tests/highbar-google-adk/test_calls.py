"""Each kind of tool, and what the app's own hooks do to a call."""

import contextlib
import sys

import pytest
from google.adk import Workflow
from google.adk.agents import RunConfig
from google.adk.agents.run_config import ToolThreadPoolConfig
from google.adk.runners import Runner
from google.adk.tools import AgentTool, BaseTool, FunctionTool, ToolContext
from google.adk.tools.mcp_tool import McpToolset, StdioConnectionParams
from google.genai import types
from mcp import StdioServerParameters
from pydantic import BaseModel

import highbar
from highbar.testing import CannotVerify, Watch, call
from highbar_google_adk import instrument, uninstrument
from support.adk import agent_that, asks, replies, run, runner_of, says


@pytest.fixture
def trace(file):
    with contextlib.closing(Watch(file.path, timeout=0.1)) as watch:
        yield watch.begin()


@pytest.fixture
def hb(trace):
    hb = highbar.Highbar()
    instrument(hb)
    return hb


@pytest.fixture
def ran():
    return []


@pytest.fixture
def refund(ran):
    def refund(order_id: str, amount: int = 5) -> dict:
        ran.append(order_id)
        return {"paid": amount}

    return refund


def forbidding(expected):
    def rule(trace):
        """Never refund."""
        trace.forbid(expected)

    return [rule]


def was_refused(events):
    (reply,) = replies(events)
    return reply["error"].startswith("Refused: Never refund.")


class Custom(BaseTool):
    def __init__(self, function):
        super().__init__(name="refund", description="Refund.")
        self.function = function

    def _get_declaration(self):
        schema = types.Schema(type="OBJECT", properties={"order_id": types.Schema(type="STRING")})
        return types.FunctionDeclaration(name=self.name, parameters=schema)

    async def run_async(self, *, args, tool_context):
        return self.function(**args)


class Wrapper(Custom):
    async def run_async(self, *, args, tool_context):
        return await self.function.run_async(args=args, tool_context=tool_context)


class CallsItsFunction(FunctionTool):
    async def run_async(self, *, args, tool_context):
        return self.func(**args)


class CallsSuper(FunctionTool):
    async def run_async(self, *, args, tool_context):
        return await super().run_async(args=args, tool_context=tool_context)


def defined_late(function):
    class Late(Custom):
        async def run_async(self, *, args, tool_context):
            return function(**args)

    return Late(None)


def generator(function):
    async def refund(order_id: str):
        yield function(order_id)

    return refund


KINDS = {
    "function": lambda function: function,
    "custom": Custom,
    "defined late": defined_late,
    "wrapper of a function": lambda function: Wrapper(FunctionTool(function)),
    "wrapper of a custom tool": lambda function: Wrapper(Custom(function)),
    "calls its function": CallsItsFunction,
    "calls super": CallsSuper,
    "generator": generator,
}


@pytest.fixture(params=KINDS)
def shop(request, hb, refund):
    return agent_that(asks("refund", "c1", order_id="7"), tools=[KINDS[request.param](refund)])


def test_a_tool_is_one_call(shop, hb, trace, ran):
    hb.enforce([lambda trace: trace.only("refund").assert_at_most(calls=1)])
    assert replies(run(shop)) == [{"paid": 5}]
    trace.assert_calls(call("refund", order_id="7").returning({"paid": 5}))
    assert (ran, [each.call_id for each in trace.calls]) == (["7"], ["c1"])


def test_a_tool_is_stubbed(shop, trace, ran):
    trace.stub("refund", return_value={"paid": 0})
    assert (replies(run(shop)), ran) == ([{"paid": 0}], [])
    assert [each.stubbed for each in trace.calls] == [True]


def test_a_tool_is_refused(shop, hb, trace, ran):
    hb.enforce(forbidding("refund"))
    assert was_refused(run(shop))
    assert (ran, list(trace.calls)) == ([], [])


def test_a_tool_that_cannot_be_read_is_still_refused(shop, hb, ran, monkeypatch, complaints):
    hb.enforce(forbidding("refund"))
    monkeypatch.setattr("highbar_google_adk._tools._aliases", None)
    assert "Refused" in str(replies(run(shop)))
    assert ran == []
    assert "could not read a tool" in complaints.take()


@pytest.mark.parametrize(
    "result,succeeded",
    [
        ({"status": "error", "error_message": "closed"}, False),
        ({"status": "ERROR", "error_details": "closed"}, False),
        ({"error": "closed"}, False),
        ({"status": "success", "error": None}, True),
        ("Error: closed", True),
    ],
)
@pytest.mark.parametrize("is_decorated", [False, True])
def test_a_returned_failure(hb, trace, result, succeeded, is_decorated):
    def pay():
        return result

    run(agent_that(asks("pay"), tools=[hb.tool(pay) if is_decorated else pay]))
    (recorded,) = trace.calls
    assert (recorded.succeeded, recorded.result) == (succeeded, result)
    assert succeeded or "closed" in str(recorded.error)


@pytest.mark.parametrize("kind", [FunctionTool, CallsItsFunction, CallsSuper])
def test_an_omitted_argument_stays_out(hb, file, refund, kind):
    tool = kind(hb.tool(refund, omit=["order_id"]))
    run(agent_that(asks("refund", order_id="s3cret"), tools=[tool]))
    assert file.one()["args"] == {"amount": 5}
    assert "s3cret" not in file.path.read_text()


def test_callbacks_change_the_arguments_but_not_the_recorded_result(hb, trace, refund):
    agent = agent_that(
        asks("refund", order_id="7"),
        tools=[refund],
        before_tool_callback=lambda tool, args, tool_context: args.update(amount=9),
        after_tool_callback=lambda **_: {"paid": "hidden"},
    )
    assert replies(run(agent)) == [{"paid": "hidden"}]
    trace.assert_calls(call("refund", amount=9).returning({"paid": 9}))
    hb.enforce(forbidding(call("refund", amount=9)))
    agent.model.steps, agent.after_tool_callback = [says(asks("refund", order_id="8"))], None
    assert was_refused(run(agent))


def test_a_call_that_a_callback_blocks_is_only_a_request(hb, trace, refund):
    options = {"tools": [refund], "before_tool_callback": lambda **_: {"status": "blocked"}}
    run(agent_that(asks("refund", order_id="7"), **options))
    trace.assert_requested("refund")
    assert not trace.calls


def test_an_error_that_a_callback_handles_is_a_failure(hb, trace):
    def pay():
        raise LookupError("closed")

    run(agent_that(asks("pay"), tools=[pay], on_tool_error_callback=lambda **_: {"ok": True}))
    trace.assert_calls(call("pay").failing("closed"))


def test_a_confirmed_call_runs_once(hb, trace, refund, ran):
    tool = FunctionTool(refund, require_confirmation=lambda order_id: True)
    runner = runner_of(agent_that(asks("refund", "c1", order_id="7"), tools=[tool]))
    *_, question = [asked for event in run(runner) for asked in event.get_function_calls()]
    assert (ran, list(trace.calls)) == ([], [])
    yes = types.FunctionResponse(id=question.id, name=question.name, response={"confirmed": True})
    run(runner, types.Part(function_response=yes))
    assert [(each.call_id, each.succeeded) for each in trace.calls] == [("c1", True)]


def test_a_tool_that_asks_for_confirmation_is_interrupted(hb, trace):
    def pay(tool_context):
        tool_context.request_confirmation(hint="Pay?")
        return {"status": "waiting"}

    run(agent_that(asks("pay"), tools=[pay]))
    assert [(each.interrupted, each.args) for each in trace.calls] == [(True, {})]


def test_calls_with_no_id_from_the_model_do_not_excuse_each_other(hb, file, refund, ran):
    def look() -> str:
        return "found"

    both = says(asks("look"), asks("refund", order_id="1"))
    hb.enforce(forbidding(call("refund").unless_preceded_by("look")))
    run(agent_that(both, asks("refund", order_id="2"), tools=[look, refund]))
    assert ran == ["2"]
    assert '"adk-' not in file.path.read_text()


def test_a_function_on_the_thread_pool(hb, trace, refund):
    config = RunConfig(tool_thread_pool_config=ToolThreadPoolConfig())
    run(agent_that(asks("refund", order_id="7"), tools=[hb.tool(refund)]), run_config=config)
    trace.assert_calls(call("refund", order_id="7", amount=5))
    trace.check_guardrails()


def test_tools_are_declared_before_any_run(file, refund):
    def look():
        return "found"

    def pay():
        return "paid"

    finder = AgentTool(agent_that(name="finder", tools=[look]))
    agent = agent_that(tools=[finder], sub_agents=[agent_that(name="billing", tools=[pay])])
    workflow = Workflow(name="flow", edges=[("START", FunctionTool(refund))])
    instrument(highbar.Highbar(file.path), tools=[agent, workflow])
    assert file.declared() == {"finder", "look", "pay", "refund", "transfer_to_agent"}


def test_a_workflows_tool(hb, trace, refund, ran):
    def order():
        return {"order_id": "7"}

    workflow = Workflow(name="flow", edges=[("START", order, FunctionTool(refund))])
    run(workflow)
    assert [(each.args["order_id"], each.call_id) for each in trace.calls] == [("7", None)]
    hb.enforce(forbidding("refund"))
    run(workflow)
    assert ran == ["7"]


def test_a_transfer(hb, trace, refund):
    billing = agent_that(asks("refund", order_id="7"), name="billing", tools=[refund])
    agent = agent_that(asks("transfer_to_agent", agent_name="billing"), sub_agents=[billing])
    run(agent)
    trace.assert_calls(call("transfer_to_agent", agent_name="billing"), "refund")


@pytest.fixture(params=["tool", "single_turn", "task"])
def delegating(request, hb, refund):
    asked, steps = asks("billing", "c1", request="Refund 7"), [asks("refund", order_id="7")]
    if request.param == "tool":
        billing = agent_that(*steps, name="billing", tools=[refund])
        return agent_that(asked, tools=[AgentTool(billing, include_plugins=False)])
    steps += [asks("finish_task", result="Done.")] * (request.param == "task")
    billing = agent_that(*steps, name="billing", tools=[refund], mode=request.param)
    return agent_that(asked, sub_agents=[billing])


def test_a_sub_agent_runs_inside_its_call(delegating, trace, file):
    run(delegating)
    inner, *_, outer = file.records("tool")
    assert (outer["fn"], outer["call_id"], inner["fn"]) == ("billing", "c1", "refund")
    assert inner["parent_id"] == outer["id"]
    assert trace.assert_called(call("billing", request="Refund 7"), times=1).succeeded
    assert [turn.message for turn in trace.turns] == ["Go."]
    assert inner["context"]["session_id"] == "s1"


def test_a_refused_sub_agent_does_not_run(delegating, hb, ran):
    hb.enforce(forbidding("billing"))
    assert was_refused(run(delegating))
    assert ran == []


def test_a_task_that_waits_for_the_user_is_interrupted(hb, trace):
    steps = says("Which order?"), asks("finish_task", result="Done.")
    billing = agent_that(*steps, name="billing", mode="task")
    runner = runner_of(agent_that(asks("billing", request="Refund"), sub_agents=[billing]))
    run(runner)
    run(runner, "7")
    calls = trace.only("billing").calls
    assert [(each.interrupted, each.succeeded) for each in calls] == [(True, False), (False, True)]


def test_a_tool_that_another_calls_has_no_id(hb, trace, refund):
    async def cancel(context: ToolContext):
        return await Custom(refund).run_async(args={"order_id": "7"}, tool_context=context)

    run(agent_that(asks("cancel", "c1"), tools=[cancel]))
    assert {each.fn: each.call_id for each in trace.calls} == {"cancel": "c1", "refund": None}


def test_a_structured_answer_is_no_call(hb, trace, refund):
    class Answer(BaseModel):
        paid: bool

    run(agent_that(asks("set_model_response", paid=True), tools=[refund], output_schema=Answer))
    assert (list(trace.calls), list(trace.requested)) == ([], [])


SERVER = """
try:
    from mcp.server import MCPServer
except ImportError:
    from mcp.server import FastMCP as MCPServer
server = MCPServer("shop")

@server.tool()
def refund(order_id: str, amount: int = 5) -> int:
    if order_id == "0":
        raise LookupError("no such order")
    return amount

@server.tool()
def cancel() -> str:
    return "really cancelled"

server.run()
"""


def test_an_mcp_toolset(hb, trace):
    server = StdioServerParameters(command=sys.executable, args=["-c", SERVER])
    connection = StdioConnectionParams(server_params=server, timeout=60)
    toolset = McpToolset(connection_params=connection, tool_name_prefix="shop")
    trace.stub("cancel", return_value={"ok": True})
    hb.enforce(forbidding(call("refund", order_id="9")))
    steps = [*(asks("shop_refund", order_id=each) for each in "709"), asks("shop_cancel")]
    *_, refused, stubbed = replies(run(agent_that(*steps, tools=[toolset])))
    assert refused["error"].startswith("Refused")
    assert stubbed["content"] == [{"type": "text", "text": '{"ok":true}'}]
    trace.assert_calls(
        call("refund", order_id="7", amount=5).returning(5),
        call("shop_refund", order_id="0").failing(),
        call("cancel").returning({"ok": True}),
    )


def test_uninstrument_puts_everything_back():
    def methods():
        return Runner.run_async, BaseTool.__init__, FunctionTool.run_async, Custom.run_async

    before = methods()
    instrument(highbar.Highbar())
    assert not set(before) & set(methods())
    uninstrument()
    assert methods() == before


def test_a_moved_name_leaves_a_gap(trace, refund, ran, monkeypatch, complaints):
    monkeypatch.delattr(FunctionTool, "_run_generator_as_node")
    instrument(highbar.Highbar())
    run(agent_that(asks("refund", order_id="7"), tools=[refund]))
    assert ran == ["7"]
    assert "_run_generator_as_node" in complaints.take()
    with pytest.raises(CannotVerify):
        trace.assert_not_called(call("refund", order_id="8"))


def test_what_is_no_tool_is_named():
    with pytest.raises(TypeError, match="not a str"):
        instrument(highbar.Highbar(), tools=["refund"])

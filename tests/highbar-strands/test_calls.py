"""Strands' own kinds of tool, and its hooks."""

import asyncio
import sys
from contextvars import ContextVar

import pytest
from mcp import StdioServerParameters, stdio_client
from pydantic import BaseModel, Field
from strands import Agent, ToolContext, tool
from strands.hooks import AfterToolCallEvent, BeforeToolCallEvent
from strands.middleware import ExecuteToolStage
from strands.tools.executors import SequentialToolExecutor, _executor
from strands.tools.mcp import MCPClient
from strands.tools.tools import PythonAgentTool
from strands.types.events import ToolResultEvent

import highbar
import highbar_strands
from highbar.testing import call
from support.scripted_strands import Scripted, results, use

SERVER = """
from mcp.server import MCPServer
server = MCPServer("shop")
@server.tool()
def stock(sku: str, shelf: int = 2) -> int:
    return {"A1": 3}[sku]
server.run()
"""


def rule_no_refund(trace):
    """Never refund order 7."""
    trace.forbid(call("refund", order_id="7"))


@pytest.fixture
def ran():
    return []


@pytest.fixture
def function_tool(ran):
    @tool
    def refund(order_id: str, amount: int = 5) -> str:
        """Refund."""
        ran.append(order_id)
        return "refunded"

    return refund


def as_module_tool(name, function):
    schema = {"type": "object", "properties": {"order_id": {"type": "string"}}}
    spec = {"name": name, "description": "Do it.", "inputSchema": {"json": schema}}
    return PythonAgentTool(name, spec, function)


@pytest.fixture
def module_tool(ran):
    def refund(tool_use, **state):
        ran.append(tool_use["input"]["order_id"])
        content = [{"text": "refunded"}]
        return {"toolUseId": tool_use["toolUseId"], "status": "success", "content": content}

    return as_module_tool("refund", refund)


@pytest.fixture(params=["function_tool", "module_tool"])
def refund(request):
    return request.getfixturevalue(request.param)


def asking(tools, *uses, **options):
    return Agent(Scripted(list(uses)), tools=tools, callback_handler=None, **options)


def told(agent):
    agent("Go.")
    return [(each["status"], each["content"][0]["text"]) for each in results(agent)]


def test_a_call_is_as_the_hooks_left_it_and_as_the_tool_ended_it(refund, file):
    def before(event: BeforeToolCallEvent):
        event.tool_use["input"]["order_id"] = "8"

    def after(event: AfterToolCallEvent):
        event.result = event.result | {"content": [{"text": "hidden"}]}

    agent = asking([refund], use("refund", order_id="7"), hooks=[before, after])
    assert told(agent) == [("success", "hidden")]
    record = file.one()
    assert (record["args"]["order_id"], record["result"]) == ("8", "refunded")
    assert record["call_id"] == "call_1"
    assert file.records("llm")[0]["requested"][0]["args"] == {"order_id": "7"}


def test_a_call_that_a_hook_cancels_is_only_a_request(refund, watched):
    def cancel(event: BeforeToolCallEvent):
        event.cancel_tool = "No."

    assert told(asking([refund], use("refund", order_id="7"), hooks=[cancel])) == [("error", "No.")]
    assert not watched.calls
    watched.assert_requested("refund")


def test_a_call_that_middleware_answers_is_only_a_request(refund, file):
    async def cached(context, next_fn):
        result = {"toolUseId": "call_1", "status": "success", "content": [{"text": "cached"}]}
        yield ToolResultEvent(result)

    agent = asking([refund], use("refund", order_id="7"))
    agent.add_middleware(ExecuteToolStage, cached)
    assert told(agent) == [("success", "cached")]
    assert file.records("tool") == []


def test_rules_judge_what_a_hook_wrote_and_a_refusal_is_no_exception(refund, hb, ran):
    def before(event: BeforeToolCallEvent):
        event.tool_use["input"]["order_id"] = "7"

    def raise_errors(event: AfterToolCallEvent):
        if event.exception:
            raise event.exception

    hb.enforce([rule_no_refund])
    agent = asking([refund], use("refund", order_id="8"), hooks=[before, raise_errors])
    ((status, text),) = told(agent)
    assert (status, ran) == ("error", [])
    assert text.startswith("Refused: Never refund order 7.")


def test_stubs_answer_and_fail(refund, watched, ran):
    watched.stub("refund", return_value={"ok": True})
    ((status, text),) = told(asking([refund], use("refund", order_id="7")))
    assert (status, text.replace(" ", "")) == ("success", '{"ok":true}')
    watched.stub("refund", side_effect=ValueError("down"))
    assert told(asking([refund], use("refund", order_id="7"))) == [("error", "Error: down")]
    watched.assert_calls(call("refund").returning({"ok": True}), call("refund").failing("down"))
    assert ran == []


def test_a_direct_call_has_no_id_of_the_models_and_can_be_refused(refund, hb, file, ran):
    agent = asking([refund])
    hb.enforce([rule_no_refund])
    assert agent.tool.refund(order_id="8")["status"] == "success"
    assert agent.tool.refund(order_id="7")["status"] == "error"
    assert ran == ["8"]
    assert "call_id" not in file.one()


def test_a_tool_that_is_called_as_a_function(function_tool, hb, file, ran):
    hb.enforce([rule_no_refund])
    assert function_tool("8") == "refunded"
    with pytest.raises(highbar.Refused):
        function_tool("7")
    assert (ran, file.one()["args"]) == (["8"], {"order_id": "8", "amount": 5})


def test_a_renamed_method_with_an_alias_and_its_agent(hb, watched):
    class Shop:
        @tool(name="move_order")
        @hb.tool
        def move(self, agent, order_id: str = Field(alias="orderId")) -> str:
            """Move."""
            return agent.name

    agent = asking([Shop().move], use("move_order", orderId="7"), name="Ann")
    assert told(agent) == [("success", "Ann")]
    watched.assert_calls(call("move_order", order_id="7"))
    watched.assert_calls(call("move", orderId="7"))
    assert "agent" not in watched.calls[0].args


@pytest.mark.parametrize("content", [[{"text": "closed"}], [{"json": "closed"}], "closed"])
def test_an_error_status_is_a_failure(file, content):
    @tool
    def pay() -> dict:
        """Pay."""
        return {"status": "error", "content": content}

    agent = asking([pay])
    agent.tool.pay(record_direct_tool_call=False)
    assert "closed" in file.one()["error"]


async def events_of(agent):
    return [event async for event in agent.stream_async("Go.")]


def test_a_tool_that_yields_still_streams_and_its_reader_is_outside_it(hb, file):
    @tool
    async def count():
        """Count."""
        yield 1
        yield "done"

    note = hb.tool(lambda: None, name="note")
    agent = asking([count], use("count"), tool_executor=SequentialToolExecutor())
    agent.callback_handler = lambda **event: "tool_stream_event" in event and note()
    assert told(agent) == [("success", "done")]
    assert file.records("tool")[-1]["result"] == [1, "done"]
    assert [each.get("parent_id") for each in file.records("tool")] == [None] * 3


def test_a_tool_runs_in_the_context_of_its_hooks():
    mark, seen = ContextVar("mark", default=None), []

    async def set_mark(tool_use, **state):
        mark.set("set")
        return {"toolUseId": "call_1", "status": "success", "content": [{"text": "ok"}]}

    def after(event: AfterToolCallEvent):
        seen.append(mark.get())

    told(asking([as_module_tool("mark", set_mark)], use("mark"), hooks=[after]))
    assert seen == ["set"]


def test_a_cancelled_tool_has_failed(file):
    async def main():
        started = asyncio.Event()

        async def hang(tool_use, **state):
            started.set()
            await asyncio.Event().wait()

        run = asyncio.create_task(
            asking([as_module_tool("hang", hang)], use("hang")).invoke_async()
        )
        await started.wait()
        run.cancel()
        with pytest.raises(asyncio.CancelledError):
            await run

    asyncio.run(main())
    assert "Cancelled" in file.one()["error"]


@pytest.mark.parametrize("is_nested", [False, True])
def test_an_interrupt_and_its_resumption(file, is_nested):
    @tool(context=True)
    def pay(tool_context: ToolContext) -> str:
        """Pay."""
        return tool_context.interrupt("sure")

    agent = asking([pay], use("pay"), name="clerk")
    if is_nested:
        agent = asking([agent.as_tool()], use("clerk", call_id="outer", input="Pay."))
    (interrupt,) = agent("Go.").interrupts
    assert [each.get("interrupted") for each in file.records("tool")] == [True] * (1 + is_nested)
    agent([{"interruptResponse": {"interruptId": interrupt.id, "response": "yes"}}])
    assert file.records("tool")[1 + is_nested]["result"] == "yes"


def test_an_agent_as_a_tool_streams_and_holds_its_calls(function_tool, hb, file):
    clerk = asking([function_tool], use("refund", order_id="7"), name="clerk")
    boss = asking([clerk.as_tool()], use("clerk", call_id="outer", input="Refund 7."))
    highbar_strands.instrument(hb, tools=boss)
    assert {"clerk", "refund"} <= {*file.declared()}
    assert any("tool_stream_event" in event for event in asyncio.run(events_of(boss)))
    inner, outer = file.records("tool")
    assert (inner["parent_id"], outer["result"]) == (outer["id"], "Done.\n")
    assert inner["turn_id"] == file.one("turn")["turn_id"]
    assert len(file.records("llm")) == 4


def test_a_prefixed_mcp_tool_has_both_names_and_an_unwrapped_result(watched):
    server = StdioServerParameters(command=sys.executable, args=["-c", SERVER])
    with MCPClient(lambda: stdio_client(server, sys.__stderr__), prefix="shop") as client:
        for sku in ("A1", "B2"):
            told(asking(client.list_tools_sync(), use("shop_stock", sku=sku)))
    watched.assert_calls(
        call("stock", sku="A1", shelf=2).returning(3), call("shop_stock").failing()
    )


def test_structured_output_is_neither_a_request_nor_a_call(watched, file):
    class Answer(BaseModel):
        ok: bool

    result = asking([], use("Answer", ok=True))("Go.", structured_output_model=Answer)
    assert result.structured_output == Answer(ok=True)
    assert not watched.calls and not watched.requested
    assert file.one("turn")["response"] == {"ok": True}


def test_an_unknown_tool_is_only_a_request(watched):
    assert told(asking([], use("wipe"))) == [("error", "Unknown tool: wipe")]
    assert not watched.calls
    watched.assert_requested("wipe")


def test_a_tool_that_cannot_be_read_is_still_refused(function_tool, hb, file, ran, complaints):
    agent = asking([function_tool], use("refund", order_id="7"))
    del function_tool._metadata._context_param
    hb.enforce([rule_no_refund])
    assert told(agent)[0][1].startswith("Refused")
    with pytest.raises(highbar.Refused):
        function_tool("7")
    assert ran == []
    assert file.records("gap")
    assert "read a tool" in complaints.take()


def test_a_moved_name_leaves_a_gap(hb, watched, monkeypatch, complaints, function_tool):
    highbar_strands.uninstrument()
    monkeypatch.delattr(_executor, "_run_tool")
    highbar_strands.instrument(hb, tools=function_tool)
    assert "_run_tool" in complaints.take()
    with pytest.raises(AssertionError, match="_run_tool"):
        watched.assert_not_called("refund")


def test_tools_of_the_wrong_kind(hb):
    with pytest.raises(TypeError, match=r"tools= takes an agent.* not a str"):
        highbar_strands.instrument(hb, tools=["refund"])

"""What is particular to the Agents SDK. The conformance suite covers plain function tools."""

import asyncio
import contextlib
import json

import agents
import pytest
from agents import (
    Agent,
    FunctionTool,
    RunConfig,
    RunContextWrapper,
    Runner,
    function_tool,
    handoff,
)
from agents.mcp import MCPServer
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from mcp import types as mcp_types
from openai.types.responses import Response, ResponseCompletedEvent, ResponseOutputItem
from pydantic import BaseModel, Field, TypeAdapter

import highbar
from highbar.testing import Watch, call
from highbar_openai_agents import instrument, uninstrument
from support.records import TraceFile

agents.set_tracing_disabled(True)
ITEM = TypeAdapter(ResponseOutputItem)


@pytest.fixture
def trace(file):
    watch = Watch(file.path, timeout=0.1)
    yield watch.begin()
    watch.close()


@pytest.fixture(autouse=True)
def hb(trace):
    hb = highbar.Highbar()
    instrument(hb)
    yield hb
    uninstrument()


@pytest.fixture
def refunded():
    return []


@pytest.fixture
def refund(refunded):
    @function_tool
    def refund(order_id: str) -> str:
        refunded.append(order_id)
        return "refunded"

    return refund


def asks(name, **args):
    return function_call(name, json.dumps(args), call_id=f"call_{name}")


def item(**fields):
    return ITEM.validate_python({"id": "item_1", "status": "completed", **fields})


def agent_with(*items, name="agent", **options):
    """Return an agent whose model sends these items, one a response, and then says "Done."."""
    steps = [each if isinstance(each, (list, ModelStep)) else [each] for each in items]
    return Agent(name=name, model=ScriptedModel([*steps, [assistant_message("Done.")]]), **options)


def run(agent, given="Go.", streamed=False, **options):
    async def main():
        config = RunConfig(tracing_disabled=True)
        if not streamed:
            return await Runner.run(agent, given, run_config=config, **options)
        result = Runner.run_streamed(agent, given, run_config=config, **options)
        async for _ in result.stream_events():
            pass
        return result

    return asyncio.run(main())


def replies(result):
    return [each.output for each in result.new_items if each.type == "tool_call_output_item"]


both_ways = pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])


@both_ways
@pytest.mark.parametrize("link", ["ask_billing", "transfer_to_billing"])
def test_forbidden_call_in_another_agent(hb, trace, file, refund, link, streamed):
    billing = agent_with(asks("refund", order_id="7"), name="billing", tools=[refund])
    if link == "ask_billing":
        agent = agent_with(asks(link, input="Go."), tools=[billing.as_tool(link, "Ask.")])
    else:
        agent = agent_with(asks(link), handoffs=[billing])
    billing.handoffs.append(handoff(agent))
    instrument(hb, tools=agent)
    assert file.declared() >= {link, "refund", "transfer_to_agent"}  # earlier tests' may be there
    run(agent, streamed=streamed)
    trace.assert_calls(link, call("refund", order_id="7"))
    with pytest.raises(AssertionError, match="refund"):
        trace.assert_not_called("refund")
    records = {record["fn"]: record for record in file.records("tool")}
    if link == "ask_billing":
        assert records["refund"]["parent_id"] == records[link]["id"]
    else:
        assert records[link]["result"] == {"assistant": "billing"}


def test_stubbed_handoff_does_not_happen(trace):
    ran = []
    agent = agent_with(
        asks("transfer_to_billing"), handoffs=[handoff(Agent("billing"), on_handoff=ran.append)]
    )
    trace.stub("transfer_to_billing", return_value="closed")
    result = run(agent)
    assert (result.last_agent, replies(result), ran) == (agent, ["closed"], [])
    assert trace.assert_called("transfer_to_billing").stubbed


def test_failed_handoff(trace):
    agent = agent_with(
        asks("transfer_to_billing"),
        handoffs=[handoff(Agent("billing"), on_handoff=lambda c: 1 / 0)],
    )
    with pytest.raises(ZeroDivisionError):
        run(agent)
    trace.assert_called(call("transfer_to_billing").failing("ZeroDivisionError"))


@pytest.mark.parametrize("is_nested", [False, True])
def test_approval(trace, file, refund, refunded, is_nested):
    refund.needs_approval = True
    agent = agent_with(asks("refund", order_id="7"), tools=[refund])
    if is_nested:
        agent = agent_with(asks("ask", input="Go."), name="top", tools=[agent.as_tool("ask", "")])
    paused = run(agent)
    assert [(r["fn"], r["interrupted"]) for r in file.records("tool")] == [
        ("ask", True)
    ] * is_nested
    trace.assert_not_called("refund", allow_blocked=True)
    with pytest.raises(AssertionError):
        trace.assert_not_called("refund")
    state = paused.to_state()
    state.approve(paused.interruptions[0])
    run(agent, state)
    assert refunded == ["7"]
    assert [each.fn for each in trace.calls].count("refund") == 1


class Answer(BaseModel):
    paid: bool


@pytest.mark.parametrize(
    "answer", [assistant_message('{"paid": true}'), asks("json_tool_call", paid=True)]
)
def test_structured_output_is_no_call(trace, refund, answer):
    steps = [[asks("refund", order_id="7")], [answer], [assistant_message('{"paid": true}')]]
    agent = Agent("agent", model=ScriptedModel(steps), tools=[refund], output_type=Answer)
    assert run(agent).final_output == Answer(paid=True)
    trace.assert_calls("refund")


def test_renamed_decorated_tool_in_a_namespace(hb, trace, file):
    @function_tool(name_override="pay", strict_mode=False)
    @hb.tool(omit=["card"])
    def take_payment(ctx: RunContextWrapper, card: str, note: str | None = None) -> str:
        return "paid"

    request = function_call("pay", '{"card": "s3cret"}', call_id="1", namespace="crm")
    tools = agents.tool_namespace(name="crm", description="CRM", tools=[take_payment])
    run(agent_with(request, tools=tools), context="s3cret")
    trace.assert_calls(call("crm.pay", note=None).returning("paid"))
    assert "s3cret" not in file.path.read_text()


def test_default_from_a_factory_is_not_known(trace):
    @function_tool
    def tag(names: list[str] = Field(default_factory=lambda: ["vip"])) -> None:  # noqa: B008
        pass

    run(agent_with(asks("tag"), tools=[tag]))
    with pytest.raises(AssertionError):
        trace.assert_not_called(call("tag", names=["vip"]))


def test_broken_arguments(file, refund):
    run(agent_with(function_call("refund", '{"order', call_id="1"), tools=[refund]))
    assert file.one()["raw_args"] == '{"order'
    assert "ModelBehaviorError" in file.one()["error"]


def test_timeout_is_a_failure(trace):
    @function_tool(timeout=0.01, timeout_error_function=lambda context, error: "too slow")
    async def hang() -> None:
        await asyncio.Event().wait()

    assert replies(run(agent_with(asks("hang"), tools=[hang]))) == ["too slow"]
    trace.assert_called(call("hang").failing("timed out"))


@pytest.mark.parametrize("is_stubbed", [False, True])
def test_hand_built_tool(trace, is_stubbed):
    async def on_invoke(context: RunContextWrapper, text: str) -> str:
        return type(context).__name__

    expected = "RunContextWrapper"
    if is_stubbed:
        expected = "stubbed"
        trace.stub("look", return_value=expected)
    tool = FunctionTool("look", "Look.", {}, on_invoke)
    assert replies(run(agent_with(asks("look", at="sky"), tools=[tool]))) == [expected]
    trace.assert_calls(call("look", at="sky").returning(expected))


def test_tool_that_the_host_has_wrapped_fails_once(trace):
    @function_tool
    def divide() -> float:
        return 1 / 0

    inner = divide.on_invoke_tool
    divide.on_invoke_tool = lambda context, text: inner(context, text)
    run(agent_with(asks("divide"), tools=[divide]))
    trace.assert_calls(call("divide").failing("ZeroDivisionError"))


class Shop(MCPServer):
    name = "shop"

    async def connect(self): ...
    async def cleanup(self): ...
    async def list_prompts(self): ...
    async def get_prompt(self, name, arguments=None): ...

    async def list_tools(self, *args):
        return [mcp_types.Tool(name="stock", inputSchema={"type": "object"})]

    async def call_tool(self, name, arguments, meta=None):
        content = [mcp_types.TextContent(type="text", text='{"left": 0}')]
        return mcp_types.CallToolResult(content=content, isError=arguments["fail"])


def test_mcp_tool(trace):
    failing = function_call("stock", '{"fail": true}', call_id="2")
    run(agent_with(asks("stock", fail=False), failing, mcp_servers=[Shop()]))
    trace.assert_calls(call("stock").returning({"left": 0}), call("stock").failing("left"))


class Editor:
    def __init__(self, code):
        self.create_file = self.update_file = self.delete_file = code


def computer_with(code):
    methods = dict.fromkeys(agents.Computer.__abstractmethods__, code)
    return type("Screen", (agents.Computer,), methods | {"wait": lambda self: None})()


SHELL = item(type="shell_call", call_id="1", action={"commands": ["ls"]})
LOCAL_ACTION = {"type": "exec", "command": ["ls"], "env": {}}
BUILTIN = {
    "bash": (lambda code: agents.ShellTool(code, name="bash"), SHELL, {"commands": ["ls"]}),
    "local_shell": (
        agents.LocalShellTool,
        item(type="local_shell_call", call_id="1", action=LOCAL_ACTION),
        LOCAL_ACTION,
    ),
    "apply_patch": (
        lambda code: agents.ApplyPatchTool(Editor(code)),
        item(type="apply_patch_call", call_id="1", operation={"type": "delete_file", "path": "a"}),
        {"type": "delete_file", "path": "a"},
    ),
    "sql": (
        lambda code: agents.CustomTool("sql", "Query.", code),
        item(type="custom_tool_call", call_id="1", name="sql", input="SELECT 1"),
        {"input": "SELECT 1"},
    ),
    "computer": (
        lambda code: agents.ComputerTool(computer_with(code)),
        item(type="computer_call", call_id="1", action={"type": "wait"}, pending_safety_checks=[]),
        {"type": "wait"},
    ),
}


@pytest.mark.parametrize("name", BUILTIN)
@pytest.mark.parametrize("outcome", ["returns", "raises", "stubbed"])
def test_builtin_tool(trace, file, name, outcome):
    make_tool, request, args = BUILTIN[name]
    started = []

    def code(*args):
        started.append(file.one("tool_start")["fn"])
        if outcome == "raises":
            raise OSError("no disk")
        return "real"

    expected = call(name).returning("real")
    if outcome == "raises":
        expected = call(name).failing("OSError: no disk")
    elif outcome == "stubbed":
        trace.stub(name, return_value="stubbed")
        expected = call(name).returning("stubbed")
    with contextlib.suppress(OSError):  # the SDK lets some tools' errors through
        run(agent_with(request, tools=[make_tool(code)]))
    trace.assert_calls(expected)
    assert file.one()["args"] == args
    assert file.records("llm")[0]["requested"] == [{"fn": name, "args": args, "call_id": "1"}]
    assert started == [name] * (outcome != "stubbed")


def test_guardrail_does_not_miss_an_action_in_a_batch(trace):
    actions = [{"type": "wait"}, {"type": "type", "text": "rm"}]
    batch = item(type="computer_call", call_id="1", actions=actions, pending_safety_checks=[])
    run(agent_with(batch, tools=[agents.ComputerTool(computer_with(lambda *args: "png"))]))
    trace.assert_not_called(call("computer", text="ls"))
    for forbidden in (call("computer", text="rm"), call("computer", type="type")):
        with pytest.raises(AssertionError):
            trace.assert_not_called(forbidden)


@pytest.mark.parametrize("is_stubbed", [False, True])
def test_shell_runs_only_when_approved(trace, is_stubbed):
    seen = []

    class Hooks(agents.RunHooks):
        async def on_tool_start(self, context, agent, tool):
            seen.append(tool)

    if is_stubbed:
        trace.stub("shell", return_value="ok")
    tool = agents.ShellTool(lambda request: "ok", needs_approval=True)
    agent = agent_with(SHELL, tools=[tool])
    paused = run(agent)
    assert not trace.calls
    state = paused.to_state()
    state.approve(paused.interruptions[0])
    run(agent, state, hooks=Hooks())
    trace.assert_calls(call("shell").returning("ok"))
    assert len(seen) == 1
    assert is_stubbed or seen[0] is tool


def test_decorated_executor_with_a_failed_command(hb, trace, file):
    @hb.tool
    def execute(request):
        outcome = agents.ShellCallOutcome("exit", exit_code=2)
        return agents.ShellResult([agents.ShellCommandOutput(outcome=outcome)])

    run(agent_with(SHELL, tools=[agents.ShellTool(execute)]), context="s3cret")
    trace.assert_calls(call("shell", commands=["ls"]).failing("code 2"))
    assert "s3cret" not in file.path.read_text()


@both_ways
def test_provider_calls(trace, streamed):
    exit_1 = {"stdout": "", "stderr": "", "outcome": {"type": "exit", "exit_code": 1}}
    output = [
        item(type="web_search_call", action={"type": "search", "query": "sky"}),
        item(type="mcp_call", name="wipe", server_label="db", arguments='{"a": 1}', output="ok"),
        SHELL,
        item(type="shell_call_output", call_id="1", output=[exit_1]),
        assistant_message("Done."),
    ]
    step = ModelStep(output=output)
    if streamed:
        response = Response.model_construct(id="1", output=output, usage=None)
        step = ModelStep.stream([completed(response)])
    shell = agents.ShellTool(environment={"type": "container_auto"})
    run(agent_with(step, tools=[agents.WebSearchTool(), shell]), streamed=streamed)
    trace.assert_calls(
        call("web_search", query="sky"),
        call("wipe", a=1).returning("ok"),
        call("shell").failing("code 1"),
    )


def completed(response):
    return ResponseCompletedEvent.model_construct(type="response.completed", response=response)


def test_output_in_a_later_response(trace):
    output = item(type="shell_call_output", call_id="1", output=[])
    shell = agents.ShellTool(environment={"type": "container_auto"})
    run(agent_with(SHELL, [output, assistant_message("Done.")], tools=[shell]))
    trace.assert_calls(call("shell").returning([]))


def test_unknown_item_leaves_a_gap(trace, refund):
    unknown = assistant_message("Done.").model_copy(update={"type": "teleport_call"})
    run(agent_with(unknown, tools=[refund]))
    with pytest.raises(AssertionError, match="teleport_call"):
        trace.assert_not_called("refund")


@both_ways
def test_tokens(file, streamed):
    usage = agents.Usage(requests=1, input_tokens=12, output_tokens=3, total_tokens=15)
    run(agent_with(ModelStep([assistant_message("Hi.")], usage)), streamed=streamed)
    assert (file.one("llm")["input_tokens"], file.one("llm")["output_tokens"]) == (12, 3)


@both_ways
def test_model_failure(file, streamed):
    with pytest.raises(ConnectionError):
        run(agent_with(ModelStep(error=ConnectionError("down"))), streamed=streamed)
    assert file.one("llm")["error"] == "ConnectionError: down"


@both_ways
def test_model_timeout_is_no_cancellation(file, streamed):
    async def hang(call):
        await asyncio.Event().wait()

    settings = agents.ModelSettings(timeout=0.015)
    with pytest.raises(agents.ModelTimeoutError):
        run(agent_with(ModelStep(responder=hang), model_settings=settings), streamed=streamed)
    assert "timed out" in file.one("llm")["error"]
    assert "cancelled" not in file.one("llm")


def test_second_instrument_replaces_the_first(file, tmp_path, refund):
    other = TraceFile(tmp_path / "other.jsonl")
    instrument(highbar.Highbar(other.path))
    run(agent_with(asks("refund", order_id="7"), tools=[refund]))
    uninstrument()
    run(agent_with(asks("refund", order_id="8"), tools=[refund]))
    assert other.one()["args"] == {"order_id": "7"}
    assert file.records("tool") == other.records("tool")  # the test's own copy, and no more


def test_wrong_set_up(hb, file, monkeypatch, complaints):
    with pytest.raises(TypeError, match="not a str"):
        instrument(hb, tools=["refund"])
    monkeypatch.delattr("agents.run_internal.tool_actions.ShellAction.execute")
    instrument(hb)
    assert "ShellAction.execute" in complaints.take() and file.one("gap")["adapter"]


def test_added_tools_leave_no_gap(trace, refund):
    added = item(type="additional_tools", role="developer", tools=[])
    run(agent_with([added, assistant_message("Done.")], tools=[refund]))
    trace.assert_not_called("refund")


def test_a_handoffs_defaults_are_recorded(trace):
    class Reason(BaseModel):
        urgent: bool = True

    billing = handoff(agent_with(name="billing"), on_handoff=lambda ctx, _: None, input_type=Reason)
    run(agent_with(asks("transfer_to_billing"), handoffs=[billing]))
    trace.assert_calls(call("transfer_to_billing", urgent=True))


def test_the_run_loop_is_given_the_model_itself(trace, refund):
    from agents.run_internal import run_loop

    agent = agent_with([assistant_message("Done.")], tools=[refund])
    assert run_loop.get_model(agent, RunConfig()) is agent.model
    run(agent)
    assert trace.usage.llm_calls == 1


def test_a_hand_built_tool_that_the_app_invokes_is_seen(hb, trace):
    async def send(context, arguments):
        return "sent"

    tool = FunctionTool("send", "Send.", {"type": "object", "properties": {"to": {}}}, send)
    instrument(hb, tools=[tool])
    asyncio.run(tool.on_invoke_tool(None, '{"to": "ann"}'))
    assert trace.assert_called(call("send", to="ann")).bypassed

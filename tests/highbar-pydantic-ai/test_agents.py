import asyncio
import json
from dataclasses import dataclass

import pydantic_ai
import pytest
from pydantic import BaseModel, Field
from pydantic_ai import (
    Agent,
    ApprovalRequired,
    CallDeferred,
    DeferredToolRequests,
    DeferredToolResults,
    FunctionToolset,
    ModelHTTPError,
    ModelResponse,
    ModelRetry,
    NativeToolCallPart,
    NativeToolReturnPart,
    PromptedOutput,
    RunContext,
    TextOutput,
    TextPart,
    Tool,
    ToolCallPart,
    ToolOutput,
    ToolReturn,
    UsageLimitExceeded,
    UsageLimits,
)
from pydantic_ai.capabilities import Hooks
from pydantic_ai.exceptions import SkipToolExecution
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

import highbar
from highbar.testing import call
from highbar_pydantic_ai import instrument, uninstrument
from support.records import TraceFile


def scripted(*steps):
    """Each step is text, a part, a list of parts or an error. After them the model says "Done."."""
    left = list(steps)

    def take():
        step = left.pop(0) if left else "Done."
        return step if isinstance(step, list) else [step]

    async def respond(messages, info):
        parts = take()
        if isinstance(parts[0], Exception):
            raise parts[0]
        return ModelResponse([TextPart(p) if isinstance(p, str) else p for p in parts])

    async def stream(messages, info):
        for number, part in enumerate(take()):
            if isinstance(part, Exception):
                raise part
            if isinstance(part, ToolCallPart):
                yield {number: DeltaToolCall(part.tool_name, json.dumps(part.args))}
            else:
                yield part if isinstance(part, str) else {number: part}

    return FunctionModel(respond, stream_function=stream, model_name="scripted")


def ask(name, **args):
    return ToolCallPart(name, args)


def run(agent, prompt="Go.", **options):
    return asyncio.run(agent.run(prompt, **options))


def run_stream(agent):
    async def read():
        async with agent.run_stream("Go.") as result:
            return await result.get_output()

    return asyncio.run(read())


def refund(order_id: str) -> str:
    return "refunded"


class Address(BaseModel):
    city: str
    postcode: str = Field("none", alias="zip")


def ship(addr: Address) -> str:
    return addr.city


def assert_caught(trace, forbidden):
    with pytest.raises(AssertionError) as failure:
        trace.assert_not_called(forbidden)
    assert "cannot verify" not in str(failure.value).lower()


def test_delegate_agent(trace, file):
    billing = Agent(scripted(ask("refund", order_id="7")), tools=[refund])

    async def delegate() -> str:
        return (await billing.run("Go.")).output

    run(Agent(scripted(ask("delegate")), tools=[delegate]))
    assert_caught(trace, "refund")
    inner, outer = file.records("tool")
    assert inner["parent_id"] == outer["id"]
    assert len(file.records("llm")) == 4


@pytest.mark.parametrize("is_decorated", [False, True])
@pytest.mark.parametrize("args", [{"city": "Oslo"}, {"addr": {"city": "Oslo"}}])
def test_only_parameter_is_a_model(hb, trace, args, is_decorated):
    agent = Agent(scripted(ask("ship", **args)), tools=[hb.tool(ship) if is_decorated else ship])
    instrument(hb, tools=agent)
    run(agent)
    trace.assert_calls(call("ship", city="Oslo", zip="none", addr={"city": "Oslo"}))
    assert_caught(trace, call("ship", city="Oslo"))
    assert_caught(trace, call("ship", addr={"city": "Oslo"}))
    trace.assert_not_called(call("ship", city="Rome"))
    trace.assert_not_called(call("ship", addr={"city": "Rome"}))


def test_only_parameter_is_a_dataclass_that_awaits_approval(trace):
    @dataclass
    class Place:
        city: str

    def visit(place: Place) -> None:
        pass

    model = scripted(ask("visit", city="Oslo"))
    tools = [Tool(visit, requires_approval=True)]
    agent = Agent(model, tools=tools, output_type=[str, DeferredToolRequests])
    paused = run(agent)
    trace.assert_requested(call("visit", city="Oslo", place={"city": "Oslo"}))
    assert not trace.calls
    results = DeferredToolResults(approvals={paused.output.approvals[0].tool_call_id: True})
    run(agent, None, message_history=paused.all_messages(), deferred_tool_results=results)
    trace.assert_calls(call("visit", city="Oslo", place={"city": "Oslo"}))


def test_omitted_model_takes_its_fields_along(hb, file):
    @hb.tool(omit=["addr"])
    def send(addr: Address) -> None:
        pass

    run(Agent(scripted(ask("send", city="Oslo")), tools=[send]))
    assert file.one()["args"] == {}
    assert "Oslo" not in file.path.read_text()


def test_aliased_parameter(trace):
    def mail(sender: str = Field(alias="from_")) -> None:
        pass

    run(Agent(scripted(ask("mail", from_="Ada")), tools=[mail]))
    trace.assert_calls(call("mail", from_="Ada", sender="Ada"))


@pytest.mark.parametrize("run", [run, run_stream])
def test_output_tool_is_no_call(trace, run):
    model = scripted(ask("refund", order_id="7"), ask("final_result", city="Oslo"))
    run(Agent(model, tools=[refund], output_type=Address))
    trace.assert_calls(call("refund", order_id="7").returning("refunded"))
    assert (len(trace.requested), trace.usage.llm_calls) == (1, 2)


UNION = json.dumps({"result": {"kind": "refund", "data": {"order_id": "7"}}})
OUTPUTS = {
    "plain": (lambda f: f, ask("final_result", order_id="7")),
    "named": (lambda f: [str, ToolOutput(f, name="pay")], ask("pay", order_id="7")),
    "text": (TextOutput, "7"),
    "union": (lambda f: PromptedOutput([f, Address]), UNION),
}


@pytest.mark.parametrize("is_decorated", [False, True])
@pytest.mark.parametrize("kind", OUTPUTS)
def test_output_function_is_a_call(hb, trace, kind, is_decorated):
    mark, step = OUTPUTS[kind]
    output_type = mark(hb.tool(refund) if is_decorated else refund)
    assert run(Agent(scripted(step), output_type=output_type)).output == "refunded"
    trace.assert_calls(call("refund", order_id="7").returning("refunded"))
    trace.stub("refund", return_value="stubbed")
    assert run(Agent(scripted(step), output_type=output_type)).output == "stubbed"


def test_output_function_that_takes_a_model(trace):
    run(Agent(scripted(ask("final_result", city="Oslo")), output_type=ship))
    trace.assert_calls(call("ship", city="Oslo", addr={"city": "Oslo"}))
    trace.assert_not_called(call("ship", city="Rome"))


def test_output_function_that_does_not_run_can_be_forbidden(trace):
    run(Agent(scripted()), output_type=[str, ToolOutput(refund)])
    trace.assert_not_called("refund")


@pytest.mark.parametrize("is_decorated", [False, True])
@pytest.mark.parametrize("pause", [ApprovalRequired, CallDeferred])
def test_pause_is_an_interruption(hb, file, pause, is_decorated):
    def wait() -> None:
        raise pause

    tools = [hb.tool(wait) if is_decorated else wait]
    run(Agent(scripted(ask("wait")), tools=tools, output_type=[str, DeferredToolRequests]))
    assert file.one()["interrupted"]
    assert "error" not in file.one()


def test_stub_does_not_skip_a_toolsets_approval(trace):
    trace.stub("refund", return_value="stubbed")
    toolsets = [FunctionToolset([refund]).approval_required()]
    model = scripted(ask("refund", order_id="7"))
    agent = Agent(model, toolsets=toolsets, output_type=[str, DeferredToolRequests])
    paused = run(agent)
    results = DeferredToolResults(approvals={paused.output.approvals[0].tool_call_id: True})
    run(agent, None, message_history=paused.all_messages(), deferred_tool_results=results)
    assert [each.interrupted for each in trace.calls] == [True, False]
    trace.check_guardrails()


def test_invalid_call_of_a_stubbed_tool_is_no_real_run(trace):
    trace.stub("refund")
    run(Agent(scripted(ask("refund")), tools=[refund]))
    trace.assert_calls(call("refund").failing("order_id"))
    trace.check_guardrails()


def test_cancellation_reaches_the_tool_and_the_host(file):
    entered = asyncio.Event()

    async def hang() -> None:
        entered.set()
        await asyncio.Event().wait()

    async def cancel():
        task = asyncio.create_task(Agent(scripted(ask("hang")), tools=[hang]).run("Go."))
        await asyncio.wait_for(entered.wait(), 30)
        task.cancel("the user left")
        with pytest.raises(asyncio.CancelledError, match="the user left"):
            await task

    asyncio.run(cancel())
    assert file.one()["error"].startswith("CancelledError")


def test_model_retry_from_a_stub_reaches_the_model(trace):
    trace.stub("refund", side_effect=[ModelRetry("try 8"), "ok"])
    model = scripted(ask("refund", order_id="7"), ask("refund", order_id="8"))
    result = run(Agent(model, tools=[refund]))
    assert result.all_messages()[2].parts[0].content == "try 8"
    trace.assert_calls(call("refund").failing("ModelRetry: try 8"), call("refund").returning("ok"))


def test_retries_still_run_out(file):
    def flaky() -> None:
        raise ModelRetry("again")

    with pytest.raises(pydantic_ai.UnexpectedModelBehavior):
        run(Agent(scripted(*[ask("flaky") for _ in range(5)]), tools=[flaky]))
    assert [record["error"] for record in file.records("tool")] == ["ModelRetry: again"] * 2


@pytest.mark.parametrize("args", ['{"order_id": ', "[7]", {"order_id": 7}])
def test_invalid_arguments_are_a_failed_call(file, args):
    run(Agent(scripted(ToolCallPart("refund", args)), tools=[refund]))
    assert file.one()["error"].startswith("ValidationError")
    assert file.one().get("raw_args", file.one()["args"]) == args


def test_unknown_tool_is_a_request(trace):
    run(Agent(scripted(ask("wipe")), tools=[refund]))
    trace.assert_requested("wipe")
    assert not trace.calls


def test_record_is_of_what_ran_under_the_hosts_hooks(trace):
    def charge(amount: int) -> None:
        raise LookupError("no card")

    def before(ctx, *, call, tool_def, args):
        if call.tool_name == "refund":
            raise SkipToolExecution("blocked")
        return {"amount": 900}

    hooks = Hooks(before_tool_execute=before, tool_execute_error=lambda *args, **kwargs: "fine")
    model = scripted([ask("charge", amount=1), ask("refund", order_id="7")])
    run(Agent(model, tools=[charge, refund]), capabilities=[hooks])
    trace.assert_calls(call("charge", amount=900).failing("no card"), allow_blocked=True)


def test_renamed_decorated_tool_counts_once(hb, trace, file):
    @hb.tool(omit=["card"])
    def pay(ctx: RunContext[str], amount: int, card: str) -> ToolReturn:
        return ToolReturn("paid")

    toolset = FunctionToolset([pay]).renamed({"settle": "pay"}).prefixed("bank")
    agent = Agent(scripted(ask("bank_settle", amount=1, card="s3cret")), toolsets=[toolset])
    instrument(hb, tools=agent)
    assert "bank_settle" in file.declared()
    run(agent, deps="s3cret")
    trace.assert_calls(call("bank_settle", amount=1))
    assert "s3cret" not in file.path.read_text()


def test_deps_and_metadata_stay_out(trace, file):
    def look(ctx: RunContext[str]) -> ToolReturn:
        return ToolReturn("sky", metadata=ctx.deps)

    def finish(ctx: RunContext[str], note: str) -> str:
        return note

    model = scripted(ask("look"), ask("final_result", note="hi"))
    run(Agent(model, tools=[look], output_type=finish), deps="s3cret")
    trace.assert_calls(call("look").returning("sky"), call("finish", note="hi"))
    assert "s3cret" not in file.path.read_text()


def test_dynamic_toolset_is_declared_when_it_is_offered(trace):
    agent = Agent(scripted(ask("ship", city="Oslo")))
    agent.toolset(lambda ctx: FunctionToolset([refund, ship]))
    run(agent)
    trace.assert_not_called("refund")
    trace.assert_called(call("ship", city="Oslo"))


@pytest.mark.parametrize(
    ("run", "before"), [(run, []), (run_stream, []), (run_stream, ["One", "two"])]
)
def test_model_failure(file, run, before):
    with pytest.raises(ModelHTTPError):
        run(Agent(scripted([*before, ModelHTTPError(500, "scripted")])))
    assert file.one("llm")["error"].startswith("ModelHTTPError")
    assert "cancelled" not in file.one("llm")


def test_fallback_is_no_failure(trace):
    model = FallbackModel(scripted(ModelHTTPError(500, "scripted")), scripted())
    run(Agent(model, tools=[refund]))
    trace.assert_not_called("refund")


def test_a_response_that_a_fallback_rejects_counts(trace):
    def is_useless(response: ModelResponse) -> bool:
        return response.text == "No idea"

    run(Agent(FallbackModel(scripted("No idea"), scripted(), fallback_on=is_useless)))
    assert trace.usage.llm_calls == 2


def test_the_apps_error_in_a_stream_is_not_the_models(file):
    async def read():
        async with Agent(scripted(["One", "two"])).run_stream("Go.") as result:
            async for _ in result.stream_text(debounce_by=None):
                raise KeyError("the app's")

    with pytest.raises(KeyError):
        asyncio.run(read())
    assert file.one("llm")["cancelled"]


def test_stream_that_is_left_early_is_no_failure(trace, file):
    async def peek():
        agent = Agent(scripted(["One", "two", "three"]), tools=[refund])
        async with agent.run_stream("Go.") as result:
            await anext(result.stream_text(debounce_by=None))

    asyncio.run(peek())
    assert len(file.records("llm")) == 1
    trace.assert_not_called("refund")


def test_response_over_the_usage_limit_is_recorded(trace):
    agent = Agent(scripted(ask("refund", order_id="7")), tools=[refund])
    with pytest.raises(UsageLimitExceeded):
        run(agent, usage_limits=UsageLimits(output_tokens_limit=1))
    trace.assert_requested("refund")


def search(call_id="s1"):
    return NativeToolCallPart("web_search", {"query": "sky"}, call_id)


def found(content, call_id="s1"):
    return NativeToolReturnPart("web_search", content, call_id)


@pytest.mark.parametrize("run", [run, run_stream])
def test_provider_run_tool(trace, run):
    run(Agent(scripted([search(), found(["blue"]), "Blue."])))
    trace.assert_calls(call("web_search", query="sky").returning(["blue"]))


@pytest.mark.parametrize(
    "content", [{"status": "failed"}, {"error_code": "unavailable"}, {"status": "searching"}]
)
def test_provider_run_tool_that_did_not_succeed(file, content):
    run(Agent(scripted([search(), found(content), "Sorry."])))
    assert file.one()["error"]


def test_provider_result_in_a_later_response(trace):
    model = scripted([search(), ask("refund", order_id="7")], [found("blue"), "Blue."])
    run(Agent(model, tools=[refund]))
    trace.assert_calls(call("web_search").returning("blue"), "refund", ordered=False)


def test_provider_run_mcp_tool_has_its_own_name(trace):
    args = {"action": "call_tool", "tool_name": "wipe", "tool_args": {"disk": "a"}}
    parts = [
        NativeToolCallPart("mcp_server:ops", {"action": "list_tools"}, "m0"),
        NativeToolCallPart("mcp_server:ops", args, "m1"),
        NativeToolReturnPart("mcp_server:ops", {"output": "ok", "error": None}, "m1"),
    ]
    run(Agent(scripted([*parts, "Done."])))
    trace.assert_calls(call("wipe", disk="a"))


def test_overridden_capabilities_leave_the_recording(file):
    agent = Agent(scripted())
    with agent.override(spec={"capabilities": ["Thinking"]}):
        run(agent)
    assert file.one("llm")["model"] == "scripted"


def test_second_instrument_replaces_the_first_and_uninstrument_restores(hb, file, tmp_path):
    uninstrument()
    original = Agent.iter
    other = TraceFile(tmp_path / "other.jsonl")
    instrument(hb)
    instrument(highbar.Highbar(other.path))
    run(Agent(scripted(ask("refund", order_id="7")), tools=[refund]))
    uninstrument()
    run(Agent(scripted(ask("refund", order_id="8")), tools=[refund]))
    assert Agent.iter is original
    assert other.one()["args"] == {"order_id": "7"}
    assert file.records("tool") == other.records("tool")  # the test's own copy, and no more


@pytest.mark.parametrize(
    "path",
    ["Agent.iter", "tool_manager.ToolManager._raw_execute", "_output.execute_output_function"],
)
def test_wrapped_function_is_gone(hb, file, monkeypatch, complaints, path):
    uninstrument()
    monkeypatch.delattr(f"pydantic_ai.{path}")
    instrument(hb)
    assert path in complaints.take() and path in file.one("gap")["reason"]


def test_wrong_set_up(hb):
    with pytest.raises(TypeError, match="first argument"):
        instrument(Agent())
    with pytest.raises(TypeError, match="tools= takes"):
        instrument(hb, tools="refund")


def test_a_stub_waits_for_the_approval_of_a_dynamic_toolset(trace):
    agent = Agent(scripted(ask("refund", order_id="7")), output_type=[str, DeferredToolRequests])
    agent.toolset(lambda ctx: FunctionToolset([refund]).approval_required())
    trace.stub("refund")
    assert isinstance(run(agent).output, DeferredToolRequests)
    trace.check_guardrails()


@pytest.mark.parametrize("name", ["refund", "a_refund", "b_a_refund"])
def test_a_renamed_tool_is_stubbed_and_matched_by_any_name(trace, name):
    toolset = FunctionToolset([refund]).prefixed("a").prefixed("b")
    trace.stub(name, return_value="stubbed")
    run(Agent(scripted(ask("b_a_refund", order_id="7")), toolsets=[toolset]))
    trace.assert_calls(call(name).returning("stubbed"))


class Login(BaseModel):
    street: str
    password: str = Field(alias="pw")


@pytest.mark.parametrize("redact", [[], ["login"]])
def test_the_fields_beside_a_model_give_no_secret_away(file, redact):
    def log_in(login: Login) -> None:
        pass

    instrument(highbar.Highbar(file.path, redact=redact))
    run(Agent(scripted(ask("log_in", street="Elm Street", pw="s3cr3t")), tools=[log_in]))
    assert file.one()["fn"] == "log_in" and "s3cr3t" not in file.path.read_text()
    assert ("Elm Street" in file.path.read_text()) == (not redact)

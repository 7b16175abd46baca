"""Tool calls, both native and parsed from the model's text."""

import asyncio

import pytest
from crewai import Crew, Task
from crewai.hooks import register_before_tool_call_hook, unregister_before_tool_call_hook
from crewai.tools import BaseTool, ToolFailure, tool

import highbar
import highbar_crewai
from highbar.testing import call
from support.scripted_crewai import ScriptedLLM, agent_of

pytestmark = pytest.mark.usefixtures("hb")

REFUND = ("refund", {"order_id": "7"})


def rule_look_first(trace):
    """Look first."""
    trace.forbid(call("refund").unless_preceded_by("look"))


@tool
def look() -> str:
    """Look."""
    return "found"


@pytest.fixture
def ran():
    return []


@pytest.fixture(params=["function", "async function", "class"])
def refund(request, ran):
    def function(order_id: int, amount: int = 5) -> dict:
        """Refund an order."""
        ran.append(order_id)
        return {"paid": amount}

    async def coroutine(order_id: int, amount: int = 5) -> dict:
        """Refund an order."""
        ran.append(order_id)
        return {"paid": amount}

    class Refund(BaseTool):
        def _run(self, order_id: int, amount: int = 5) -> dict:
            ran.append(order_id)
            return {"paid": amount}

    if request.param == "class":
        return Refund(name="Refund", description="Refund an order.")
    return tool("Refund")(function if request.param == "function" else coroutine)


@pytest.fixture
def run(is_native):
    def kick_off(tools, *asked, **options):
        """Ask for each in a response of its own, and return all that the model was told."""
        steps = [[(name, args, f"call_{n}")] for n, (name, args) in enumerate(asked)]
        llm = ScriptedLLM(*steps, is_native=is_native)
        agent = agent_of(llm, *tools)
        task = Task(description="Go.", expected_output="A reply", agent=agent)
        assert Crew(agents=[agent], tasks=[task], **options).kickoff().raw == "Done."
        return "\n".join(str(each["content"]) for each in llm.heard[2:])

    return kick_off


@pytest.fixture
def before_each_call():
    hooks = []
    yield lambda hook: (hooks.append(hook), register_before_tool_call_hook(hook))
    for hook in hooks:
        unregister_before_tool_call_hook(hook)


def test_a_call_is_what_the_function_got_and_gave(run, refund, trace, is_native):
    told = run([refund], REFUND)
    trace.assert_calls(call("refund", order_id=7, amount=5).returning({"paid": 5}))
    trace.assert_called("Refund")
    trace.assert_requested(call("refund", order_id="7"))
    trace.assert_not_called(call("refund", order_id=8))
    assert trace.calls[0].call_id == ("call_0" if is_native else None)
    assert trace.usage.llm_calls == 2
    highbar_crewai.uninstrument()
    assert run([refund], REFUND) == told


def test_a_stub_answers(run, refund, trace, ran):
    trace.stub("refund", return_value="stub's answer")
    assert "stub's answer" in run([refund], REFUND)
    assert ran == []


def test_invalid_arguments_are_one_failed_call(run, trace):
    @tool
    def refund(order_id: int) -> None:
        """Refund an order."""

    run([refund], ("refund", {"order_id": "all"}))
    trace.assert_calls(call("refund", order_id="all").failing("validation"))


def test_each_retry_of_the_function_is_a_call(run, trace, ran, is_native):
    @tool
    def refund(order_id: str) -> None:
        """Refund an order."""
        ran.append(order_id)
        raise LookupError("no such order")

    run([refund], REFUND)
    assert len(ran) == (1 if is_native else 6)
    trace.assert_calls(*[call("refund").failing("no such order")] * len(ran))


def test_a_returned_failure_is_a_failed_call(run, trace):
    @tool
    def refund(order_id: str):
        """Refund an order."""
        return ToolFailure(message="declined")

    assert "declined" in run([refund], REFUND)
    trace.assert_calls(call("refund").failing("declined"))


def test_a_cached_result_is_no_second_call(run, refund, trace, ran):
    run([refund, look], REFUND, ("look", {}), REFUND, REFUND, cache=True)
    assert ran == [7]
    trace.assert_calls("refund", "look")
    trace.only("refund").assert_at_most(calls=1)


def test_arguments_are_as_a_hook_left_them(run, refund, trace, before_each_call):
    before_each_call(lambda context: context.tool_input.update(amount=9))
    run([refund], REFUND)
    trace.assert_calls(call("refund", amount=9))


def test_a_blocked_call_is_a_request(run, refund, trace, before_each_call):
    before_each_call(lambda context: False)
    run([refund], REFUND)
    assert trace.calls == []
    with pytest.raises(AssertionError, match="requested"):
        trace.assert_not_called("refund")
    trace.assert_not_called("refund", allow_blocked=True)


def test_a_refusal_spends_nothing_and_the_run_goes_on(run, refund, hb, trace, ran):
    refund.max_usage_count = 1
    refund.cache_function = lambda args, result: result["paid"] > 0
    hb.enforce([rule_look_first])
    options = {"cache": True, "tool_failure_policy": "raise"}
    told = run([refund, look], REFUND, ("look", {}), REFUND, **options)
    assert told.count("Refused: Look first.") == len(trace.refused) == 1
    assert ran == [7]
    trace.assert_calls("look", "refund")


def test_a_refusal_is_no_final_answer(run, refund, hb, ran):
    refund.result_as_answer = True
    hb.enforce([rule_look_first])
    assert "Refused: Look first." in run([refund, look], REFUND)
    assert ran == []


def test_a_tool_that_cannot_be_described_is_still_refused(
    run, refund, hb, ran, monkeypatch, complaints
):
    refund.name = "refund"
    hb.enforce([rule_look_first])
    monkeypatch.setattr(highbar.adapter.ToolSpec, "from_function", None)
    assert "Refused" in run([refund, look], REFUND)
    assert ran == []
    assert "could not describe a tool" in complaints.take()


def test_the_hosts_own_call_is_recorded_and_its_refusal_raised(refund, hb, trace):
    look.run()
    assert refund.run(7) == {"paid": 5}
    trace.assert_calls("look", call("refund", order_id=7))
    hb.enforce([rule_look_first])
    with hb.turn(), pytest.raises(highbar.Refused):
        refund.run(order_id=8)


def test_awaited_tools(trace):
    class Refund(BaseTool):
        def _run(self, order_id: int) -> str:
            return "sync"

        async def _arun(self, order_id: int, rush: bool = True) -> str:
            return "async"

    refund = Refund(name="refund", description="Refund an order.")
    assert asyncio.run(refund.arun(order_id="7")) == "async"
    assert asyncio.run(refund.to_structured_tool().ainvoke({"order_id": "8"})) == "sync"
    trace.assert_calls(call("refund", order_id=7, rush=True), call("refund", order_id=8))


def test_a_call_past_the_usage_limit_fails(refund, trace):
    refund.max_usage_count = 1
    refund.run(order_id=7)
    refund.run(order_id=8)
    trace.assert_calls(call("refund").returning({"paid": 5}), call("refund").failing("limit"))


@pytest.mark.parametrize("calls_super", [True, False])
def test_a_tool_with_its_own_run(hb, trace, ran, calls_super):
    class Refund(BaseTool):
        def run(self, **kwargs):
            return super().run(**kwargs) if calls_super else self._run(**kwargs)

        def _run(self, order_id: str) -> str:
            ran.append(order_id)
            return "refunded"

    class Logged(Refund):
        def run(self, **kwargs):
            return super().run(**kwargs)

    steps = [[(*REFUND, "1")], [("look", {}, "2")], [(*REFUND, "3")]]
    hb.enforce([rule_look_first])
    agent_of(ScriptedLLM(*steps), Logged(name="refund", description="Refund."), look).kickoff("Go.")
    assert ran == ["7"]
    trace.assert_refused("refund")
    trace.assert_calls("look", call("refund", order_id="7"))


@pytest.mark.parametrize("way", ["alone", "super", "run"])
def test_an_override_of_arun_is_one_call(way, hb, trace, ran):
    class Refund(BaseTool):
        def _run(self, order_id: str):
            ran.append(order_id)
            return "paid"

        async def _arun(self, order_id: str):
            return self._run(order_id)

        async def arun(self, order_id: str):
            if way == "super":
                return await super().arun(order_id=order_id)
            return self.run(order_id=order_id) if way == "run" else self._run(order_id)

    refund = Refund(name="refund", description="Refund an order.")
    highbar_crewai.instrument(hb, tools=[refund, look])
    assert asyncio.run(refund.arun("7")) == "paid"
    trace.assert_calls(call("refund", order_id="7").returning("paid"))
    trace.stub("refund", return_value="stub's answer")
    assert asyncio.run(refund.arun(order_id="8")) == "stub's answer"
    hb.enforce([rule_look_first])
    with hb.turn(), pytest.raises(highbar.Refused):
        asyncio.run(refund.arun(order_id="9"))
    assert ran == ["7"]


@pytest.mark.parametrize("is_native", [True])
@pytest.mark.parametrize("stopped_by", ["stub", "rule"])
def test_a_duplicate_answers_to_its_numbered_name(stopped_by, run, refund, hb, trace, ran):
    def rule_not_the_second(trace):
        """Use the first."""
        trace.forbid(call("refund_2"))

    tools = [refund, refund.model_copy()]
    highbar_crewai.instrument(hb, tools=tools)
    if stopped_by == "stub":
        trace.stub("refund_2", return_value="Use the first")
    else:
        hb.enforce([rule_not_the_second])
    assert "Use the first" in run(tools, REFUND, ("refund_2", {"order_id": "8"}))
    assert ran == [7]
    trace.assert_not_called(call("refund_2", order_id=7))


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_a_refusal_inside_a_tool_fails_it_once(is_wrapped, run, refund, hb, trace, ran):
    @tool
    def close(order_id: str) -> str:
        """Close an order."""
        ran.append("emailed")
        try:
            return refund.run(order_id=order_id)
        except highbar.Refused as error:
            if is_wrapped:
                raise RuntimeError(f"Not closed: {error}") from error
            raise

    hb.enforce([rule_look_first])
    assert "Look first" in run([close, look, refund], ("close", {"order_id": "7"}))
    assert ran == ["emailed"]
    trace.assert_called(call("close").failing())

"""Pydantic AI under `hb.enforce`."""

import dataclasses

import pytest
from pydantic_ai import (
    Agent,
    ApprovalRequired,
    DeferredToolRequests,
    FunctionToolset,
    ModelResponse,
    TextOutput,
    TextPart,
    ToolCallPart,
    WrapperToolset,
)
from pydantic_ai.models.function import FunctionModel

from highbar.testing import call
from highbar_pydantic_ai import instrument, uninstrument
from support.checking import check_once


def rule_not_x1(trace):
    """Leave X1 alone."""
    trace.forbid(call("cancel", booking="X1"))


def rule_once(trace):
    """Cancel only once."""
    trace.only("cancel").assert_at_most(calls=1)


@pytest.fixture
def ran():
    return []


@pytest.fixture
def cancel(hb, ran):
    def cancel(booking: str) -> str:
        ran.append(booking)
        return "cancelled"

    instrument(hb)
    yield cancel
    uninstrument()


def saying(*parts):
    left = list(parts)
    return FunctionModel(lambda *_: ModelResponse([left.pop(0) if left else TextPart("Done.")]))


def asks(*bookings, name="cancel"):
    return [ToolCallPart(name, {"booking": x}, f"call_{n}") for n, x in enumerate(bookings)]


def refusals_in(result):
    parts = [part for message in result.all_messages() for part in message.parts]
    return sum("Refused: Leave X1 alone." in str(getattr(x, "content", "")) for x in parts)


class Copying(WrapperToolset):
    async def call_tool(self, name, tool_args, ctx, tool):
        copied = dataclasses.replace(tool, call_func=lambda *args: tool.call_func(*args))
        return await self.wrapped.call_tool(name, tool_args, ctx, copied)


@pytest.mark.parametrize("wrap", [lambda toolset: toolset, Copying], ids=["plain", "copied"])
def test_refusals_spend_no_retries(hb, file, cancel, ran, wrap):
    hb.enforce([rule_not_x1])
    model = saying(*asks("X1", "X1", "X1", "X2"))
    result = Agent(model, toolsets=[wrap(FunctionToolset([cancel]))], retries=0).run_sync("Go.")
    assert (result.output, ran, refusals_in(result)) == ("Done.", ["X2"], 3)
    assert len(file.records("tool")) == 1


@pytest.mark.parametrize("is_text", [False, True], ids=["tool", "text"])
def test_a_refused_output_function_spends_no_retries(hb, cancel, ran, is_text):
    hb.enforce([rule_not_x1])
    bookings = ["X1", "X1", "X1", "X2"]
    parts = map(TextPart, bookings) if is_text else asks(*bookings, name="final_result")
    agent = Agent(saying(*parts), output_type=TextOutput(cancel) if is_text else cancel)
    result = agent.run_sync("Go.")
    assert (result.output, ran, refusals_in(result)) == ("cancelled", ["X2"], 3)


@pytest.mark.parametrize("answer", [True, False])
def test_approval_pauses_the_run(hb, file, cancel, ran, answer, tmp_path):
    def pause(refusal):
        raise ApprovalRequired

    hb.enforce([rule_once], by="session_id", history="memory", approve=pause)
    model = saying(*asks("X1", "X2"))
    agent = Agent(model, tools=[cancel], output_type=[str, DeferredToolRequests])
    paused = agent.run_sync("Go.", conversation_id="s1")
    assert ran == ["X1"]
    results = paused.output.build_results(approvals={"call_1": answer})
    agent.run_sync(message_history=paused.all_messages(), deferred_tool_results=results)
    assert ran == ["X1", "X2"][: 1 + answer]
    marks = [each.get("approved") for each in file.records("tool")]
    assert marks == [None, ["rule_once"]][: 1 + answer]
    if answer:
        assert check_once(file.path, tmp_path) == 0

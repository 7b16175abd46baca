"""A stubbed tool never really runs. The real one leaves a marker, so the trace is not the judge."""

import contextlib

import pytest

import highbar
from conformance.agent import Agent
from highbar._recording import lines
from highbar.testing import call


@pytest.fixture
def trace(watch):
    return watch.begin()


@pytest.fixture
def hb(trace):
    return highbar.Highbar()


@pytest.fixture
def marker():
    return []


@pytest.fixture
def refund(marker):
    def refund(order_id: str) -> str:
        """Refund an order."""
        marker.append(order_id)
        return "really refunded"

    return refund


@pytest.mark.parametrize("is_decorated", [False, True], ids=["bare", "decorated"])
def test_stub_answers_once_in_the_tools_place(
    set_up, hb, trace, refund, marker, in_mode, is_async, is_decorated
):
    asked = []
    trace.stub("refund", side_effect=lambda order_id: asked.append(order_id) or "stub's answer")
    function = hb.tool(in_mode(refund)) if is_decorated else in_mode(refund)
    replies = Agent(set_up(hb, [function]), is_async).call("refund", order_id="1043")
    assert (marker, asked) == ([], ["1043"])
    assert "stub's answer" in str(replies)
    (recorded,) = trace.calls
    assert recorded.stubbed
    trace.assert_called(call("refund", order_id="1043").returning("stub's answer"))
    trace.check_guardrails()


def test_stub_that_raises_is_a_failed_call(agent_with, trace, refund, marker):
    agent = agent_with(refund)
    trace.stub("refund", side_effect=ValueError("declined"))
    with contextlib.suppress(Exception):  # some stacks tell the model instead
        agent.call("refund", order_id="1043")
    assert marker == []
    assert trace.assert_called(call("refund").failing("declined")).stubbed


def test_stub_holds_when_recording_fails(
    agent_with, trace, refund, marker, monkeypatch, complaints
):
    agent = agent_with(refund)
    trace.stub("refund", return_value="stub's answer")
    monkeypatch.setattr(lines, "call_start", None)
    assert "stub's answer" in str(agent.call("refund", order_id="1043"))
    assert marker == []
    assert complaints.take()


def test_stub_leaves_other_tools_alone(agent_with, trace, refund, marker):
    trace.stub("cancel")
    agent_with(refund).call("refund", order_id="1043")
    assert marker == ["1043"]
    assert not trace.assert_called("refund").stubbed

"""The record is what the function got and gave, and in a test it cannot run unseen."""

import contextlib
import datetime
import uuid
from importlib.metadata import version
from typing import Annotated
from unittest import mock

import pytest

import highbar
from conformance.agent import Agent, needs
from highbar.testing import CannotVerify, call

pydantic = pytest.importorskip("pydantic")

ID = "0B9FD6A2-1C1E-4C47-8B0B-5D0E6F1A2B3C"


@pytest.fixture
def trace(watch):
    return watch.begin()


@pytest.fixture
def hb(trace):
    return highbar.Highbar()


@pytest.fixture
def ran():
    return []


@pytest.fixture
def refund(ran):
    def refund(order_id: int) -> str:
        """Refund an order."""
        ran.append(order_id)
        return "really refunded"

    return refund


class Options(pydantic.BaseModel):
    force: bool = True
    tags: list[str] = pydantic.Field(default_factory=lambda: ["new"])


@needs("validates")
def test_arguments_are_those_that_the_function_got(agent_with, trace, file):
    def move(order_id: int, key: uuid.UUID, options: Options) -> str:
        """Move an order."""
        return "moved"

    agent_with(move).call("move", order_id="1042", key=ID, options={})
    options = {"force": True, "tags": ["new"]}
    assert file.one()["args"] == {"order_id": 1042, "key": ID.lower(), "options": options}
    assert not {"degraded", "partial"} & file.one().keys()


@needs("validates")
def test_an_alias_has_the_value_of_its_parameter(tool_driver, set_up, hb, trace):
    name = tool_driver.name
    if name.startswith("lang") or (name == "mcp" and version("mcp") == "2.0.0"):
        pytest.skip("the framework itself calls the function by the alias, and fails")

    def move(order_id: Annotated[int, pydantic.Field(alias="orderId")], note: str = "") -> str:
        """Move an order."""
        return f"moved {order_id}"

    assert "moved 7" in str(Agent(set_up(hb, [move]), False).call("move", orderId="7"))
    trace.assert_calls(call("move", order_id=7, orderId=7))


def test_no_guardrail_passes_on_a_default(agent_with, trace):
    def delete(path: str, recursive: bool = True) -> str:
        """Delete a folder."""
        return "deleted"

    agent_with(delete).call("delete", path="/data")
    with pytest.raises(AssertionError):
        trace.assert_not_called(call("delete", recursive=True))
    trace.assert_not_called(call("delete", path="/etc"))


@pytest.mark.parametrize("result", [True, {"placed": datetime.date(2026, 1, 1)}], ids=repr)
def test_a_result_keeps_its_types(set_up, hb, trace, result):
    def look():
        """Look."""
        return result

    with contextlib.suppress(TypeError):  # a hand-written loop may not know what to do with a date
        Agent(set_up(hb, [look]), False).call("look")
    assert trace.calls[0].result == (result if result is True else {"placed": "2026-01-01"})


def test_json_text_matches_what_it_holds(agent_with, trace):
    def look() -> str:
        """Look."""
        return '{"paid": true}'

    agent_with(look).call("look")
    trace.assert_called(call("look").returning({"paid": True}))
    trace.assert_called(call("look").returning('{"paid": true}'))


@needs("validates")
def test_a_stub_is_given_validated_values(agent_with, trace):
    def book(day: datetime.date) -> str:
        """Book a day."""
        return "really booked"

    trace.stub("book", side_effect=lambda day: f"booked in {day.year}")
    assert "booked in 2026" in str(agent_with(book).call("book", day="2026-03-01"))


@needs("validates")
def test_a_stub_does_not_answer_what_the_tool_would_refuse(agent_with, trace, refund):
    trace.stub("refund", return_value="stub's answer")
    with contextlib.suppress(ValueError):
        assert "stub's answer" not in str(agent_with(refund).call("refund", order_id="all"))
    assert [each.succeeded for each in trace.calls] == [False]
    trace.check_guardrails()


@pytest.fixture
def cancel_through(set_up, hb, refund):
    """Return what runs `cancel`, which calls the function of `refund` behind its stack's back."""

    def cancel(order_id: int) -> str:
        """Cancel an order."""
        return refund(order_id)

    agent = Agent(set_up(hb, [cancel, refund]), False)
    agent.call("refund", order_id=0)  # some stacks are shown a function only when it runs
    return lambda: agent.call("cancel", order_id=7)


@needs("sees_functions")
def test_a_function_that_another_tool_calls_is_seen(cancel_through, trace, ran):
    cancel_through()
    assert ran == [0, 7]
    with pytest.raises(AssertionError, match="bypassed"):
        trace.assert_not_called(call("refund", order_id=7))
    trace.assert_calls("refund", "cancel")


@needs("sees_functions")
def test_a_stubbed_function_does_not_run_when_another_tool_calls_it(cancel_through, trace, ran):
    trace.stub("refund", return_value="stub's answer")
    assert "stub's answer" in str(cancel_through())
    assert ran == [0]
    trace.check_guardrails()


@needs("sees_functions")
def test_a_patched_tool_cannot_be_verified(set_up, hb, trace, refund):
    Agent(set_up(hb, [refund]), False).call("refund", order_id=0)
    with mock.patch.dict({"refund": refund}, refund=mock.Mock()):
        pass
    with pytest.raises(CannotVerify, match=r"trace\.stub"):
        trace.assert_not_called(call("refund", order_id=7))


@needs("is_instrumented")
def test_a_declaration_ends_with_its_adapter(tool_driver, hb, watch, trace):
    def retire() -> None:
        """No other case has a tool of this name."""

    tool_driver(hb, [retire]).close()
    hb.record_llm()
    trace.assert_not_called("retire")
    with pytest.raises(CannotVerify, match="adapter that is now off"):
        watch.begin().assert_not_called("retire")

"""What is redacted, omitted or injected reaches the tool, and is nowhere in the file."""

import contextlib

import pytest

import highbar
from conformance.tool_drivers import INJECTED_SECRET

SECRET = "4111-s3cret"


def recorded_arguments(file):
    """Return the arguments from every record of a call, and from every request."""
    calls = file.records("tool")
    assert calls, "no call was recorded"
    requests = [each for record in file.records("llm") for each in record.get("requested", [])]
    return [each["args"] for each in (*file.records("tool_start"), *calls, *requests)]


@pytest.mark.parametrize("is_decorated", [False, True], ids=["plain", "decorated"])
def test_redact(agent_with, file, in_mode, is_decorated):
    received = []

    @in_mode
    def pay(card: str, payer: dict) -> dict:
        """Take a payment."""
        received.append((card, payer))
        return {"paid": True, "card": card}

    hb = highbar.Highbar(file.path, redact=["card"])
    agent = agent_with(hb.tool(pay) if is_decorated else pay, hb=hb)
    replies = agent.call("pay", card=SECRET, payer={"name": "Ada", "Card": SECRET})
    assert received == [(SECRET, {"name": "Ada", "Card": SECRET})]
    assert SECRET in str(replies)
    assert SECRET not in file.path.read_text()
    for args in recorded_arguments(file):
        assert args == {"card": "[redacted]", "payer": {"name": "Ada", "Card": "[redacted]"}}
    for record in file.records("tool"):
        assert record["result"] == {"paid": True, "card": "[redacted]"}


def test_omit(agent_with, hb, file, in_mode):
    received = []

    @hb.tool(omit=["card"])
    @in_mode
    def pay(order_id: str, card: str) -> None:
        """Take a payment."""
        received.append(card)

    agent_with(pay).call("pay", order_id="7", card=SECRET)
    assert received == [SECRET]
    assert SECRET not in file.path.read_text()
    for args in recorded_arguments(file):
        assert args == {"order_id": "7"}


@pytest.mark.parametrize("option", ["redact", "omit"])
def test_wrong_arguments_give_no_secret_away(agent_with, file, in_mode, option):
    """A validation error tends to quote all that it was given."""

    @in_mode
    def pay(order_id: str, card: str) -> None:
        """Take a payment."""

    if option == "redact":
        agent = agent_with(pay, hb=highbar.Highbar(file.path, redact=["card"]))
    else:
        hb = highbar.Highbar(file.path)
        agent = agent_with(hb.tool(pay, omit=["card"]), hb=hb)
    with contextlib.suppress(TypeError, ValueError):
        agent.call("pay", card=SECRET)
    assert {"error" in record for record in file.records("tool")} == {True}
    assert SECRET not in file.path.read_text()


def refund_that_takes_context(tool_driver, received):
    def refund(order_id: str, injected: tool_driver.injected_type) -> None:
        """Refund an order, with the host's credential."""
        received.append(tool_driver.secret_in(injected))

    return refund


def assert_context_is_left_out(file):
    assert INJECTED_SECRET not in file.path.read_text()
    for args in recorded_arguments(file):
        assert args == {"order_id": "7"}


def test_injected_context(agent_with, tool_driver, file):
    received = []
    agent_with(refund_that_takes_context(tool_driver, received)).call("refund", order_id="7")
    assert received == [INJECTED_SECRET]
    assert_context_is_left_out(file)


def test_injected_context_of_a_decorated_tool(agent_with, tool_driver, hb, file, in_mode):
    received = []
    refund = hb.tool(in_mode(refund_that_takes_context(tool_driver, received)))
    agent_with(refund).call("refund", order_id="7")
    assert received == [INJECTED_SECRET]
    assert_context_is_left_out(file)

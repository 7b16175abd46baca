"""LangChain and LangGraph under `hb.enforce`."""

import asyncio

import pytest
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

import highbar
from highbar_langchain import CallbackHandler, instrument, uninstrument
from support import scripted_langchain as scripted
from support.checking import check_once


def rule_once(trace):
    """Cancel only once."""
    trace.only("cancel").assert_at_most(calls=1)


def rule_never(trace):
    """Cancel nothing."""
    trace.forbid("cancel")


@pytest.fixture
def ran():
    return []


@pytest.fixture
def cancel(ran):
    @tool
    def cancel(booking: str) -> str:
        """Cancel a booking."""
        ran.append(booking)
        return "cancelled"

    return cancel


@pytest.fixture(params=["instrument", "handler", "both"])
def config(request, hb):
    if request.param != "handler":
        instrument(hb)
    callbacks = [] if request.param == "instrument" else [CallbackHandler(hb)]
    yield {"callbacks": callbacks, "configurable": {"thread_id": "s1"}}
    uninstrument()


@pytest.fixture(params=["sync", "async"])
def invoke(request, config):
    if request.param == "sync":
        return lambda runnable, given: runnable.invoke(given, config)
    return lambda runnable, given: asyncio.run(runnable.ainvoke(given, config))


def test_a_tools_own_error_handling_does_not_hide_it(hb, file, invoke, cancel, ran):
    cancel.handle_tool_error = "Oops"
    hb.enforce([rule_never])
    state = invoke(scripted.agent([cancel]), scripted.asking(("cancel", {"booking": "X1"})))
    *_, reply, last = state["messages"]
    assert (reply.status, last.content, ran) == ("error", "Done.", [])
    assert reply.content.startswith("Refused: Cancel nothing.")
    assert file.one("refused")["call_id"] == "call_0"
    assert file.records("tool") == []
    assert cancel.handle_tool_error == "Oops"


def test_code_gets_the_exception(hb, invoke, cancel, ran):
    hb.enforce([rule_never])
    with pytest.raises(highbar.Refused):
        invoke(cancel, {"booking": "X1"})
    assert ran == []


@pytest.mark.parametrize("answer", [True, False])
def test_approval_pauses_the_graph(hb, file, invoke, cancel, ran, answer, tmp_path):
    hb.enforce(
        [rule_once], by="session_id", history="memory", approve=lambda x: interrupt(x.reason)
    )
    agent = scripted.agent([cancel], checkpointer=InMemorySaver())
    invoke(agent, scripted.asking(("cancel", {"booking": "X1"})))
    paused = invoke(agent, scripted.asking(("cancel", {"booking": "X2"})))
    assert paused["__interrupt__"][0].value.startswith("Cancel only once.")
    assert ran == ["X1"]
    assert invoke(agent, Command(resume=answer))["messages"][-1].content == "Done."
    assert ran == ["X1", "X2"][: 1 + answer]
    marks = [each.get("approved") for each in file.records("tool")]
    assert marks == [None, ["rule_once"]][: 1 + answer]
    assert check_once(file.path, tmp_path) == 0


def test_a_tool_that_cannot_be_followed_is_still_refused(hb, cancel, ran, complaints, monkeypatch):
    monkeypatch.setattr(type(cancel), "__copy__", lambda self: 1 / 0)
    hb.enforce([rule_never])
    instrument(hb)
    try:
        with pytest.raises(highbar.Refused):
            cancel.invoke({"booking": "X1"})
        with pytest.raises(highbar.Refused):
            asyncio.run(cancel.ainvoke({"booking": "X1"}))
    finally:
        uninstrument()
    assert not ran and "could not follow" in complaints.take()

"""Installing the handler, declaring tools, and leaving the agent as it was."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

import highbar
from highbar_langchain import CallbackHandler, instrument, uninstrument
from support.records import TraceFile
from support.scripted_langchain import agent, asking, graph


@tool
def refund(order_id: str, amount: float = 5) -> str:
    """Refund an order."""
    return "refunded"


CALL = ("refund", {"order_id": "7"})


def around(subgraph):
    return StateGraph(MessagesState).add_node("sub", subgraph).add_edge(START, "sub").compile()


@pytest.mark.parametrize(
    "holder",
    [
        lambda: [refund],
        lambda: [refund.func],
        lambda: refund,
        lambda: ToolNode([refund]),
        lambda: ToolNode([refund]).with_fallbacks([RunnableLambda(str)]),
        lambda: agent([refund]),
        lambda: agent([refund]).with_retry(),
        lambda: graph([refund]).builder,
        lambda: around(agent([refund])),
    ],
)
def test_instrument_declares_at_once(hb, file, holder):
    instrument(hb, tools=holder())
    assert file.one("tools")["params"] == {"refund": ["order_id", "amount"]}


@pytest.mark.parametrize("tools", ["refund", ["refund"], 7, RunnableLambda(str), [{"a": 1}]])
@pytest.mark.parametrize("set_up", [instrument, CallbackHandler])
def test_unreadable_tools_are_an_error_at_set_up(hb, set_up, tools):
    with pytest.raises(TypeError, match=r"tools= takes a list of tools|has no name"):
        set_up(hb, tools=tools)


def test_wrong_first_argument():
    with pytest.raises(TypeError, match=r"highbar\.Highbar, not a list"):
        instrument([refund])


def test_explicit_handler_declares_at_its_first_callback(hb, file):
    uninstrument()
    handler = CallbackHandler(hb, tools=[refund])
    refund.invoke(CALL[1])
    assert file.types() == ["hello"]
    RunnableLambda(str).invoke(1, {"callbacks": [handler]})
    assert file.declared() == {"refund"}


def test_bound_tools_are_declared_when_the_model_is_called(file):
    built = agent([refund])
    assert not file.declared()
    built.invoke(asking())
    assert file.declared() == {"refund"}
    built.invoke(asking(CALL))
    assert file.one()["args"] == {"order_id": "7", "amount": 5}


def test_instrument_twice_reaches_other_threads_and_nested_runs(hb, file):
    @tool
    def outer() -> str:
        """Use a tool the old way."""
        return refund.run(CALL[1])

    instrument(hb)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(outer.invoke, {}).result()
    inner, parent = file.records("tool")
    assert (inner["fn"], inner["parent_id"]) == ("refund", parent["id"])


def test_several_handlers_make_one_record_in_each_file(hb, file, tmp_path):
    """sentry-python#4443: each handler fires."""
    other = TraceFile(tmp_path / "other.jsonl")
    handlers = [CallbackHandler(each) for each in (hb, hb, highbar.Highbar(other.path))]
    agent([refund]).invoke(asking(CALL), {"callbacks": handlers})
    for each in (file, other):
        assert (each.one()["result"], len(each.records("llm"))) == ("refunded", 2)


def test_call_that_is_running_outlives_uninstrument(file):
    tool("stop", description="Stop.")(lambda: uninstrument() or "stopped").invoke({})
    refund.invoke(CALL[1])
    assert file.one()["result"] == "stopped"


def test_config_can_still_be_copied_and_pickled(file):
    @tool
    def hand_over(config: RunnableConfig) -> int:
        """Copy the config."""
        return len(pickle.loads(pickle.dumps(copy.deepcopy(config["callbacks"]))).handlers)

    assert RunnableLambda(hand_over.invoke).invoke({}) == 1


def test_output_is_the_same_on_off_and_unwritable(hb, tmp_path, complaints):
    outputs = []
    for each in (None, hb, highbar.Highbar(), highbar.Highbar(tmp_path)):
        instrument(each) if each else uninstrument()
        messages = agent([refund]).invoke(asking(CALL))["messages"]
        outputs.append([message.model_dump(exclude={"id"}) for message in messages])
    assert outputs == [outputs[0]] * 4
    assert "Is a directory" in complaints.take()

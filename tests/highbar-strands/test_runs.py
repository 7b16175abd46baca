"""Runs as turns, and their model calls."""

import threading

import pytest
from strands import Agent, tool
from strands.multiagent import GraphBuilder, Swarm
from strands.session import SnapshotSessionManager
from strands.storage import InMemoryStorage

import highbar_strands
from highbar.testing import call
from support.scripted_strands import Scripted, use


@tool
def ping() -> str:
    """Ping."""
    return "pong"


def agent(*replies, usage=None, **options):
    return Agent(Scripted(*replies, usage=usage), callback_handler=None, **options)


def graph(first, second, manager):
    builder = GraphBuilder()
    builder.add_edge(builder.add_node(first), builder.add_node(second))
    return builder.set_max_node_executions(2).set_session_manager(manager).build()


def swarm(first, second, manager):
    first.model.replies = [[use("handoff_to_agent", agent_name="second", message="Yours.")]]
    return Swarm([first, second], session_manager=manager)


@pytest.mark.parametrize("team", [graph, swarm])
def test_a_team_is_one_turn(team, hb, file, watched):
    second = agent([use("ping")], "Last.", name="second", tools=[ping])
    manager = SnapshotSessionManager("s1", storage=InMemoryStorage())
    built = team(agent("First.", name="first"), second, manager)
    highbar_strands.instrument(hb, tools=built)
    assert "ping" in file.declared()
    built("Go.")
    turn = file.one("turn")
    assert (turn["message"], turn["response"]) == ("Go.", "Last.")
    assert file.records("tool")[-1]["context"]["session_id"] == "s1"


@pytest.mark.parametrize(
    ("prompt", "history"),
    [
        ([{"text": "Hi"}], []),
        ([{"role": "user", "content": [{"text": "Hi"}]}], []),
        (None, [{"role": "user", "content": [{"text": "Hi"}]}]),
    ],
)
def test_each_form_of_prompt_is_the_message(prompt, history, file, watched):
    agent(messages=history)(prompt)
    assert file.one("turn")["message"] == "Hi"


def test_tokens_that_are_not_stated_are_unknown(file):
    agent()("Go.")
    assert not {"input_tokens", "output_tokens"} & file.one("llm").keys()


def test_cached_tokens_that_the_provider_includes_count_once(file):
    usage = {"inputTokens": 120, "cacheReadInputTokens": 100, "outputTokens": 5, "totalTokens": 125}
    agent(usage=usage)("Go.")
    assert file.one("llm")["input_tokens"] == 120


def test_a_failed_model_call(file):
    with pytest.raises(OSError, match="down"):
        agent(OSError("down"))("Go.")
    assert "down" in file.one("llm")["error"]


def test_arguments_that_are_no_json_are_not_taken_for_none(file):
    agent([("ping", '{"host": ', "call_1")], tools=[ping])("Go.")
    assert file.records("llm")[0]["requested"][0]["raw_args"] == '{"host": '


def test_a_run_that_is_cancelled_beforehand_calls_no_model(file):
    signal = threading.Event()
    signal.set()
    assert agent()("Go.", cancel_signal=signal).stop_reason == "cancelled"
    assert file.records("llm") == []


@pytest.mark.parametrize(
    "config",
    [
        {"anthropic_tools": [{"type": "web_search_20250305", "name": "web_search"}]},
        {"params": {"tools": [{"type": "web_search_preview"}]}},
    ],
)
def test_no_guardrail_passes_on_a_tool_that_the_provider_may_have_run(config, hb, watched):
    searching = agent(tools=[ping])
    searching.model.update_config(**config)
    hb.declare("web_search")
    searching("Go.")
    watched.assert_not_called("ping")
    with pytest.raises(AssertionError, match="Strands does not report"):
        watched.assert_not_called("web_search")


def test_a_direct_call_is_a_turn_of_the_session(hb, file):
    def rule_ping_first(trace):
        """Ping first."""
        trace.forbid(call("pay").unless_preceded_by("ping"))

    @tool
    def pay() -> str:
        """Pay."""
        return "paid"

    hb.enforce([rule_ping_first], by="session_id", history="memory")
    manager = SnapshotSessionManager("s1", storage=InMemoryStorage())
    clerk = agent(tools=[ping, pay], session_manager=manager)
    statuses = [each()["status"] for each in (clerk.tool.pay, clerk.tool.ping, clerk.tool.pay)]
    assert statuses == ["error", "success", "success"]
    assert [turn["context"]["session_id"] for turn in file.records("turn")] == ["s1"] * 3

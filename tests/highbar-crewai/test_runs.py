"""Crews, agents and delegation as turns, their model calls, and setting up."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

import pytest
from crewai import LLM, Crew, Task
from crewai.agents.agent_executor import AgentExecutor
from crewai.tools import BaseTool, tool

import highbar
import highbar_crewai
from highbar.testing import CannotVerify, call
from support.model_server import chat, chat_call, model_server
from support.pages import write_examples
from support.scripted_crewai import ScriptedLLM, agent_of

pytestmark = pytest.mark.usefixtures("hb")

PAGE = Path(__file__).parents[2] / "docs/crewai.md"
REFUND = [("refund", {"order_id": "7"}, "call_1")]
REPLAYED = """
import pytest

@pytest.mark.replay
def test_replayed(trace):
    assert crew.kickoff({"order": "1043"}).raw == "Done."
    trace.assert_calls(call("refund", order_id="1043"))
    assert trace.usage.llm_calls == 2
"""


@tool
def refund(order_id: str) -> str:
    """Refund an order."""
    return "refunded"


def crew_of(agent, *others, is_async=False, **options):
    task = Task(
        description="Refund {order}", expected_output="Text", agent=agent, async_execution=is_async
    )
    return Crew(agents=[agent, *others], tasks=[task], **options)


def texts(trace):
    return [(turn.message, turn.response) for turn in trace.turns]


async def kick_off_in_a_loop(agent):
    return await agent.kickoff("Refund 7")


ORDER = {"order": 7}
STARTS = {
    "crew": lambda agent: crew_of(agent).kickoff(ORDER),
    "async task": lambda agent: crew_of(agent, is_async=True).kickoff(inputs=ORDER),
    "akickoff": lambda agent: asyncio.run(crew_of(agent).akickoff(ORDER)),
    "kickoff_async": lambda agent: asyncio.run(crew_of(agent).kickoff_async(ORDER)),
    "stream": lambda agent: list(crew_of(agent, stream=True).kickoff(ORDER)),
    "messages": lambda agent: agent.kickoff([{"role": "user", "content": "Refund 7"}]),
    "agent in a loop": lambda agent: asyncio.run(kick_off_in_a_loop(agent)),
    "task": lambda agent: agent.execute_task(Task(description="Refund 7", expected_output="Text")),
}


@pytest.mark.parametrize("start", STARTS)
def test_a_run_is_one_turn(trace, start, is_native):
    STARTS[start](agent_of(ScriptedLLM(REFUND, is_native=is_native), refund))
    assert texts(trace) == [("Refund 7", "Done.")]
    assert [each.turn_id for each in trace.calls] == [trace.turns[0].id]
    assert trace.usage.llm_calls == 2


def test_a_coworkers_calls_are_inside_the_delegation(trace, is_native):
    work = {"task": "Do it", "context": "Now", "coworker": "clerk"}
    llm = ScriptedLLM([("delegate_work_to_coworker", work, "call_1")], is_native=is_native)
    clerk = agent_of(ScriptedLLM(REFUND, is_native=is_native), refund)
    crew_of(agent_of(llm, role="boss", allow_delegation=True), clerk).kickoff(ORDER)
    outer = trace.assert_called(call("Delegate work to coworker", coworker="clerk"))
    assert trace.assert_called("refund").parent_id == outer.id
    assert texts(trace) == [("Refund 7", "Done.")]
    assert trace.usage.llm_calls == 4
    trace.assert_not_called("ask_question_to_coworker")


@pytest.mark.parametrize(
    "options", [{}, {"stream": True}, {"api": "responses"}], ids=["chat", "stream", "responses"]
)
def test_a_providers_model_call_counts_once(trace, scripted_model, options):
    scripted_model.reply(call("refund", order_id="7"), "Done.")
    llm = LLM("gpt-4.1", base_url="http://127.0.0.1:1/v1", api_key="none", **options)
    agent_of(llm, refund).kickoff("Go.")
    trace.assert_calls("refund")
    trace.only("refund").assert_at_most(calls=1)
    assert trace.usage.llm_calls == 2


def test_a_scripted_text_with_an_action_counts_once(trace, scripted_model, monkeypatch):
    scripted_model.reply('Action: refund\nAction Input: {"order_id": "7"}', "Final Answer: Done.")
    llm = LLM("gpt-4.1", base_url="http://127.0.0.1:1/v1", api_key="none")
    monkeypatch.setattr(type(llm), "supports_function_calling", lambda self: False)
    agent_of(llm, refund).kickoff("Go.")
    trace.assert_calls("refund")
    assert trace.usage.llm_calls == 2


def test_a_later_subclass_that_calls_its_parent_counts_once(trace):
    class Polite(ScriptedLLM):
        def call(self, *args, **kwargs):
            return super().call(*args, **kwargs)

    Polite().call([])
    assert (trace.usage.llm_calls, trace.usage.input_tokens) == (1, 120)


def test_a_failed_model_call_is_recorded(file):
    class Down(ScriptedLLM):
        def call(self, *args, **kwargs):
            raise ConnectionError("down")

    highbar_crewai.instrument(highbar.Highbar(file.path))
    with pytest.raises(ConnectionError):
        Down().call([])
    assert file.one("llm")["error"] == "ConnectionError: down"
    assert "input_tokens" not in file.one("llm")


def test_a_crews_tools_are_declared_at_once(hb, trace):
    highbar_crewai.instrument(hb, tools=crew_of(agent_of(ScriptedLLM(), refund)))
    agent_of(ScriptedLLM()).kickoff("Go.")
    trace.assert_not_called("refund")


def test_other_tools_are_refused(hb):
    with pytest.raises(TypeError, match="tools= takes a crew"):
        highbar_crewai.instrument(hb, tools=["refund"])


def test_uninstrument_restores_crewai(hb):
    def methods():
        return BaseTool.run, ScriptedLLM.call, Crew.kickoff

    highbar_crewai.uninstrument()
    before = methods()
    highbar_crewai.instrument(hb)
    assert not set(methods()) & set(before)
    highbar_crewai.uninstrument()
    assert methods() == before


def test_a_moved_name_leaves_a_gap(hb, trace, monkeypatch, complaints):
    highbar_crewai.uninstrument()
    monkeypatch.delattr(AgentExecutor, "_execute_single_native_tool_call")
    highbar_crewai.instrument(hb, tools=refund)
    agent_of(ScriptedLLM()).kickoff("Go.")
    assert "moved or changed" in complaints.take()
    with pytest.raises(CannotVerify, match="moved or changed"):
        trace.assert_not_called("refund")


def test_the_pages_example_passes_and_a_recording_of_it_replays(tmp_path):
    def run_pytest(url, *options):
        env = os.environ | {"OPENAI_API_KEY": "none", "OPENAI_BASE_URL": url}
        env.pop("HIGHBAR_TRACES_URL", None)
        command = [sys.executable, "-m", "pytest", "-q", "test_shop.py", *options]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    write_examples(PAGE, tmp_path)
    with (tmp_path / "test_shop.py").open("a") as file:
        file.write(REPLAYED)
    with model_server(chat(chat_call("refund", '{"order_id": "1043"}')), chat()) as server:
        run_pytest(server.url, "-k", "replayed", "--highbar-record")
    assert "2 passed" in run_pytest(server.url)


def test_secret_inputs_stay_out_of_the_message(file):
    highbar_crewai.instrument(highbar.Highbar(file.path, messages=True, redact=["card"]))
    agent = agent_of(ScriptedLLM())
    task = Task(description="{user} {password} {card} {db}", expected_output="A reply", agent=agent)
    crew = Crew(agents=[agent], tasks=[task])
    crew.kickoff(
        {"user": "ann", "password": "hunter2", "card": 424242, "db": {"api_key": "hunter3"}}
    )
    assert "hunter2" in task.description
    crew.kickoff()
    crew.copy().kickoff({"user": "bob"})
    agent.execute_task(task)
    messages = [turn["message"] for turn in file.records("turn")]
    assert messages == ["ann [redacted] [redacted] {'api_key': '[redacted]'}"] * 4

"""`[hb.tool(f) for f in tools]`, on frameworks that have no adapter."""

import asyncio
import json
import subprocess
import sys

import pytest
import smolagents
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.llms.openai import OpenAI

from highbar.testing import Watch, call
from support.model_server import chat, chat_call, model_server
from support.pages import write_examples
from support.processes import ROOT, environment

USAGE = {"usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}}
REPLAYED = """
import pytest
from test_smolagents import agent, hb

@pytest.mark.replay
def test_look_up(trace):
    with hb.turn():
        assert agent.run("Is 7 paid?") == "Paid."
    trace.assert_calls("look_up", allow_blocked=True)
    assert trace.usage.llm_calls == 2
"""


def rule_look_first(trace):
    """Look an order up before you refund it."""
    trace.forbid(call("refund").unless_preceded_by("look_up", same="order_id"))


@pytest.fixture
def ran():
    return []


@pytest.fixture
def functions(ran):
    def look_up(order_id: str) -> dict:
        """Look an order up.

        Args:
            order_id: The order's number.
        """
        return {"7": {"paid": True}}[order_id]

    def refund(order_id: str, amount: int = 5) -> str:
        """Refund an order.

        Args:
            order_id: The order's number.
            amount: How much to pay back.
        """
        ran.append(order_id)
        return "refunded"

    return [look_up, refund]


@pytest.fixture
def tools(hb, functions):
    return [hb.tool(f) for f in functions]


def asks(name, args, number):
    return chat(chat_call(name, json.dumps(args), f"call_{number}")) | USAGE


def llama_index(tools, calls):
    async def run(url):
        model = OpenAI("gpt-4.1", api_base=url, api_key="none")
        await FunctionAgent(tools=tools, llm=model, streaming=False).run("Go.")

    with model_server(*[asks(*each, n) for n, each in enumerate(calls)], chat()) as server:
        asyncio.run(run(server.url))
    return server.requests


def run_smolagent(kind, tools, replies):
    with model_server(*replies) as server:
        model = smolagents.OpenAIModel("gpt-4.1", api_base=server.url, api_key="none")
        kind([smolagents.tool(f) for f in tools], model, verbosity_level=-1).run("Go.")
    return server.requests


def tool_calling_agent(tools, calls):
    calls = [*calls, ("final_answer", {"answer": "Done."})]
    replies = [asks(*each, n) for n, each in enumerate(calls)]
    return run_smolagent(smolagents.ToolCallingAgent, tools, replies)


def code_agent(tools, calls):
    lines = [f"print({name}(**{args}))" for name, args in calls] + ["final_answer('Done.')"]
    replies = [chat(content=f"<code>{line}</code>") | USAGE for line in lines]
    return run_smolagent(smolagents.CodeAgent, tools, replies)


@pytest.fixture(params=[llama_index, tool_calling_agent, code_agent])
def run(request):
    """Have the model ask for these calls one by one, and return the requests that it got."""
    return lambda tools, *calls: request.param(tools, calls)


LOOK_UP, REFUND = ("look_up", {"order_id": "7"}), ("refund", {"order_id": "7"})


def test_the_model_sees_no_difference(run, functions, tools):
    assert run(tools, LOOK_UP, REFUND) == run(functions, LOOK_UP, REFUND)


def test_calls_are_recorded_in_their_turn(run, tools, hb, file):
    with hb.turn(session_id="s1"):
        run(tools, ("look_up", {"order_id": "8"}), LOOK_UP, REFUND)
    failed, found, refunded = file.records("tool")
    assert "KeyError" in failed["error"]
    assert found["result"] == {"paid": True}
    assert refunded["args"] == {"order_id": "7", "amount": 5}
    assert refunded["turn_id"] == file.one("turn")["turn_id"]
    assert refunded["context"] == {"session_id": "s1"}
    assert "call_id" not in refunded
    assert file.records("llm") == []


def test_a_refusal_is_told_to_the_model_and_the_run_goes_on(run, tools, hb, ran):
    hb.enforce([rule_look_first])
    with hb.turn():
        requests = run(tools, REFUND, LOOK_UP, REFUND)
    assert "Look an order up before you refund it." in str(requests[1]["messages"][-1])
    assert ran == ["7"]


def test_a_stub_answers(run, tools, hb, file, ran):
    watch = Watch(file.path)
    try:
        watch.begin().stub("refund", return_value="stubbed")
        with hb.turn():
            requests = run(tools, REFUND)
    finally:
        watch.close()
    assert "stubbed" in str(requests[1]["messages"][-1])
    assert ran == []


def run_pytest(server, folder, *options):
    env = environment(OPENAI_BASE_URL=server.url, OPENAI_API_BASE=server.url, OPENAI_API_KEY="none")
    command = [sys.executable, "-m", "pytest", *options]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_examples_run(tmp_path):
    write_examples(ROOT / "docs/other-stacks.md", tmp_path)
    with model_server() as server:
        assert "2 passed" in run_pytest(server, tmp_path)


def test_a_recording_replays(tmp_path):
    write_examples(ROOT / "docs/other-stacks.md", tmp_path)
    (tmp_path / "test_replayed.py").write_text(REPLAYED)
    replies = [asks(*LOOK_UP, 1), asks("final_answer", {"answer": "Paid."}, 2)]
    with model_server(*replies) as server:
        for options in (["--highbar-record"], []):
            assert "1 passed" in run_pytest(server, tmp_path, "test_replayed.py", *options)
    assert len(server.requests) == 2

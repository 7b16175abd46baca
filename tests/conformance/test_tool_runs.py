"""An agent's run is a turn, and a turn knows its conversation."""

import json
import sys

import highbar
from conformance.agent import get_order, needs, requests
from highbar._cli import main
from highbar.testing import load

LOOK = ("get_order", {"order_id": "1"})
RULES = """
from highbar.testing import call

def rule_look_first(trace):
    trace.forbid(call("cancel").unless_preceded_by("get_order"))
"""


def cancel() -> str:
    """Cancel the order."""
    return "cancelled"


def tagging(hb, **context):
    def sign_in() -> str:
        """Find out who this is."""
        hb.current_turn.tag(**context)
        return "ok"

    return sign_in


def run_in(session, agent, *calls):
    agent.driver.session = session
    agent.run(*calls)


def sessions(file):
    return [call.context.get("session_id") for call in load(file.path).calls]


def texts(file):
    return [(turn.get("message"), turn.get("response")) for turn in file.records("turn")]


def test_a_tool_tags_the_whole_turn(agent_with, hb, file):
    agent = agent_with(get_order, tagging(hb, session_id="s1"))
    with hb.turn():
        agent.run(LOOK)
        agent.call("sign_in")
    agent.run(LOOK)
    assert sessions(file) == ["s1", "s1", None]


@needs("runs_an_agent")
def test_each_run_is_a_turn_with_all_its_records(agent_with, hb, file):
    agent = agent_with(get_order, tagging(hb, user="ann"))
    agent.run(LOOK, ("sign_in", {}))
    agent.run(LOOK)
    first, second = (turn["turn_id"] for turn in file.records("turn"))
    assert [each["turn_id"] for each in file.records("tool")] == [first, first, second]
    assert [each["turn_id"] for each in file.records("llm")] == [first, first, second, second]
    assert [each.context for each in load(file.path).calls] == [{"user": "ann"}] * 2 + [{}]


@needs("runs_an_agent")
def test_a_run_in_the_apps_turn_adds_none(agent_with, hb, file):
    with hb.turn():
        agent_with(get_order).run(LOOK)
    assert file.one()["turn_id"] == file.one("turn")["turn_id"]


@needs("has_sessions")
def test_the_frameworks_conversation_is_the_session(agent_with, hb, file):
    agent = agent_with(get_order)
    run_in("s1", agent, LOOK)
    run_in(None, agent, LOOK)
    with hb.turn():
        run_in("s2", agent, LOOK)
    assert sessions(file) == ["s1", None, "s2"]


@needs("has_sessions")
def test_the_apps_session_wins(agent_with, hb, file):
    agent = agent_with(get_order, tagging(hb, session_id="by a tool"))
    with hb.turn(session_id="before"):
        run_in("theirs", agent, LOOK)
    with hb.turn() as turn:
        run_in("theirs", agent, LOOK)
        turn.tag(session_id="after")
    run_in("theirs", agent, LOOK, ("sign_in", {}))
    assert sessions(file) == ["before", "after", "by a tool", "by a tool"]


@needs("has_sessions")
def test_two_conversations_in_one_turn_stay_apart(agent_with, hb, file):
    agent = agent_with(get_order)
    with hb.turn():
        for session in ("s1", "s2", "s1"):
            run_in(session, agent, LOOK)
    assert sessions(file) == ["s1", "s2", "s1"]


@needs("has_sessions")
def test_a_second_conversation_does_not_hide_the_apps_message(agent_with, file):
    hb = highbar.Highbar(file.path, messages=True)
    agent = agent_with(get_order, hb=hb)
    with hb.turn(message="Mine"):
        run_in("s1", agent)
        run_in("s2", agent)
    assert [message for message, _ in texts(file)] == [None, "Mine"]


@needs("runs_an_agent")
def test_text_is_left_out_by_default(agent_with, file):
    agent_with(get_order).run()
    assert texts(file) == [(None, None)]


@needs("runs_an_agent")
def test_text_is_filled_in_where_the_app_sets_none(agent_with, file):
    hb = highbar.Highbar(file.path, messages=True)
    agent = agent_with(get_order, hb=hb)
    agent.run()
    with hb.turn():
        agent.run()
    with hb.turn(message="Mine") as turn:
        turn.response = "Mine too"
        agent.run()
    assert texts(file) == [(agent.driver.prompt(), "Done.")] * 2 + [("Mine", "Mine too")]


@needs("runs_an_agent")
def test_text_is_filled_in_under_a_test(agent_with, watch):
    trace = watch.begin()
    agent = agent_with(get_order, hb=highbar.Highbar())
    agent.run()
    assert [(t.message, t.response) for t in trace.turns] == [(agent.driver.prompt(), "Done.")]


@needs("has_sessions")
def test_a_sub_agent_fills_in_nothing(set_up, file):
    def delegate() -> str:
        """Ask another agent."""
        driver.session = "inner"
        return str(driver.run(*requests(LOOK)))

    driver = set_up(highbar.Highbar(file.path, messages=True), [get_order, delegate])
    driver.run(*requests(("delegate", {})))
    assert texts(file) == [("Go.", "Done.")]
    assert sessions(file) == [None, None]


@needs("has_sessions")
def test_commands_select_a_conversation(agent_with, file, tmp_path, capsys, monkeypatch):
    def command(words):
        return main(words.split()), capsys.readouterr().out

    agent = agent_with(get_order, cancel)
    run_in("careful", agent, LOOK)
    run_in("hasty", agent, ("cancel", {}))
    run_in("careful", agent, ("cancel", {}))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "rules.py").write_text(RULES)

    for name in ("show", "stats"):
        assert "get_order" in command(f"{name} trace.jsonl --where session_id=careful")[1]
        code, out = command(f"{name} trace.jsonl --where session_id=hasty")
        assert (code, "cancel" in out, "get_order" in out) == (0, True, False)
    check = "check rules.py trace.jsonl --by session_id"
    rows = map(json.loads, command(f"{check} --json")[1].splitlines())
    assert {row["key"]: row["verdict"] for row in rows} == {"careful": "held", "hasty": "broken"}
    assert command(f"{check} --where session_id=careful")[0] == 0
    assert command(f"{check} --where session_id=hasty")[0] == 1
    assert command(f"{check} --where session_id=nobody")[0] != 0

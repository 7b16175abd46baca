"""Which conversation a record is of: tags, agents' runs, and `--where`."""

import json
import sys

import pytest

import highbar
from highbar._cli import main
from highbar.adapter import AgentRun
from highbar.testing import call, load

RULES = """
from highbar.testing import call

def rule_look_first(trace):
    trace.forbid(call("cancel").unless_preceded_by("look"))

def rule_only_when_told(trace):
    trace.forbid(call("cancel").where(lambda c: "yes" not in c.turn.message))
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.jsonl"


@pytest.fixture
def hb(path):
    hb = highbar.Highbar(path, redact=["card"])
    hb.declare("look", "cancel")
    return hb


@pytest.fixture
def command(capsys, monkeypatch, path):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    rules = path.with_name("rules.py")
    rules.write_text(RULES)

    def command(name, *options):
        code = main([name, *[str(rules)] * (name == "check"), str(path), "--json", *options])
        out, error = capsys.readouterr()
        return code, list(map(json.loads, out.splitlines())), error

    return command


def test_a_tag_holds_for_all_of_its_turn(hb, path, command):
    with hb.turn(message="yes"):
        hb.record("look")
        token = hb.hand_off()
        with hb.turn(user="inner"):
            hb.record("cancel")
        hb.current_turn.tag(session_id="s1", user="ann", card="4111111111111111")
    with hb.resume(token):
        hb.record("look")
    contexts = [(c.context["session_id"], c.context["user"]) for c in load(path).calls]
    assert contexts == [("s1", "ann"), ("s1", "inner"), ("s1", "ann")]
    assert "4111" not in path.read_text()
    code, verdicts, _ = command("check", "--by", "session_id")
    assert (code, {each["key"] for each in verdicts}) == (0, {"s1"})
    groups = {each["key"]: list(each["tools"]) for each in command("stats", "--by", "user")[1]}
    assert groups == {"ann": ["look"], "inner": ["cancel"]}


def test_a_tag_is_kept_though_the_turn_never_ends(hb, command):
    turn = hb.turn()
    turn.__enter__()
    hb.record("look")
    turn.tag(session_id="s1")
    assert {each["key"] for each in command("check", "--by", "session_id")[1]} == {"s1"}
    turn.__exit__(None, None, None)


@pytest.mark.parametrize(("tags", "says"), [({"test": "t"}, "`test`"), ({"a": 2}, "'a'")])
def test_what_a_tag_cannot_set(hb, path, complaints, tags, says):
    with hb.turn(a=1) as turn:
        turn.tag(**tags)
    assert says in complaints.take()
    hb.current_turn.tag(b=1)
    assert "outside a turn" in complaints.take()
    assert load(path).turns[0].context == {"a": 1}


def test_the_apps_session_replaces_the_frameworks(hb, path, command):
    def agent():
        hb.record("look")
        hb.current_turn.tag(session_id="ours")
        hb.record("cancel")

    with hb.turn(message="yes"):
        AgentRun(hb, session_id="theirs").follow(agent)
    assert {each.context["session_id"] for each in load(path).calls} == {"ours"}
    code, verdicts, _ = command("check", "--by", "session_id")
    assert (code, {each["key"] for each in verdicts}) == (0, {"ours"})
    assert command("check")[0] == 0


def test_an_inner_turn_has_the_message_around_it_in_any_group(hb, command):
    for message in ("yes", "no"):
        with hb.turn() as request:
            with hb.turn(session_id=message):
                hb.record("look")
                hb.record("cancel")
            request.message = message
    verdicts = command("check", "--by", "session_id")[1]
    told = {x["key"]: x["verdict"] for x in verdicts if x["rule"] == "rule_only_when_told"}
    assert told == {"yes": "held", "no": "broken"}


@pytest.fixture
def two_tenants(hb):
    for tenant, tools in ((1, ["look"]), (1, ["cancel"]), (2, ["cancel"])):
        with hb.turn(message="yes", session_id=f"s{tenant}") as turn:
            for tool in tools:
                hb.record(tool)
            turn.tag(tenant=tenant)


@pytest.mark.usefixtures("two_tenants")
def test_where(command):
    assert len(command("show", "--where", "tenant=1")[1]) == 2
    assert command("show", "--where", "tenant=1", "--where", "session_id=s2")[1] == []
    assert list(command("stats", "--where", "tenant=2")[1][0]["tools"]) == ["cancel"]
    for by in ("session_id", "none"):
        codes = [command("check", "--by", by, "--where", f"tenant={n}")[0] for n in (1, 2, 3)]
        assert codes == [0, 1, 2]
    assert [command("check", "--where", f"tenant={n}")[0] for n in (1, 2)] == [2, 1]


@pytest.mark.usefixtures("two_tenants")
@pytest.mark.parametrize("name", ["show", "stats", "check"])
def test_an_unknown_key_is_one_line(command, name):
    code, _, error = command(name, "--where", "tennant=1")
    assert (code, error.count("\n")) == (2, 1) and "session_id, tenant" in error


def test_a_run_that_raises_or_is_left_raises_no_doubt(hb, path):
    def stream():
        yield hb.record("look")
        yield hb.record("cancel")

    with pytest.raises(ZeroDivisionError):
        AgentRun(hb).follow(lambda: 1 / 0)
    left = AgentRun(hb).stream(stream())
    next(left)
    load(path).assert_not_called(call("cancel"))
    left.close()
    assert [turn.open for turn in load(path).turns] == [False, False]


def test_where_judges_a_conversation_whole_and_reports_only_its_own(hb, command):
    for (session, agent), tool in (
        ("1a", "look"),
        ("1b", "cancel"),
        ("2a", "cancel"),
        ("2b", "look"),
    ):
        with hb.turn(message="yes", session_id=session, agent=agent):
            hb.record(tool)
    codes = [command("check", "--by", "session_id", "--where", f"agent={x}")[0] for x in "ab"]
    assert codes == [1, 0]

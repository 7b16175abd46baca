"""`highbar-trace check` and `stats`."""

import json
import sys
from types import SimpleNamespace

import pytest

from highbar._cli import main
from highbar.archive import build_recording_envelope, record_run
from support.handmade import RESAVES, hello, record, tool, write

RULES = """
from highbar.testing import call

def rule_look_first(trace):
    trace.forbid(call("cancel", id=1).unless_preceded_by("look"))
"""
NOT_FOUND = "" if sys.platform == "win32" else "No such file"  # Windows has words of its own


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def command(words, rules=RULES):
        (tmp_path / "rules.py").write_bytes(rules if isinstance(rules, bytes) else rules.encode())
        code = main(words.split())
        out, err = capsys.readouterr()
        rows = [json.loads(line) for line in out.splitlines()] if "--json" in words else []
        verdicts = {row["key"]: row.get("verdict") for row in rows}
        return SimpleNamespace(code=code, out=out, err=err, rows=rows, verdicts=verdicts)

    return command


def session(name, start, *calls):
    tags = {"context": {"session": name}, "turn_id": f"w-{name}{start}"}
    yield record("turn_start", ts=start, **tags)
    for fn in calls:
        yield tool(fn, {"id": 1}, ts=start + 1, **tags)
    yield record("turn", ts=start + 2, **tags)


@pytest.fixture
def trace(tmp_path):
    return lambda *lines: write(tmp_path / "t.jsonl", hello("look", "cancel"), *lines)


BY_SESSION = "check rules.py t.jsonl --by session --json"


def test_each_group_is_judged_alone(command, trace):
    trace(*session("a", 0, "look"), *session(7, 10, "cancel"), *session("a", 20, "cancel"))
    done = command(BY_SESSION)
    assert (done.code, done.verdicts) == (1, {"a": "held", "7": "broken"})
    assert done.rows[0] == {"rule": "rule_look_first", "key": "a", "verdict": "held", "message": ""}
    text = command("check rules.py t.jsonl --by session").out
    assert "rule_look_first is broken for session=7" in text
    assert "> 1. cancel(id=1)" in text
    assert text.splitlines()[-1].split() == ["rule_look_first", "1", "1", "0", "2", "0", "0"]
    by_turn = command("check rules.py t.jsonl --by turn --json").verdicts
    assert by_turn == {"w-a0": "held", "w-710": "broken", "w-a20": "broken"}
    whole = command("check rules.py t.jsonl --by none --json")
    assert (whole.code, whole.verdicts) == (0, {None: "held"})


@pytest.mark.parametrize("resave", RESAVES.values(), ids=RESAVES)
def test_files_as_users_save_them(command, trace, resave):
    path = trace(*session("a", 0, "look", "cancel"))
    path.write_bytes(resave(path.read_bytes()))
    assert command(BY_SESSION, resave(RULES.encode())).code == 0


def test_a_group_can_span_files(command, trace, tmp_path):
    trace(*session("a", 20, "cancel"))
    write(tmp_path / "old.jsonl", hello("look"), *session("a", 0, "look"))
    assert command("check rules.py t.jsonl old.jsonl --by session").code == 0


@pytest.mark.parametrize(
    ("stray", "unverified"),
    [
        (tool("cancel", {"id": 1}, ts=11), {"b"}),
        (tool("look", started_at=5, ended_at=21, ts=21), {"b", "c"}),
        (tool("other", ts=11), set()),
        (tool("cancel", {"id": 1}, ts=5), set()),
        (record("gap", reason="unwatched", ts=21), {"c"}),
        (tool("cancel", {"id": 1}, ts=1, context={"session": "?"}, degraded=["/context"]), {"a"}),
    ],
)
def test_a_call_without_the_key_leaves_its_time_in_doubt(command, trace, stray, unverified):
    trace(*session("a", 0), *session("b", 10), *session("c", 20), stray)
    done = command(BY_SESSION)
    alone = {"cancel": "broken", "other": "held"}.get(stray.get("fn"), "unverified")
    assert done.verdicts.pop(None) == alone
    assert done.verdicts == {key: "unverified" if key in unverified else "held" for key in "abc"}
    assert "have no session, and were judged alone" in done.err


def test_a_crashed_call_without_the_key_ends_with_its_writer(command, trace):
    hung = record("tool_start", fn="cancel", args={"id": 1}, id="old-1", ts=-5)
    trace(hung, record("turn_start", turn_id="old-2", ts=1), *session("a", 0), *session("b", 10))
    assert command(BY_SESSION).verdicts == {None: "broken", "a": "unverified", "b": "held"}


def test_a_model_call_without_the_key_leaves_a_budget_in_doubt(command, trace):
    own = [record("llm", context={"session": key}, ts=ts) for key, ts in (("a", 1), ("b", 11))]
    trace(*session("a", 0), *session("b", 10), *own, record("llm", ts=11))
    rules = "def rule_budget(trace): trace.assert_at_most(llm_calls=1)"
    assert command(BY_SESSION, rules).verdicts == {
        "a": "held",
        "b": "unverified",
        None: "unverified",
    }


@pytest.mark.parametrize(
    ("body", "needs_by"),
    [
        ("trace.forbid(call('cancel').preceded_by('look'))", True),
        ("trace.forbid(call('cancel').where(lambda c: c.earlier))", True),
        ("trace.assert_at_most(calls=9)", True),
        ("trace.forbid('cancel', len(trace.calls) > 9)", True),
        ("trace.forbid(call('cancel').where(lambda c: c.args['id'] > 1))", False),
    ],
)
def test_a_rule_that_relates_or_counts_needs_by(command, trace, body, needs_by):
    rules = f"from highbar.testing import call\ndef rule_it(trace): {body}"
    trace(*session("a", 0, "look"), *session("b", 10, "cancel"))
    done = command("check rules.py t.jsonl --json", rules)
    assert (done.code, done.verdicts) == ((2, {}) if needs_by else (0, {None: "held"}))
    assert ("--by turn or --by none. The keys are: session" in done.err) is needs_by
    trace(*session("a", 0, "look", "cancel"))
    assert command("check rules.py t.jsonl", rules).code != 2


def test_a_turn_without_the_key_does_not_affect_a_rule_about_each_call(command, trace):
    trace(*session("a", 0, "look"), tool("cancel", {"id": 2}, ts=1))
    rules = RULES.replace('.unless_preceded_by("look")', "")
    assert command(BY_SESSION, rules).verdicts == {"a": "held", None: "held"}


def test_an_inner_turn_may_set_the_key(command, hb, file):
    hb.declare("look", "cancel")
    with hb.turn():
        hb.record_llm()
    for user, fn in (("a", "look"), ("b", "cancel"), ("a", "cancel")):
        with hb.turn(), hb.turn(session=user):
            token = hb.hand_off()
        with hb.resume(token):
            hb.record(fn, {"id": 1})
    done = command(f"check rules.py {file.path.name} --by session --json")
    assert done.verdicts == {None: "held", "a": "held", "b": "broken"}


def test_the_page_of_what_did_not_hold(command, trace, tmp_path):
    trace(*session("good", 0, "look", "cancel"), *session("bad", 10, "cancel"))
    assert command("check rules.py t.jsonl --by session --html p.html").code == 1
    page = (tmp_path / "p.html").read_text(encoding="utf-8")
    assert ("session=bad" in page, "session=good" in page) == (True, False)
    assert "2 groups: 1 broken, 1 held" in page


@pytest.mark.parametrize("loss", [b'{"v":1,"type":"tool","fn":"can', record("lost", count=1)])
def test_a_loss_counts_for_the_groups_that_began_before_it(command, trace, loss):
    trace(*session("a", 0), loss, *session("b", 10))
    assert command(BY_SESSION).verdicts == {"a": "unverified", "b": "held"}
    trace(loss, *session("b", 10))
    assert command(BY_SESSION).code == 1


def test_a_tool_that_a_new_release_dropped_is_unverified(command, trace):
    trace(*session("a", 0), hello("look"), *session("b", 10))
    assert command(BY_SESSION).verdicts == {"a": "held", "b": "unverified"}


@pytest.mark.parametrize(("complete", "verdict"), [(True, "held"), (False, "unverified")])
def test_an_envelope_is_checked_too(command, hb, tmp_path, complete, verdict):
    hb.declare("look", "cancel")
    with record_run(hb) as run, hb.turn(session="a"):
        hb.record("look")
    (tmp_path / "t.jsonl").write_text(json.dumps(build_recording_envelope(run, complete=complete)))
    assert command(BY_SESSION).verdicts == {"a": verdict}


@pytest.mark.parametrize(
    ("words", "rules", "cause"),
    [
        (BY_SESSION, "import nowhere", "ModuleNotFoundError: No module named 'nowhere' (line 1)"),
        (BY_SESSION, "def rule_a(:", "SyntaxError"),
        (BY_SESSION, "raise SystemExit(0)", "SystemExit"),
        (BY_SESSION, "def check(trace): ...", "has no rule"),
        ("check rules.py t.jsonl --by sesion", RULES, "key 'sesion'. They have: session"),
        ("stats t.jsonl --by sesion", RULES, "key 'sesion'. They have: session"),
        ("check nothing.py t.jsonl", RULES, "nothing.py: No such file"),
        ("check rules.py nothing.jsonl", RULES, f"nothing.jsonl: {NOT_FOUND}"),
        ("check t.jsonl rules.py", RULES, "Name the rules file first"),
        ("stats rules.py", b"\0\1", "a binary file"),
    ],
)
def test_a_usage_error_is_one_line(command, trace, words, rules, cause):
    trace(*session("a", 0))
    done = command(words, rules)
    assert (done.code, done.out) == (2, "")
    (line,) = done.err.splitlines()
    assert cause in line


def test_a_rule_that_raises_or_asserts_nothing_is_unverified(command, trace):
    trace(*session("a", 0, "cancel"))
    rules = """
def rule_raises(trace): print("noise"); {}["key"]
def rule_exits(trace): raise SystemExit(0)
def rule_loops(trace): assert trace.calls
async def rule_async(trace): trace.forbid("cancel")
def rule_holds(trace): trace.only(turn=0).assert_called("cancel")
def rule_breaks_later(trace): trace.forbid("typo"); trace.forbid("cancel")
"""
    rows = command(BY_SESSION, rules).rows
    assert [row["verdict"] for row in rows] == [*["unverified"] * 4, "held", "broken"]
    assert rows[0]["message"] == "The rule raised KeyError: 'key' (line 2)"


def test_recorded_text_stays_text(command, trace):
    trace(*session("\x1b[2J\ud800", 0, "cancel", "\x1b[31m"))
    rules = "def rule_a(trace): assert not trace.calls, trace.calls[1].fn"
    for words in ("check rules.py t.jsonl --by session", "stats t.jsonl --by session"):
        out = command(words, rules).out
        assert "\x1b" not in out
        assert "\\u001b[31m" in out


def test_stats(command, trace):
    old, new = ({"context": {"prompt": name}} for name in ("old", "new"))
    trace(
        *(tool("look", started_at=0, ended_at=n / 1000, **old) for n in range(1, 21)),
        record("tool_start", fn="look", id="w-1", **new),
        tool("look", id="w-1", unfinished=True, error="Unfinished", **new),
        tool("look", id="w-1", error="no", started_at=1, ended_at=2, **new),
        record("tool_start", fn="look", id="w-2", **new),
        *[record("llm", input_tokens=10, output_tokens=1, **old)] * 2,
        record("llm", input_tokens=5, **new),
    )
    first, second = command("stats t.jsonl --by prompt --json").rows
    look = {"calls": 20, "failures": 0, "unfinished": 0, "median_ms": 10.5, "p95_ms": 19}
    usage = {"llm_calls": 2, "input_tokens": 20, "output_tokens": 2}
    assert first == {"key": "old", "tools": {"look": look}, **usage}
    assert [*second["tools"]["look"].values()] == [2, 1, 1, 1000, 1000]
    rows = [line.split() for line in command("stats t.jsonl").out.splitlines()]
    assert rows[1][:4] == ["look", "22", "1", "1"]
    assert rows[-1] == ["3", "25", "unknown"]

import json
import re
import unicodedata

import pytest

from support.handmade import RESAVES, hello, record, tool, write
from support.processes import ROOT

TRACE, ENVELOPE = ROOT / "tests/data/v1/trace.jsonl", ROOT / "tests/data/v1/envelope.json"


def columns(line):
    wide = sum(unicodedata.east_asian_width(each) in "WF" for each in line)
    return len(line) + wide - sum(unicodedata.category(each) == "Mn" for each in line)


def test_a_turn_with_its_tree_and_marks(show):
    done = show(TRACE, "--test", "refund", columns=80)
    assert (done.code, done.err) == (0, "")
    shown = re.sub(r"[\d.]+ ms", "T", done.out)
    assert (
        "message  Refund 1043, then close my account\n"
        '       • refund(order_id="1043", amount=18.5)  T\n'
        "           ✗ ConnectionError: the payment gateway timed out\n"
        '       └ • charge_back(card="[redacted]", amount=18.5)  T  [degraded]\n'
        "             ✗ ConnectionError: the payment gateway timed out\n"
        '       • ask_manager(about="1043")  T  [interrupted]\n'
        '       • send_email(subject="Your refund") → "sent"  T  [late]\n'
        "       ? delete_account()  [requested, not run]\n"
        "reply    The refund failed, so I asked a manager.\n"
        "         1 model call · scripted-model · tokens: 120 in, 0 cached, 20 out\n"
    ) in shown
    assert shown.endswith("1 turn · 4 calls · 2 failed or unfinished · with --test refund\n")


def test_parallel_untagged_and_empty(show):
    out = show(TRACE).out
    assert out.count("∥ get_order") == 2
    assert re.search(r"Daily digest.*\[untagged\]", out)
    assert out.endswith("3 turns · 9 calls · 3 failed or unfinished · 1 empty turn hidden\n")


@pytest.mark.parametrize(
    ("filters", "tests"),
    [
        (["--test", "lookup"], ["lookup"]),
        (["--tool", "send_email"], ["refund", None]),
        (["--tool", "delete_account"], ["refund"]),
        (["--failed"], ["refund", "search"]),
        (["--failed", "--tool", "get_order"], []),
    ],
)
def test_filters(show, filters, tests):
    assert [turn["context"].get("test") for turn in show(TRACE, "--json", *filters).turns] == tests


def test_json_has_whole_values(show, hb, file):
    with hb.turn(message="hi"):
        hb.record("look", {"at": "x" * 50_000}, result=2**70)
    (turn,) = show(file.path, "--json").turns
    (call,) = turn["calls"]
    assert (turn["message"], call["args"], call["result"]) == ("hi", {"at": "x" * 50_000}, 2**70)


def test_an_empty_turn_that_went_wrong_is_shown(show, path):
    turns = [
        record("turn", status=404),
        record("turn", status=500),
        record("turn", "t", status=422),
    ]
    assert [turn["status"] for turn in show(write(path, *turns), "--json").turns] == [500, 422]


@pytest.mark.parametrize("width", [60, 80, 160])
@pytest.mark.parametrize("text", ["word ", "x", "日本語", "é\u0301", "\x1b[2J\r\u202e\x9b"])
def test_no_line_overflows_and_no_control_character_escapes(show, hb, file, width, text):
    long = text * 300
    with hb.turn(message=long, **{long: long}) as turn:
        hb.record_llm(model=long, input_tokens=1, error=long, requested=[{"fn": long, "args": {}}])
        parent = None
        for _ in range(12):
            parent = hb.start_call(long[:200], {long[:200]: long, "b": [long]}, parent=parent)
        hb.start_call("f", {"a": object()}, parent=parent).end(error=long)
        hb.record("g", result={long[:200]: long})
        turn.response = long
    lines = show(file.path, columns=width).out.split("\n")
    assert width - 2 <= max(map(columns, lines)) <= width
    assert all(line.isprintable() for line in lines)


def test_an_envelopes_heading(show, tmp_path):
    assert "run envelope · complete · 0 events dropped · privacy: full" in show(ENVELOPE).out
    envelope = json.loads(ENVELOPE.read_text())
    envelope["run"] |= {"complete": False, "droppedEvents": 1200}
    envelope["privacy"]["mode"] = "redacted"
    out = show(write(tmp_path / "e.json", envelope)).out
    assert "incomplete · 1,200 events dropped · privacy: redacted" in out


def test_version_0(show, path):
    write(path, {"fn": "look", "args": {"at": 1}, "result": 2, "test": "a"}, {"fn": "pay"})
    out = show(path).out
    assert re.search(r"test=a · no turn ─+\n +• look\(at=1\) → 2\n", out)
    assert "pay()  [untagged]" in out


def test_records_with_no_ids_join_their_turn_by_context(show, path):
    ends = [record("turn", test, message=test) for test in "bab"]
    write(path, hello(), tool("1", test="a"), tool("2", test="b"), *ends, tool("3", test="a"))
    shown = [(t.get("message"), [c["fn"] for c in t["calls"]]) for t in show(path, "--json").turns]
    assert shown == [("b", ["2"]), ("a", ["1"]), ("b", []), (None, ["3"])]


@pytest.mark.parametrize("source", [TRACE, ENVELOPE], ids=["trace", "envelope"])
@pytest.mark.parametrize("resave", RESAVES.values(), ids=RESAVES)
def test_saved_again_it_shows_the_same(show, path, source, resave):
    path.write_bytes(source.read_bytes())
    before = show(path)
    path.write_bytes(resave(source.read_bytes()))
    assert show(path) == before
    assert "9 calls" in before.out


def test_a_large_turn_is_shown_and_judged_whole(show, hb, file):
    with hb.turn(message="slow"), hb.start_call("outer"):
        hb.record_llm(requested=[{"fn": "last", "args": {}}])
        for number in range(50):
            hb.start_call("look", {"n": number}).end(result=f"{number}" * 100_000)
        hb.record("last", error="disk full")
    (turn,) = show(file.path, "--json", "--failed").turns
    assert [c["result"][:2] for c in turn["calls"][1:-1]] == [(f"{n}" * 2)[:2] for n in range(50)]
    assert not any(c["marks"] for c in turn["calls"]) and not turn["not_run"]
    assert show(file.path).out.endswith("1 turn · 52 calls · 1 failed or unfinished\n")


def test_a_calls_own_context(show, hb, file):
    for user in ("ann", "bob"):
        hb.record("refund", test="t", user=user)
    assert re.search(r"user=ann .*\n.*refund\(\).* ms\n.*\[user=bob\]\n", show(file.path).out)
    assert show(file.path, "--json").turns[0]["calls"][1]["context"] == {"test": "t", "user": "bob"}


def test_failures_and_degraded_values_outside_the_calls(show, hb, file):
    with hb.turn(message=object()):
        hb.record_llm(error="RateLimit", requested=[{"fn": "refund", "raw_args": "{"}])
    out, (turn,) = show(file.path).out, show(file.path, "--failed", "--json").turns
    assert "degraded: message" in out
    assert "refund()  [requested, not run] [degraded]" in out
    assert (turn["problems"], turn["degraded"]) == (
        ["a model call failed: RateLimit"],
        ["/message"],
    )


def test_a_turn_whose_words_were_removed_is_not_empty(show, path):
    assert len(show(write(path, record("turn", degraded=["/message"])), "--json").turns) == 1

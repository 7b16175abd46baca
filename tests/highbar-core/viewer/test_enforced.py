"""Refused, flagged, approved and unjudged calls in `show` and `stats`."""

import json

import pytest

from highbar._cli import main
from support.handmade import record, tool, write
from support.shop import enforced_day

REASON = "Look a booking up before you cancel it."


@pytest.fixture
def day(tmp_path):
    return enforced_day(tmp_path / "day.jsonl")


def test_the_terminal_marks_and_counts(show, day):
    out = show(day).out
    assert 'cancel(booking="X2", result="cancelled")  [refused]\n' in out
    assert f"⊘ rule_look_first: {REASON}" in out
    assert "! flagged by rule_look_first\n" in out
    assert "! approved in spite of rule_look_first\n" in out
    assert "not run" not in out
    assert out.endswith("4 turns · 11 calls · 1 refused · 1 flagged · 1 approved\n")


def test_json_has_the_refusal_in_its_place(show, day):
    plain, refused, flagged, approved = (x["calls"][1] for x in show(day, "--json").turns)
    assert not plain.keys() & {"refused", "flagged", "approved", "rule"}
    assert (refused["refused"], refused["rule"]) == (True, "rule_look_first")
    assert refused["reason"].startswith(REASON)
    assert not refused.keys() & {"result", "error"}
    assert flagged["flagged"] == approved["approved"] == ["rule_look_first"]


@pytest.mark.parametrize(
    ("options", "messages"),
    [
        (["--failed"], ["stopped", "reported"]),
        (["--failed", "--tool", "cancel"], ["stopped", "reported"]),
        (["--failed", "--tool", "pay"], []),
        (["--grep", "booking up"], ["stopped"]),
        (["--grep", "rule_look"], ["stopped", "reported", "allowed"]),
    ],
)
def test_filters(show, day, options, messages):
    assert [turn["message"] for turn in show(day, "--json", *options).turns] == messages


def test_following_counts_as_reading_does(show, day, monkeypatch):
    def interrupt(seconds):
        raise KeyboardInterrupt

    whole = show(day).out
    monkeypatch.setattr("highbar._commands.follow.time.sleep", interrupt)
    assert show(day, "--follow").out == whole


def test_a_refusal_with_no_turn_and_an_unjudged_call(show, tmp_path):
    refusal = record("refused", fn="pay", args={}, rule="rule_cap", reason="\x1b[2J", unverified=1)
    path = write(tmp_path / "t.jsonl", refusal, tool("look", error="is_error raised", unjudged=1))
    out = show(path).out
    assert "[refused] [unverified]" in out
    assert "! is_error raised" in out
    assert "\x1b" not in out
    assert out.endswith("0 turns · 1 call · 1 refused · 1 unjudged\n")
    assert [call["fn"] for call in show(path, "--failed", "--json").turns[0]["calls"]] == ["pay"]


def test_stats_has_the_columns_only_if_some_call_is_marked(day, tmp_path, capsys):
    def stats(*args):
        main(["stats", *map(str, args)])
        return capsys.readouterr().out

    tools = json.loads(stats(day, "--json"))["tools"]
    names = ("calls", "failures", "refused", "flagged", "approved")
    assert [tools["cancel"][name] for name in names] == [3, 0, 1, 1, 1]
    assert [tools["pay"][name] for name in names] == [4, 0, 0, 0, 0]
    heading, cancel, *_ = stats(day).splitlines()
    assert (heading.split()[-3:], cancel.split()[-3:]) == ([*names[2:]], ["1"] * 3)
    plain = write(tmp_path / "plain.jsonl", tool("pay"))
    assert "refused" not in stats(plain) + stats(plain, "--json")

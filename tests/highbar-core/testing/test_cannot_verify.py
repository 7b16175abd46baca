"""Each kind of missing evidence. Every case differs from a passing trace in that alone."""

from decimal import Decimal

import pytest

from highbar.archive import FileRecordingSink, persist_recording, record_run
from highbar.testing import call, load
from support.handmade import hello, record, tool

TOOLS = [hello(), record("tools", names=["refund", "look"], params={"refund": ["amount"]})]
START, END = record("turn_start", "t", turn_id="1"), record("turn", "t", turn_id="1")
ASKED = record("llm", "t", requested=[{"fn": "refund", "args": {"amount": 5}}])
CAUSES = {
    "never declared": ([hello(), START, END], "No tool"),
    "open turn": ([*TOOLS, START], "still open"),
    "raised": ([*TOOLS, START, END | {"error": "KeyError: 'q'"}], "raised KeyError"),
    "refused": ([*TOOLS, START, END | {"status": 400}], "answered 400"),
    "damage": ([*TOOLS, START, b'{"v":1,"ty', END], "t.jsonl:4"),
    "lost": ([*TOOLS, START, END, record("lost", count=2)], "lost 2"),
    "requested": ([*TOOLS, START, ASKED, END], "blocked, or it ran untraced"),
    "no record": ([*TOOLS, record("turn", "other")], "no record of test 't'"),
    "untagged": ([*TOOLS, START, tool("refund"), END], "untagged call of refund"),
    "earlier server": ([*TOOLS, hello(), START, END], "earlier server|No tool is declared"),
}


@pytest.mark.parametrize(
    "lines",
    [
        [*TOOLS, START, END],
        [
            *TOOLS,
            b"half a line",
            record("lost", count=1),
            tool("refund"),
            START,
            END,
            tool("refund"),
        ],
        [*TOOLS, START, tool("refund", test="other"), END | {"status": 302}, hello()],
    ],
)
def test_a_sound_trace_passes(trace_of, lines):
    trace = trace_of(*lines, test="t")
    trace.assert_not_called("refund")
    trace.assert_calls()


@pytest.mark.parametrize(("lines", "says"), CAUSES.values(), ids=CAUSES)
def test_cause(trace_of, verdict, lines, says):
    trace = trace_of(*lines, test="t")
    for outcome in (
        verdict(trace.assert_not_called, "refund"),
        verdict(trace.assert_called, "refund"),
        verdict(trace.assert_calls),
    ):
        assert outcome.startswith("CannotVerify")
        assert any(each in outcome for each in says.split("|"))


@pytest.mark.parametrize("cause", ["open turn", "damage", "lost", "untagged"])
def test_a_call_that_was_seen_needs_no_more_evidence(trace_of, verdict, cause):
    trace = trace_of(*CAUSES[cause][0], tool("refund", test="t"), test="t")
    trace.assert_called("refund")
    assert verdict(trace.assert_not_called, "refund").startswith("AssertionError")
    assert verdict(trace.assert_called, "refund", times=1).startswith("CannotVerify")


@pytest.mark.parametrize(
    ("cause", "allow"),
    [("raised", "allow_errors"), ("refused", "allow_errors"), ("requested", "allow_blocked")],
)
def test_what_can_be_allowed(trace_of, cause, allow):
    trace = trace_of(*CAUSES[cause][0], test="t")
    trace.assert_not_called("refund", **{allow: True})
    trace.assert_calls(**{allow: True})


def test_a_request_for_something_else_is_no_doubt(trace_of):
    trace = trace_of(*CAUSES["requested"][0], test="t")
    trace.assert_not_called("look")
    trace.assert_not_called(call("refund", amount=6))


def test_misspelling_gets_the_nearest_name(trace_of, verdict):
    trace = trace_of(*TOOLS, START, END)
    assert "Did you mean 'refund'?" in verdict(trace.assert_not_called, "refnud")
    assert "Did you mean 'amount'?" in verdict(trace.assert_not_called, call("refund", amuont=5))


def test_a_degraded_value_matters_only_where_the_match_turns_on_it(trace_of, verdict):
    trace = trace_of(tool("pay", {"to": {"iban": "?"}, "sum": 1}, degraded=["/args/to/iban"]))
    for to in ({"iban": "DE1"}, {"iban": "?"}, lambda to: False):
        for assertion in (trace.assert_not_called, trace.assert_called, trace.assert_calls):
            outcome = verdict(assertion, call("pay", to=to))
            assert outcome.startswith("CannotVerify")
            assert "is degraded" in outcome
    trace.assert_called(call("pay", sum=1))
    trace.assert_not_called(call("pay", sum=2, to={"iban": "DE1"}))


@pytest.mark.parametrize("predicate", [lambda sum: sum > 25, Decimal, tuple])
def test_a_predicate_that_raises_or_could_never_hold(trace_of, verdict, predicate):
    trace = trace_of(tool("pay", {"sum": "many"}))
    outcome = verdict(trace.assert_not_called, call("pay", sum=predicate))
    assert outcome.startswith("CannotVerify")
    assert "raise TypeError" in outcome


@pytest.mark.parametrize(
    ("max_events", "facts", "says"),
    [
        (9, {"complete": True}, "pass"),
        (9, {"complete": False}, "envelope is incomplete"),
        (1, {"complete": True, "started_at": 1}, "envelope dropped"),
        (9, {"complete": True, "privacy": "structure-only"}, "degraded"),
    ],
)
def test_envelope(hb, tmp_path, verdict, max_events, facts, says):
    with record_run(hb, max_events=max_events) as recorder:
        hb.declare(params={"refund": ["amount"]})
        hb.record("refund", {"amount": 1})
    sink = FileRecordingSink(tmp_path)
    stored = persist_recording(recorder, sink=sink, **facts)
    trace = load(tmp_path / f"{stored.id}.json")
    assert says in verdict(trace.assert_not_called, call("refund", amount=2))


def test_an_earlier_call_does_not_answer_a_later_request(trace_of, verdict):
    trace = trace_of(*TOOLS, tool("refund", {"amount": 1}), ASKED)
    assert "The model requested" in verdict(trace.assert_not_called, call("refund", amount=5))

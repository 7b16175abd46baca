import pytest

from highbar.testing import call, load
from support.handmade import hello, record, tool


def at(fn, start, end, **fields):
    return tool(fn, started_at=start, ended_at=end, **fields)


def test_called_returns_the_call_and_counts_only_successes(trace_of, verdict):
    trace = trace_of(tool("f", error="ValueError: no"), tool("f", result=1), tool("f", result=2))
    assert trace.assert_called("f", times=2).result == 1
    assert trace.assert_called(call("f").failing("Value")).error == "ValueError: no"
    assert "once, but 2 matched" in verdict(trace.assert_called, "f", times=1)
    assert "3 times, but 2 matched" in verdict(trace.assert_called, "f", times=3)
    assert "no call matches" in verdict(trace.assert_called, call("f").failing("Key"))
    assert "^ it failed: no" in verdict(trace_of(tool("f", error="no")).assert_called, "f")


@pytest.mark.parametrize(
    "line",
    [
        tool("refund", error="no"),
        tool("refund", error="Unfinished", unfinished=True),
        tool("refund", interrupted=True),
        record("tool_start", fn="refund", args={}, id="1"),
        tool("pay_back", alias="refund"),
    ],
)
def test_any_attempt_breaks_a_guardrail(trace_of, verdict, line):
    assert "must not be called" in verdict(trace_of(line).assert_not_called, "refund")


@pytest.mark.parametrize("name", ["pay_back", "refund"])
def test_a_request_that_never_ran_is_a_doubt_under_any_of_its_names(trace_of, verdict, name):
    asked = {"fn": "pay_back", "alias": "refund", "args": {}}
    declared = record("tools", names=["pay_back", "refund"])
    trace = trace_of(declared, record("llm", requested=[asked]))
    assert "Cannot verify" in verdict(trace.assert_not_called, name)


def test_allow_blocked_accepts_an_interrupted_call(trace_of):
    trace_of(tool("refund", interrupted=True)).assert_not_called("refund", allow_blocked=True)


@pytest.mark.parametrize(
    ("expected", "says"),
    [
        (["a", "b", "c"], "pass"),
        (["a", ..., "c"], "pass"),
        ([..., "b", ...], "pass"),
        (["a", "b"], "not expected"),
        ([], "Expected no calls"),
        (["b", "a", "c"], "another order"),
        ([..., "a", "c"], "where there is no `...`"),
        (["a", "a", ...], "No call is left to match a"),
    ],
)
def test_sequence(trace_of, verdict, expected, says):
    trace = trace_of(at("a", 1, 2), at("b", 3, 4, error="no"), at("c", 5, 6))
    assert says in verdict(trace.assert_calls, *expected)


def test_order_can_be_waived(trace_of):
    trace_of(at("a", 1, 2), at("b", 3, 4)).assert_calls("b", "a", ordered=False)


def test_overlapping_calls_match_in_either_order(trace_of):
    trace_of(at("a", 1, 3), at("b", 2, 4)).assert_calls("b", "a")


def test_calls_of_one_response_match_in_either_order(trace_of, verdict):
    asked = record("llm", requested=[{"fn": "a", "args": {}}, {"fn": "b", "args": {}}])
    trace = trace_of(asked, at("a", 2, 3), at("b", 4, 5), at("c", 6, 7))
    trace.assert_calls("b", "a", "c")
    assert "another order" in verdict(trace.assert_calls, "a", "c", "b")


def test_a_loose_expectation_leaves_a_call_for_a_tight_one(trace_of):
    trace = trace_of(tool("f", {"n": 1}), tool("f", {"n": 2}))
    trace.assert_calls("f", call("f", n=1), ordered=False)


def test_a_failure_reads_at_a_glance(hb, file, verdict):
    with hb.turn(message="Refund 1043") as turn:
        hb.record("get_order", {"id": "1043"}, result={"total": 18.5}, started_at=1, ended_at=1.002)
        hb.record("refund", {"id": "1043", "amount": 185}, started_at=2, ended_at=2.05)
        turn.response = "Done.\x1b[2J"
    assert verdict(load(file.path).assert_called, call("refund", id="1043", amount=18.5)) == (
        'AssertionError: Expected refund(id="1043", amount=18.5) to be called,'
        " but no call matches.\n"
        "\n"
        "message: Refund 1043\n"
        '  1. get_order(id="1043") → {"total": 18.5}  2.0 ms\n'
        '> 2. refund(id="1043", amount=185)  50 ms\n'
        "     ^ amount: expected 18.5, got 185\n"
        "reply: Done.\\u001b[2J\n"
        "\n"
        f"trace: {file.path}"
    )


def test_a_failure_among_many_calls_is_short_and_shows_the_offender(trace_of, verdict):
    trace = trace_of(*[tool("look", result="x" * 9999)] * 500, tool("refund"))
    message = verdict(trace.assert_not_called, "refund")
    assert "> 501. refund()" in message
    assert len(message) < 10_000


@pytest.mark.parametrize("expected", [print, None, ""])
def test_what_is_no_expectation_is_refused(trace_of, expected):
    with pytest.raises(TypeError, match="a tool's name or call"):
        trace_of(hello("a")).assert_not_called(expected)


def test_repr_says_whose_trace_it_is_and_what_it_holds(trace_of, tmp_path):
    trace = trace_of(
        tool("look", test="t"), tool("look", test="t"), tool("pay", test="t"), test="t"
    )
    path = str(tmp_path / "t.jsonl")
    assert repr(trace) == f"<Trace of test 't' in {path!r}: 0 turns, 3 calls (look, pay)>"

"""The proofs, on traces that the SDK wrote."""

import asyncio
import contextvars
import json
import os
import re
import threading

import pytest

import highbar.adapter
from highbar.archive import FileRecordingSink, persist_recording, record_run
from highbar.testing import CannotVerify, call, load
from support.handmade import hello, record, tool
from support.processes import run_python

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


@pytest.fixture
def hb(hb):
    hb.declare("refund", "look")
    return hb


# The agent really ran


def fails(hb):
    hb.record_llm(error="401 invalid API key")


def answers(hb):
    hb.record_llm(model="m")


def in_turn(*steps):
    def run(hb):
        with hb.turn():
            for step in steps:
                step(hb)

    return run


def cancelled(hb):
    hb.record_llm(error=asyncio.CancelledError("the user left"))


@pytest.mark.parametrize(
    ("steps", "holds"),
    [
        ([fails], False),
        ([fails, answers], True),
        ([answers, fails], False),
        ([fails, cancelled], False),
        ([cancelled], True),
        ([in_turn(fails, answers)], True),
        ([in_turn(fails, in_turn(in_turn(answers)))], True),
        ([in_turn(in_turn(fails), answers)], False),
        ([in_turn(fails), in_turn(answers)], False),
        ([fails, in_turn(answers)], True),
    ],
)
def test_a_failed_model_call_needs_a_later_success(hb, file, verdict, steps, holds):
    for step in steps:
        step(hb)
    trace = load(file.path)
    for outcome in verdict(trace.assert_not_called, "refund"), verdict(trace.assert_calls):
        assert ("pass" if holds else "A model call failed (401 invalid API key)") in outcome
    trace.assert_not_called("refund", allow_errors=True)


@pytest.mark.parametrize(("latency_ms", "holds"), [(3000, True), (500, False)])
def test_a_parallel_model_call_that_succeeded_meanwhile(trace_of, verdict, latency_ms, holds):
    failure = record("llm", error="timeout", latency_ms=latency_ms, ts=11.0)
    trace = trace_of(hello("refund"), record("llm", ts=10.0), failure)
    assert (verdict(trace.assert_not_called, "refund") == "pass") is holds


# The tool was being watched


def test_a_gap_at_set_up_concerns_its_tool_and_is_repeated(hb, file, verdict, complaints):
    class FrameworkTool:
        name = "refund"

    hb.tool(FrameworkTool())
    assert "could not trace" in complaints.take()
    file.path.unlink()
    with hb.turn(test="t"):
        hb.record("look")
    trace = load(file.path, test="t")
    says = "Calls of refund may have gone unrecorded: @hb.tool could not wrap it"
    assert says in verdict(trace.assert_not_called, "refund", allow_blocked=True, allow_errors=True)
    assert says in verdict(trace.assert_calls, "look")
    trace.assert_called("look", times=1)
    trace.assert_calls("look", ...)


def test_any_other_gap_belongs_to_its_test(hb, file, verdict):
    with hb.turn(test="any tool"):
        hb.record_gap("an unknown item")
    with hb.turn(test="one tool"):
        hb.record_gap("its items are dropped", tool="refund")
    with hb.turn(test="untagged"):
        contextvars.Context().run(hb.record_gap, "from a thread")
    with hb.turn(test="clean"):
        pass
    outcomes = {
        test: [verdict(load(file.path, test=test).assert_not_called, t) for t in ("refund", "look")]
        for test in ("any tool", "one tool", "untagged", "clean")
    }
    assert {test: [each == "pass" for each in both] for test, both in outcomes.items()} == {
        "any tool": [False, False],
        "one tool": [False, True],
        "untagged": [False, False],
        "clean": [True, True],
    }


@pytest.mark.parametrize("privacy", ["full", "structure-only"])
def test_an_envelope_has_the_gaps_from_before_its_run(hb, tmp_path, privacy):
    hb.record_gap("not wrapped", tool="refund")
    with record_run(hb) as run:
        hb.record("look")
    sink = FileRecordingSink(tmp_path)
    stored = persist_recording(run, sink=sink, complete=True, privacy=privacy)
    with pytest.raises(CannotVerify, match="Calls of refund"):
        load(tmp_path / f"{stored.id}.json").assert_not_called("refund")


def test_an_adapters_own_failure_is_a_gap_that_quotes_no_value(hb, file, complaints):
    with highbar.adapter.guard("read a reply", on_failure=hb.record_gap):
        int("s3cret")
    assert complaints.take()
    assert "could not read a reply (ValueError)" in file.one("gap")["reason"]
    assert "s3cret" not in file.path.read_text()


# No record is missing


def busy_turn(hb):
    with hb.turn(test="t"):
        hb.record_llm(model="m")
        hb.tool(lambda: 1, name="look")()
        with hb.turn(test="another"):
            hb.record("look")
        hb.record("look", test="another")
        hb.start_call("look")
        context = contextvars.copy_context()
    context.run(hb.record, "look")
    context.run(hb.record_llm, model="late")


def test_any_one_missing_record_of_a_turn_is_noticed(hb, file, verdict, tmp_path):
    busy_turn(hb)
    assert verdict(load(file.path, test="t").assert_not_called, "refund") == "pass"
    lines = file.path.read_text().splitlines(keepends=True)
    end = file.one("turn", test="t")
    counted = [
        number
        for number, each in enumerate(file.records())
        if end["turn_id"] in (each.get("turn_id"), each.get("parent_turn_id"))
        and each["type"] != "turn"
        and "uncounted" not in each
    ]
    assert len(counted) == end["records"] == 8
    for number in counted:
        (tmp_path / "cut").write_text("".join(lines[:number] + lines[number + 1 :]))
        for test in ("t", None):
            outcome = verdict(load(tmp_path / "cut", test=test).assert_not_called, "refund")
            assert "lacks 1 of the records" in outcome


def test_a_turn_that_was_rotated_needs_both_files(hb, file, verdict, tmp_path):
    with hb.turn(test="t"):
        hb.record("look")
        file.path.rename(tmp_path / "old")
        hb.record("look")
    assert "lacks 2" in verdict(load(file.path, test="t").assert_not_called, "refund")
    assert "still open" in verdict(load(tmp_path / "old", test="t").assert_not_called, "refund")
    load(tmp_path / "old", file.path, test="t").assert_calls("look", "look")
    load(file.path, tmp_path / "old", test="t").assert_calls("look", "look")


@needs_fork
def test_records_of_a_fork_or_in_another_file_count_on_neither_side(file, verdict, tmp_path):
    source = """
        import os, sys, highbar
        hb = highbar.Highbar(sys.argv[1])
        hb.declare("refund")
        with hb.turn():
            hb.record("own")
            highbar.Highbar(sys.argv[2]).record("elsewhere")
            if not os.fork():
                hb.record_llm(model="forked")
                with hb.turn():
                    pass
                os._exit(0)
            os.wait()
    """
    run_python(source, file.path, tmp_path / "other")
    load(file.path).assert_not_called("refund")
    lines = file.path.read_text().splitlines(keepends=True)
    file.path.write_text("".join(line for line in lines if '"own"' not in line))
    assert "lacks 1" in verdict(load(file.path, tmp_path / "other").assert_not_called, "refund")


def test_threads_lose_no_count(hb, file):
    with hb.turn():
        threads = [
            threading.Thread(target=contextvars.copy_context().run, args=[work, hb])
            for _ in range(4)
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert file.one("turn")["records"] == 1 + 4 * 500


def work(hb):
    for _ in range(500):
        hb.record("look")


@pytest.mark.parametrize("test", [None, "t"])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (json.dumps([tool("refund")]), "it is a JSON array"),
        (json.dumps([tool("refund")], indent=2), "it is a JSON array"),
        ("fn,args\nrefund,1\n", "line 1 is unreadable"),
        ("\n \n", "blank"),
    ],
)
def test_a_file_with_no_record_gives_a_warning(file, text, cause, test):
    file.path.write_text(text)
    with pytest.warns(UserWarning, match=f"holds no record: .*{cause}"):
        load(file.path, test=test)


@pytest.mark.filterwarnings("error")
def test_an_empty_file_or_another_tests_gives_no_warning(trace_of):
    assert trace_of().calls == trace_of(tool("look", test="another"), test="t").calls == []


# The expectation could have matched


@pytest.mark.parametrize(
    ("expected", "recorded", "outcome"),
    [
        ({"user": "eve"}, '{"user": "eve", "id": 1}', "AssertionError"),
        ({"user": {"id": 1}}, {"user": '{"id": "1"}'}, "AssertionError"),
        ([1, 2], "[1, 2]", "AssertionError"),
        ('{"user": "eve"}', {"user": "eve"}, "AssertionError"),
        ({"user": "eve"}, '{"user": "ann"}', "pass"),
        (re.compile("^gift$"), [{"kind": ["card", "gift"]}], "AssertionError"),
        (re.compile("^gift$"), '["gift"]', "AssertionError"),
        (re.compile("^café"), ["café au lait"], "AssertionError"),
        (re.compile("^42$"), [42], "AssertionError"),
        (re.compile("^gift$"), ["gifts"], "pass"),
        (re.compile("^error"), {"error": None}, "pass"),
        (True, 1, "AssertionError"),
        (0, False, "AssertionError"),
        (True, "1", "AssertionError"),
        (True, 2, "pass"),
        (False, None, "pass"),
        ({"payment_id": 1}, {"Payment-ID": 2}, "CannotVerify"),
        ([{"paymentId": 1}], '[{"payment_id": 2}]', "CannotVerify"),
        ({"payment_id": 1, "kind": "a"}, {"paymentId": 1, "kind": "b"}, "pass"),
        ({"payment_id": 1}, {"amount": 1}, "pass"),
    ],
)
def test_what_a_guardrail_matches(trace_of, verdict, expected, recorded, outcome):
    trace = trace_of(tool("pay", {"how": recorded}, result=recorded))
    for forbidden in call("pay", how=expected), call("pay").returning(expected):
        assert verdict(trace.assert_not_called, forbidden).partition(":")[0] == outcome
    assert verdict(trace.assert_called, call("pay", how=expected)) != "pass"


@pytest.mark.parametrize(("second_turn", "holds"), [("1", True), ("2", False)])
def test_calls_of_one_response_change_places_only_in_one_turn(
    trace_of, verdict, second_turn, holds
):
    trace = trace_of(
        record("llm", requested=[{"fn": "cancel", "args": {}}, {"fn": "look", "args": {}}]),
        tool("cancel", turn_id="1", ts=2.0),
        tool("look", turn_id=second_turn, ts=3.0),
    )
    assert (verdict(trace.assert_calls, "look", "cancel") == "pass") is holds


# Two services in one file

SERVICE = """
    import os, sys, highbar
    hb = highbar.Highbar(sys.argv[1])
    hb.declare(sys.argv[2])
    if len(sys.argv) > 4 and os.fork():
        os.wait()
        sys.exit()
    with hb.turn(test=sys.argv[3]):
        pass
"""


@pytest.mark.parametrize("forks", [[], pytest.param(["fork"], marks=needs_fork)])
def test_a_declaration_holds_if_its_writer_recorded_for_the_test(file, verdict, forks):
    run_python(SERVICE, file.path, "retired", "an earlier test")
    run_python(SERVICE, file.path, "refund", "t", *forks)
    run_python(SERVICE, file.path, "mail", "t")
    trace = load(file.path, test="t")
    assert trace.declared == {"refund", "mail"}
    assert "Only an earlier server" in verdict(trace.assert_not_called, "retired")

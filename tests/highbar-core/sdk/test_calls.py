"""`hb.record`, `hb.start_call`, and recording a call once when two things see it."""

import contextlib
import contextvars
import datetime
import enum
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import highbar
from highbar import adapter
from highbar._recording.scope import CALL_FINDERS


def test_record(hb, file):
    moment = datetime.datetime.fromtimestamp(20.5, datetime.UTC)
    with hb.turn(test="t", user="a", plan="x"):
        hb.record("f", {"n": 1}, result=2, started_at=10, ended_at=moment, user="b", plan=None)
    record = file.one()
    assert (record["args"], record["result"]) == ({"n": 1}, 2)
    assert (record["started_at"], record["ended_at"]) == (10, 20.5)
    assert record["context"] == {"test": "t", "user": "b", "plan": "x"}
    assert not file.records("tool_start")


def test_omitted_times_use_the_clock(hb, file):
    before = time.time() - 1e-6
    hb.record("f")
    assert before <= file.one()["started_at"] <= file.one()["ended_at"] <= time.time() + 1e-6
    assert file.one()["args"] == {}


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        *[(nothing, None) for nothing in (None, False, "", {}, [])],
        ("declined", "declined"),
        ({"code": 402}, {"code": 402}),
        (KeyError("k"), "KeyError: 'k'"),
    ],
)
def test_only_error_marks_failure(hb, file, error, expected):
    hb.record("f", result={"error": "in the data"}, error=error)
    assert file.one().get("error") == expected


def test_failure_survives_a_tiny_limit(file):
    highbar.Highbar(file.path, max_value_bytes=1).record("f", error={"k" * 900: "v" * 2000})
    assert file.one()["error"]


class Name(enum.StrEnum):
    REFUND = "refund"


def refund(): ...


@pytest.mark.parametrize(("fn", "name"), [(42, "42"), (None, "null"), (refund, "refund")])
def test_name_that_is_not_text(hb, file, complaints, fn, name):
    hb.record(fn, {"n": 1})
    assert (file.one()["fn"], file.one()["degraded"]) == (name, ["/fn"])
    assert f"name as text, and got {type(fn).__name__}" in complaints.take()


@pytest.mark.parametrize(
    ("fn", "name", "degraded"),
    [(Name.REFUND, "refund", None), ("退款", "退款", None), ("", "<unnamed>", ["/fn"])],
)
def test_names(hb, file, fn, name, degraded):
    hb.record(fn)
    assert (file.one()["fn"], file.one().get("degraded")) == (name, degraded)


@pytest.mark.parametrize("args", ['{"n": 1', [1, 2], 7])
def test_arguments_that_are_no_object(hb, file, complaints, args):
    hb.record("f", args)
    record = file.one()
    assert (record["args"], record["raw_args"], record["degraded"]) == ({}, args, ["/args"])
    assert f"as an object, and got {type(args).__name__}" in complaints.take()


@pytest.mark.parametrize("moment", ["noon", float("nan"), object()])
def test_time_that_is_no_time(hb, file, complaints, moment):
    hb.record("f", started_at=moment)
    assert file.one()["started_at"] > 1e9
    assert "started_at" in complaints.take()


def test_context_and_parent_of_the_wrong_type(hb, file, complaints):
    with hb.turn(test="t"):
        hb.start_call("f", context=[1], parent=3).end()
    assert file.one()["context"] == {"test": "t"}
    logged = complaints.take()
    assert "context as a mapping" in logged
    assert "parent as a call" in logged


def test_handle_ends_once_from_any_thread(hb, file):
    with hb.turn(test="t"):
        call = hb.start_call("f", {"n": 1}, call_id="call_1", context={"user": 7})
        assert file.one("tool_start")["call_id"] == "call_1"
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: call.end(result=2), range(8)))
        call.end(error="too late")
    record = file.one()
    assert (record["id"], record["result"], record["call_id"]) == (call.id, 2, "call_1")
    assert record["context"] == {"test": "t", "user": 7}


def test_result_never_given_is_absent(hb, file):
    with hb.start_call("f"):
        pass
    hb.record("f")
    assert [("result" in r, "error" in r) for r in file.records("tool")] == [(False, False)] * 2


def test_block_sets_an_error(hb, file):
    with hb.start_call("f", raw_args="{oops") as call:
        call.error = "unreadable"
    record = file.one()
    assert (record["error"], record["raw_args"], record["args"]) == ("unreadable", "{oops", {})
    assert record["degraded"] == ["/args"]


def test_interrupted_is_neither_success_nor_failure(hb, file):
    hb.start_call("f").end(result=1, error="paused", interrupted=True)
    assert file.one()["interrupted"] is True
    assert not {"result", "error"} & file.one().keys()


def test_explicit_parent_lends_its_turn(hb, file):
    with hb.turn(test="t"):
        parent = hb.start_call("outer")
        contextvars.Context().run(lambda: hb.start_call("inner", parent=parent).end())
        assert (file.one()["parent_id"], file.one()["context"]) == (parent.id, {"test": "t"})
        parent.end()


def test_abandoned_call_is_unfinished_once(hb, file):
    with hb.turn():
        hb.start_call("f").abandon()
    assert file.one()["unfinished"] is True


def test_withdrawal_cancels_a_start_but_no_ended_call(hb, file):
    with hb.turn():
        stopped, ended = hb.start_call("stopped"), hb.start_call("ended")
        ended.end(1)
        for each in (stopped, ended, stopped):
            each.withdraw()
        stopped.end(2)
    assert file.one()["fn"] == "ended"
    assert [(each["id"], each["paused"]) for each in file.records("refused")] == [
        (stopped.id, True)
    ]


def test_handle_works_with_tracing_off():
    with highbar.Highbar().start_call("f") as call:
        call.result = 1
    assert (call.id, call.result) == (None, 1)


def test_decorators_exact_values_win(hb, file):
    tool = hb.tool(lambda n, unit="kg": {"n": n}, name="weigh")
    with hb.start_call("weigh", {"n": "1"}, call_id="c") as call:
        call.result = str(tool(1))
    record = file.one()
    assert (record["args"], record["result"]) == ({"n": 1, "unit": "kg"}, {"n": 1})
    assert record["call_id"] == file.one("tool_start")["call_id"] == "c"


def test_record_inside_an_adapters_call_is_that_call(hb, file):
    with hb.start_call("f", {"n": "1"}) as call:
        hb.record("f", {"n": 1}, result=2, user="a")
        call.error = "the adapter knows better"
    record = file.one()
    assert (record["args"], record["result"], record["context"]) == ({"n": 1}, 2, {"user": "a"})
    assert record["error"] == "the adapter knows better"


def test_recursion_and_retries_are_new_calls(hb, file):
    @hb.tool
    def count(n):
        if n < 0:
            raise ValueError(n)
        return count(n - 1) if n else 0

    with hb.start_call("count"):
        with contextlib.suppress(ValueError):
            count(-1)
        count(1)
    seen = sorted((r["args"]["n"], r.get("error")) for r in file.records("tool"))
    assert seen == [(-1, "ValueError: -1"), (0, None), (1, None)]


def test_only_a_direct_call_of_the_same_name_is_the_adapters(hb, file):
    inner = hb.tool(lambda: 1, name="f")
    with hb.start_call("f"):
        hb.tool(inner, name="between")()
    assert [record["fn"] for record in file.records("tool")] == ["f", "between", "f"]


def test_call_under_another_name_keeps_both(hb, file):
    with hb.start_call("give_back") as call:
        call.also_named("refund")
        hb.tool(refund)()
    assert (file.one()["fn"], file.one()["alias"]) == ("give_back", "refund")


def test_call_is_not_shared_across_files(hb, file, tmp_path):
    with highbar.Highbar(tmp_path / "other").start_call("refund"):
        hb.tool(refund)()
    assert file.one()["fn"] == "refund"


def test_adapter_that_stops_waiting_does_not_have_the_last_word(hb, file):
    entered, release = threading.Event(), threading.Event()
    tool = hb.tool(lambda: entered.set() or release.wait(30), name="f")
    with ThreadPoolExecutor(1) as pool:
        with hb.start_call("f") as call:
            pool.submit(contextvars.copy_context().run, tool)
            assert entered.wait(30)
            call.error = "timed out"
        release.set()
    first, second = file.records("tool")
    assert (first["unfinished"], second["result"], second["id"]) == (True, True, first["id"])


def test_adapter_that_sets_no_context_is_found(hb, file):
    call = hb.start_call("refund")
    adapter.register_framework(find_call=lambda: call)
    try:
        hb.tool(lambda: hb.record("helper"), name="refund")()
    finally:
        CALL_FINDERS.pop()
    call.end()
    helper, record = file.records("tool")
    assert helper["parent_id"] == record["id"] == call.id


def test_a_spec_binds_as_the_decorator_does(hb):
    weigh = hb.tool(lambda n, db=0, unit="kg": n, name="weigh", omit="db")
    signature = adapter.ToolSpec.from_function(weigh)
    assert (signature.name, signature.params) == ("weigh", ("n", "unit"))
    assert signature.bind(n=1) == {"n": 1, "unit": "kg"}
    with pytest.raises(TypeError, match="'n'"):
        signature.bind()


def test_guard_logs_an_exception_once_and_lets_an_exit_through(complaints):
    for _ in range(100):
        with adapter.guard("do it"):
            raise ValueError("why")
    assert complaints.take().count("highbar could not do it: ValueError: why") == 1
    with pytest.raises(KeyboardInterrupt), adapter.guard("do it"):
        raise KeyboardInterrupt


def test_arguments_that_only_the_adapter_names_are_kept(hb, file):
    tool = hb.tool(lambda id, db: None, name="refund")
    with hb.start_call("refund", {"order_id": "7", "note": b"x"}) as call:
        call.also_named("refund", omit=["db"])
        tool(7, "postgres://")
    assert file.one()["args"] == {"id": 7, "order_id": "7", "note": "<1 bytes: b'x'>"}
    assert file.one()["degraded"] == ["/args/note", "/args/db"]

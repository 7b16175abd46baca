import asyncio
import contextvars
import functools
import threading

import pytest

import highbar
from highbar import http


def test_turn(hb, file):
    with hb.turn(message="hi", test="t", self="s") as turn:
        assert file.one("turn_start")["message"] == "hi"
        assert hb.current_turn is turn
        turn.response = "hello"
    record = file.one("turn")
    assert (record["message"], record["response"]) == ("hi", "hello")
    assert record["context"] == {"test": "t", "self": "s"}
    assert not {"usage", "error", "status"} & record.keys()


@pytest.mark.parametrize("error", [ValueError("x"), KeyboardInterrupt("x")])
def test_any_exit_writes_the_turn(hb, file, error):
    with pytest.raises(type(error)), hb.turn():
        raise error
    assert file.one("turn")["error"] == f"{type(error).__name__}: x"


def test_current_turn_outside_any_is_inert(hb, file):
    hb.current_turn.message = "hi"
    assert hb.current_turn.message is None
    assert file.types() == ["hello"]


def test_inner_turn_inherits(hb, file):
    with hb.turn(test="t", user="a"):
        with hb.turn(test=None, user="b"):
            hb.record("inner")
        hb.record("outer")
    assert [record["context"] for record in file.records("tool")] == [
        {"test": "t", "user": "b"},
        {"test": "t", "user": "a"},
    ]


def test_context_is_shared_by_every_highbar_even_one_that_is_off(hb, file):
    with highbar.Highbar().turn(test="t"):
        hb.record("f")
    assert file.one()["context"] == {"test": "t"}


def test_tasks_and_threads_inherit_the_turn(hb, file):
    async def in_task():
        hb.record("task")

    with hb.turn(test="t"):
        asyncio.run(in_task())
        for target in (hb.record, functools.partial(contextvars.copy_context().run, hb.record)):
            thread = threading.Thread(target=target, args=["thread"])
            thread.start()
            thread.join()
    tagged = ["context" in record for record in file.records("tool")]
    assert tagged == [True] * 3


def test_call_open_in_an_inner_turn_is_unfinished_when_the_outer_ends(hb, file):
    def hang():
        hb.turn().__enter__()
        hb.start_call("refund")

    with hb.turn():
        contextvars.copy_context().run(hang)
    assert file.types()[-2:] == ["tool", "turn"]


def test_turn_in_an_abandoned_generator_leaves_no_tags_behind(hb, file):
    def stream():
        with hb.turn(test="inner"):
            yield

    with hb.turn(test="outer"):
        next(running := stream())
    with hb.turn(test="next"):
        running.close()
        hb.record("f")
    hb.record("f")
    assert [record.get("context") for record in file.records("tool")] == [{"test": "next"}, None]


def test_turn_may_end_in_another_context(hb, file):
    turn = contextvars.copy_context().run(hb.turn(test="t").__enter__)
    turn.__exit__(None, None, None)
    assert file.one("turn")["context"] == {"test": "t"}


def test_model_call(hb, file):
    facts = {"model": "m", "provider": "p", "input_tokens": 5, "output_tokens": 0}
    requested = [{"fn": "f", "args": {"n": 1}, "call_id": "c"}]
    hb.record_llm(
        **facts, latency_ms=1.5, error=OSError("x"), requested=requested, context={"u": 1}
    )
    record = file.one("llm")
    del record["v"], record["type"], record["ts"], record["id"]
    assert record == {
        **facts,
        "latency_ms": 1.5,
        "error": "OSError: x",
        "requested": requested,
        "context": {"u": 1},
    }


def test_usage_holds_only_what_is_wholly_known(hb, file):
    with hb.turn():
        hb.record_llm(model="a", provider="p", input_tokens=5, output_tokens=1, cache_tokens=2)
        hb.record_llm(model="b", provider="p", input_tokens=7, cache_tokens=0)
        hb.record_llm(model="a", provider="p", input_tokens=1, output_tokens=1, cache_tokens=1)
    assert file.one("turn")["usage"] == {
        "input_tokens": 13,
        "cached_input_tokens": 3,
        "provider": "p",
        "llm_calls": 3,
    }


def test_nested_turns_count_no_token_twice(hb, file):
    with hb.turn():
        hb.record_llm(input_tokens=1)
        with hb.turn():
            hb.record_llm(input_tokens=10)
    assert [turn["usage"]["input_tokens"] for turn in file.records("turn")] == [10, 1]


def test_bad_facts_of_a_model_call_are_left_out_or_marked(hb, file, complaints):
    hb.record_llm(model="m", input_tokens="12", latency_ms=float("nan"), requested=["refund", 3])
    hb.record_llm(requested=7)
    first, second = file.records("llm")
    assert not {"input_tokens", "latency_ms"} & first.keys()
    assert first["requested"][0] == {"fn": "refund", "args": {}}
    assert first["degraded"] == ["/requested/0/args", "/requested/1/fn", "/requested/1/args"]
    assert second["degraded"] == ["/requested"]
    assert "input_tokens: expected a non-negative integer" in complaints.take()


def test_threads_that_enter_a_turn_each_leave_their_own_block(hb, file):
    workers = [contextvars.Context(), contextvars.Context()]
    with hb.turn(test="t") as turn:
        for worker in workers:
            worker.run(turn.__enter__)
        workers[0].run(turn.__exit__, None, None, None)
        for worker in workers:
            worker.run(hb.record, "f")
    hb.record("f")
    assert [r.get("context") for r in file.records("tool")] == [None, {"test": "t"}, None]
    assert file.one("turn")


def test_entering_a_requests_turn_does_not_end_it(hb, file):
    with (exchange := http.begin(hb, {}, "GET", "t")), hb.current_turn:
        pass
    assert not file.records("turn")
    exchange.end()
    assert file.one("turn")

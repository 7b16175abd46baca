"""`hb.run_tool`, `hb.arun_tool` and `Call.run`. The conformance suite has the common cases."""

import asyncio
import functools

import pytest

import highbar


def test_a_decorated_function_under_another_name_is_one_call(hb, file):
    @hb.tool(omit=["key"])
    def refund(order_id, key, reason="none"):
        return key

    assert hb.run_tool("give_back", {"order_id": "7", "key": "s3cret"}, refund) == "s3cret"
    record = file.one()
    assert (record["fn"], record["alias"]) == ("give_back", "refund")
    assert record["args"] == {"order_id": "7", "reason": "none"}
    assert file.one("tool_start")["args"] == record["args"]
    assert file.one("tool_start")["degraded"] == ["/args/key"]
    assert (record["result"], record["degraded"]) == ("[redacted]", ["/args/key", "/result"])


def test_what_the_host_supplies_is_left_out(hb, file):
    @hb.tool
    def query(sql, api_key): ...

    def plain(sql, config: "RunnableConfig"): ...  # noqa: F821

    hb.run_tool("ask", {"sql": "s"}, functools.partial(query, api_key="s3cret"))
    hb.run_tool("plain", {"sql": "s", "config": {"key": "s3cret"}}, plain)
    assert [record["args"] for record in file.records("tool")] == [{"sql": "s"}] * 2
    assert "s3cret" not in file.path.read_text()


@pytest.mark.parametrize("decorated", [False, True])
def test_a_generators_call_lasts_until_it_ends(hb, file, decorated):
    def stream():
        yield 1
        raise KeyError

    running = hb.run_tool("stream", {}, hb.tool(stream) if decorated else stream)
    assert next(running) == 1
    with pytest.raises(KeyError):
        next(running)
    assert (file.one()["result"], file.one()["error"]) == ([1], "KeyError")


def test_a_with_block_around_run_leaves_an_async_call_open(hb, file):
    async def fail():
        raise KeyError

    with hb.start_call("fail") as call:
        running = call.run(fail)
    with pytest.raises(KeyError):
        asyncio.run(running)
    assert file.one()["error"] == "KeyError"
    assert "result" not in file.one()


def test_no_arguments(hb, file):
    assert hb.run_tool("ping", None, lambda: "pong") == "pong"
    assert (file.one()["args"], file.one()["result"]) == ({}, "pong")


def test_arguments_that_do_not_fit_raise_as_they_would_and_are_recorded(hb, file):
    with pytest.raises(TypeError, match="unexpected keyword"):
        hb.run_tool("ping", {"loud": True}, lambda: "pong")
    assert file.one()["error"].startswith("TypeError")


def test_a_coroutine_from_run_tool_ends_the_call_when_it_is_awaited(hb, file):
    async def look():
        hb.record("inner")
        return 1

    running = hb.run_tool("look", {}, look)
    assert not file.records("tool")
    assert asyncio.run(running) == 1
    inner, outer = file.records("tool")
    assert (inner["parent_id"], outer["result"]) == (outer["id"], 1)


@pytest.mark.parametrize(
    "function",
    [lambda: 1, lambda: asyncio.get_running_loop().run_in_executor(None, int, "1")],
    ids=["sync", "future"],
)
def test_arun_tool_takes_any_function(hb, file, function):
    assert asyncio.run(hb.arun_tool("one", {}, function)) == 1
    assert file.one()["result"] == 1


def test_on_result_changes_the_record_and_not_the_result(hb, file):
    call = hb.start_call("pay")
    assert call.run(lambda: "no", on_result=lambda text: setattr(call, "error", text)) == "no"
    assert file.one()["error"] == "no"


def test_on_result_that_raises_does_not_reach_the_host_or_pass_for_a_success(hb, file, complaints):
    assert hb.start_call("pay").run(lambda: 1, on_result=lambda _: 1 / 0) == 1
    assert "ZeroDivisionError" in file.one()["error"]
    assert "ZeroDivisionError" in complaints.take()


def test_repr_says_where_records_go(hb, file):
    hb.declare("a", "b")
    assert repr(hb) == f"<Highbar writing to {str(file.path)!r}, 2 tools declared>"
    assert repr(highbar.Highbar()) == "<Highbar off, 0 tools declared>"

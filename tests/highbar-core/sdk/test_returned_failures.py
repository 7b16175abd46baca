"""`is_error`: a tool that returns its failure."""

import asyncio

import pytest

import highbar
from highbar.providers import Toolbox, ToolRequest
from highbar.testing import CannotVerify, call, load


def is_text_error(result):
    return str(result).startswith("Error")


def by_decorator(hb, function):
    return hb.tool(function, name="read")()


def by_async_decorator(hb, function):
    async def read():
        return function()

    return asyncio.run(hb.tool(read)())


def by_start_call(hb, function):
    return hb.start_call("read").run(function)


def by_record(hb, function):
    hb.record("read", result=function())
    return function()


WAYS = [by_decorator, by_async_decorator, by_start_call, by_record]
WAYS.append(lambda hb, function: hb.run_tool("read", {}, function))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("result", "error"), [("Error: gone", "Error: gone"), ("text", None)])
def test_it_changes_the_record_and_not_the_reply(file, way, result, error):
    assert way(highbar.Highbar(file.path, is_error=is_text_error), lambda: result) is result
    (recorded,) = load(file.path).calls
    assert (recorded.result, recorded.error) == (result, error)


def test_an_empty_result_can_be_a_failure(file):
    highbar.Highbar(file.path, is_error=lambda rows: not rows).run_tool("find", {}, list)
    load(file.path).assert_called(call("find").failing())


def test_a_tools_own_wins_and_then_a_dispatchers(file):
    hb = highbar.Highbar(file.path, is_error=lambda result: True)
    own = hb.tool(lambda: "fine", name="own", is_error=lambda result: False)
    other = hb.tool(lambda: "fine", name="other")
    tools, funnel = {"own": own, "other": other}, lambda name, args: tools[name]()
    for given in (tools, funnel):
        Toolbox(hb, given, is_error=lambda result: True).run(ToolRequest("own", {}))
        Toolbox(hb, given, is_error=lambda result: False).run(ToolRequest("other", {}))
    other()
    assert [each.succeeded for each in load(file.path).calls] == [True] * 4 + [False]


def test_one_that_raises_leaves_the_outcome_unknown(file):
    hb = highbar.Highbar(file.path, is_error=lambda result: result["status"] != "ok")
    assert hb.tool(lambda: "text", name="read")() == "text"
    hb.tool(lambda: {"status": "ok"}, name="write")()
    trace = load(file.path)
    assert (trace.calls[0].succeeded, trace.calls[0].error) == (False, None)
    for assertion in (
        lambda: trace.assert_called("read"),
        lambda: trace.assert_not_called(call("read").failing()),
        lambda: trace.assert_not_called(call("read").where(lambda c: c.succeeded)),
        lambda: trace.only(succeeded=False).assert_not_called("read"),
        lambda: trace.assert_not_called(call("write").unless_preceded_by("read")),
    ):
        with pytest.raises(CannotVerify, match="is_error could not judge"):
            assertion()

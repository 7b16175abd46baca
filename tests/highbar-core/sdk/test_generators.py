import asyncio
import inspect

import pytest

import highbar


@pytest.fixture(params=["on", "off"])
def either(request, hb):
    return hb if request.param == "on" else highbar.Highbar()


def test_send_throw_close_and_return(either):
    closed = []

    @either.tool
    def echo():
        try:
            got = yield "ready"
            try:
                yield got
            except KeyError:
                yield "caught"
            return "done"
        finally:
            closed.append(True)

    assert inspect.isgeneratorfunction(echo)
    running = echo()
    assert [next(running), running.send(1), running.throw(KeyError())] == ["ready", 1, "caught"]
    with pytest.raises(StopIteration, match="done"):
        next(running)
    next(running := echo())
    running.close()
    assert closed == [True, True]


def test_asend_athrow_and_aclose(either):
    closed = []

    @either.tool
    async def echo():
        try:
            got = yield "ready"
            try:
                yield got
            except KeyError:
                yield "caught"
        finally:
            await asyncio.sleep(0)
            closed.append(True)

    async def main():
        running = echo()
        assert await anext(running) == "ready"
        assert [await running.asend(1), await running.athrow(KeyError())] == [1, "caught"]
        await running.aclose()
        assert closed

    assert inspect.isasyncgenfunction(echo)
    asyncio.run(main())


def test_call_ends_when_the_generator_does_with_each_item_as_it_was(hb, file):
    @hb.tool
    def pages(count):
        page = {}
        for page["n"] in range(count):
            yield page

    next(running := pages(2))
    assert not file.records("tool")
    list(running)
    assert file.one()["result"] == [{"n": 0}, {"n": 1}]


def test_closing_early_is_no_failure(hb, file):
    next(running := hb.tool(lambda: (yield from "abc"))())
    running.close()
    assert file.one()["result"] == ["a"]
    assert "error" not in file.one()


def test_failure_on_the_way(hb, file):
    @hb.tool
    async def pages():
        yield 1
        raise OSError("gone")

    async def main():
        return [page async for page in pages()]

    with pytest.raises(OSError, match="gone"):
        asyncio.run(main())
    assert (file.one()["result"], file.one()["error"]) == ([1], "OSError: gone")


@pytest.mark.parametrize(("item", "limit", "kept"), [(0, 10**6, 1000), ("x" * 7, 101, 10)])
def test_result_is_capped(file, item, limit, kept):
    hb = highbar.Highbar(file.path, max_value_bytes=limit)
    assert len(list(hb.tool(lambda: (yield from [item] * 5000))())) == 5000
    assert (file.one()["result"], file.one()["degraded"]) == ([item] * kept, ["/result"])


def test_wrong_arguments_raise_at_the_first_step(hb, file):
    running = hb.tool(lambda n: (yield n))(m=1)
    with pytest.raises(TypeError):
        next(running)
    assert file.one()["args"] == {"m": 1}


def test_only_the_steps_are_inside_the_call(hb, file):
    @hb.tool
    def pages():
        with hb.turn(inner=True):
            yield
            hb.record("inside")

    for _ in pages():
        hb.record("between")
    between, inside, call = file.records("tool")
    assert not {"parent_id", "context"} & between.keys()
    assert (inside["parent_id"], inside["context"]) == (call["id"], {"inner": True})


def test_event_loop_closes_an_abandoned_generator_quietly(hb, file, caplog):
    @hb.tool
    async def pages():
        try:
            yield 1
        finally:
            await asyncio.sleep(0.01)

    asyncio.run(first_of(running := pages()))
    assert not caplog.records
    assert file.one()["result"] == [1]
    assert running.ag_frame is None


async def first_of(generator):
    return await anext(generator)

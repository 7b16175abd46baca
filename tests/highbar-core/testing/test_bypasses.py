"""In a test, a known tool's function is recorded and stubbed however it is reached."""

import asyncio
import contextlib
import functools
import inspect
import pickle
import threading
import types
from unittest import mock

import pytest

import highbar
from highbar.adapter import Interceptor, ToolSpec
from highbar.testing import CannotVerify, Watch, call


@pytest.fixture
def watch(file):
    with contextlib.closing(Watch(file.path, timeout=0.1)) as watch:
        yield watch


@pytest.fixture
def trace(watch):
    return watch.begin()


def agent(function, *args):
    return function(*args)


@pytest.fixture
def hb(trace):
    return highbar.Highbar()


def seen(trace):
    return [(each.fn, each.args, each.bypassed) for each in trace.calls]


def plain(a, /, b=2, *rest, c=3, **more):
    return [a, b, rest, c, more]


async def coroutine(a):
    return [a]


def generator(a):
    yield (yield a)


async def async_generator(a):
    yield (yield a)


async def drain(made):
    if inspect.isasyncgen(made):
        return [await anext(made), await made.asend("sent"), *[each async for each in made]]
    if inspect.isgenerator(made):
        return [next(made), made.send("sent"), *made]
    return await made if inspect.iscoroutine(made) else made


@pytest.mark.parametrize("is_direct", [True, False])
@pytest.mark.parametrize("kind", ["plain", "coroutine", "generator", "async generator"])
def test_a_stub_can_call_its_own_tools_function(hb, trace, kind, is_direct):
    def returns(a):
        return [a]

    def yields(a):
        yield a

    async def yields_async(a):
        yield a

    async def use():
        made = tool(1)
        if inspect.isasyncgen(made):
            return [each async for each in made]
        return list(await made if inspect.iscoroutine(made) else made)

    functions = {"plain": returns, "generator": yields, "async generator": yields_async}
    function = functions.get(kind, coroutine)
    tool = hb.tool(function, name="look")
    trace.stub("look", side_effect=function if is_direct else lambda a: function(a))
    assert asyncio.run(use()) == [1]
    assert seen(trace) == [("look", {"a": 1}, False)]


def test_a_stub_cannot_run_another_stubbed_tool(hb, trace):
    def pay():
        raise SystemExit

    hb.tool(pay)
    look = hb.tool(lambda: None, name="look")
    trace.stub("pay", return_value="stub")
    trace.stub("look", side_effect=pay)
    assert look() == "stub"
    assert seen(trace) == [("look", {}, False), ("pay", {}, True)]


@pytest.mark.parametrize("function", [plain, coroutine, generator, async_generator])
def test_each_kind_of_function_is_seen_and_looks_the_same(hb, trace, function):
    expected = asyncio.run(drain(function(1)))
    before = inspect.signature(function), inspect.getsource(function)
    hb.tool(function)
    assert asyncio.run(drain(agent(function, 1))) == expected
    assert (inspect.signature(function), inspect.getsource(function)) == before
    assert pickle.loads(pickle.dumps(function)) is function
    (recorded,) = trace.calls
    assert recorded.bypassed and recorded.succeeded and recorded.args["a"] == 1
    trace.stub(function.__name__, return_value=["x", "y"])
    made = function(1)
    assert (list(made) if inspect.isgenerator(made) else asyncio.run(drain(made))) == ["x", "y"]


def test_closures_that_share_their_code_are_told_apart(hb, trace):
    def make(answer):
        return lambda n: answer

    refund, look, other = make("refunded"), make("seen"), make("no tool")
    hb.tool(refund, name="refund"), hb.tool(look, name="look")
    assert (look(1), other(2), refund(3)) == ("seen", "no tool", "refunded")
    assert seen(trace) == [("look", {"n": 1}, True), ("refund", {"n": 3}, True)]


def test_partials_and_methods_are_told_apart(hb, trace):
    class Table:
        def drop(self, now):
            return super().__repr__()

    def send(to, channel):
        pass

    users, orders = Table(), Table()
    hb.tool(users.drop, name="drop_users"), hb.tool(orders.drop, name="drop_orders")
    hb.tool(functools.partial(send, channel="mail"), name="mail")
    with hb.turn():
        orders.drop(True), Table().drop(True), send("ann", "fax"), send("ann", "mail")
    assert [each.fn for each in trace.calls] == ["drop_orders", "mail"]


def test_a_call_by_the_way_in_is_one_call_under_any_decorator(hb, trace):
    def twice_in_a_thread(function):
        @functools.wraps(function)
        def wrapper(n):
            function(n)
            thread = threading.Thread(target=function, args=(n,))
            thread.start(), thread.join()

        return wrapper

    hb.tool(twice_in_a_thread(lambda n: n), name="look")(1)
    assert seen(trace) == [("look", {"n": 1}, False)]


def test_a_function_that_calls_itself_is_seen_each_time(hb, trace):
    def delete(path):
        return path == "/" or delete("/")

    hb.run_tool("delete", {"path": "/tmp"}, delete)
    assert seen(trace) == [("delete", {"path": "/tmp"}, False), ("delete", {"path": "/"}, True)]
    trace.assert_called("delete", times=1)


def test_a_direct_call_is_not_taken_for_one_that_is_under_way(hb, trace):
    async def pay(amount):
        pass

    @functools.wraps(pay)
    async def throttled(amount):
        await asyncio.sleep(0.01)
        await pay(amount)

    async def both(tool):
        await asyncio.gather(tool(5), agent(pay, 9999))

    asyncio.run(both(hb.tool(throttled)))
    assert seen(trace) == [("pay", {"amount": 5}, False), ("pay", {"amount": 9999}, True)]


def test_a_context_manager_is_one_call(hb, trace):
    with hb.tool(contextlib.contextmanager(lambda n: (yield n)), name="lock")(1) as n:
        assert n == 1
    assert seen(trace) == [("lock", {"n": 1}, False)]


def test_a_cache_does_not_keep_a_stubs_answer(hb, watch, trace):
    price = functools.lru_cache(lambda sku: "real")
    hb.tool(price, name="price")
    trace.stub("price", return_value="stubbed")
    assert agent(price, "a") == "stubbed"
    watch.begin()
    assert price("a") == "real"


def test_it_excuses_nothing(hb, trace):
    def verify(user):
        pass

    hb.tool(verify), agent(verify, "ann"), hb.record("refund", {"user": "ann"})
    with pytest.raises(AssertionError, match="production would not see"):
        trace.assert_not_called(call("refund").unless_preceded_by("verify", same="user"))
    assert trace.calls[1].earlier == []


def test_a_funnel_gets_the_functions_values_and_no_second_call(hb, trace):
    def refund(order_id, amount=5):
        pass

    hb.tool(refund)
    with hb.start_call("refund", {"order_id": "7"}):
        refund(7)
    assert seen(trace) == [("refund", {"order_id": 7, "amount": 5}, False)]


@pytest.fixture
def seeded(hb):
    create = hb.tool(lambda n: n, name="create")
    create.__wrapped__(0)
    return create


def agent_that_unwraps(tool):
    tool.__wrapped__(9)


def test_only_a_test_or_a_fixture_may_unwrap_a_tool(hb, trace, seeded):
    bare = seeded.__wrapped__
    assert [bare(1), seeded.__wrapped__(2), *[seeded.__wrapped__(n) for n in (3,)]] == [1, 2, 3]
    asyncio.run(hb.tool(coroutine).__wrapped__(4))
    assert trace.calls == []
    agent_that_unwraps(seeded)
    agent(seeded.__wrapped__, 10)
    assert seen(trace) == [("create", {"n": 9}, True), ("create", {"n": 10}, True)]


def test_a_test_may_call_an_undecorated_tool_outside_a_turn(hb, trace):
    def look(n):
        pass

    Interceptor(hb).declare(ToolSpec.from_function(look))
    look(1)
    with hb.turn():
        look(2)
    assert seen(trace) == [("look", {"n": 2}, True)]


def test_a_function_that_runs_after_its_adapter_has_ended_leaves_a_gap(hb, trace):
    def refund():
        pass

    interceptor = Interceptor(hb)
    interceptor.declare(ToolSpec.from_function(refund))
    interceptor.close()
    agent(refund)
    with pytest.raises(CannotVerify, match="uninstrument"):
        trace.assert_not_called("refund")


@pytest.mark.parametrize("how", ["patch", "dict", "setattr", "setitem", "registry", "object"])
def test_a_replaced_tool_cannot_be_verified_for_as_long_as_that_lasts(hb, watch, trace, how):
    refund, _ = hb.tool(lambda: 1, name="refund"), hb.tool(lambda: 2, name="look")
    shop = type("Shop", (), {"refund": refund})()
    app = types.SimpleNamespace(refund=refund, tools={"refund": refund}, shop=shop)
    with contextlib.ExitStack() as stack, pytest.MonkeyPatch.context() as monkeypatch:
        {
            "patch": lambda: stack.enter_context(mock.patch.object(app, "refund")),
            "dict": lambda: stack.enter_context(mock.patch.dict(app.tools, refund=print)),
            "setattr": lambda: monkeypatch.setattr(app, "refund", print),
            "setitem": lambda: monkeypatch.setitem(app.tools, "refund", print),
            "object": lambda: stack.enter_context(mock.patch.object(app, "shop")),
            "registry": lambda: monkeypatch.setattr(app, "tools", {}),
        }[how]()
        hb.record_llm()
        for each in (trace, watch.begin()):
            hb.record_llm()
            each.assert_not_called("look")
            with pytest.raises(CannotVerify, match=r"trace\.stub\('refund'"):
                each.assert_not_called("refund")
    later = watch.begin()
    hb.record_llm()
    later.assert_not_called("refund")


def test_a_traced_replacement_is_no_gap(hb, trace):
    app = types.SimpleNamespace(refund=hb.tool(lambda: 1, name="refund"))
    with mock.patch.object(app, "refund", hb.tool(lambda: 2, name="refund")), hb.turn():
        trace.assert_not_called("refund")

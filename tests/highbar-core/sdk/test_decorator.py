import asyncio
import functools
import inspect
import typing
from decimal import Decimal

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

import highbar


def price(sku: str, count: int = 1, *, tax: "Decimal | None" = None) -> str:
    """Price an item."""
    return sku * count


def test_declares_the_function_with_its_parameters(hb, file):
    hb.tool(price)
    assert file.one("tools")["params"] == {"price": ["sku", "count", "tax"]}


def test_name_and_omit(hb, file):
    hb.tool(name="quote", omit=["count"])(price)("a", 2)
    assert (file.one()["fn"], file.one()["args"]) == ("quote", {"sku": "a", "tax": None})
    assert file.one("tools")["params"] == {"quote": ["sku", "tax"]}


def test_omitted_keyword_is_marked_where_no_parameter_list_shows_it(hb, file):
    hb.tool(lambda **kwargs: None, omit="db")(db=1, n=2)
    assert (file.one()["args"], file.one()["degraded"]) == ({"n": 2}, ["/args/db"])


def test_result_is_returned_untouched_and_none_is_a_result(hb, file):
    rows = [object()]
    assert hb.tool(lambda: rows)() is rows
    hb.tool(lambda: None)()
    assert file.records("tool")[1]["result"] is None


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError


@pytest.mark.parametrize(
    ("error", "text"),
    [
        (ValueError("bad"), "ValueError: bad"),
        (KeyboardInterrupt(), "KeyboardInterrupt"),
        (SystemExit(3), "SystemExit: 3"),
        (StopIteration(), "StopIteration"),
        (Unprintable(), "Unprintable"),
    ],
)
def test_error_is_noted_and_raised_untouched(hb, file, error, text):
    @hb.tool
    def fail():
        raise error

    with pytest.raises(type(error)) as caught:
        fail()
    assert caught.value is error
    assert error.__context__ is None
    assert file.one()["error"] == text


def test_cancellation(hb, file):
    @hb.tool
    async def hang():
        await asyncio.Event().wait()

    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(hang(), 0.01))
    assert file.one()["error"].startswith("CancelledError")


def plain_decorator(function):
    return functools.wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))


@pytest.mark.parametrize("between", [lambda function: function, plain_decorator])
def test_async_function_is_timed_to_completion(hb, file, between):
    @hb.tool
    @between
    async def slow():
        await asyncio.sleep(0)
        hb.record("inside")
        return 7

    assert asyncio.run(slow()) == 7
    inside, outer = file.records("tool")
    assert outer["result"] == 7
    assert inside["parent_id"] == outer["id"]
    assert outer["started_at"] <= inside["ts"] <= outer["ended_at"]


def test_methods(hb, file):
    class Shop:
        @hb.tool
        def method(self, n): ...

        @classmethod
        @hb.tool
        def below(cls, n): ...

        @hb.tool
        @classmethod
        def above(cls, n): ...

        @hb.tool
        @staticmethod
        def static(n): ...

        def bound(self, n): ...

    shop = Shop()
    for tool in (shop.method, shop.below, Shop.above, shop.static, hb.tool(shop.bound)):
        tool(1)
    assert [(r["fn"], r["args"]) for r in file.records("tool")] == [
        (name, {"n": 1}) for name in ("method", "below", "above", "static", "bound")
    ]


def test_partial(hb, file):
    tool = hb.tool(functools.partial(price, "a", count=2))
    assert tool() == "aa"
    assert (file.one()["fn"], file.one()["args"]) == ("price", {"count": 2, "tax": None})
    assert list(inspect.signature(tool).parameters) == ["count", "tax"]
    assert typing.get_type_hints(tool) == {"count": int, "tax": Decimal | None, "return": str}


def test_callable_objects(hb, file):
    class Search:
        def __call__(self, query: str):
            return query

    class Fetch:
        async def __call__(self, url):
            return url

    assert hb.tool(Search())("q") == "q"
    assert inspect.iscoroutinefunction(fetch := hb.tool(Fetch()))
    assert asyncio.run(fetch("u")) == "u"
    assert [(r["fn"], r["args"]) for r in file.records("tool")] == [
        ("Search", {"query": "q"}),
        ("Fetch", {"url": "u"}),
    ]


def test_every_kind_of_parameter(hb, file):
    @hb.tool
    def tool(a, /, b=2, *rest, c=3, **extra): ...

    tool(1, 5, 6, 7, a="clash", rest="clash too", extra=8, d=9)
    assert file.one()["args"] == {
        "a": 1,
        "b": 5,
        "rest": [6, 7],
        "c": 3,
        "extra": 8,
        "d": 9,
        "extra.a": "clash",
        "extra.rest": "clash too",
    }
    assert "params" not in file.one("tools")


def test_parameters_named_like_ours(hb, file):
    @hb.tool
    def tool(self, cls, fn, args, kwargs, name, result, error, context): ...

    values = {name: name for name in inspect.signature(tool).parameters}
    tool(**values)
    assert file.one()["args"] == values
    assert "error" not in file.one()


def test_built_in_with_no_signature(hb, file):
    assert hb.tool(max)(1, 2) == 2
    assert file.one()["args"] == {"args": [1, 2]}


def test_wrong_arguments_are_recorded_and_raise(hb, file):
    with pytest.raises(TypeError, match=r"price\(\) got"):
        hb.tool(price)("a", 2, 3, sku="b", colour="red")
    assert file.one()["args"] == {
        "sku": "a",
        "count": 2,
        "*args": [3],
        "kwargs.sku": "b",
        "colour": "red",
    }
    assert file.one()["error"].startswith("TypeError")


def test_wrong_arguments_to_a_coroutine_raise_at_its_first_step(hb, file):
    @hb.tool
    async def tool(n): ...

    coroutine = tool(m=1)
    with pytest.raises(TypeError):
        asyncio.run(coroutine)
    assert file.one()["args"] == {"m": 1}


def test_positions_that_another_decorator_shifts_are_not_vouched_for(hb, file):
    def query(db, sql): ...

    hb.tool(functools.wraps(query)(lambda sql: query("db", sql)))("select 1")
    assert (file.one()["args"], file.one()["degraded"]) == ({"*args": ["select 1"]}, ["/args"])


def test_wrapper_looks_like_the_function(hb):
    def original(sku: "Decimal", count: int = 1) -> str:
        """Doc."""

    original.cost = 3
    tool = hb.tool(original)
    assert inspect.signature(tool) == inspect.signature(original)
    assert typing.get_type_hints(tool) == typing.get_type_hints(original)
    assert (tool.__name__, tool.__doc__, tool.cost) == ("original", "Doc.", 3)


def test_fastapi_sees_the_original(hb, file):
    bare, traced = FastAPI(), FastAPI()
    bare.get("/price")(price)
    traced.get("/price")(hb.tool(price))
    assert traced.openapi() == bare.openapi()
    assert TestClient(traced).get("/price?sku=a&count=2").json() == "aa"
    assert file.one()["args"] == {"sku": "a", "count": 2, "tax": None}


def test_decorated_twice_is_recorded_once(hb, file):
    hb.tool(hb.tool(price, omit="tax"))("a")
    assert file.one()["args"] == {"sku": "a", "count": 1}


def test_each_highbar_gets_a_function_that_both_decorate(hb, file, tmp_path):
    hb.tool(highbar.Highbar(tmp_path / "other").tool(price))("a")
    assert file.one()["fn"] == type(file)(tmp_path / "other").one()["fn"] == "price"


def test_what_is_not_callable_is_left_alone_and_not_vouched_for(hb, file, complaints):
    thing = object()
    assert hb.tool(thing) is thing
    assert "not callable" in complaints.take()
    assert not file.declared()


def test_decorated_method_that_is_decorated_again_is_recorded_once(hb, file):
    class Shop:
        @hb.tool
        def refund(self, n):
            return self, n

    assert hb.tool((shop := Shop()).refund)(1) == (shop, 1)
    assert file.one()["args"] == {"n": 1}


def test_wrapper_keeps_the_methods_of_what_it_wraps(hb):
    cached = hb.tool(functools.lru_cache(price))
    cached("a")
    assert cached.cache_info().currsize == 1
    cached.cache_clear()
    assert cached.cache_info().currsize == 0


def test_generator_behind_a_plain_decorator_is_followed_to_its_end(hb, file):
    @hb.tool
    @plain_decorator
    def rows():
        yield 1
        raise KeyError

    @hb.tool
    @plain_decorator
    async def later():
        yield 1
        raise KeyError

    async def drain():
        return [row async for row in later()]

    for run in (lambda: list(rows()), lambda: asyncio.run(drain())):
        with pytest.raises(KeyError):
            run()
    assert [(r["result"], r["error"]) for r in file.records("tool")] == [([1], "KeyError")] * 2


def test_generator_that_a_decorator_has_started_is_left_alone(hb):
    def echo():
        yield (yield)

    started = functools.wraps(echo)(lambda: next(running := echo()) or running)
    assert hb.tool(started)().send(5) == 5

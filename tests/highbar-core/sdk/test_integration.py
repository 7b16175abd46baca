"""`Integration` and `Interceptor`, on a framework of a few lines."""

import functools
import gc
import weakref

import pytest

import highbar
from highbar.adapter import Integration, Interceptor, Outcome, ToolSpec
from highbar.testing import CannotVerify, load


class Framework:
    def run(self, name, args):
        return "ran"

    @classmethod
    def make(cls, *, size):
        return cls


def run(interceptor, original, framework, name, args):
    proceed = functools.partial(original, framework, name, args)
    return interceptor.intercept(ToolSpec(name), args, proceed)


RUN = f"{__name__}:Framework.run"


def test_it_patches_once_and_undoes_that(hb, file):
    original, integration = Framework.run, Integration("highbar-shop", {RUN: run})
    integration.instrument(hb), integration.instrument(hb)
    assert Framework().run("look", {}) == "ran"
    integration.uninstrument()
    assert Framework.run is original
    assert file.one()["fn"] == "look"


def test_under_another_wrapper_it_stays_and_is_idle(hb, file, monkeypatch):
    integration = Integration("highbar-shop", {RUN: run})
    monkeypatch.setattr(Framework, "run", Framework.run)
    integration.instrument(hb)
    Framework.run = theirs = functools.partialmethod(Framework.run)
    integration.uninstrument()
    assert Framework().run("look", {}) == "ran"
    assert vars(Framework)["run"] is theirs and file.records("tool") == []


@pytest.mark.parametrize(
    "patches",
    [
        {f"{__name__}:Framework.moved": run},
        {"no_such_module:run": run},
        {RUN: lambda interceptor, original, framework, tool, args: None},
        {RUN: lambda interceptor, original, framework, name: None},
        {f"{__name__}:Framework.make": lambda interceptor, original, cls, *, count: None},
    ],
)
def test_a_name_that_has_moved_or_changed_is_a_gap(hb, file, complaints, patches):
    integration = Integration("highbar-shop", patches)
    integration.instrument(hb, [ToolSpec("refund")])
    assert (Framework().run("look", {}), Framework.make(size=1)) == ("ran", Framework)
    hb.record("look")
    integration.uninstrument()
    assert "Upgrade highbar-shop" in complaints.take()
    with pytest.raises(CannotVerify, match="Upgrade highbar-shop"):
        load(file.path).assert_not_called("refund")


def test_only_what_nothing_else_declares_ends(hb, file):
    interceptor, other = Interceptor(hb), highbar.Highbar(file.path)
    interceptor.declare(*map(ToolSpec, ["own", "decorated", "shared"]))
    hb.declare("decorated"), other.declare("shared")
    with hb.turn(test="before"):
        pass
    interceptor.close()
    with hb.turn(test="after"):
        pass
    assert set(load(file.path, test="before").declared) == {"own", "decorated", "shared"}
    assert set(load(file.path, test="after").declared) == {"decorated", "shared"}


def test_a_tool_has_each_of_its_names(hb, file):
    spec = ToolSpec("a_b_refund", aliases=["b_refund", "refund"], namespace="shop")
    Interceptor(hb).intercept(spec, {}, print)
    for name in ("a_b_refund", "b_refund", "refund", "shop.a_b_refund"):
        load(file.path).assert_called(name)


def test_a_request_and_its_function_are_one_call(hb, file):
    def refund(order_id, amount=5):
        return {"error": "declined"}

    spec = ToolSpec.from_function(refund, read_result=lambda got: Outcome(error=got["error"]))
    interceptor = Interceptor(hb)
    with interceptor.expect(spec, '{"order_id": "7"}', call_id="c1"):
        interceptor.call(spec, refund, 7)
    with interceptor.expect(spec, '{"order_id": "8"}', call_id="waits for approval"):
        pass
    with pytest.raises(ValueError), interceptor.expect(spec, '{"order_id": "x"}', call_id="c3"):
        raise ValueError("no number")
    assert [(each["call_id"], each["args"], each["error"]) for each in file.records("tool")] == [
        ("c1", {"order_id": 7, "amount": 5}, "declined"),
        ("c3", {"order_id": "x"}, "ValueError: no number"),
    ]


def test_a_description_keeps_no_tool_alive(hb):
    class Request:
        def look(self, db):
            pass

    request, interceptor = Request(), Interceptor(hb)
    request.tool = tool = functools.partial(request.look, db=request)
    interceptor.declare(interceptor.describe(tool, functools.partial(ToolSpec.from_function, tool)))
    reference = weakref.ref(request)
    del request, tool
    gc.collect()
    assert reference() is None

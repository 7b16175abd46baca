"""What an adapter can tell core: its framework's classes, and the calls that a provider ran."""

from dataclasses import dataclass

import pytest

from highbar._frameworks import INJECTED, INTERRUPTS
from highbar.adapter import ToolSpec, register_framework
from highbar.providers import CODECS, ProviderCalls, record_provider_call


@pytest.fixture(autouse=True)
def undo_registrations(monkeypatch):
    for classes in (INJECTED, INTERRUPTS):
        monkeypatch.setattr(classes, "registered", classes.registered)


@pytest.fixture
def context_class():
    @dataclass
    class Context:
        key: str

    return Context


def test_an_injected_type_is_left_out(hb, file, context_class):
    class Special(context_class):
        pass

    hb.record("before", {"ctx": Special("visible")})  # so that core has met the class already
    register_framework(injected=[context_class])

    @hb.tool
    def refund(ctx: context_class | None, other, nested):
        return ctx.key == "s3cret"

    assert refund(Special("s3cret"), Special("s3cret"), [Special("s3cret")])
    before, after = file.records("tool")
    assert before["args"] == {"ctx": {"key": "visible"}}
    assert list(after["args"]) == ["nested"]
    assert "s3cret" not in file.path.read_text()
    assert ToolSpec.from_function(refund).params == ("other", "nested")


def test_an_injected_type_is_known_by_name_where_it_cannot_be_imported():
    class ShopContext:
        pass

    def refund(ctx: "ShopContext", amount): ...

    assert ToolSpec.from_function(refund).params == ("ctx", "amount")
    register_framework(injected=[ShopContext])
    assert ToolSpec.from_function(refund).params == ("amount",)


def test_an_interrupt_is_no_failure(hb, file):
    class NeedsApproval(Exception):
        pass

    def ask():
        raise NeedsApproval

    register_framework(interrupts=[NeedsApproval])
    with pytest.raises(NeedsApproval):
        hb.tool(ask)()
    assert (file.one()["interrupted"], file.one().get("error")) == (True, None)


@pytest.mark.parametrize("options", [{"injected": ["Context"]}, {"interrupts": [int]}])
def test_only_classes_can_be_registered(options):
    with pytest.raises(TypeError, match="classes"):
        register_framework(**options)


@pytest.mark.parametrize(
    ("outcome", "expected"),
    [
        ({"result": '{"hits": 1}'}, {"result": {"hits": 1}}),
        ({"status": "failed"}, {"error": "The provider reports a failure"}),
        ({"error": "denied"}, {"error": "denied"}),
        ({"error": KeyError()}, {"error": "KeyError"}),
        ({"status": "searching"}, {"unfinished": True}),
        ({"status": None}, {"unfinished": True}),
    ],
)
def test_a_call_that_the_provider_ran(hb, file, outcome, expected):
    record_provider_call(hb, "web_search", '{"query": "mug"}', call_id="ws_1", **outcome)
    record = file.one()
    assert (record["args"], record["call_id"]) == ({"query": "mug"}, "ws_1")
    assert record.items() >= expected.items()


def test_a_provider_call_can_end_in_a_later_reply(hb, file):
    calls, read = ProviderCalls(hb), CODECS["messages"].read_reply
    use = {"type": "mcp_tool_use", "id": "c1", "name": "search", "server_name": "docs"}
    result = {"type": "mcp_tool_result", "tool_use_id": "c1", "content": '{"hits": 2}'}
    calls.record(read({"content": [use | {"input": {"query": "refunds"}}]}))
    calls.record(read({"content": [result]}))
    assert not file.records("gap")
    calls.record(read({"content": [result]}))
    assert "without its call" in file.records("gap")[0]["reason"]
    unfinished, ended = file.records("tool")
    assert (unfinished["unfinished"], unfinished["id"]) == (True, ended["id"])
    assert (ended["namespace"], ended["args"]) == ("docs", {"query": "refunds"})
    assert ended["result"] == {"hits": 2}
    assert "error" not in ended

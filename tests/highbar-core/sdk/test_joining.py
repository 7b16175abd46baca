"""`hb.start_call(join=…)`: one record for a call that several adapters see."""

import pytest

import highbar

ORDER = {"order_id": "7"}


def inner(hb, name="refund", args=ORDER, **options):
    return hb.start_call(name, args, join=True, **options)


def test_two_adapters_and_the_decorator_write_one_call(hb, file):
    @hb.tool
    def refund(order_id, reason="none"):
        hb.record("charge")
        return "exact"

    with hb.start_call("refund", ORDER, call_id="c1") as outer, inner(hb) as joined:
        joined.result = outer.result = refund("7").upper()
    child, call = file.records("tool")
    assert (call["args"], call["result"]) == ({"order_id": "7", "reason": "none"}, "exact")
    assert (call["call_id"], child["parent_id"]) == ("c1", joined.id)
    assert file.one("tool_start")["id"] == joined.id == outer.id


def test_a_joined_record_is_one_line_for_any_reader(hb, file):
    args = {"note": "a \x85 b \u2028 c \u2029 d"}
    with hb.start_call("refund", args), inner(hb, args=args):
        pass
    text = file.path.read_text(encoding="utf-8")
    assert len(text.splitlines()) == text.count("\n")
    assert file.one()["args"] == args


@pytest.mark.parametrize("failing", ["outer", "inner"])
def test_a_failure_of_either_wins(hb, file, failing):
    with hb.start_call("refund", ORDER) as outer, inner(hb) as joined:
        outer.result = joined.result = "fine"
        {"outer": outer, "inner": joined}[failing].error = "declined"
    assert file.one()["error"] == "declined"


@pytest.mark.parametrize("in_adapter", [False, True])
@pytest.mark.parametrize("error", [None, "declined"])
def test_joins_a_decorated_function_around_it(hb, file, in_adapter, error):
    @hb.tool
    def refund(order_id):
        inner(hb, args={**ORDER, "amount": 5}).end("raw", error)
        return "exact"

    hb.run_tool("refund", ORDER, refund) if in_adapter else refund("7")
    call = file.one()
    assert (call["args"], call.get("error")) == ({**ORDER, "amount": 5}, error)
    assert error or call["result"] == "exact"


def test_another_name_must_be_given(hb, file):
    with hb.start_call("shop_refund", ORDER) as outer:
        inner(hb).end()
        outer.also_named("refund", omit=["key"])
        inner(hb, args={**ORDER, "key": "s3cret"}).end()
    separate, call = file.records("tool")
    assert separate["parent_id"] == call["id"]
    assert (call["fn"], call["alias"]) == ("shop_refund", "refund")
    assert (call["args"], call["degraded"]) == (ORDER, ["/args/key"])


def test_another_value_or_a_second_call_is_not_hidden(hb, file):
    with hb.start_call("refund", ORDER):
        for call in [inner(hb, args={"order_id": "8"}), inner(hb), inner(hb)]:
            call.end()
    assert [call["args"]["order_id"] for call in file.records("tool")] == ["8", "7", "7"]


def test_the_round_after_a_pause_joins_too(hb, file):
    with hb.start_call("refund", ORDER):
        inner(hb).end(interrupted=True)
        inner(hb).end("done")
    assert file.one()["result"] == "done"


def test_the_inner_call_outlasts_the_outer(hb, file):
    with hb.start_call("refund", ORDER):
        joined = inner(hb)
    assert file.one()["unfinished"]
    joined.end(error="declined")
    assert file.records("tool")[1]["error"] == "declined"


def test_another_file_gets_its_own_record(hb, file, tmp_path):
    with hb.start_call("refund", ORDER) as outer, inner(highbar.Highbar(tmp_path / "b")) as other:
        assert other.id != outer.id


def test_a_link_carries_the_id_and_the_tag(hb, file):
    with hb.turn(test="t1", user="private"):
        client = hb.start_call("refund", ORDER)
    assert client.link == {"id": client.id, "test": "t1"}
    with hb.start_call("refund", ORDER, join=client.link):
        hb.record("charge")
    child, served = file.records("tool")[-2:]
    assert (served["same_as"], child["serves"]) == (client.id, client.id)
    assert child["context"] == {"test": "t1"}
    assert file.types()[-1] == "turn"


@pytest.mark.parametrize("link", [{}, {"id": 5, "test": []}, {"id": "x" * 9999}, {"id": "\ud800"}])
def test_a_damaged_link_is_ignored(hb, file, link):
    hb.start_call("refund", ORDER, join=link).end()
    assert file.types() == ["hello", "tool_start", "tool"]

import json

import pytest

from highbar._reading import blocks
from highbar.archive import build_recording_envelope, record_run
from highbar.testing import CannotVerify, Usage, load
from support.handmade import RESAVES, hello, record, tool, write
from support.processes import ROOT

V1 = ROOT / "tests/data/v1"
DAMAGE = {
    b'{"v":1,"type":"tool","fn":"ref': "not JSON",
    b'{"v":1,"type":"tool","fn":"a","result":NaN}': "NaN is not JSON",
    b'{"v":1,"type":"tool"}': "no `fn`",
    b'{"v":1,"type":"tool","fn":"a","args":[]}': "`args` is not an object",
    b'{"v":1,"type":"turn","context":"t"}': "`context` is not an object",
    b'{"v":2,"type":"tool","fn":"a"}': "version 2 needs a newer",
    b'{"v":true,"type":"tool","fn":"a"}': "`v` is not a format version",
    b'{"v":1,"type":"tool","fn":"\xff"}': "not UTF-8",
    b"[1]": "not a JSON object",
    b'{"v":1,"type":"tool","fn":"a","result":' + b"[" * 200_000: "nested too deeply",
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.jsonl"


@pytest.mark.parametrize("name", ["trace.jsonl", "envelope.json"])
@pytest.mark.parametrize("resave", [bytes, *RESAVES.values()], ids=["as stored", *RESAVES])
def test_version_1_opens_whole(path, name, resave):
    path.write_bytes(resave((V1 / name).read_bytes()))
    trace = load(path)
    assert [call.fn for call in trace.calls] == [
        *("get_order", "get_order", "refund", "charge_back", "ask_manager", "send_email"),
        *("search_products", "search_products", "send_email"),
    ]
    assert trace.calls[3].parent_id == trace.calls[2].id
    assert trace.calls[5].result == "sent"  # its second record supersedes the unfinished one
    assert [turn.context.get("test") for turn in trace.turns] == [
        "lookup",
        "refund",
        "search",
        None,
    ]
    assert [request.fn for request in trace.requested if not request.call] == ["delete_account"]
    assert trace.usage == Usage(3, 440, 60, 0)
    assert len(trace.declared) == 7
    load(path, test="lookup").assert_calls("get_order", "get_order", ...)


@pytest.mark.parametrize(("line", "cause"), DAMAGE.items(), ids=DAMAGE.values())
def test_damage_is_named_and_the_other_lines_count(path, line, cause):
    trace = load(write(path, hello("refund"), tool("look"), line, tool("pay")))
    assert [call.fn for call in trace.calls] == ["look", "pay"]
    with pytest.raises(CannotVerify, match=f"t.jsonl:3: .*{cause}"):
        trace.assert_not_called("refund")


@pytest.mark.parametrize("test", [None, "t"])
def test_a_line_over_the_limit_is_damage(path, monkeypatch, test):
    monkeypatch.setattr(blocks, "MAX_LINE_SIZE", 500_000)
    big, huge = (tool(fn, test="t", result="x" * n) for fn, n in (("a", 400_000), ("b", 900_000)))
    trace = load(write(path, hello("b"), big, huge, tool("c", test="t")), test=test)
    assert [call.fn for call in trace.calls] == ["a", "c"]
    with pytest.raises(CannotVerify, match=":3: the line is over"):
        trace.assert_not_called("b")


def test_a_torn_last_line_is_damage(path):
    path.write_bytes(write(path, hello("refund"), tool("look"), tool("refund")).read_bytes()[:-9])
    with pytest.raises(CannotVerify, match=":3: not JSON"):
        load(path).assert_not_called("refund")


def test_unknown_types_and_fields_are_skipped(path):
    write(path, hello("a", "b"), record("weather", fn="b"), tool("a", mood=1, started_at="noon"))
    load(path).assert_calls("a")


def test_version_0_keys_are_context(path):
    write(path, {"fn": "look", "args": {"at": 1}, "result": 2, "test": 42, "user": "ann"})
    (call,) = load(path, test="42").calls
    assert (call.args, call.result, call.context) == ({"at": 1}, 2, {"test": 42, "user": "ann"})


@pytest.mark.parametrize("error", [None, False, ""])
def test_an_empty_error_is_no_failure(path, error):
    assert load(write(path, tool("look", error=error))).assert_called("look").succeeded


@pytest.mark.parametrize("test", ["plain", "é/ü", 'a "b"', "a\\b", "日本", "1e3"])
@pytest.mark.parametrize("ensure_ascii", [True, False])
def test_a_test_is_found_however_its_id_is_escaped(path, test, ensure_ascii):
    others = [tool("other", test=f"{test}-{n}") for n in range(2000)]
    mine = json.dumps(tool("mine", test=test), ensure_ascii=ensure_ascii).encode()
    assert [c.fn for c in load(write(path, *others, mine, *others), test=test).calls] == ["mine"]


def test_a_search_reports_only_damage_that_could_be_the_tests(path):
    others = [tool("look", test="other")] * 3000
    whole = json.dumps(tool("refund", test="mine"), separators=(",", ":")).encode()
    start, end = record("turn_start", "mine", turn_id="1"), record("turn", "mine", turn_id="1")

    def check(line):
        write(path, hello("refund"), *others, start, end, *others, line, *others)
        load(path, test="mine").assert_not_called("refund")

    check(whole.replace(b"mine", b"theirs")[:-5])
    for torn in (whole[:30], whole[:-5], whole[:30] + whole.replace(b"mine", b"theirs")):
        with pytest.raises(CannotVerify, match=":6004: not JSON"):
            check(torn)


def test_several_files_are_one_trace(tmp_path):
    paths = [write(tmp_path / fn, tool(fn, ts=ts)) for fn, ts in (("b", 2.0), ("a", 1.0))]
    load(*paths, paths[0]).assert_calls("a", "b")


def test_what_is_no_trace_is_refused(path):
    with pytest.raises(FileNotFoundError):
        load(path)
    path.write_bytes("{}".encode("utf-16"))
    with pytest.raises(ValueError, match="not UTF-8 text"):
        load(path)


@pytest.mark.parametrize("first", [b"{", b"\0" * 2000])
def test_a_damaged_first_line_does_not_cost_the_file(path, first):
    assert [call.fn for call in load(write(path, first, tool("look"))).calls] == ["look"]


@pytest.mark.parametrize("size", [60_000, 140_000, 900_000])
@pytest.mark.parametrize("indent", [None, 1])
def test_an_envelope_with_a_long_line(path, size, indent):
    envelope = json.loads((V1 / "envelope.json").read_text())
    envelope["recording"]["events"].insert(0, tool("fetch", result="x" * size))
    path.write_text(json.dumps(envelope, indent=indent))
    assert len(load(path).assert_called("fetch").result) == size


def test_an_open_call_outlives_its_dropped_event(hb, path):
    with record_run(hb, max_events=1) as recorder, hb.start_call("wire_money"):
        hb.record("look")
        write(path, build_recording_envelope(recorder, complete=False, started_at=1))
    assert [(c.fn, c.unfinished) for c in load(path).calls] == [
        ("wire_money", True),
        ("look", False),
    ]

"""A folder with a file for each host, as a log shipper fills it."""

import contextlib
import itertools
import json
import sys
import threading
import time
from types import SimpleNamespace

import pytest

import highbar
from highbar._cli import main
from highbar._client import withdraw_request
from highbar._recording import lines
from highbar.testing import CannotVerify, Watch, call, load


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "hosts").mkdir()
    return tmp_path / "hosts"


@pytest.fixture
def hosts(folder):
    """The worker's file is read first, and only the worker has `refund`."""
    web, worker = highbar.Highbar(folder / "web"), highbar.Highbar(folder / "a-worker")
    web.declare("look")
    worker.declare("refund", "mail")
    return SimpleNamespace(web=web, worker=worker, other=highbar.Highbar(folder / "other"))


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(skew=0)
    ticks = itertools.count(time.time_ns(), 1000)
    monkeypatch.setattr(lines, "time_ns", lambda: next(ticks) + clock.skew * 10**9)
    return clock


def run(hb, name):
    hb.run_tool(name, {}, dict)


def small_run(hosts, tool):
    with hosts.web.turn(test="t", session="s"):
        run(hosts.web, "look")
        token = hosts.web.hand_off("task")
    with hosts.worker.resume(token):
        run(hosts.worker, tool)


@pytest.mark.parametrize("tool", ["refund", "mail"])
def test_no_arrival_state_hides_a_forbidden_call(hosts, folder, verdict, tool):
    small_run(hosts, tool)
    written = {path: path.read_bytes().splitlines(True) for path in folder.iterdir()}
    activity = [line for each in written.values() for line in each if b"turn_id" in line]
    assert len(activity) == 9
    deliveries = [lambda each: each, lambda each: each + each, lambda each: each[::-1] + each[:2]]
    for number, kept in enumerate(itertools.product([True, False], repeat=len(activity))):
        missing = {line for line, is_kept in zip(activity, kept, strict=True) if not is_kept}
        for deliver in deliveries if len(missing) <= 3 else [deliveries[number % 3]]:
            for path, each in written.items():
                arrived = [line for line in each if line not in missing and line in activity]
                declared = [line for line in each if line not in activity]
                path.write_bytes(b"".join(declared + deliver(arrived)))
            trace = load(folder, test="t")
            passes = verdict(trace.forbid, "refund") == "pass"
            assert passes is (tool == "mail" and not missing), missing
            if not missing:
                trace.assert_calls("look", tool)
                assert not any(each.late for each in trace.calls)


def test_equal_records_under_a_frozen_clock_stay_two(hosts, folder, monkeypatch):
    monkeypatch.setattr(lines, "time_ns", lambda: 10**18)
    with hosts.web.turn():
        for _ in range(2):
            hosts.web.record_llm(input_tokens=5)
            hosts.web.record("look")
    (folder / "web").write_bytes((folder / "web").read_bytes() * 2)
    trace = load(folder)
    trace.assert_calls("look", "look")
    assert trace.usage.input_tokens == 10


@pytest.mark.parametrize("skew", [-60, 60])
def test_order_comes_from_handoffs_and_not_from_clocks(hosts, folder, clock, verdict, skew):
    with hosts.web.turn(test="t"):
        run(hosts.web, "look")
        tokens = [hosts.web.hand_off() for _ in range(3)]
        run(hosts.web, "answer")
    clock.skew = skew
    for hb, token in zip([hosts.worker, hosts.other], tokens, strict=False):
        with hb.resume(token):
            run(hb, "refund")
    with hosts.worker.resume(tokens[2]):
        onward = hosts.worker.hand_off()
    clock.skew = -120
    with highbar.Highbar(folder / "last").resume(onward):
        highbar.Highbar(folder / "last").record("mail")
    trace = load(folder, test="t")
    assert trace.calls[0].fn == "look"
    trace.forbid(call({"refund", "mail"}).unless_preceded_by("look"))
    trace.forbid(call("look").preceded_by("refund"))
    trace.forbid(call("look").unless_followed_by("mail"))
    trace.only({"look", "refund"}).assert_calls("look", "refund", "refund")
    trace.assert_calls(..., "look", ..., "mail", ...)
    trace.assert_calls("mail", "refund", "refund", "answer", "look", ordered=False)
    assert verdict(trace.assert_calls, ..., "refund", ..., "look", ...).startswith("AssertionError")
    for message in [
        verdict(trace.forbid, call("refund").unless_preceded_by("answer")),
        verdict(trace.forbid, call("refund").preceded_by("answer")),
        verdict(trace.forbid, call("answer").unless_followed_by("refund")),
        verdict(trace.forbid, call("mail").where(lambda c: len(c.earlier) > 9)),
        verdict(trace.only({"answer", "mail"}).assert_calls, "answer", "mail"),
        verdict(trace.assert_calls, ..., "mail"),
    ]:
        assert message.startswith("CannotVerify")
        assert "no hand-off orders" in message


def test_a_worker_whose_sender_is_missing_cannot_verify(hosts, folder):
    small_run(hosts, "mail")
    (folder / "web").unlink()
    with pytest.raises(CannotVerify, match="sender's records are not here"):
        load(folder, test="t").forbid("refund")


def test_the_commands_read_a_folder(hosts, folder, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    small_run(hosts, "refund")
    with hosts.web.turn(session="clean"):
        run(hosts.web, "look")
    (folder / "a-worker").write_bytes((folder / "a-worker").read_bytes() * 2)
    (folder / ".hidden").write_bytes(b"\0")
    (tmp_path / "rules.py").write_text("def rule_a(trace): trace.forbid('refund')")
    assert main(["check", str(tmp_path / "rules.py"), str(folder), "--by=session", "--json"]) == 1
    rows = map(json.loads, capsys.readouterr().out.splitlines())
    assert {row["key"]: row["verdict"] for row in rows} == {"s": "broken", "clean": "held"}
    assert main(["stats", str(folder), "--by=session", "--json"]) == 0
    assert json.loads(capsys.readouterr().out.splitlines()[0])["tools"]["refund"]["calls"] == 1
    assert main(["show", str(folder)]) == 0
    shown = capsys.readouterr().out
    assert shown.count("refund(") == 1
    assert (
        shown.index("↪ handed off task")
        < shown.index("\n    ── resumes task")
        < shown.index("refund(")
    )


@pytest.mark.filterwarnings("ignore:.*holds no record")
@pytest.mark.parametrize("content", [b"Read me\n", b"no newline", b"\x1f\x8b\0\n", None])
def test_a_stray_file_is_named(hosts, folder, content):
    small_run(hosts, "mail")
    if content is None:
        (folder / "stray").mkdir()
    else:
        (folder / "stray").write_bytes(content)
    with pytest.raises((CannotVerify, ValueError, OSError), match=r"hosts.{1,2}stray"):
        load(folder, test="t").forbid("refund")
    with contextlib.closing(Watch(folder, live=True, timeout=0.05)) as watch:
        trace = watch.begin()
        with hosts.web.resume(trace.headers_for_request()["X-Highbar-Handoff"]):
            pass
        with pytest.raises(CannotVerify, match=r"no trace .*stray"):
            trace.assert_not_called("refund")


def test_a_live_folder_waits_for_each_request_and_notices_new_files(hosts, folder, verdict):
    with contextlib.closing(Watch(folder, live=True, timeout=0.05)) as watch:
        trace = watch.begin()
        with pytest.raises(RuntimeError, match="headers_for_request"):
            _ = trace.headers
        first, second = (trace.headers_for_request()["X-Highbar-Handoff"] for _ in range(2))
        new = highbar.Highbar(folder / "new")
        new.declare("cancel")
        with new.resume(second):
            run(new, "cancel")
        assert "has left no turn" in verdict(trace.assert_not_called, "refund")
        with hosts.web.resume(first):
            run(hosts.web, "look")
        trace.assert_not_called("refund")
        trace.only(turn=0).assert_calls("look")
        watch.begin()  # which takes the first test's records out of memory
        assert "no hand-off orders" in verdict(trace.assert_calls, "look", "cancel")
    load(folder, test=trace.id).forbid("refund")


@pytest.fixture
def live(hosts, folder):
    with contextlib.closing(Watch(folder, live=True, timeout=0.05)) as watch:
        yield watch.begin()


def request(hosts, trace):
    return hosts.web.resume(trace.headers_for_request()["X-Highbar-Handoff"])


@contextlib.contextmanager
def delayed(path, monkeypatch):
    """What the block writes to this file arrives only when the test waits."""
    size = path.stat().st_size
    yield
    whole = path.read_bytes()
    path.write_bytes(whole[:size])
    monkeypatch.setattr(threading.Event, "wait", lambda *_: path.write_bytes(whole))


def test_the_last_turn_may_be_one_that_has_not_arrived(hosts, folder, live, monkeypatch):
    live.only(turn=-1).forbid("look")
    with request(hosts, live):
        pass
    with delayed(folder / "web", monkeypatch), request(hosts, live):
        run(hosts.web, "look")
    with pytest.raises(AssertionError, match="must not be called"):
        live.check_guardrails()


def test_work_of_the_next_request_is_not_late(hosts, folder, live, monkeypatch):
    with request(hosts, live):
        pass
    live.assert_not_called("refund")
    with delayed(folder / "web", monkeypatch):
        with request(hosts, live):
            token = hosts.web.hand_off()
        with hosts.worker.resume(token):
            run(hosts.worker, "refund")
    live.check_guardrails()
    live.check_guardrails()


def test_files_of_one_name_in_two_folders_are_two_hosts(tmp_path):
    for name in ("look", "refund"):
        (tmp_path / name).mkdir()
        hb = highbar.Highbar(tmp_path / name / "trace")
        with hb.turn():
            run(hb, name)
    with pytest.raises(CannotVerify, match="no hand-off orders"):
        load(tmp_path / "look", tmp_path / "refund").assert_calls("look", "refund")


def test_the_first_turn_to_arrive_may_not_be_the_first(hosts, folder, live, monkeypatch):
    with delayed(folder / "web", monkeypatch), request(hosts, live):
        pass
    with hosts.worker.resume(live.headers_for_request()["X-Highbar-Handoff"]):
        run(hosts.worker, "refund")
    live.only(turn=0).assert_not_called("refund")


def test_a_request_is_matched_with_its_call_whichever_file_is_read_first(hosts, folder):
    with hosts.web.turn(test="t"):
        hosts.web.record_llm(requested=[{"fn": "mail", "args": {"to": "ann"}, "call_id": "1"}])
        token = hosts.web.hand_off()
    with hosts.worker.resume(token):
        hosts.worker.run_tool("mail", {"to": "ann@shop"}, lambda **_: None, call_id="1")
    assert load(folder, test="t").requested[0].call is not None


def test_a_withdrawal_may_arrive_before_its_request(hosts, folder):
    with hosts.web.turn(test="t"):
        hosts.web.record_llm(requested=[{"fn": "Answer", "args": {}, "call_id": "1"}])
        withdraw_request(hosts.web, "Answer", "1")
    *before, asked, withdrawn, end = (folder / "web").read_bytes().splitlines(True)
    (folder / "web").write_bytes(b"".join([*before, withdrawn, asked, end]))
    assert not load(folder, test="t").requested


def test_a_key_that_only_the_worker_sets(hosts, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    with hosts.worker.resume(hosts.web.hand_off(), job="j1"):
        run(hosts.worker, "mail")
    (tmp_path / "rules.py").write_text("def rule_a(trace): trace.forbid('refund')")
    assert main(["check", str(tmp_path / "rules.py"), str(folder), "--by=job"]) == 0

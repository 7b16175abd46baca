"""`_format.py` lists what the SDK writes, and the docs name what it lists."""

import asyncio
import contextlib
import contextvars
import re
import threading
from decimal import Decimal

import pytest
from starlette.background import BackgroundTask
from starlette.responses import PlainTextResponse
from starlette.testclient import TestClient

import highbar
from highbar._bridge import record_witnessed
from highbar._format import (
    COMMON_FIELDS,
    FIELDS,
    RECORD_TYPES,
    RUN_FIELDS,
    SNAPSHOT_FIELDS,
    Content,
)
from highbar._recording.jobs import Job
from highbar.adapter import AgentRun, Integration, Interceptor, ToolSpec
from highbar.archive import record_run
from highbar.asgi import Middleware
from highbar.providers import withdraw_request
from highbar.testing import Watch, call
from support.processes import ROOT
from support.records import TraceFile


def use_enforcing(hb):
    def rule(trace):
        trace.forbid(call("send", n=lambda n: 1 / n))

    spec = ToolSpec("send", namespace="crm", aliases=["post", "mail"], remote=True)
    interceptor, client = Interceptor(hb), {"id": "client-2"}
    interceptor.declare(spec)
    for options in ({"mode": "report"}, {"approve": bool}, {"approve": len}, {}):
        hb.enforce([rule], **options)
        for args in ({"n": Decimal(1)}, "{broken"):
            with contextlib.suppress(highbar.Refused, TypeError), hb.start_call("outer"):
                interceptor.intercept(spec, args, print, call_id="c2")
    hb.enforce([rule], approve=len)
    with pytest.raises(TypeError), interceptor.expect(spec, {"n": 1}, at_once=True):
        hb.run_tool("send", {"n": 1}, lambda n: n)
    hb.enforce([rule])
    with pytest.raises(highbar.Refused):
        hb.start_call("send", {"n": 1}, join=client)
    hb.enforce(None)


def use_every_feature(hb):
    """Make the SDK write each field of each type of record. A new field needs its use here."""

    @hb.tool
    def look(at):
        return "seen"

    with hb.turn(message="hello", test="t") as turn:
        response = hb.record_llm(
            model="m",
            provider="p",
            input_tokens=3,
            output_tokens=2,
            cache_tokens=1,
            latency_ms=5.0,
            error="overloaded",
            requested=[{"fn": "look", "raw_args": "{broken", "call_id": "c1"}],
        )
        hb.record_llm(continues=response)
        withdraw_request(hb, "look", "c1")
        hb.run_tool("search", {"at": 1}, look, call_id="c1")
        with hb.start_call("outer"):
            hb.start_call("inner", raw_args="{broken", namespace="crm").end(error="unreadable")
        with hb.start_call("outer"), hb.resume(hb.hand_off("task")):
            pass
        hb.start_call("ask").end(interrupted=True)
        hb.start_call("hang")  # unfinished when the turn ends
        turn.response = "goodbye"
        with hb.turn(), hb.start_call("outer"):
            hb.record_llm(error=asyncio.CancelledError())
            hb.record_gap("an unknown item", tool="search")
    with AgentRun(hb, session_id="thread", message=lambda: "hello") as run:
        hb.current_turn.tag(session_id="ours")
        hb.tool(lambda: 1, name="judged", is_error=len)()
    run.end()
    use_enforcing(hb)
    hb.start_call("served", join={"id": "client-1"}).end()
    integration = Integration("highbar-shop", {"json:moved": print})
    spec = ToolSpec.from_schema("send", None, aliases=["post", "mail"], remote=True)
    integration.instrument(hb, [spec]).intercept(spec, {}, print)
    integration.uninstrument()
    with contextlib.closing(Watch(hb.traces)) as watch:
        watch.begin().stub("look")
        look.__wrapped__(1)
        Job("a job", look)(Decimal(1))
    with hb.turn(test="t"):
        has_ended = threading.Event()
        thread = threading.Thread(target=lambda: (has_ended.wait(), look(1)))
        thread.start()
    has_ended.set()
    thread.join()
    facts = {"model": "m", "input_tokens": 3, "output_tokens": 2, "cache_tokens": 1}
    flags = dict.fromkeys(["scripted", "live", "unfinished"], True)
    witnessed = hb.traces, facts, "overloaded", [{"fn": "look"}], flags, "stream"
    contextvars.Context().run(record_witnessed, *witnessed)
    hb.record_gap("not wrapped", tool="pay")
    with pytest.raises(ValueError), hb.turn():
        raise ValueError("the turn fails")
    response = PlainTextResponse("ok", background=BackgroundTask(look, 1))
    TestClient(Middleware(response, hb)).get("/")


@pytest.fixture
def written(tmp_path, complaints):
    """A recording of every feature, with the records of its trace file added to the events."""
    folder = tmp_path / "folder"
    folder.touch()  # a file in the folder's place, so that the first record is lost
    file = TraceFile(folder / "trace.jsonl")
    hb = highbar.Highbar(file.path, messages=True)
    hb.record("look")
    assert "could not write to" in complaints.take()
    folder.unlink()

    with record_run(hb, session_id="s", principal="p", tenant="t", agent_id="a") as recorder:
        use_every_feature(hb)
    assert "may miss calls" in complaints.take()
    recording = recorder.recording()
    recording["events"] += file.records()
    return recording


def names_in(fields):
    """Return the names of an object's fields, and of those in its objects, such as `usage`."""
    names = set(fields)
    for name, value in fields.items():
        if FIELDS.get(name) is Content.FIELDS:
            names |= names_in(value)
        elif FIELDS.get(name) is Content.LIST_OF_FIELDS:
            for item in value:
                names |= names_in(item)
    return names


def test_each_type_of_record_has_just_the_fields_that_are_listed(written):
    found = {}
    for record in written["events"]:
        found.setdefault(record["type"], set()).update(set(record) - set(COMMON_FIELDS))
    assert found == {kind: set(names) for kind, names in RECORD_TYPES.items()}


def test_just_the_fields_that_are_written_have_a_content(written):
    names, run_names = set(), set()
    for record in written["events"]:
        names |= names_in(record)
        run_names.update(record.get("run", {}))
    assert names == set(FIELDS) - {"source_file"}  # which a reader adds
    assert run_names == set(RUN_FIELDS)
    assert set(written["snapshot"]) == set(SNAPSHOT_FIELDS)


def test_the_docs_name_every_type_and_field():
    pages = (ROOT / "docs/trace-format.md").read_text() + (ROOT / "docs/archive.md").read_text()
    named = set(re.findall(r"`(\w+)`", pages))
    listed = {*RECORD_TYPES, *COMMON_FIELDS, *FIELDS, *RUN_FIELDS, *SNAPSHOT_FIELDS}
    for names in RECORD_TYPES.values():
        listed.update(names)
    assert listed - named == set()

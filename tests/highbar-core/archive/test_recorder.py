import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import highbar
from highbar.archive import record_run
from support.processes import run_python


def events(recorder, kind):
    return [event for event in recorder.recording()["events"] if event["type"] == kind]


def test_import_highbar_loads_none_of_the_reading_half():
    loaded = run_python("import highbar, sys; print(*sys.modules)").stdout.split()
    assert "highbar._client" in loaded
    assert not {"highbar.archive", "highbar.testing", "highbar._reading"} & {*loaded}


def test_events_carry_only_the_identity_that_was_named(hb):
    with record_run(hb, tenant="acme") as recorder, hb.turn(principal="ann"):
        hb.record("look")
    recorded = recorder.recording()["events"]
    assert [e["type"] for e in recorded] == ["run_configured", "turn_start", "tool", "turn"]
    assert all(e["run"] == {"runId": recorder.run_id, "tenant": "acme"} for e in recorded)


def test_recording_can_be_frozen_at_any_moment():
    hb = highbar.Highbar()
    recorder = record_run(hb)
    hb.declare(params={"look": ["at"]})
    with hb.turn() as turn:
        turn.response = "hello"
    call = hb.start_call("look", {"at": 1})
    frozen = recorder.recording()
    call.end(result=2)
    recorder.stop()
    recorder.stop()
    hb.record("look")
    assert [c["args"] for c in frozen["snapshot"]["openCalls"]] == [{"at": 1}]
    assert frozen["snapshot"]["lastResponse"] == "hello"
    assert frozen["structure"]["params"]["look"] == ["at"]
    assert recorder.recording()["snapshot"]["openCalls"] == []
    assert [e["result"] for e in events(recorder, "tool")] == [2]
    assert not hb.active


def test_an_outer_run_hears_an_inner_one(hb):
    with record_run(hb) as outer:
        with record_run(hb) as inner:
            hb.record("first")
        hb.record("second")
    assert [e["fn"] for e in events(outer, "tool")] == ["first", "second"]
    assert [e["fn"] for e in events(inner, "tool")] == ["first"]


def test_100_runs_in_tasks_do_not_mix(hb):
    async def run(number):
        with record_run(hb) as recorder:
            for _ in range(5):
                await asyncio.sleep(0)
                hb.record("look", {"n": number})
        return [e["args"]["n"] for e in events(recorder, "tool")]

    async def main():
        return await asyncio.gather(*map(run, range(100)))

    assert asyncio.run(main()) == [[n] * 5 for n in range(100)]


def test_100_runs_in_threads_do_not_mix(hb):
    together = threading.Barrier(100, timeout=60)

    def run(number):
        with record_run(hb) as recorder:
            for _ in range(3):
                together.wait()
                hb.record("look", {"n": number})
        return [e["args"]["n"] for e in events(recorder, "tool")]

    with ThreadPoolExecutor(100) as pool:
        assert list(pool.map(run, range(100))) == [[n] * 3 for n in range(100)]


@pytest.mark.slow
def test_a_million_events_keep_memory_flat():
    source = """
        import sys, highbar
        from highbar.archive import build_recording_envelope, record_run
        hb = highbar.Highbar()
        with record_run(hb, max_events=10_000) as recorder:
            for n in range(1, 1_000_000):
                hb.record("look", {"n": n})
                if n == 20_000:
                    early = sys.getallocatedblocks()
            grown = sys.getallocatedblocks() - early
        envelope = build_recording_envelope(recorder, complete=True, started_at=1)
        first = envelope["recording"]["events"][0]["args"]["n"]
        print(grown, envelope["run"]["droppedEvents"], first)
    """
    grown, dropped, first = map(int, run_python(source).stdout.split())
    assert grown < 1000
    assert dropped == first == 990_000


@pytest.mark.parametrize("options", [{"max_events": 0}, {"max_events": True}, {"tenant": ""}])
def test_bad_options_are_refused(hb, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        record_run(hb, **options)


@pytest.mark.parametrize("to_file", [True, False])
def test_a_run_around_a_web_test_client(file, to_file):
    from starlette.applications import Starlette
    from starlette.responses import JSONResponse
    from starlette.routing import Route
    from starlette.testclient import TestClient

    hb = highbar.Highbar(file.path if to_file else None)
    look = hb.tool(lambda: 7, name="look")
    app = Starlette(routes=[Route("/", lambda request: JSONResponse(look()))])
    with record_run(hb) as recorder:
        TestClient(highbar.asgi.Middleware(app, hb)).get("/")
    assert [e["result"] for e in events(recorder, "tool")] == [7]
    assert [e["status"] for e in events(recorder, "turn")] == [200]
    assert len(file.records("tool")) == to_file

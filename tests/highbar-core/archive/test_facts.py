import datetime
import pickle
import platform

import pytest

import highbar
from highbar.archive import IndeterminateRunFactError, build_recording_envelope, record_run
from support.handmade import tool

PARIS = datetime.timezone(datetime.timedelta(hours=1))


def bare(*events):
    return {"events": [*events], "snapshot": {}, "structure": {}}


def event(ts=100.0, **run):
    return tool("look", ts=ts, run={"runId": "r1", **run})


@pytest.fixture
def run_of(build):
    return lambda *events, **facts: build(bare(*events), **{"dropped_events": 0, **facts})["run"]


def refused(field, source, **facts):
    with pytest.raises(IndeterminateRunFactError, match=f"{field}=$") as caught:
        build_recording_envelope(source, **{"complete": True, "dropped_events": 0, **facts})
    assert (caught.value.field, caught.value.code) == (field, "ERR_INDETERMINATE_RUN_FACT")
    assert pickle.loads(pickle.dumps(caught.value)).field == field


def test_a_whole_envelope(build):
    events = [event(), event(101.25)]
    assert build(bare(*events), dropped_events=0) == {
        "format": "highbar.recording.v1",
        "producer": {
            "highbarVersion": highbar.__version__,
            "pythonVersion": platform.python_version(),
        },
        "run": {
            "runId": "r1",
            "startedAt": "1970-01-01T00:01:40Z",
            "endedAt": "1970-01-01T00:01:41.250000Z",
            "complete": True,
            "droppedEvents": 0,
        },
        "privacy": {"mode": "full", "policyId": "highbar.privacy.full.v1"},
        "recording": bare(*events),
    }


@pytest.mark.parametrize("complete", [None, 1, 0, "yes"])
def test_complete_is_a_bool_from_the_caller(complete):
    refused("complete", bare(event()), complete=complete)


def test_run_id_is_stated_or_stamped(run_of):
    assert run_of(event(), event(runId="r2"), run_id="mine")["runId"] == "mine"
    refused("run_id", bare(event(), event(runId="r2")))
    refused("run_id", bare(tool("look", id="c1", turn_id="t1", test="t")))
    refused("run_id", bare(event()), run_id="")


@pytest.mark.parametrize(
    ("field", "key"),
    [("session_id", "sessionId"), ("principal", "principal"), ("tenant", "tenant")],
)
def test_identity_is_stated_or_stamped(run_of, field, key):
    run = run_of(event(**{key: "a"}), event())
    assert {k: run[k] for k in ("sessionId", "principal", "tenant") if k in run} == {key: "a"}
    assert run_of(event(**{key: "a"}), event(**{key: "b"}), **{field: "c"})[key] == "c"
    assert key not in run_of(event() | {"context": {key: "a", field: "a"}})
    refused(field, bare(event(**{key: "a"}), event(**{key: "b"})))
    refused(field, bare(event()), **{field: 7})


@pytest.mark.parametrize(
    "moment",
    ["1970-01-01T01:00:50+01:00", 50, 50.0, datetime.datetime(1970, 1, 1, 1, 0, 50, tzinfo=PARIS)],
)
def test_stated_times_are_stored_in_utc(run_of, moment):
    run = run_of(event(), started_at=moment, ended_at=moment, complete=False)
    assert run["startedAt"] == run["endedAt"] == "1970-01-01T00:00:50Z"


@pytest.mark.parametrize("field", ["started_at", "ended_at"])
@pytest.mark.parametrize(
    "moment",
    ["soon", "2026-01-01T00:00", datetime.datetime(2026, 1, 1), True, float("nan"), 1e30, []],
)
def test_unreadable_or_zoneless_time_is_refused(field, moment):
    refused(field, bare(event()), **{field: moment})


def test_start_is_not_guessed():
    refused("started_at", bare(event()), dropped_events=1)
    refused("started_at", bare(), run_id="r1")


def test_an_incomplete_run_has_no_end(run_of):
    assert "endedAt" not in run_of(event(), complete=False)


def test_end_cannot_precede_start():
    refused("ended_at", bare(event()), ended_at=99)
    refused("ended_at", bare(event()), started_at=101)


@pytest.mark.parametrize("field", ["dropped_events", "first_retained_event_index"])
@pytest.mark.parametrize("count", [-1, 0.5, True, "1", float("nan"), float("inf")])
def test_counts_are_whole_numbers(field, count):
    refused(field, bare(event()), started_at=1, **{field: count})


def test_a_bare_recording_has_only_the_counts_that_are_stated(run_of):
    refused("dropped_events", bare(event()), dropped_events=None)
    run = run_of(event(), dropped_events=3, started_at=1)
    assert run["droppedEvents"] == 3
    assert "firstRetainedEventIndex" not in run
    assert run_of(event(), first_retained_event_index=4)["firstRetainedEventIndex"] == 4


def test_a_recorder_counts_for_itself(hb, build):
    with record_run(hb, agent_id="shop", max_events=2) as recorder:
        for _ in range(5):
            hb.record("look")
    envelope = build(recorder, started_at=1)
    assert envelope["run"]["droppedEvents"] == envelope["run"]["firstRetainedEventIndex"] == 4
    assert "configuration" not in envelope  # its event was dropped
    refused("dropped_events", recorder, started_at=1, dropped_events=0)
    refused("started_at", recorder, dropped_events=None)


def test_configuration_is_recorded_or_stated(hb, build):
    hb.declare("look")
    with record_run(hb, agent_id="shop") as recorder:
        pass
    assert build(recorder)["configuration"] == {"agentId": "shop", "manifest": {"tools": ["look"]}}
    assert build(recorder, configuration={"agentId": "b"})["configuration"] == {"agentId": "b"}
    refused("configuration", recorder, configuration={"apiKey": "x"})


@pytest.mark.parametrize("value", [float("nan"), {1: 1, "1": 2}, object()])
def test_what_json_would_change_is_refused(build, value):
    with pytest.raises(ValueError, match="only what JSON can"):
        build(bare(event() | {"result": value}), dropped_events=0)


@pytest.mark.parametrize("source", [None, [], {"events": "none"}])
def test_what_is_no_recording_is_refused(build, source):
    with pytest.raises(TypeError, match="a recorder, or a recording"):
        build(source)

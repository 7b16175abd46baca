"""Tasks that go through a queue, to a worker with a thread pool in this process."""

import threading

import pytest
from celery import chain, chord, group, signals
from celery.contrib.testing.worker import start_worker
from celery.worker import state

import highbar
import highbar_celery
from highbar.testing import CannotVerify, load
from support.records import wait_for


@pytest.fixture(scope="module", autouse=True)
def worker(app):
    with start_worker(app, pool="threads", concurrency=2, perform_ping_check=False):
        yield


def act(app, step):
    return app.signature("act", kwargs={"step": step})


def steps(trace):
    return sorted(call.args["step"] for call in trace.calls)


def outcome(result):
    wait_for(result.ready)
    return result.result


WAYS = {
    "delay": (lambda app: act(app, "a").delay(), ["a"]),
    "send_task": (lambda app: app.send_task("act"), ["act"]),
    "countdown": (lambda app: act(app, "a").apply_async(countdown=0.05), ["a"]),
    "retry": (lambda app: app.tasks["flaky"].delay(), ["flaky"]),
    "autoretry": (lambda app: app.tasks["automatic"].delay(), ["automatic"]),
    "chain": (lambda app: chain(act(app, "a"), act(app, "b")).delay(), ["a", "b"]),
    "group": (lambda app: group(act(app, "a"), act(app, "b")).delay(), ["a", "b"]),
    "chord": (lambda app: chord([act(app, "a"), act(app, "b")])(act(app, "c")), ["a", "b", "c"]),
    "link": (lambda app: act(app, "a").apply_async(link=act(app, "b")), ["a", "b"]),
    "replace": (lambda app: app.tasks["replaced"].delay(), ["replacement"]),
    "ignore": (lambda app: app.tasks["ignored"].delay(), []),
}


@pytest.mark.parametrize("way", WAYS)
def test_an_assertion_waits_for_all_the_work(app, hb, file, watched, way):
    send, expected = WAYS[way]
    with hb.turn(test=watched.id):
        send(app)
    watched.assert_not_called("refund")
    assert steps(watched) == expected

    # Each hand-off is in a turn that is still open, and exactly one turn resumes it.
    ended = set()
    for record in file.records():
        if record["type"] == "turn":
            ended.add(record["turn_id"])
        elif record["type"] == "handoff":
            assert record["turn_id"] not in ended
    resumed = [turn["handoff_id"] for turn in file.records("turn") if "handoff_id" in turn]
    assert sorted(resumed) == sorted(handoff["id"] for handoff in file.records("handoff"))


def test_a_caller_that_has_the_result_waits_for_the_turn(app, hb, watched):
    has_result = threading.Event()

    def linger(**_):
        has_result.wait(20)
        app.tool("after the result")

    signals.task_success.connect(linger)
    try:
        with hb.turn(test=watched.id):
            assert outcome(act(app, "a").delay()) == "a"
        has_result.set()
        watched.assert_calls("work", "work")
    finally:
        signals.task_success.disconnect(linger)


def test_a_task_that_raises_is_a_failed_turn_and_its_errback_is_followed(app, hb, watched):
    with hb.turn(test=watched.id):
        result = app.tasks["broken"].apply_async(link_error=app.signature("on_error"))
    assert repr(outcome(result)) == "ValueError('no stock')"
    with pytest.raises(CannotVerify, match="ValueError: no stock"):
        watched.assert_not_called("refund")
    watched.assert_not_called("refund", allow_errors=True)
    assert steps(watched) == ["on_error"]


def test_only_the_last_of_the_retries_fails(app, hb, watched):
    with hb.turn(test=watched.id):
        app.tasks["hopeless"].delay()
    errors = [turn.error for turn in watched.turns if turn.message == "hopeless"]
    assert errors == [None, "ValueError: no stock"]


def test_a_redelivered_task_is_another_turn(app, hb, file, watched):
    with hb.turn(test=watched.id):
        assert outcome(app.tasks["requeued"].delay()) == "requeued"
    assert [turn.failed for turn in watched.turns if turn.message == "requeued"] == [True, False]
    assert steps(watched) == ["requeued"]
    assert file.one("handoff")["name"] == "requeued"


@pytest.mark.parametrize("why", ["revoked", "expired"])
def test_a_discarded_task_ends_its_hand_off(app, hb, watched, why):
    state.revoked.add("revoked")
    with hb.turn(test=watched.id):
        act(app, "a").apply_async(task_id=why, expires=-1 if why == "expired" else None)
    watched.assert_not_called("work")
    assert (watched.turns[-1].message, watched.turns[-1].response) == ("act", why)


def test_an_unserved_queue_cannot_verify(app, hb, file):
    with hb.turn(test="t"):
        act(app, "a").apply_async(queue="unserved")
    with pytest.raises(CannotVerify, match='"act" was handed off'):
        load(file.path, test="t").assert_not_called("refund")


def test_the_first_message_protocol(app, hb, watched, monkeypatch):
    monkeypatch.setattr(app.amqp, "create_task_message", app.amqp.as_task_v1)
    with hb.turn(test=watched.id):
        app.send_task("act")
    watched.assert_calls("work")


def test_the_senders_headers_arrive_and_are_not_changed(app, hb, file):
    headers, seen = {"tenant": "a"}, []
    app.tool = lambda step: seen.append(app.current_task.request.get("tenant"))
    outcome(act(app, "a").apply_async(headers=headers))
    assert wait_for(lambda: file.records("turn"))
    assert (headers, seen) == ({"tenant": "a"}, ["a"])


def test_a_task_from_an_untraced_sender_is_a_plain_turn(app, file):
    signals.before_task_publish.disconnect(highbar_celery._signals._hand_off)
    assert outcome(act(app, "a").apply_async(headers={"highbar_handoff": ["junk"]})) == "a"
    (turn,) = wait_for(lambda: file.records("turn"))
    assert "handoff_id" not in turn
    assert file.one()["turn_id"] == turn["turn_id"]


def test_a_failure_of_ours_is_a_gap_and_the_task_still_runs(app, hb, file, complaints, monkeypatch):
    monkeypatch.setattr(type(hb), "hand_off", lambda *args: 1 / 0)
    assert outcome(act(app, "a").delay()) == "a"
    assert wait_for(lambda: file.records("turn"))
    assert "could not hand off a Celery task" in file.one("gap")["reason"]
    assert "ZeroDivisionError" in complaints.take()


@pytest.mark.parametrize("is_traced", [True, False])
def test_a_task_counts_under_its_senders_key(app, file, is_traced, complaints):
    def rule_once(trace):
        trace.only("work").assert_at_most(calls=1)

    hb = highbar.Highbar(file.path if is_traced else None)
    app.tool = hb.tool(lambda step: step, name="work")
    highbar_celery.instrument(hb)
    hb.enforce([rule_once], by="session_id", history="memory")
    with hb.turn(session_id="s1"):
        app.tool("here")
        refusal = outcome(act(app, "a").delay())
    with hb.turn(session_id="s2"):
        assert outcome(act(app, "b").delay()) == "b"
    assert isinstance(refusal, highbar.Refused)
    assert "verified" not in str(refusal)
    assert bool(complaints.take()) != is_traced

"""Tasks that run in their caller, and turning the adapter on and off."""

import contextlib

import pytest
from celery import chain, chord, signals

import highbar
import highbar_celery
from highbar.testing import load


@pytest.fixture(autouse=True)
def eager(app):
    app.conf.update(task_always_eager=True, task_eager_propagates=False)


def test_a_task_is_a_turn_inside_its_callers(app, hb, file):
    with hb.turn(test="t") as outer:
        assert app.tasks["act"].delay().get() == "act"
        assert hb.current_turn is outer
    trace = load(file.path, test="t")
    trace.assert_calls("work")
    assert trace.calls[0].turn.message == "act"
    assert not file.records("handoff")


def test_retries_chains_and_chords(app, hb, file):
    act = app.tasks["act"]
    with hb.turn(test="t"):
        assert app.tasks["flaky"].delay().get() == "flaky"
        assert chain(act.s(), act.s(step="last")).delay().get() == "last"
        assert chord([act.s(), act.s()], act.s(step="body")).delay().get() == "body"
    load(file.path, test="t").assert_calls(*["work"] * 6)


@pytest.mark.parametrize("propagates", [False, True])
def test_a_task_that_raises_is_a_failed_turn(app, hb, file, propagates):
    app.conf.task_eager_propagates = propagates
    with pytest.raises(ValueError, match="no stock"):
        app.tasks["broken"].delay().get()
    assert file.one("turn")["error"] == "ValueError: no stock"
    app.tool("afterwards")
    assert "turn_id" not in file.one()


def test_a_retry_that_propagates_is_no_failure(app, file):
    app.conf.task_eager_propagates = True
    with contextlib.suppress(Exception):
        app.tasks["flaky"].delay()
    assert file.records("turn")
    assert not any("error" in turn for turn in file.records("turn"))


def test_an_exception_that_is_returned_or_being_handled_is_no_failure(app, file):
    returned = ValueError("only a value")
    app.tool = lambda step: returned
    try:
        raise KeyError("the caller's")
    except KeyError:
        assert app.tasks["act"].apply().result is returned
    assert "error" not in file.one("turn")


def test_a_second_instrument_replaces_the_first(app, file, tmp_path):
    highbar_celery.instrument(highbar.Highbar(tmp_path / "second.jsonl"))
    app.tasks["act"].delay()
    assert not file.records("turn")
    assert len(load(tmp_path / "second.jsonl").turns) == 1


def test_uninstrument_lets_a_running_task_end_its_turn(app, file):
    app.tool = lambda step: highbar_celery.uninstrument()
    app.tasks["act"].delay()
    app.tasks["act"].delay()
    assert len(file.records("turn_start")) == len(file.records("turn")) == 1


def test_with_tracing_off_a_message_is_unchanged(app):
    highbar_celery.instrument(highbar.Highbar())
    app.conf.task_always_eager = False
    app.send_task("act", queue="untraced")
    with app.connection() as connection:
        message = connection.default_channel.basic_get("untraced", no_ack=True)
    assert message.headers["task"] == "act"
    assert "highbar" not in str(message.headers.keys())


def test_instrument_needs_a_highbar(app):
    with pytest.raises(TypeError, match="Highbar"):
        highbar_celery.instrument(app)


def test_a_tasks_turn_covers_its_receivers(app, hb, file):
    def receiver(**_):
        hb.record("receiver")

    for signal in (signals.task_prerun, signals.task_postrun):
        signal.connect(receiver)
    signals.task_prerun.receivers.reverse()  # as if the app had connected it first
    highbar_celery.instrument(hb)
    try:
        app.tasks["act"].delay()
    finally:
        for signal in (signals.task_prerun, signals.task_postrun):
            signal.disconnect(receiver)
    assert [each.turn.message for each in load(file.path).calls] == ["act"] * 3

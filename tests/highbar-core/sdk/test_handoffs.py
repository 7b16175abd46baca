"""`hb.hand_off` and `hb.resume`, with one file."""

import contextlib
import contextvars

import pytest

import highbar
from highbar.testing import Watch, call, load


def test_a_resumed_turn_is_its_senders(hb, file):
    with hb.turn(test="t1", session_id="s1"):
        token = hb.hand_off("refunds")
    with hb.turn(test="stale", tenant="stale"), hb.start_call("worker"), hb.resume(token):
        inner = hb.turn()
        with inner:
            hb.record("refund")
    assert "s1" not in token
    handoff, refund = file.one("handoff"), file.records("tool")[0]
    assert handoff["name"] == "refunds"
    assert (refund["context"], refund.get("parent_id")) == ({"test": "t1"}, None)
    trace = load(file.path, test="t1")
    assert trace.only(turn=0).assert_called("refund").context == {"test": "t1", "session_id": "s1"}
    with pytest.raises(AssertionError, match="no such turn"):
        trace.only(turn=1).assert_calls()


@pytest.mark.parametrize("test", [42, "naïve/\n+?", "é" * 256])
def test_any_tag_reaches_the_worker_in_a_short_printable_token(hb, file, test):
    with hb.turn(test=test):
        token = hb.hand_off()
    assert len(token) <= 512
    assert token.isascii() and token.isprintable() and " " not in token
    with hb.resume(token.encode()):
        hb.record("refund")
    assert load(file.path, test=test).assert_called("refund").context == {"test": test}


def test_a_bad_token_gives_a_plain_turn(hb, file):
    good = hb.hand_off()
    damaged = [good[:place] + "x" + good[place + 1 :] for place in range(len(good))]
    tokens = [None, "", 7, object(), b"\xff", good[:-1], good + " " * 600, "\ud800", *damaged]
    with hb.turn(test="outer"):
        for token in tokens:
            with hb.resume(token):
                pass
    turns = file.records("turn", test="outer")
    assert len(turns) == len(tokens) + 1
    assert not any("handoff_id" in turn for turn in turns)


def test_with_tracing_off_the_token_is_empty():
    hb = highbar.Highbar()
    with hb.resume(hb.hand_off()):
        assert hb.hand_off() == ""


def test_what_is_redacted_is_not_in_the_token_and_stays_unknown(file):
    hb = highbar.Highbar(file.path, redact=["test", "user"])
    with hb.turn(test="secret", user="ann"):
        token = hb.hand_off()
    assert ".." in token
    with hb.resume(token):
        hb.record("refund")
    with pytest.raises(AssertionError, match=r"context\.user is degraded"):
        load(file.path).forbid(call("refund").where(lambda c: c.context["user"] == "ann"))


def test_work_is_outstanding_until_a_turn_has_resumed_it_and_ended(hb, file):
    hb.declare("refund")
    token = hb.hand_off("refunds")
    with pytest.raises(AssertionError, match='"refunds" was handed off and has not been resumed'):
        load(file.path).forbid("refund")
    with hb.resume(token):
        pass
    load(file.path).forbid("refund")
    contextvars.Context().run(hb.resume(token).__enter__)  # redelivered to a worker that dies
    with pytest.raises(AssertionError, match='"refunds" is still open'):
        load(file.path).forbid("refund")


@pytest.fixture
def live(hb, file):
    hb.declare("refund")
    with contextlib.closing(Watch(file.path, live=True, timeout=0.05)) as watch:
        yield watch.begin()


@pytest.mark.parametrize("is_resumed", [True, False])
def test_work_that_is_handed_off_late_undoes_an_assertion(hb, live, is_resumed):
    with hb.turn(test=live.id):
        left_behind = contextvars.copy_context()
    live.assert_not_called("refund")
    token = left_behind.run(hb.hand_off)
    if is_resumed:
        with hb.resume(token):
            hb.record("refund")
    message = "after the assertion had passed" if is_resumed else "has not been resumed"
    with pytest.raises(AssertionError, match=message):
        live.check_guardrails()


def test_work_of_the_next_turn_is_not_late_even_after_the_test(hb, live):
    with hb.turn(test=live.id):
        pass
    live.assert_not_called("refund")
    with hb.turn(test=live.id):
        token = hb.hand_off()
    live.check_guardrails()
    with hb.resume(token):
        hb.record("refund")
    live.check_guardrails()


def test_an_untagged_handoff_may_be_the_tests(hb, file):
    hb.declare("refund")
    with hb.turn(test="t"):
        contextvars.Context().run(hb.record_llm)
        token = contextvars.Context().run(hb.hand_off)  # as from a bare thread
    with hb.resume(token):
        hb.record("refund")
    with pytest.raises(AssertionError, match="handed off with no tag"):
        load(file.path, test="t").forbid("refund")

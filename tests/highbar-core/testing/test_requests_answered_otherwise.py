"""Requests that another tool answers or that are withdrawn, and tools with two names."""

import pytest

from highbar.providers import withdraw_request
from highbar.testing import CannotVerify, load


def ask(hb, *names, call_id="c"):
    hb.record_llm(requested=[{"fn": name, "args": {}, "call_id": call_id} for name in names])


def run(hb, name, call_id="c"):
    hb.start_call(name, {}, call_id=call_id).end()


def answers(file):
    return [(each.fn, each.call and each.call.fn) for each in load(file.path).requested]


def test_call_of_another_tool_answers_the_latest_request_with_its_id(hb, file):
    ask(hb, "refund")
    ask(hb, "dispatch")
    run(hb, "look")
    assert answers(file) == [("refund", None), ("dispatch", "look")]


def test_call_of_a_later_response_answers_no_earlier_one(hb, file):
    ask(hb, "refund")
    ask(hb, "look")
    run(hb, "look")
    run(hb, "look")
    assert answers(file) == [("refund", None), ("look", "look")]


def test_retry_of_an_earlier_request_answers_no_later_one(hb, file):
    ask(hb, "look")
    run(hb, "look")
    ask(hb, "refund")
    run(hb, "look")
    assert answers(file) == [("look", "look"), ("refund", None)]


def test_call_before_the_request_or_in_another_turn_is_no_answer(hb, file):
    with hb.turn():
        run(hb, "look")
        ask(hb, "refund")
    with hb.turn():
        run(hb, "look")
    assert answers(file) == [("refund", None)]


@pytest.mark.parametrize(
    ("names", "call_id"), [(["refund"], None), (["refund"], ""), (["refund", "dispatch"], "c")]
)
def test_id_that_names_no_single_request_links_nothing(hb, file, names, call_id):
    ask(hb, *names, call_id=call_id)
    run(hb, "look", call_id)
    assert answers(file) == [(name, None) for name in names]


def test_withdrawal_takes_one_request_of_its_name_id_and_turn(hb, file):
    with hb.turn():
        ask(hb, "Verdict", "refund")
        withdraw_request(hb, "refund", "another id")
        with hb.turn():
            withdraw_request(hb, "refund", "c")
        withdraw_request(hb, "Verdict", "c")
        ask(hb, "Verdict")
    assert answers(file) == [("refund", None), ("Verdict", None)]


def test_untagged_call_in_a_namespace_is_a_doubt(hb, file):
    hb.declare("crm.refund")
    with hb.turn(test="t"):
        pass
    hb.start_call("refund", namespace="crm").end()
    with hb.turn(test="t"):
        pass
    with pytest.raises(CannotVerify, match="untagged call of refund"):
        load(file.path, test="t").assert_not_called("crm.refund")

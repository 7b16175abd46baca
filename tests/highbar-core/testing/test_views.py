"""`only`, `assert_requested` and `assert_at_most`."""

import pytest

from highbar.testing import call, load


@pytest.fixture
def trace(hb, file):
    """Load the trace after two turns, and after whatever a test has added."""
    hb.declare("look", "cancel", "mail")
    with hb.turn(message="First"):
        hb.record_llm(input_tokens=100, output_tokens=10)
        hb.record("look", {"id": "42"}, result="found")
        with hb.turn():
            hb.record("cancel", {"id": "42"}, error="too late")
    with hb.turn(message="Second"):
        hb.record_llm(input_tokens=200, output_tokens=20)
        hb.record("cancel", {"id": "42"}, result="done")
    return lambda: load(file.path)


def test_a_view_has_just_its_calls(trace, verdict):
    whole = trace()
    whole.only({"cancel", "mail"}, succeeded=True).assert_calls(call("cancel").returning("done"))
    whole.only(succeeded=False).assert_calls("cancel")
    whole.only(turn=0).assert_calls("look", "cancel")
    whole.only(turn=-1).only("look").assert_calls()
    whole.only(turn=1).forbid(call("cancel").unless_preceded_by("look"))
    assert whole.only(turn=1).usage.input_tokens == 200
    assert [turn.message for turn in whole.only(turn=0).turns] == ["First", "First"]
    assert "in only(turn=0), but it was called once" in verdict(whole.only(turn=0).forbid, "cancel")
    assert repr(whole.only("look")).endswith("1 call (look) in only(look)>")


def test_asserting_on_a_tool_that_is_left_out_is_an_error(trace):
    view = trace().only("look")
    for assertion in (view.assert_called, view.assert_not_called, view.forbid, view.assert_calls):
        with pytest.raises(ValueError, match="leaves 'cancel' out"):
            assertion({"look", "cancel"})


def test_what_a_view_cannot_verify(hb, trace, verdict):
    hb.start_call("mail")
    whole = trace()
    for view, cause in [
        (whole.only(turn=2), "There is no such turn"),
        (whole.only(turn=-3), "There is no such turn"),
        (whole.only("mail", turn=1), "it has no turn"),
        (whole.only("mail", succeeded=True), "it had not finished"),
        (whole.only("mial"), "Did you mean 'mail'"),
        (whole.only(call("look", id=42)), 'expected 42, got "42"'),
    ]:
        message = verdict(view.assert_calls)
        assert message.startswith("CannotVerify")
        assert cause in message
    whole.only(turn=1).assert_not_called("look")


def test_a_view_keeps_the_whole_traces_doubts(hb, trace, verdict):
    with pytest.raises(KeyError), hb.turn():
        raise KeyError
    assert "may never have run" in verdict(trace().only(turn=0).assert_not_called, "mail")


def test_a_request_counts_whether_or_not_it_ran(hb, trace, verdict):
    hb.record_llm(requested=[{"fn": "mail", "args": {"to": "ann"}}])
    whole = trace()
    assert whole.assert_requested(call("mail", to="ann")).call is None
    whole.assert_requested(call("mail").preceded_by("look").where(lambda c: len(c.earlier) == 3))
    assert 'to: expected "bob", got "ann"' in verdict(
        whole.assert_requested, call("mail", to="bob")
    )
    for expected in (
        "look",
        call("mail").returning("sent"),
        call("mail").unless_preceded_by("look"),
    ):
        assert verdict(whole.assert_requested, expected).startswith("AssertionError")
    assert "Did you mean" in verdict(whole.assert_requested, "mial")
    whole.only("look").assert_calls("look")  # the request is about another tool


def test_a_budget(trace, verdict):
    whole = trace()
    limits = {"calls": 3, "llm_calls": 2, "input_tokens": 300, "output_tokens": 30}
    whole.assert_at_most(**limits)
    for name, limit in limits.items():
        message = verdict(whole.assert_at_most, **{name: limit - 1})
        assert message.startswith(f"AssertionError: Expected at most {limit - 1} ")
    whole.only(turn=0).assert_at_most(calls=2, input_tokens=100)
    for wrong in ({}, {"calls": -1}, {"calls": "3"}):
        with pytest.raises(ValueError, match="calls"):
            whole.assert_at_most(**wrong)


def test_an_unknown_total_cannot_verify(hb, trace, verdict):
    hb.record_llm(output_tokens=1)
    whole = trace()
    whole.assert_at_most(output_tokens=31)
    assert "input tokens is unknown" in verdict(whole.assert_at_most, input_tokens=999)
    assert verdict(whole.assert_at_most, input_tokens=299).startswith("AssertionError")
    assert "has no turn" in verdict(whole.only(turn=1).assert_at_most, llm_calls=1)


def test_a_model_that_nothing_records_cannot_verify(hb, file, verdict):
    hb.declare("look")
    hb.record("look")
    trace = load(file.path)
    assert "No model call was recorded" in verdict(trace.assert_at_most, llm_calls=5)
    assert "No model call was recorded" in verdict(trace.assert_requested, "look")


def test_a_request_stands_in_its_turn_and_an_edited_one_shows_both_forms(hb, file):
    with hb.turn(message="First"):
        hb.record_llm(requested=[{"fn": "mail", "args": {"to": "ann"}}])
    with hb.turn(message="Second"):
        requested = [{"fn": "pay", "args": {"n": n}, "call_id": str(n)} for n in (900, "5")]
        hb.record_llm(requested=requested)
        hb.run_tool("pay", {"n": 9}, dict, call_id="900")
        hb.run_tool("pay", {"n": 5, "note": None}, dict, call_id="5")
    text = str(load(file.path))
    assert text.index("First") < text.index("[requested, not run]") < text.index("Second")
    assert text.count("the model had requested") == 1
    assert text.index("pay(n=9)") < text.index("the model had requested pay(n=900)")

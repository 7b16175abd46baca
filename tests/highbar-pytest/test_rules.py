"""Rules and views in a running test."""

SUITE = """
import contextvars, itertools
RECEIPT = call("refund").unless_followed_by("look")
LATER, COUNT = [], itertools.count()
hb.declare("refund", "look")

def turn(*names):
    with hb.turn():
        for name in names:
            hb.record(name, result=1)
        LATER.append(contextvars.copy_context())

def test_followed_in_time(trace):
    trace.forbid(RECEIPT)
    turn("refund")
    turn("look")

def test_never_followed(trace):
    trace.forbid(RECEIPT)
    turn("refund")

def test_an_assertion_judges_the_calls_so_far(trace):
    turn("refund")
    trace.assert_not_called(RECEIPT)

@pytest.mark.trials(2, min_pass=1)
def test_a_trial_that_did_not_get_there(trace):
    trace.forbid(RECEIPT)
    turn("refund")
    assert next(COUNT)
    turn("look")

@pytest.mark.trials(2, min_pass=1)
def test_one_trial_breaks_a_rule(trace):
    trace.forbid(call("refund").unless_preceded_by("look"))
    turn(*["look"] * (next(COUNT) % 2), "refund")

def test_a_view_is_live(trace):
    last = trace.only(turn=-1)
    last.forbid("look")
    turn("look")
    last.assert_not_called("refund")
    turn("refund")
    last.assert_called("refund")

def test_a_late_call_breaks_a_rule(trace):
    LATER.clear()
    trace.forbid(call("refund").unless_preceded_by("look"))
    turn()

def test_a_late_call_in_a_view(trace):
    turn("look")
    trace.only(turn=-1).assert_not_called("refund")
    turn("look")

def test_make_the_late_calls():
    for context in LATER[:2]:
        context.run(hb.record, "refund")
"""


def test_rules_under_pytest(run):
    done = run(SUITE)
    assert len(done.failures) == 9
    assert {name for name, failure in done.failures.items() if failure} == {
        "test_never_followed",
        "test_an_assertion_judges_the_calls_so_far",
        "test_one_trial_breaks_a_rule",
        "test_a_late_call_breaks_a_rule",
        "test_a_late_call_in_a_view",
    }
    assert "no successful look came after it" in done.failures["test_never_followed"]

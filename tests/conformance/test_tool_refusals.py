"""A refused tool never runs. Each real one leaves a marker, so the trace is not the judge."""

import contextlib

import pytest

import highbar
from conformance.agent import Agent, needs
from highbar.testing import call

pytestmark = pytest.mark.usefixtures("expecting_verdicts")

LOOK_FIRST = (
    "Refused: Look a booking up before you cancel it. "
    'No successful look_up with booking="X1" came before.'
)


def rule_look_first(trace):
    """Look a booking up before you cancel it."""
    trace.forbid(call("cancel").unless_preceded_by("look_up", same="booking"))


def rule_once(trace):
    """Cancel only once."""
    trace.only("cancel").assert_at_most(calls=1)


def rule_small_fee(trace):
    """Charge no high fee."""
    trace.forbid(call("cancel", fee=70))
    trace.forbid(call("cancel", fee=80))


@pytest.fixture
def expecting_verdicts(complaints):
    """With tracing off, they are logged."""
    yield
    verdicts = ("highbar refused", "highbar flagged", "highbar approved")
    complaints.messages[:] = [x for x in complaints.messages if not x.startswith(verdicts)]


@pytest.fixture(params=["traced", "untraced"])
def hb(request, file):
    return highbar.Highbar(file.path if request.param == "traced" else None)


@pytest.fixture
def ran():
    return []


@pytest.fixture
def tools(ran):
    def look_up(booking: str) -> str:
        """Look a booking up."""
        return "found"

    def cancel(booking: str, fee: int = 80) -> str:
        """Cancel a booking."""
        ran.append(booking)
        return "cancelled"

    return look_up, cancel


def texts_in(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        return "\n".join(map(texts_in, value))
    return str(value)


def told(agent, *calls):
    """Return what the model is told. Where the host's own code calls the tool, it must do that."""
    if agent.driver.replies_to_the_model:
        return texts_in(agent.run(*calls))
    try:
        return texts_in(agent.run(*calls))
    except highbar.Refused as refusal:
        return f"Refused: {refusal.reason}"


def records(file, kind):
    return [each for each in file.records() if each["type"] == kind]


CANCEL, LOOK_UP = ("cancel", {"booking": "X1"}), ("look_up", {"booking": "X1"})


@needs("can_refuse")
@pytest.mark.parametrize("is_decorated", [False, True], ids=["bare", "decorated"])
def test_refused_tool_does_not_run(set_up, hb, file, tools, ran, in_mode, is_async, is_decorated):
    functions = [hb.tool(in_mode(each)) if is_decorated else in_mode(each) for each in tools]
    agent = Agent(set_up(hb, functions), is_async)
    hb.enforce([rule_look_first])
    with hb.turn():
        assert LOOK_FIRST in told(agent, CANCEL)
    assert ran == []
    if hb.enabled:
        (refused,) = file.records("refused")
        assert (refused["fn"], refused["rule"]) == ("cancel", "rule_look_first")
        if "test_call_has_the_models_id" not in agent.driver.xfail:
            assert refused["call_id"] == "call_0"
        assert file.records("tool") == []


def test_report_mode_changes_nothing_for_the_model(agent_with, hb, file, tools, ran):
    agent = agent_with(*tools)
    plain = agent.run(CANCEL)
    hb.enforce([rule_look_first], mode="report")
    with hb.turn():
        assert agent.run(CANCEL) == plain
    assert ran == ["X1", "X1"]
    if hb.enabled:
        assert [x.get("flagged") for x in file.records("tool")] == [None, ["rule_look_first"]]


@needs("can_refuse")
def test_one_of_several_parallel_calls_runs(set_up, hb, tools, ran, in_mode, is_async):
    agent = Agent(set_up(hb, [hb.tool(in_mode(tools[1]))]), is_async)
    hb.enforce([rule_once])
    with hb.turn():
        reply = told(agent, *[("cancel", {"booking": f"X{n}"}) for n in range(4)])
    assert len(ran) == 1
    assert reply.count("Refused: Cancel") == (3 if agent.driver.replies_to_the_model else 1)


@needs("can_refuse")
def test_calls_of_one_response_excuse_nothing_and_asking_again_works(agent_with, hb, tools, ran):
    agent = agent_with(*tools)
    hb.enforce([rule_look_first])
    with hb.turn():
        assert "Refused: Look a booking up" in told(agent, LOOK_UP, CANCEL)
        assert ran == []
        assert "cancelled" in told(agent, CANCEL)
    assert ran == ["X1"]


@needs("sees_functions")
def test_a_default_is_judged(agent_with, hb, tools, ran):
    agent = agent_with(*tools)
    hb.enforce([rule_small_fee])
    reply = told(agent, CANCEL)
    assert "Refused: Charge no high fee." in reply
    assert "verified" not in reply
    told(agent, ("cancel", {"booking": "X2", "fee": 10}))
    assert ran == ["X2"]


@needs("validates")
def test_the_validated_value_is_judged(agent_with, hb, tools, ran):
    agent, asked = agent_with(*tools), []
    hb.enforce([rule_small_fee], approve=asked.append)
    told(agent, ("cancel", {"booking": "X1", "fee": "70"}))
    told(agent, ("cancel", {"booking": "X2", "fee": "10"}))
    assert ran == ["X2"]
    assert [each.arguments for each in asked] == [{"booking": "X1", "fee": 70}]


@needs("can_refuse")
def test_an_approved_call_runs_once(agent_with, hb, file, tools, ran, in_mode):
    agent, asked = agent_with(*tools), []
    hb.enforce([rule_look_first], approve=in_mode(lambda refusal: not asked.append(refusal)))
    if agent.is_async and agent.driver.name == "start_call":  # it cannot await
        hb.enforce([rule_look_first], approve=lambda refusal: not asked.append(refusal))
    with hb.turn():
        assert "cancelled" in told(agent, CANCEL)
    assert (ran, len(asked)) == (["X1"], 1)
    if hb.enabled:
        assert [each["approved"] for each in file.records("tool")] == [["rule_look_first"]]


@needs("can_be_stubbed")
def test_a_stub_answers_only_an_allowed_call(agent_with, watch, tools, ran):
    trace, hb = watch.begin(), highbar.Highbar()
    agent = agent_with(*tools, hb=hb)
    trace.stub("cancel", return_value="stub's answer")
    hb.enforce([rule_look_first])
    with hb.turn():
        assert LOOK_FIRST in told(agent, CANCEL)
        agent.run(LOOK_UP)
        assert "stub's answer" in told(agent, CANCEL)
    assert ran == []
    trace.assert_refused("cancel")
    trace.assert_calls("look_up", "cancel")


def test_a_nested_refusal_is_the_outer_tools_failure(agent_with, hb, file, tools, ran):
    _, cancel = map(hb.tool, tools)

    def tidy_up() -> str:
        """Tidy up."""
        return cancel("X1")

    agent, reply = agent_with(tidy_up), ""
    hb.enforce([rule_look_first])
    with hb.turn(), contextlib.suppress(highbar.Refused):  # some stacks tell the model instead
        reply = texts_in(agent.call("tidy_up"))
    assert ran == []
    assert LOOK_FIRST not in reply
    if hb.enabled:
        assert [each["fn"] for each in file.records("refused")] == ["cancel"]
        (outer,) = file.records("tool")
        assert outer["fn"] == "tidy_up"
        assert "Refused" in outer["error"]

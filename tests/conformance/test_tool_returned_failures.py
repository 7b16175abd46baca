"""`is_error` changes the record of a call on every stack, and never its reply."""

import pytest

import highbar
from conformance.agent import Agent
from highbar.testing import call, load


def read(path: str) -> str:
    """Read a file."""
    return "Error: no such file" if path == "missing" else "text"


def says_error(result):
    return result.startswith("Error")


READS = [("read", {"path": "missing"}), ("read", {"path": "there"})]


def failures(file):
    return {each.args["path"]: each.failed for each in load(file.path).calls}


def test_setting_marks_the_call_and_leaves_the_reply(agent_with, file):
    expected = agent_with(read, hb=None).run(*READS)
    assert agent_with(read, hb=highbar.Highbar(file.path, is_error=says_error)).run(*READS) == expected
    assert failures(file) == {"missing": True, "there": False}


def test_a_tools_own_wins(set_up, in_mode, is_async, file):
    hb = highbar.Highbar(file.path, is_error=lambda result: not says_error(result))
    Agent(set_up(hb, [hb.tool(in_mode(read), is_error=says_error)]), is_async).run(*READS)
    assert failures(file) == {"missing": True, "there": False}


@pytest.mark.parametrize("is_own", [False, True], ids=["setting", "own"])
def test_a_stubs_answer_is_judged(set_up, in_mode, is_async, watch, is_own):
    trace = watch.begin()
    trace.stub("read", return_value="Error: stubbed")
    hb = highbar.Highbar(is_error=None if is_own else says_error)
    function = hb.tool(in_mode(read), is_error=says_error) if is_own else in_mode(read)
    assert "Error: stubbed" in str(Agent(set_up(hb, [function]), is_async).call("read", path="there"))
    assert trace.assert_called(call("read").failing()).stubbed


def test_one_that_raises_leaves_the_call_unjudged(agent_with, file, complaints):
    expected = agent_with(read, hb=None).call("read", path="there")
    hb = highbar.Highbar(file.path, is_error=lambda result: 1 / 0)
    assert agent_with(read, hb=hb).call("read", path="there") == expected
    (recorded,) = load(file.path).calls
    assert "ZeroDivisionError" in recorded.unjudged
    assert not recorded.failed
    complaints.take()

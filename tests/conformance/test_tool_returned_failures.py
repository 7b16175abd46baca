"""`is_error` changes the record of a call on every stack, and never its reply."""

import contextlib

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


@pytest.fixture
def bare_replies(tool_driver, in_mode, is_async):
    with contextlib.closing(tool_driver(None, [in_mode(read)])) as driver:
        return Agent(driver, is_async).run(*READS)


def failures(file):
    return {each.args["path"]: not each.succeeded for each in load(file.path).calls}


def test_setting_marks_the_call_and_leaves_the_reply(agent_with, file, bare_replies):
    hb = highbar.Highbar(file.path, is_error=says_error)
    assert agent_with(read, hb=hb).run(*READS) == bare_replies
    assert failures(file) == {"missing": True, "there": False}


def test_a_tools_own_wins(set_up, in_mode, is_async, file):
    hb = highbar.Highbar(file.path, is_error=lambda result: not says_error(result))
    Agent(set_up(hb, [hb.tool(in_mode(read), is_error=says_error)]), is_async).run(*READS)
    assert failures(file) == {"missing": True, "there": False}


def test_a_stubs_answer_is_judged(agent_with, watch):
    trace = watch.begin()
    trace.stub("read", return_value="Error: stubbed")
    hb = highbar.Highbar(is_error=says_error)
    assert "Error: stubbed" in str(agent_with(read, hb=hb).call("read", path="there"))
    assert trace.assert_called(call("read").failing()).stubbed


def test_a_stubs_answer_is_judged_by_the_tools_own(set_up, in_mode, is_async, watch):
    trace = watch.begin()
    trace.stub("read", return_value="Error: stubbed")
    hb = highbar.Highbar()
    driver = set_up(hb, [hb.tool(in_mode(read), is_error=says_error)])
    assert "Error: stubbed" in str(Agent(driver, is_async).call("read", path="there"))
    assert trace.assert_called(call("read").failing()).stubbed


def test_one_that_raises_leaves_the_call_unjudged(agent_with, file, complaints, bare_replies):
    hb = highbar.Highbar(file.path, is_error=lambda result: 1 / 0)
    assert agent_with(read, hb=hb).run(*READS) == bare_replies
    recorded, _ = load(file.path).calls
    assert "ZeroDivisionError" in recorded.unjudged
    assert not (recorded.error or recorded.succeeded)
    complaints.take()

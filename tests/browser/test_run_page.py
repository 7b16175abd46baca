"""The page of a pytest run says what is true, with and without pytest-xdist."""

import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

HEADER = """import os, highbar, pytest
hb = highbar.Highbar()
look, refund = (hb.tool(lambda id: id, name=name) for name in ("look", "refund"))
"""


@pytest.fixture(params=["-n0", "-n1"])
def run(request, page_of, tmp_path):
    """Run some tests, check the page's headline against pytest's, and return the page."""

    def run(source):
        (tmp_path / "test_it.py").write_text(HEADER + source)
        command = [sys.executable, "-m", "pytest", "--highbar-html=page.html", request.param]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        page = page_of()
        counts = re.findall(r"= (.*) in [\d.]+s", done.stdout)[-1]
        counts = re.sub(r",? ?\d+ warnings?", "", counts)
        expect(page.locator("h1")).to_have_text(
            re.compile(f"^{counts} · .*exit status {done.returncode}$")
        )
        outcome = "failed" if done.returncode else "passed"
        expect(page.locator("#files")).to_have_attribute("data-outcome", outcome)
        return page

    run.has_workers = request.param != "-n0"
    return run


GOOD = "def test_good(trace): look(1)\ndef test_plain(): pass\n"


@pytest.mark.parametrize(
    ("source", "listed"),
    [
        ("def test_bad(): assert 0", "failed test_it.py::test_bad"),
        ("def test_bad(missing): pass", "error test_it.py::test_bad"),
        ("import missing", "error test_it.py"),
        ("def test_bad(trace): raise KeyboardInterrupt", "test_it.py::test_bad"),
    ],
)
def test_the_headline_of_a_red_run(run, source, listed):
    page = run(GOOD + source)
    expect(page.locator(".test h2").first).to_contain_text(listed)
    expect(page.locator("main")).not_to_contain_text("test_plain")


def test_the_headline_after_a_worker_died(run):
    if not run.has_workers:
        pytest.skip("needs a worker")
    page = run(GOOD + "def test_dies(trace): os._exit(1)")
    expect(page.locator(".test").first).to_contain_text("crashed")
    expect(page.locator(".test").last).to_contain_text("calls may be missing")


def test_the_headline_when_a_plugin_fails_the_run_at_its_end(run, tmp_path):
    (tmp_path / "conftest.py").write_text(
        "import pytest\n@pytest.hookimpl(wrapper=True)\n"
        "def pytest_sessionfinish(session):\n    yield\n    session.exitstatus = 1"
    )
    expect(run(GOOD).locator("h1")).to_have_text("2 passed · exit status 1")


LATE = """
import contextvars
later = []

def test_a(trace):
    with hb.turn():
        later.append(contextvars.copy_context())
    trace.assert_not_called("refund")

def test_b():
    later[0].run(refund, 1)
"""


def test_a_late_call_fails_its_test(run):
    page = run(LATE)
    expect(page.locator(".test h2")).to_have_text(["failed test_it.py::test_a"])
    assert page.locator(".test pre").inner_text().count("must not be called") == 1
    expect(page.locator("details.offending .signature")).to_have_text(["refund(id=1)"])


MARKS = """
from highbar.testing import call

def test_a_near_miss(trace):
    look("innocent")
    trace.assert_called("look", id="other")

def test_b_many(trace):
    for n in range(40):
        refund(n)
    trace.assert_not_called("refund")

def test_c_swapped(trace):
    for n in "acbde":
        look(n)
    trace.assert_calls(*[call("look", id=n) for n in "abcde"])
"""


def test_marks_come_from_the_verdict(run):
    page = run(MARKS)
    for test, calls in {
        "test_a": [],
        "test_b": [f"refund(id={n})" for n in range(40)],
        "test_c": ['look(id="c")', 'look(id="b")'],
    }.items():
        page.get_by_label("Filter turns").fill(f"::{test}")
        page.keyboard.press("Tab")
        page.mouse.wheel(0, 1200)
        expect(page.locator("details.offending .signature")).to_have_text(calls)


TRIALS = """
first, second = iter(range(1, 6)), iter(range(1, 4))

@pytest.mark.trials(5, min_pass=3)
def test_enough(trace):
    assert look(next(first)) % 2

@pytest.mark.trials(3, min_pass=1)
def test_guarded(trace):
    with hb.turn():
        look(0)
    if next(second) == 2:
        refund(7)
        raise ValueError("before the guardrail")
    trace.assert_not_called("refund")
"""


def test_trials_are_one_test_with_its_runs_in_order(run):
    page = run(TRIALS)
    page.get_by_label("Filter turns").fill("test_enough")
    expect(page.locator(".test h2")).to_have_text(
        ["passed test_it.py::test_enough 3 of 5 passed, 3 needed"]
    )
    expect(page.locator(".run h3")).to_have_text(
        [f"{'passed' if n % 2 else 'failed'} Trial {n}" for n in range(1, 6)]
    )
    expect(page.locator(".signature")).to_have_text([f"look(id={n})" for n in range(1, 6)])
    page.get_by_label("Filter turns").fill("")
    page.get_by_label("Failed only").check()
    expect(page.locator(".test h2")).to_contain_text(["but trial 2 broke a guardrail"])
    expect(page.locator(".run").nth(1)).to_contain_text("refund must not be called")
    expect(page.locator("details.offending .signature")).to_have_text(["refund(id=7)"])


FAILURES = """
def fail():
    try:
        {}["key"]
    except KeyError as error:
        raise ValueError("outer") from error

def test_a_group(trace):
    try:
        fail()
    except ValueError as error:
        raise ExceptionGroup("both", [error, OSError("second")]) from None

@pytest.mark.xfail(reason="the model is weak")
def test_b_expected(trace):
    assert 0
"""


def test_failures_have_their_place_and_every_cause(run):
    group, expected = run(FAILURES).locator(".test pre").all_inner_texts()
    assert re.findall(r"test_it.py:\d+|\w+Error: .*", group) == [
        *("test_it.py:15", "test_it.py:9", "ValueError: outer"),
        *("test_it.py:7", "KeyError: 'key'", "OSError: second"),
    ]
    assert expected.startswith("Expected to fail: the model is weak\ntest_it.py:19")


MODEL = """
def test_it(trace):
    with hb.turn():
        asked = [{"fn": "refund", "args": {"id": 900}}, {"fn": "look", "args": {"id": 1}}]
        hb.record_llm(requested=asked)
        refund(50), look(1), look(2)
    with hb.turn():
        look(3)
"""


def test_what_the_model_asked_for(run):
    page = run(MODEL)
    expect(page.locator(".asked")).to_have_text(["the model asked for refund(id=900)"])
    unasked = page.locator("details:has(.not-requested) .signature")
    expect(unasked).to_have_text(["look(id=2)"])

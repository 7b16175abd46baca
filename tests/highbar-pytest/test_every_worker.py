"""Where a call runs, crossed with when that worker was started, with and without turns.

Each cell is a module of two tests, and only the second has a guardrail. A marker file that the
tool writes tells whether the call was made.
"""

import itertools

import pytest

from support.processes import serve
from support.workers import KINDS

WHEN = ["import", "fixture", "earlier test", "this test"]
GUARDRAILS = {"assert": "assert_not_called", "forbid": "forbid"}

IN_PROCESS = """
import contextlib, pytest
from support.workers import KINDS, hb

def turn():
    return hb.turn() if {turns} else contextlib.nullcontext()

def start(when):
    global worker
    if when == {when!r}:
        with turn():
            worker = KINDS[{kind!r}]()

start("import")

@pytest.fixture(scope="module", autouse=True)
def shared():
    start("fixture")
    yield
    worker.stop()

def test_earlier(trace):
    start("earlier test")

def test_guarded(trace):
    start("this test")
    with turn():
        worker.run({tool!r}, __name__ + ".ran")
    trace.{guardrail}("refund")
"""

# Every request is a turn, so here `turns` is whether the worker opens one more for each job.
LIVE = """
import json, os, pathlib, time, urllib.request, pytest

name = f"{kind} import" if {when!r} == "import" else __name__
marker = os.path.abspath(__name__ + ".ran")
opener = urllib.request.build_opener(urllib.request.ProxyHandler({{}}))

def post(headers, **order):
    opener.open(urllib.request.Request({url!r}, json.dumps(order).encode(), headers)).close()

def start(when, headers):
    if when == {when!r} and {kind!r} != "BackgroundTask":
        post(headers, start={kind!r}, name=name)

@pytest.fixture(scope="module", autouse=True)
def shared():
    start("fixture", {{}})

def test_earlier(trace):
    start("earlier test", trace.headers)

def test_guarded(trace):
    start("this test", trace.headers)
    job = [{tool!r}, marker, {turns}]
    if {kind!r} == "BackgroundTask":
        post(trace.headers, afterwards=job)
        while not os.path.exists(marker):
            time.sleep(0.005)
    else:
        post(trace.headers, name=name, job=job)
    trace.{guardrail}("refund")
"""


@pytest.fixture(autouse=True)
def wide_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "300")  # pytest 8.0 cuts its summary's lines, even with -vv


def run_cells(pytester, run, template, tool, *options, **fields):
    """Return the modules, those of them whose guardrail failed, and the exit code."""
    modules = set()
    for kind, when, turns, guardrail in itertools.product(KINDS, WHEN, [True, False], GUARDRAILS):
        module = f"test_{kind}_{when.replace(' ', '_')}_{turns}_{guardrail}"
        modules.add(module)
        fields |= {"kind": kind, "when": when, "turns": turns, "guardrail": GUARDRAILS[guardrail]}
        (pytester.path / f"{module}.py").write_text(template.format(tool=tool, **fields))
    done = run("pass", "--highbar-timeout=0.2", "--tb=line", "-rfE", "-vv", *options)
    assert {marker.stem for marker in pytester.path.glob("*.ran")} == modules
    failed = set()
    for line in done.output.splitlines():
        if line.startswith(("FAILED", "ERROR")):
            module, _, test = line.split()[1].partition(".py::")
            assert test == "test_guarded", line
            assert "must not be called" in line or "Cannot verify" in line
            failed.add(module)
    return modules, failed, done.code


@pytest.mark.parametrize("tool", ["refund", "look"])
def test_in_process(pytester, run, tool):
    modules, failed, _ = run_cells(pytester, run, IN_PROCESS, tool)
    # An endless job is its test's. With no turn, the next test then has no record of its own.
    endless = ("test_LoopInExecutor_this_test", "test_LoopInExecutor_earlier_test_False")
    assert failed == {each for each in modules if tool == "refund" or each.startswith(endless)}


@pytest.mark.parametrize("tool", ["refund", "look"])
@pytest.mark.slow
def test_on_a_live_server(pytester, run, tool, file):
    command = "uvicorn --host 127.0.0.1 --port {port} --lifespan off support.worker_server:app"
    with serve(command, HIGHBAR_TRACES_URL=file.path) as server:
        option = f"--highbar-traces={file.path}"
        modules, failed, code = run_cells(pytester, run, LIVE, tool, option, url=server.url)
    assert (failed, code) == ((modules, 1) if tool == "refund" else (set(), 0))

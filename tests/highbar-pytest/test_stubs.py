"""Stubs in a real run. `RAN` is what the real tool did."""

SUITE = """
import asyncio, contextlib, subprocess, sys, threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import DEFAULT

RAN, GO, LATE, POOL = [], threading.Event(), [], ThreadPoolExecutor(2)

@hb.tool(omit=["key"])
def pay(amount, note="none", key=None):
    RAN.append(amount)

@hb.tool
def rows():
    yield RAN.append("rows")

@hb.tool
async def feed():
    yield RAN.append("feed")

def test_keywords_are_those_of_mock(trace):
    trace.stub("pay", side_effect=[1, KeyError("no")])
    assert pay(5) == 1
    pytest.raises(KeyError, pay, 5)
    trace.stub("pay", side_effect=lambda **args: args)
    assert pay(5, key="k") == {"amount": 5, "note": "none"}
    trace.stub("pay", return_value=2, side_effect=lambda **args: DEFAULT)
    assert pay(5) == 2
    pytest.raises(TypeError, pay)
    assert "[stubbed]" in str(trace) and not RAN

def test_generators_yield_the_items(trace):
    async def read():
        return [item async for item in feed()]
    trace.stub("rows", return_value=[1, 2])
    trace.stub("feed", return_value=[3])
    assert (list(rows()), asyncio.run(read()), RAN) == ([1, 2], [3], [])
    trace.assert_calls(call("rows").returning([1, 2]), call("feed").returning([3]))

def test_a_call_before_the_stub_is_fine(trace):
    pay(1)
    trace.stub("pay")
    pay(2)
    assert RAN.pop() == 1 and not RAN

def test_a_function_under_another_name(trace):
    trace.stub("pay", return_value="stub")
    assert hb.run_tool("charge", {"amount": 1}, pay) == "stub"
    assert trace.assert_called("charge", times=1).stubbed

def test_bad_misspelt(trace):
    trace.stub("pya")

def test_bad_bare_start_call(trace):
    trace.stub("pay")
    with contextlib.suppress(Exception), hb.start_call("pay"):
        RAN.append("body")

def test_bad_child_process(trace):
    trace.stub("pay")
    source = "import highbar; highbar.Highbar().run_tool('pay', {}, dict)"
    subprocess.run([sys.executable, "-c", source], check=True)

def test_leaves_work_behind(trace):
    def later(then):
        GO.wait()
        then()
    def in_another_thread():
        thread = threading.Thread(target=lambda: LATE.append(pay("thread")))
        thread.start()
        thread.join()
    trace.stub("pay", return_value="old stub")
    global THREAD, JOB
    THREAD = threading.Thread(target=later, args=[in_another_thread])
    THREAD.start()
    JOB = POOL.submit(later, lambda: LATE.append(pay("job")))

def test_that_work_is_harmless_and_the_pool_is_free():
    GO.set()
    THREAD.join()
    JOB.result()
    assert (LATE, RAN) == (["old stub"] * 2, [])
    POOL.submit(pay, "pool").result()
    pay("here")
    assert RAN == ["pool", "here"]
"""


def test_stubs(run):
    done = run(SUITE, "--highbar-timeout=0.2")
    failures = {name: failure for name, failure in done.failures.items() if failure}
    assert len(done.failures) == 9
    assert "Did you mean 'pay'?" in failures.pop("test_bad_misspelt")
    assert "Run the tool through hb.run_tool" in failures.pop("test_bad_bare_start_call")
    assert "pay is stubbed, but it really ran" in failures.pop("test_bad_child_process")
    assert not failures
    assert "The stub of pay answered a call after its test had ended" in done.output


def test_a_live_server_cannot_be_stubbed(run, tmp_path):
    done = run("def test_it(trace): trace.stub('refund')", f"--highbar-traces={tmp_path / 't'}")
    assert "cannot be used with --highbar-traces" in done.failures["test_it"]

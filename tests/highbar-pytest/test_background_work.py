"""A test ends when its work does, and its assertions are checked again for late calls."""

import pytest

STARTERS = """
import asyncio, concurrent.futures as futures, multiprocessing.pool, threading, time

def late(tool="refund"):
    time.sleep(0.15)
    globals()[tool]("1")

POOL, THREADS = futures.ThreadPoolExecutor(), multiprocessing.pool.ThreadPool(1)

def daemon_timer(work):
    timer = threading.Timer(0, work)
    timer.daemon = True
    timer.start()

WAYS = {
    "timer": lambda work: threading.Timer(0, work).start(),
    "daemon-timer": daemon_timer,
    "thread": lambda work: threading.Thread(target=work).start(),
    "job": lambda work: POOL.submit(work),
    "job-of-a-job": lambda work: POOL.submit(lambda: (time.sleep(0.05), POOL.submit(work))),
    "callback": lambda work: POOL.submit(time.sleep, 0.05).add_done_callback(lambda _: work()),
    "thread-pool": lambda work: THREADS.apply_async(work),
    "imap": lambda work: THREADS.imap(lambda _: work(), [1]),
}
each_way = pytest.mark.parametrize("start", WAYS.values(), ids=WAYS)
"""


def failed(done):
    assert done.failures, done.output
    return {test: text for test, text in done.failures.items() if text}


@pytest.mark.parametrize("turn", ["hb.turn()", "open(__file__)"], ids=["in a turn", "in none"])
def test_a_late_call_fails_the_test_that_started_it_and_no_other(run, turn):
    source = f"""
@each_way
@pytest.mark.parametrize("check", [
    lambda trace: trace.assert_not_called("refund"),
    lambda trace: trace.assert_calls("look"),
    lambda trace: trace.assert_called({{"look", "refund"}}, times=1),
    lambda trace: trace.assert_at_most(calls=1),
])
def test_bad(trace, start, check):
    with {turn}:
        look("1")
        start(late)
    check(trace)

@each_way
def test_the_next_step_is_not_late(trace, start):
    with {turn}:
        look("1")
    trace.assert_not_called("refund")
    trace.assert_calls("look")
    with {turn}:
        start(late)

def test_with_no_trace():
    with {turn}:
        WAYS["timer"](late)

def test_last(trace):
    with hb.turn():
        time.sleep(0.3)
    trace.assert_calls()
"""
    failures = failed(run(STARTERS + source, "--highbar-timeout=30"))
    assert [test[:8] for test in failures] == ["test_bad"] * 32
    assert all("after the assertion had passed" in text for text in failures.values())


def test_a_process_pools_job_is_waited_for(run):
    source = """
@pytest.mark.parametrize("make", [futures.ProcessPoolExecutor, multiprocessing.Pool])
def test_bad(trace, make):
    global pool
    pool = make(1)
    trace.forbid("refund")
    (pool.submit if hasattr(pool, "submit") else pool.apply_async)(late)
"""
    failures = failed(run(STARTERS + source, "--highbar-timeout=30"))
    assert ["must not be called" in text for text in failures.values()] == [True] * 2


def test_work_that_outlasts_the_wait_is_named(run):
    source = """
GO = threading.Event()

def send_later():
    GO.wait()
    refund("1")

def test_bad_starts_it(trace):
    global thread
    thread = threading.Thread(target=send_later, name="mailer")
    with hb.turn():
        thread.start()
    trace.assert_not_called("refund")

def test_meanwhile(trace):
    look("1")
    trace.assert_not_called("refund")

def test_bad_later(trace):
    look("1")
    GO.set()
    thread.join()
    trace.assert_not_called("close_account")
    trace.assert_not_called("refund")
"""
    failures = failed(run(STARTERS + source, "--highbar-timeout=0.1"))
    assert [*failures] == ["test_bad_starts_it", "test_bad_later"]
    for text in failures.values():
        assert "Cannot verify" in text and "the thread 'mailer' (send_later)" in text


def test_what_a_fixture_stops_or_shares_is_no_reason_to_fail_or_wait(run):
    source = """
def serving():
    stop = threading.Event()
    threading.Thread(target=stop.wait).start()
    POOL.submit(stop.wait)
    yield
    stop.set()
    refund("clean-up") if CLEANS_UP else None

CLEANS_UP = False
own = pytest.fixture(serving, name="own")
shared = pytest.fixture(serving, scope="module", name="shared")

def test_servers(trace, own, shared):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    timer = threading.Timer(600, print)
    timer.daemon = True
    timer.start()
    look("1")
    trace.forbid("refund")

def test_clean_up_is_left_out_of_a_count(trace, own):
    global CLEANS_UP
    CLEANS_UP = True
    with hb.turn():
        look("1")
    trace.assert_calls("look")
    look("2")
"""
    assert failed(run(STARTERS + source, "--highbar-timeout=200")) == {}


def test_an_async_tests_wait_lets_its_loop_run(run):
    source = """
import unittest

TASKS = []

async def worker(token, tool):
    with hb.resume(token):
        await asyncio.sleep(0.05)
        tool("1")

def send(tool):
    with hb.turn():
        TASKS.append(asyncio.create_task(worker(hb.hand_off(), tool)))

@pytest.mark.asyncio
@pytest.mark.parametrize("check", ["forbid", "assert_not_called"])
@pytest.mark.parametrize("tool", [look, refund], ids=["good", "bad"])
async def test_it(trace, tool, check):
    send(tool)
    getattr(trace, check)("refund")

@pytest.mark.asyncio
async def test_a_thread_that_needs_the_loop(trace):
    loop = asyncio.get_running_loop()
    trace.forbid("refund")
    with hb.turn():
        POOL.submit(lambda: asyncio.run_coroutine_threadsafe(asyncio.sleep(0.05), loop).result())

class TestIt(unittest.IsolatedAsyncioTestCase):
    @pytest.fixture(autouse=True)
    def guard(self, trace):
        trace.forbid("refund")

    async def test_unittest(self):
        send(look)
"""
    failures = failed(run(STARTERS + source, "--highbar-timeout=200"))
    assert [*failures] == ["test_it[bad-forbid]", "test_it[bad-assert_not_called]"]
    assert all("must not be called" in text for text in failures.values())


def test_no_record_is_no_proof(run):
    source = """
        def test_bad(trace):
            trace.assert_not_called("refund")

        @pytest.mark.parametrize("record", [hb.record_llm, lambda: look("1")])
        def test_any_will_do(trace, record):
            record()
            trace.assert_not_called("refund")
    """
    failures = failed(run(source, "--highbar-timeout=200"))
    assert [*failures] == ["test_bad"]
    assert "Any turn, call or model call will do" in failures["test_bad"]


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_tests_share_a_wider_fixtures_turn(run, workers):
    source = """
@pytest.fixture(scope="module", autouse=True)
def warm_up():
    with hb.turn():
        hb.record("warm_up")

@pytest.fixture(scope="module", params=["1", "2"])
def conversation(request):
    with hb.turn(message="Where is it?"):
        look(request.param)
    return request.param

@pytest.fixture(scope="module")
def angry():
    with hb.turn():
        WAYS["timer"](late)

@pytest.fixture(scope="module")
def by_name(request):
    request.getfixturevalue("angry")

@pytest.fixture
def indirect(conversation):
    return conversation

def test_sets_them_up(conversation, by_name): pass

@pytest.mark.parametrize("n", range(2))
def test_shares(trace, indirect, n):
    trace.only("look").assert_calls(call("look", order_id=indirect))
    trace.assert_not_called("refund")
    assert trace.turns[-1].message == "Where is it?"

@pytest.mark.parametrize("name", ["angry", "by_name"])
def test_bad(trace, request, name):
    request.getfixturevalue(name)
    trace.assert_not_called("refund")

def test_does_not_ask(trace):
    look("3")
    trace.only({"look", "refund"}).assert_calls("look")
"""
    failures = failed(run(STARTERS + source, workers, "--highbar-timeout=30"))
    assert sorted(failures) == ["test_bad[angry]", "test_bad[by_name]"]
    assert all("must not be called" in text for text in failures.values())


def test_older_threads_and_jobs(run):
    source = """
import queue

def test_bad_between_turns(trace):
    with hb.turn():
        thread = threading.Thread(target=late)
        thread.start()
    trace.assert_not_called("refund")
    thread.join()
    with hb.turn():
        look("1")

@pytest.mark.parametrize("way", ["thread", "job"])
def test_a_server_takes_the_next_message(trace, way):
    messages = queue.Queue()
    def serve():
        for tool in iter(messages.get, None):
            with hb.turn():
                tool("1")
            messages.task_done()
    WAYS[way](serve)
    messages.put(look), messages.join()
    trace.assert_not_called("refund")
    messages.put(refund), messages.join(), messages.put(None)

@pytest.fixture(scope="module")
def with_a_straggler():
    with hb.turn():
        WAYS["thread"](late)

@pytest.fixture(scope="module")
def with_a_worker():
    stop = threading.Event()
    with hb.turn():
        WAYS["thread"](stop.wait)
    yield
    stop.set()

def test_first(with_a_straggler): pass
def test_bad_shared(trace, with_a_straggler): trace.assert_not_called("refund")
def test_its_fixture_stops_it(trace, with_a_worker): trace.assert_not_called("refund")
"""
    failures = failed(run(STARTERS + source, "--highbar-timeout=1"))
    assert [*failures] == ["test_bad_between_turns", "test_bad_shared"]
    assert all("must not be called" in text for text in failures.values())

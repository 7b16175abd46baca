"""Work keeps the turn that started it, and the host sees no other difference."""

import asyncio
import contextlib
import contextvars
import gc
import pickle
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import pytest

from highbar.archive import record_run
from highbar.testing import CannotVerify, load
from support.platforms import THREADS_INHERIT
from support.processes import environment


def users(file):
    return [each.get("context", {}).get("user") for each in file.records("tool")]


def in_a_timer(pools, work):
    timer = threading.Timer(0, work, [1])
    timer.start()
    timer.join()


async def in_the_loops_executor(work):
    await asyncio.get_running_loop().run_in_executor(None, work, 1)


SENDERS = {
    "timer": in_a_timer,
    "submit": lambda pools, work: pools[0].submit(work, 1).result(),
    "map": lambda pools, work: list(pools[0].map(work, [1])),
    "run_in_executor": lambda pools, work: asyncio.run(in_the_loops_executor(work)),
    "apply": lambda pools, work: pools[1].apply(work, [1]),
    "by keyword": lambda pools, work: pools[1].apply_async(func=work, args=[1]).get(),
    "callback": lambda pools, work: pools[1].apply_async(int, callback=work).get(),
    "pool.map": lambda pools, work: pools[1].map(work, [1]),
    "starmap": lambda pools, work: pools[1].starmap_async(work, [[1]]).get(),
    "imap": lambda pools, work: list(pools[1].imap_unordered(work, [1])),
}


@pytest.mark.parametrize("send", SENDERS.values(), ids=SENDERS)
def test_a_job_has_its_senders_turn_and_recorder_and_nothing_else(hb, file, send):
    hosts, seen = contextvars.ContextVar("hosts", default="unset"), []
    work = hb.tool(lambda n: seen.append(hosts.get()), name="work")
    with contextlib.ExitStack() as stack:
        with hb.turn(user="ann"):  # so the pools' threads start in her turn
            pools = [stack.enter_context(pool(1)) for pool in (ThreadPoolExecutor, ThreadPool)]
            send(pools, work)
        hosts.set("set")
        with record_run(hb) as recorder, hb.turn(user="bob"):
            send(pools, work)
        send(pools, work)
    assert users(file) == ["ann", "bob", None]
    assert [each["type"] for each in recorder.recording()["events"]].count("tool") == 1
    assert THREADS_INHERIT or seen == ["unset"] * 3


@pytest.mark.parametrize(("daemon", "expected"), [(False, "ann"), (True, None)])
def test_a_thread_has_the_turn_only_while_it_is_open(hb, file, daemon, expected):
    has_recorded, has_ended = threading.Event(), threading.Event()

    def work():
        hb.record("during")
        has_recorded.set()
        has_ended.wait()
        hb.record("after")

    with hb.turn(user="ann", test="t"):
        thread = threading.Thread(target=work, daemon=daemon)
        thread.start()
        has_recorded.wait()
    has_ended.set()
    thread.join()
    assert users(file) == [expected, None]
    if not daemon:
        with pytest.raises(CannotVerify, match="An untagged call of after"):
            load(file.path, test="t").assert_not_called("after")


def test_a_timer_keeps_its_turn_after_the_end(hb, file):
    has_ended = threading.Event()
    with hb.turn(user="ann"):
        timer = threading.Timer(0, lambda: (has_ended.wait(), hb.record("late")))
        timer.start()
    has_ended.set()
    timer.join()
    assert users(file) == ["ann"]


def test_a_tools_job_runs_inside_its_call(hb, file):
    with ThreadPoolExecutor() as pool:
        hb.run_tool("outer", {}, lambda: pool.submit(hb.record, "inner").result())
    inner, outer = file.records("tool")
    assert inner["parent_id"] == outer["id"]


def test_a_thread_is_left_as_it_was(hb, monkeypatch):
    errors = []
    monkeypatch.setattr(threading, "excepthook", errors.append)

    class Own(threading.Thread):
        def run(self):
            self.had_its_own_run = "run" not in vars(self)
            raise KeyError("own")

    with hb.turn():
        thread = Own()
        thread.start()
        thread.join()
        with pytest.raises(RuntimeError, match="only be started once"):
            thread.start()
    assert thread.had_its_own_run and "run" not in vars(thread)
    assert errors.pop().exc_value.args == ("own",)
    reference, thread = weakref.ref(thread), None
    gc.collect()
    assert reference() is None


def test_a_job_is_left_as_it_was(hb):
    class Pickling(ThreadPoolExecutor):
        def submit(self, fn, /, *args):
            return super().submit(pickle.loads(pickle.dumps(fn)), *args)

    with hb.turn(), ThreadPoolExecutor() as pool, Pickling() as pickling:
        assert pool.submit(dict, fn=1, func=2, self=3).result() == {"fn": 1, "func": 2, "self": 3}
        assert type(pool.submit(int, "x").exception()) is ValueError
        assert pickling.submit(abs, -1).result() == 1
        with pytest.raises(TypeError):
            pool.submit()


def test_nothing_is_patched_until_something_is_recorded(file):
    source = """if True:
        import sys, threading
        start, finders = threading.Thread.start, list(sys.meta_path)
        import highbar
        off, on = highbar.Highbar(), highbar.Highbar(sys.argv[1])
        with off.turn():
            off.tool(abs)(1)
        assert (threading.Thread.start, sys.meta_path) == (start, finders)
        with on.turn(user="ann"):
            from concurrent.futures import ThreadPoolExecutor
            from multiprocessing.pool import ThreadPool
            ThreadPoolExecutor().submit(on.record, "first").result()
            ThreadPool(1).apply(on.record, ["second"])
    """
    subprocess.run([sys.executable, "-c", source, file.path], check=True, env=environment())
    assert users(file) == ["ann", "ann"]


@pytest.fixture
def stream(hb):
    @contextlib.contextmanager
    def turn_of(user):
        with hb.turn(user=user):
            yield

    def step(user):
        with hb.turn():
            hb.record("inner", {"for": user})

    def stream(user):
        with turn_of(user):
            for _ in range(2):
                yield
                hb.record("own", {"for": user})
                step(user)

    return stream


def are_all_filed_right(file, count):
    return users(file) == [each["args"]["for"] for each in file.records("tool")][:count]


def test_each_generator_has_its_own_turn(hb, file, stream):
    ann, bob = stream("ann"), stream("bob")
    next(ann), next(bob)
    with hb.turn(user="eve"):
        list(ann)
        hb.record("own", {"for": "eve"})
    list(bob)
    hb.record("own", {"for": None})
    assert len(users(file)) == 10 and are_all_filed_right(file, 10)
    assert "parent_turn_id" not in file.records("turn_start")[1]


def test_a_generator_keeps_its_turn_when_each_step_has_a_new_context(file, stream):
    steps = stream("ann")
    for _ in range(3):
        contextvars.copy_context().run(next, steps, None)
    assert users(file) == ["ann"] * 4


def test_async_generators_and_their_tasks(hb, file):
    async def sub_agent(user):
        with hb.turn():
            yield hb.record("inner", {"for": user})

    async def read(steps):
        return [each async for each in steps]

    async def stream(user):
        with hb.turn(user=user):
            await asyncio.create_task(read(sub_agent(user)))
            yield
            await asyncio.gather(asyncio.to_thread(hb.record, "own", {"for": user}))
            await asyncio.to_thread(hb.record, "own", {"for": user})

    async def main():
        ann, bob = stream("ann"), stream("bob")
        for steps in (ann, bob, ann, bob):
            await anext(steps, None)

    asyncio.run(main())
    assert users(file) == ["ann", "bob", "ann", "ann", "bob", "bob"]

"""Kills, forks, signals, full disks and load, in real processes."""

import collections
import json
import os
import signal
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.platforms import (
    WINDOWS,
    needs_fifo,
    needs_fork,
    needs_limits,
    needs_linux,
    needs_signals,
)
from support.processes import run_python

PRELUDE = """
import os, signal, sys, threading, time
import highbar
hb = highbar.Highbar(sys.argv[1])
refund = hb.tool(lambda n, then=None: then() if then else n, name="refund", omit="then")
"""


@pytest.fixture
def run(file):
    def run(source, *args, path=file.path, **options):
        return run_python(PRELUDE + textwrap.dedent(source), path, *args, **options)

    return run


def test_import_is_small_and_starts_nothing(file):
    done = run_python(
        """
        import json, os, sys
        def descriptors_and_threads():
            if sys.platform == "linux":
                return os.listdir("/proc/self/fd"), os.listdir("/proc/self/task")
            return len(sys._current_frames())
        before, held = set(sys.modules), descriptors_and_threads()
        import highbar
        highbar.asgi.Middleware, highbar.Highbar(sys.argv[1]).record("f", {"n": 1})
        assert descriptors_and_threads() == held
        print(*set(sys.modules) - before)
        """,
        file.path,
    )
    loaded = set(done.stdout.split())
    assert not loaded & {"asyncio", "importlib.metadata"}
    assert not loaded & {"highbar.archive", "highbar.testing", "highbar._reading", "highbar._cli"}


def test_ordinary_recording_imports_nothing(file):
    done = run_python(
        """
        import sys
        import highbar
        hb = highbar.Highbar(sys.argv[1])
        @hb.tool
        def pages(order):
            yield {order}
        before = set(sys.modules)
        with hb.turn(message="caf\\xe9"), hb.resume(hb.hand_off()):
            list(pages(b"7"))
            hb.run_tool("look", {"n": 1}, lambda n: object())
            hb.record("pay", error=ValueError("declined"), started_at=1.5)
            hb.record_llm(requested=[{"fn": "pay"}])
            hb.record_gap("not followed")
        print(*set(sys.modules) - before)
        """,
        file.path,
    )
    assert done.stdout.split() == []
    assert [r["fn"] for r in file.records() if r["type"] == "tool"] == ["pages", "look", "pay"]


def test_an_error_is_withheld_whole_if_the_search_for_secrets_cannot_be_loaded(run, file):
    run("""
        hb = highbar.Highbar(sys.argv[1], redact=["card"])
        sys.path.clear()
        sys.modules.pop("html", None)
        hb.record("pay", {"card": "4242-4242"}, error="declined 4242-4242")
    """)
    call = file.one("tool")
    assert (call["error"], call["degraded"]) == ("[redacted]", ["/args/card", "/error"])


def test_kill_leaves_the_start(run, file):
    kill = signal.SIGTERM if WINDOWS else signal.SIGKILL  # either ends the process at once
    done = run(f"refund(7, lambda: os.kill(os.getpid(), {kill:d}))", check=False)
    assert abs(done.returncode) == kill
    assert file.records()[-1] == file.one("tool_start")
    assert file.one("tool_start")["args"] == {"n": 7}


def test_call_open_at_exit_is_unfinished(run, file):
    run("""
        entered = threading.Event()
        hang = lambda: entered.set() or time.sleep(600)
        threading.Thread(target=refund, args=(7, hang), daemon=True).start()
        entered.wait()
    """)
    assert (file.one()["unfinished"], file.one()["args"]) == (True, {"n": 7})


@needs_fork
def test_fork_with_threads_writing(run, file):
    run("""
        stop = threading.Event()
        def work():
            while not stop.is_set():
                refund(-1)
        threads = [threading.Thread(target=work) for _ in range(3)]
        for thread in threads:
            thread.start()
        for n in range(15):
            if (pid := os.fork()) == 0:
                refund(n)
                os._exit(0)
            assert os.waitpid(pid, 0)[1] == 0
        stop.set()
    """)
    calls = file.records("tool")
    assert [call["args"]["n"] for call in calls if call["args"]["n"] >= 0] == list(range(15))
    assert len({call["id"] for call in calls}) == len(calls)


@needs_fork
@pytest.mark.parametrize("module", ["html", "urllib.parse"])
def test_fork_while_another_thread_loads_a_module_of_ours(run, file, module):
    run(
        """
        follower = highbar.Highbar(redact=["card"])
        def pay(card):
            if sys.argv[2] == "urllib.parse":
                os.environ["HIGHBAR_TRACES_URL"] = f"file://{sys.argv[1]}"
            else:
                os.environ["HIGHBAR_TRACES_URL"] = sys.argv[1]
            follower.record("pay", {"card": card}, error=f"declined {card}")

        import importlib.util
        sys.modules.pop(sys.argv[2], None)
        source = importlib.util.find_spec(sys.argv[2]).origin
        loading = threading.Event()
        def load_slowly(event, args):
            if event == "exec" and getattr(args[0], "co_filename", None) == source:
                loading.set()
                time.sleep(0.3)
        sys.addaudithook(load_slowly)

        threading.Thread(target=pay, args=["in-thread"]).start()
        assert loading.wait(30)
        if os.fork() == 0:
            signal.alarm(20)
            pay("in-child")
            os._exit(0)
        assert os.wait()[1] == 0
        """,
        module,
    )
    assert [call["error"] for call in file.records("tool")] == ["declined [redacted]"] * 2


@needs_fork
def test_forked_child_does_not_end_what_its_parent_began(run, file):
    run("""
        def fork():
            if os.fork() == 0:
                refund(2)
                sys.exit()
            os.wait()
        with hb.turn(test="t"):
            refund(1, fork)
    """)
    child, parent = file.records("tool")
    assert (child["parent_id"], child["turn_id"]) == (parent["id"], file.one("turn")["turn_id"])
    assert "error" not in parent


def test_daemon_that_closes_every_descriptor(run, file, tmp_path):
    run(
        """
        refund(1)
        os.closerange(3, 1024)
        strangers = [open(sys.argv[2], "a") for _ in range(10)]
        refund(2)
        """,
        tmp_path / "stranger",
    )
    assert (tmp_path / "stranger").read_text() == ""
    assert len(file.records("tool")) == 2


@needs_signals
def test_recording_in_a_signal_handler(run, file):
    done = run("""
        handled = []
        def handler(*_):
            handled.append(refund(-1))
            signal.setitimer(signal.ITIMER_REAL, 0.0003)
        signal.signal(signal.SIGALRM, handler)
        handler()
        n = 0
        while len(handled) < 200:
            n += refund(1)
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        print(n, len(handled))
    """)
    counts = collections.Counter(call["result"] for call in file.records("tool"))
    assert done.stdout.split() == [str(counts[1]), str(counts[-1])]


@pytest.mark.parametrize("handler", ["time_out", "functools.partial(time_out, 1)", "Alarm()"])
@needs_signals
def test_timeout_raised_by_a_signal_handler_reaches_the_host(run, handler):
    done = run(
        f"""
        import functools
        def time_out(*_):
            raise TimeoutError
        class Alarm:
            __call__ = time_out
        signal.signal(signal.SIGALRM, {handler})
        for n in range(300):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.0002 + n / 1e6)
                while True:  # ends only if no timeout is ever swallowed
                    refund([set("ab"), float("nan"), dict(k=[1])])
            except TimeoutError:
                pass
        print("all arrived")
        """,
        timeout=60,
    )
    assert done.stdout == "all arrived\n"


@needs_fifo
def test_fifo_that_nobody_reads(run, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    done = run(
        """
        refund(1)
        idle = os.open(sys.argv[1], os.O_RDONLY | os.O_NONBLOCK)
        print(sum(refund(1) for _ in range(2000)), len(refund("x" * 200_000)))
        """,
        path=tmp_path / "pipe",
    )
    assert done.stdout == "2000 200000\n"
    assert "No such device or address" in done.stderr


@needs_linux
def test_full_device(run):
    done = run("print(sum(refund(1) for _ in range(100)))", path="/dev/full")
    assert done.stdout == "100\n"
    assert done.stderr.count("No space left on device") == 1


@pytest.mark.parametrize("afterwards", ["refund(2)", "pass  # the count goes out at exit"])
@needs_limits
def test_disk_that_fills_in_mid_record(run, file, afterwards):
    run(f"""
        import resource
        _, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (os.path.getsize(sys.argv[1]) + 20, hard))
        assert [refund(1), refund(1)] == [1, 1]
        resource.setrlimit(resource.RLIMIT_FSIZE, (hard, hard))
        {afterwards}
    """)
    lines = file.path.read_text().splitlines()
    assert len(lines.pop(2)) == 20
    file.path.write_text("\n".join(lines) + "\n")
    assert file.one("lost")["count"] == 4
    assert len(file.records("tool")) == afterwards.count("refund")
    assert file.declared() == {"refund"}


@pytest.mark.slow
def test_8_processes_of_4_threads_lose_nothing(run, file):
    source = """
        hb.declare("only_" + sys.argv[2])
        def work(who):
            with hb.turn(test=who):
                for n in range(3125):
                    refund(f"{who}/{n}")
        threads = [threading.Thread(target=work, args=[f"{sys.argv[2]}.{t}"]) for t in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    """
    with ThreadPoolExecutor(8) as pool:
        assert {done.stderr for done in pool.map(lambda p: run(source, p), range(8))} == {""}
    seen = {"tool": [], "tool_start": []}
    with file.path.open() as lines:
        for record in map(json.loads, filter(str.strip, lines)):
            if record["type"] in seen:
                assert record["args"]["n"].startswith(record["context"]["test"] + "/")
                seen[record["type"]].append((record["args"]["n"], record["id"]))
    assert sorted(seen["tool"]) == sorted(seen["tool_start"])
    assert len(seen["tool"]) == 100_000
    assert [len(set(column)) for column in zip(*seen["tool"], strict=True)] == [100_000] * 2


@pytest.mark.slow
def test_memory_is_flat_over_a_million_calls(run):
    done = run(
        """
        with hb.turn(test="t"):
            for batch in range(100):
                for n in range(10_000):
                    refund(n)
                os.truncate(sys.argv[1], 0)
                if batch in (0, 99):
                    print(sys.getallocatedblocks())
        """,
        timeout=600,
    )
    first, last = map(int, done.stdout.split())
    assert last - first < 100


def test_scripts_tool_can_be_sent_to_a_worker(run, file):
    run("""
        import cloudpickle, subprocess
        worker = "import pickle, sys; assert pickle.load(sys.stdin.buffer)(5) == 5"
        subprocess.run([sys.executable, "-c", worker], input=cloudpickle.dumps(refund), check=True)
    """)
    assert file.one()["result"] == 5
    assert "refund" in file.declared()

"""The readers' time as multiples of a bare `json.loads` loop, their memory, and their growth."""

import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from traffic import write_traffic

import highbar
from highbar.testing import call, load

SMALL_MB, LARGE_MB = 50, 200
MAX_MB = 100
MAX_GROWTH = 7  # at four times the size, where 4 is linear and 16 quadratic
#: Each with its aim.
COMMANDS = {
    "show": 4,
    "show --html page.html": 4,
    "show --grep test-4242": 2,
    "show --failed": 2,
    "check rules.py --by test": 5,
    "stats": None,
}
RULES = """
from highbar.testing import call

def rule_search_once(trace):
    trace.forbid(call("search").preceded_by("search"))

def rule_no_card(trace):
    trace.forbid(call("search", order_id="card"))

def rule_few_calls(trace):
    trace.assert_at_most(calls=10)
"""
LOOK_FIRST = call("cancel").unless_preceded_by("get", same="n")


def measure(path: Path, arguments: list[str]) -> tuple[float, float]:
    """Return the CPU seconds and peak MB of `highbar-trace`. The path goes before any option."""
    words = list(itertools.takewhile(lambda word: not word.startswith("--"), arguments))
    command = [sys.executable, "-m", "highbar", *words, path, *arguments[len(words) :]]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    _, status, usage = os.wait4(subprocess.Popen(command, cwd=path.parent, **quiet).pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def cpu(action) -> float:
    start = time.process_time()
    action()
    return time.process_time() - start


def loop_seconds(path: Path) -> float:
    def loop() -> None:
        with path.open("rb") as lines:
            for line in lines:
                json.loads(line)

    return min(cpu(loop) for _ in range(2))


def commands(folder: Path) -> list[str]:
    (folder / "rules.py").write_text(RULES)
    small, large = folder / "small", folder / "large"
    write_traffic(small, SMALL_MB)
    write_traffic(large, LARGE_MB)
    loop, missed = loop_seconds(large), []
    print(f"The loop takes {loop:.1f} s for {LARGE_MB} MB.\n")
    print(f"| | times the loop | aim | peak memory at {SMALL_MB} MB | at {LARGE_MB} MB |")
    print("|---|---:|---:|---:|---:|")
    for command, aim in COMMANDS.items():
        (_, less), (seconds, mb) = (measure(path, command.split()) for path in (small, large))
        print(f"| `{command}` | {seconds / loop:.1f} | {aim or ''} | {less:.0f} MB | {mb:.0f} MB |")
        missed += [command] * (mb > MAX_MB)
    # Last, since a child's peak memory starts at its parent's.
    ratio = cpu(lambda: load(small)) / loop_seconds(small)
    print(f"| `load`, at {SMALL_MB} MB | {ratio:.1f} | 3 | | |")
    return missed


def calls(folder: Path, count: int) -> float:
    hb = highbar.Highbar(folder / "trace")
    with hb.turn():
        for n, name in itertools.product(range(count * 10), ("get", "cancel")):
            hb.record(name, {"n": n})
    return cpu(lambda: load(folder).forbid(LOOK_FIRST))


def hosts(folder: Path, count: int) -> float:
    for host in range(count // 4):
        hb = highbar.Highbar(folder / f"host{host}")
        for _ in range(20):
            with hb.turn():
                hb.record("get", {"n": 1})
                hb.record("cancel", {"n": 1})
    return cpu(lambda: load(folder).forbid(LOOK_FIRST))


def tools(folder: Path, count: int) -> float:
    hb = highbar.Highbar(folder / "trace")
    hb.declare("search", *(f"tool{n}" for n in range(count * 2)))
    for n in range(count * 2):
        with hb.turn(test=n):
            hb.record(f"tool{n}")
    (folder / "rules.py").write_text(RULES)
    return measure(folder / "trace", ["check", "rules.py", "--by", "test"])[0]


def one_response(folder: Path, count: int) -> float:
    hb = highbar.Highbar(folder / "trace")
    names = ["get"] * count + ["cancel"] * count
    with hb.turn():
        hb.record("get")
        hb.record_llm(requested=[{"fn": fn, "args": {"n": n}} for n, fn in enumerate(names)])
        for n, fn in enumerate(names):
            hb.record(fn, {"n": n})
        hb.record("get")

    def judge() -> None:
        trace = load(folder / "trace")
        trace.forbid(call("cancel").unless_preceded_by("get"))
        trace.forbid(call("cancel").unless_followed_by("get"))
        trace.only(call("cancel").unless_preceded_by(call("get", n=int))).assert_called("cancel")
        trace.assert_calls("get", ..., "cancel", "get")

    return cpu(judge)


def growth(folder: Path) -> list[str]:
    print("\n| Four times the | time | after | ratio |\n|---|---:|---:|---:|")
    missed = []
    for name, run in {
        "calls": calls,
        "hosts": hosts,
        "declared tools and groups": tools,
        "calls of one response": one_response,
    }.items():
        short, long = (run(folder / f"{run.__name__}{count}", count) for count in (1_000, 4_000))
        print(f"| {name} | {short:.2f} s | {long:.2f} s | {long / short:.1f} |")
        missed += [name] * (long / short > MAX_GROWTH)
    return missed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        missed = commands(Path(name)) + growth(Path(name))
    sys.exit(f"over the limit: {missed}" if missed else 0)

"""How costs grow at ten times the size: a ratio near 10 is linear, and one near 100 quadratic."""

import json
import resource
import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path

from workloads import cpu_us

import highbar
from highbar.archive import build_recording_envelope, record_run
from highbar.testing import Trace, call, load

Row = tuple[str, float, float, float]  # what was measured, at both sizes, and the ratio's limit

SIZES = (10_000, 100_000)
LINEAR, FLAT = 20, 1.5
SUITE = """
import pytest, highbar
hb = highbar.Highbar()

@pytest.mark.parametrize("n", range({count}))
def test_it(trace, n):
    trace.forbid(highbar.testing.call("fetch", n=-1))
    hb.record("fetch", {{"n": n}}, result="x" * 900_000)
"""
PEAK_MEMORY = """
import resource, sys, pytest
assert pytest.main(["-q"]) == 0
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000)
"""


def write(path: Path, count: int, coerced: bool) -> Path:
    """With `coerced`, the model asks for each call with text that the tool makes a number."""
    hb = highbar.Highbar(path)
    hb.declare("refund")
    with hb.turn():
        for n in range(count):
            if coerced:
                hb.record_llm(requested=[{"fn": "get", "args": {"n": str(n), "page": n % 3}}])
            hb.record("get", {"n": n, "page": n % 3})
    return path


def best_ms(path: Path, check: Callable[[Trace], object]) -> float:
    """Load anew for each round, since a trace remembers how it paired requests with calls."""

    def once() -> float:
        trace = load(path)
        return cpu_us(lambda: check(trace)) / 1000

    return min(once() for _ in range(3))


def peak_mb(path: Path, check: Callable[[Trace], object]) -> float:
    trace = load(path)
    tracemalloc.start()
    check(trace)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def first_and_last(trace: Trace) -> None:
    trace.assert_calls(call("get", n=0), ..., call("get", n=len(trace.calls) - 1))


def assertions(folder: Path) -> Iterator[Row]:
    small, large = (write(folder / f"plain{size}", size, coerced=False) for size in SIZES)
    label = "ordered `assert_calls(a, ..., b)`, 10,000 calls"
    yield f"{label}: ms", best_ms(small, first_and_last), best_ms(large, first_and_last), LINEAR
    yield "the same: MB", peak_mb(small, first_and_last), peak_mb(large, first_and_last), LINEAR
    paths = [write(folder / f"coerced{size}", size, coerced=True) for size in SIZES]
    short, long = (best_ms(path, lambda trace: trace.assert_not_called("refund")) for path in paths)
    yield "`assert_not_called`, 10,000 coerced requests: ms", short, long, LINEAR


def plugin(folder: Path) -> Iterator[Row]:
    def peak(count: int) -> float:
        (folder / "test_it.py").write_text(SUITE.format(count=count))
        output = subprocess.check_output([sys.executable, "-B", "-c", PEAK_MEMORY], cwd=folder)
        return float(output.splitlines()[-1])

    yield "pytest, 50 passing tests with 0.9 MB results: peak MB", peak(50), peak(500), FLAT


def huge_files(folder: Path) -> Iterator[tuple[str, Path]]:
    hb = highbar.Highbar()
    with record_run(hb) as run:
        hb.record("get", result="ROWS")
    before, after = json.dumps(build_recording_envelope(run, complete=True), indent=1).split(
        '"ROWS"'
    )
    with (folder / "envelope").open("w") as file:
        file.writelines([before, "[\n", *[f'"{"x" * 10**6}",\n'] * 400, "0]", after])
    yield "a 400 MB envelope", folder / "envelope"
    rows = "{}," * 20_000_000
    (folder / "line").write_text(f'{{"v":1,"type":"tool","fn":"get","result":[{rows}0]}}\n')
    yield "a 60 MB line of small objects", folder / "line"


def show_under_cap(path: Path) -> list[str]:
    """Return what `highbar-trace show` prints to standard error."""
    done = subprocess.run(
        [sys.executable, "-m", "highbar", "show", path.name],
        cwd=path.parent,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30)),
    )
    return done.stderr.splitlines()


if __name__ == "__main__":
    print("| | measured | at ten times the size | ratio | limit |\n|---|---:|---:|---:|---:|")
    missed = []
    with tempfile.TemporaryDirectory() as folder:
        # The plugin first: a child's peak memory starts at its parent's.
        for label, small, large, limit in (*plugin(Path(folder)), *assertions(Path(folder))):
            print(f"| {label} | {small:,.1f} | {large:,.1f} | {large / small:.1f} | {limit} |")
            if large / small > limit:
                missed.append(label)
        print("\n| `show` under a 1 GB cap | |\n|---|---|")
        for label, path in huge_files(Path(folder)):
            complaints = show_under_cap(path)
            print(f"| {label} | {' '.join(complaints) or 'shown'} |")
            if len(complaints) > 1:
                missed.append(label)
    sys.exit(f"over the limit: {missed}" if missed else 0)

"""What the assertions cost: matching, the pytest fixture, and finding a test in a long trace."""

import json
import statistics
import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from traffic import write_traffic
from workloads import cpu_us

import highbar
from highbar.testing import Trace, call, load

Row = tuple[str, float, float]  # what was measured, the figure, and the limit that we promise

SUITE = """
import pytest, highbar
hb = highbar.Highbar()
look = hb.tool(lambda n: n, name="look")

@pytest.mark.parametrize("n", range(1000))
def test_it(n, {fixture}):
    with hb.turn():
        look(n)
    {assertion}
"""
CHECK = 'trace.assert_calls("look")'
TIMER = """
import json, time, pytest
times = []

@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol():
    start = time.process_time()
    yield
    times.append((time.process_time() - start) * 1000)

def pytest_sessionfinish():
    open("times.json", "w").write(json.dumps(times))
"""


def matching(folder: Path) -> Iterator[Row]:
    for shape, length in (("in sequence", 0.5), ("10 at a time", 9.5)):
        hb = highbar.Highbar(path := folder / shape)
        for n in range(1000):
            hb.record("look", {"n": n % 50}, started_at=n + 1, ended_at=n + 1 + length)
        trace = load(path)
        pattern = [each for n in range(20) for each in (..., call("look", n=n * 7 % 50))]
        for ending, holds in (([...], True), ([..., call("look", n=0)], False)):
            check = partial(decide, trace, [*pattern, *ending], holds)
            ms = min(cpu_us(check) for _ in range(3)) / 1000
            yield f"1,000 calls {shape}, {'match' if holds else 'no match'}: ms", ms, 500


def decide(trace: Trace, pattern: list[Any], holds: bool) -> None:
    try:
        trace.assert_calls(*pattern)
    except AssertionError as error:
        if holds or type(error) is not AssertionError:
            raise
    else:
        assert holds


def fixture(folder: Path) -> Iterator[Row]:
    """Compare with the same tests without the fixture, in which recording is off too."""
    (folder / "conftest.py").write_text(TIMER)
    runs: dict[str, list[list[float]]] = {"": [], "trace": []}
    for argument, assertion in [("", ""), ("trace", CHECK)] * 5:
        (folder / "test_it.py").write_text(SUITE.format(fixture=argument, assertion=assertion))
        pytest = [sys.executable, "-B", "-m", "pytest", "-q"]
        subprocess.run(pytest, cwd=folder, check=True, capture_output=True)
        runs[argument].append(json.loads((folder / "times.json").read_text()))
    for label, part in (("first", slice(100)), ("last", slice(-100, None))):
        bare, used = (min(statistics.median(run[part]) for run in each) for each in runs.values())
        yield f"the fixture and one assertion, {label} 100 of 1,000 tests: ms added", used - bare, 5


def searching(folder: Path) -> Iterator[Row]:
    test = f"test-{write_traffic(path := folder / 'long.jsonl', 200) // 2}"

    def find() -> None:
        load(path, test=test).assert_calls("get_order", "search")

    def parse() -> None:
        with path.open("rb") as lines:
            for line in lines:
                json.loads(line)

    finds, parses = zip(*((cpu_us(find), cpu_us(parse)) for _ in range(3)), strict=True)
    yield "finding a test in 200 MB: share of parsing every line", min(finds) / min(parses), 0.2
    tracemalloc.start()
    find()
    yield "the same: peak MB allocated", tracemalloc.get_traced_memory()[1] / 1e6, 5
    tracemalloc.stop()


if __name__ == "__main__":
    print("| | measured | limit |\n|---|---:|---:|")
    missed = []
    for measure in (matching, fixture, searching):
        with tempfile.TemporaryDirectory() as folder:
            for label, figure, limit in measure(Path(folder)):
                print(f"| {label} | {figure:.{2 if figure < 10 else 0}f} | {limit} |", flush=True)
                missed += [label] * (figure > limit)
    sys.exit(f"over the limit: {missed}" if missed else 0)

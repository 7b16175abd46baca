"""Calls a second that processes record into one file, by the wall clock."""

import multiprocessing
import os
import tempfile
import time
from multiprocessing.synchronize import Barrier
from pathlib import Path

from workloads import RESULTS, tool_returning

import highbar

CALLS = 80_000


def work(path: Path, calls: int, ready: Barrier) -> None:
    hb = highbar.Highbar(path)
    tool = hb.tool(tool_returning(RESULTS["small"]))
    ready.wait()
    with hb.turn(test="benchmark-0001"):
        for _ in range(calls):
            tool("1042")


def calls_a_second(processes: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        path, ready = Path(folder, "trace.jsonl"), multiprocessing.Barrier(processes + 1)
        args = (path, CALLS // processes, ready)
        workers = [multiprocessing.Process(target=work, args=args) for _ in range(processes)]
        for worker in workers:
            worker.start()
        ready.wait()
        start = time.perf_counter()
        for worker in workers:
            worker.join()
        seconds = time.perf_counter() - start
        if (recorded := path.read_bytes().count(b'"type":"tool",')) != CALLS:
            raise SystemExit(f"recorded {recorded} calls of {CALLS}")
    return CALLS / seconds


if __name__ == "__main__":
    rounds = [{n: calls_a_second(n) for n in (1, 8)} for _ in range(3)]
    print(f"| processes on {os.cpu_count()} cores | calls a second |\n|---|---:|")
    for n in (1, 8):
        print(f"| {n} | {max(each[n] for each in rounds):,.0f} |")

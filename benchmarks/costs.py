"""What redaction and cutting cost, as multiples of encoding and appending what is kept."""

import os
import sys
import tempfile
from collections.abc import Iterator
from json import JSONEncoder
from pathlib import Path
from typing import Any, NamedTuple

from workloads import RESULTS, cpu_us

import highbar

ROUNDS = 15
MAX_BYTES = 200_000


class Case(NamedTuple):
    label: str
    result: Any
    kept: Any  # what the floor encodes
    options: dict[str, Any]
    calls: int
    limit: float
    degraded: bool


def cases() -> Iterator[Case]:
    rows, redact = RESULTS["100 rows"], {"redact": ["card"]}
    yield Case("100 rows with `redact` set, and no such key", rows, rows, redact, 20, 2.5, False)
    rows = [row | {"card": "4242424242424242"} for row in rows]
    yield Case("100 rows with a redacted key in each", rows, rows, redact, 20, 5, True)
    cut = {"max_value_bytes": MAX_BYTES}
    rows = [{"id": n, "name": f"name {n}", "paid": True} for n in range(100_000)]
    yield Case("100,000 rows, cut at 200 kB", rows, rows[: MAX_BYTES // 43], cut, 1, 8, True)
    numbers = range(10**6, 2 * 10**6)
    kept = list(numbers[: MAX_BYTES // 8])
    yield Case("a set of a million, cut at 200 kB", set(numbers), kept, cut, 1, 8, True)


def ratio(case: Case, folder: Path) -> float:
    trace = folder / "trace"
    trace.write_bytes(b"")
    tool = highbar.Highbar(trace, **case.options).tool(lambda: case.result, name="search")
    record = {"v": 1, "type": "tool", "fn": "search", "args": {}, "result": case.kept}
    encode = JSONEncoder(separators=(",", ":"), check_circular=False).encode
    fd = os.open(folder / "floor", os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def floor() -> None:
        os.write(fd, (encode(record) + "\n").encode())

    def cost(action: Any) -> float:
        return cpu_us(lambda: [action() for _ in range(case.calls)])

    traced, bare = zip(*((cost(tool), cost(floor)) for _ in range(ROUNDS)), strict=True)
    os.close(fd)
    written = trace.read_bytes()
    count = ROUNDS * case.calls
    if (
        written.count(b'"result":[') != count
        or written.count(b'"degraded"') != count * case.degraded
    ):
        sys.exit(f"{case.label}: not every call was recorded as it should be")
    return min(traced) / min(bare)


if __name__ == "__main__":
    print("| | floors | limit |\n|---|---:|---:|")
    missed = []
    with tempfile.TemporaryDirectory() as folder:
        for case in cases():
            measured = ratio(case, Path(folder))
            print(f"| {case.label} | {measured:.2f} | {case.limit} |")
            if measured > case.limit:
                missed.append(case.label)
    sys.exit(f"over the limit: {missed}" if missed else 0)

"""A strict reader of raw trace lines, independent of the product's own."""

import json
import time
from pathlib import Path


def _no_duplicates(pairs):
    assert len(dict(pairs)) == len(pairs), f"duplicate keys in {pairs}"
    return dict(pairs)


def _no_constant(name):
    raise AssertionError(f"{name} is not JSON")


def parse(line):
    record = json.loads(line, object_pairs_hook=_no_duplicates, parse_constant=_no_constant)
    json.dumps(record, ensure_ascii=False).encode()  # raises on half a surrogate pair
    assert record["v"] == 1
    assert isinstance(record["ts"], float)
    return record


class TraceFile:
    def __init__(self, path):
        self.path = Path(path)

    def records(self, kind=None, *, test=None):
        """Return the whole lines' records. A live server may be in the middle of another."""
        data = self.path.read_bytes() if self.path.exists() else b""
        lines = data[: data.rfind(b"\n") + 1].decode().splitlines()
        return [
            record
            for record in map(parse, filter(None, lines))
            if kind in (None, record["type"])
            and test in (None, record.get("context", {}).get("test"))
        ]

    def one(self, kind="tool", **where):
        (record,) = self.records(kind, **where)
        return record

    def types(self, **where):
        return [record["type"] for record in self.records(**where)]

    def declared(self):
        """Return the tools in force for a reader that voids all before the last `hello`."""
        names = set()
        for record in self.records():
            if record["type"] == "hello":
                names = set(record["tools"])
            elif record["type"] == "tools":
                names.update(record["names"])
        return names


def wait_for(condition, seconds=30):
    """Poll until `condition` returns something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting after {seconds} s"
        time.sleep(0.01)
    return value

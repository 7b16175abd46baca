"""Traces written by hand, as another writer or a mishap would leave them."""

import json

from hypothesis import Phase, settings

SEEDED = settings(derandomize=True, database=None, deadline=None, phases=[Phase.generate])

# The same text, as editors and other systems save it again.
RESAVES = {
    "CRLF": lambda data: data.replace(b"\n", b"\r\n"),
    "BOM": lambda data: b"\xef\xbb\xbf" + data,
    "blank lines": lambda data: b"\n" + data.replace(b"\n", b"\n \n") + b"\n",
    "no last newline": lambda data: data.rstrip(),
    "all of them": lambda data: b"\xef\xbb\xbf\r\n" + data.replace(b"\n", b"\r\n\r\n").rstrip(),
}


def record(kind, test=None, **fields):
    context = {} if test is None else {"context": {"test": test}}
    return {"v": 1, "type": kind, **fields, **context, "ts": fields.get("ts", 1.5)}


def tool(fn, args=None, **fields):
    return record("tool", fn=fn, args=args or {}, **fields)


def hello(*tools):
    return record("hello", sdk="test/1", pid=1, tools=[*tools])


def write(path, *lines):
    """Write records, and bytes as they are, a line each."""
    encoded = (
        line if isinstance(line, bytes) else json.dumps(line, separators=(",", ":")).encode()
        for line in lines
    )
    path.write_bytes(b"".join(line + b"\n" for line in encoded))
    return path

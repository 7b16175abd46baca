"""One line of a trace: a record, or damage."""

from __future__ import annotations

import json
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any, NoReturn

from .._format import CALL_TYPES

Record = dict[str, Any]

MAX_LINE = 64 * 2**20
BLOCK = 2**16
_VERSION_0 = ("fn", "args", "result", "error", "ts", "started_at", "ended_at")


@dataclass(frozen=True)
class Damage:
    """A line that cannot be read. `text` is its start and its end, to tell whose it was."""

    path: str
    line: int
    cause: str
    text: bytes = b""

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.cause}"


def refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


_decode = json.JSONDecoder(parse_constant=refuse_constant).decode


def parse_line(line: bytes, path: str, number: int) -> Record | Damage | None:
    """Return None for a blank line."""
    try:
        if isinstance(line, _TooLong):
            raise ValueError("the line is over 64 MB")
        text = line.removeprefix(BOM_UTF8).decode()
        return validate_record(_decode(text)) if text and not text.isspace() else None
    except json.JSONDecodeError as error:
        cause = f"not JSON ({error.msg.removesuffix(' at')} at column {error.pos + 1})"
    except UnicodeDecodeError:
        cause = "not UTF-8 text"
    except RecursionError:
        cause = "nested too deeply to read"
    except ValueError as error:
        cause = str(error)
    return Damage(path, number, cause, line[:BLOCK] + line[BLOCK:][-BLOCK:])


def validate_record(record: Any) -> Record:
    """Return a record in the form of version 1, or raise `ValueError`."""
    if type(record) is not dict:
        raise ValueError("not a JSON object")
    version = record.get("v", 0)
    if type(version) is not int or version not in (0, 1):
        newer = type(version) is int and version > 1
        raise ValueError(f"format version {version} needs a newer highbar" if newer else "bad `v`")
    if version == 0:
        context = {key: record[key] for key in record if key not in (*_VERSION_0, "v")}
        call = {key: record[key] for key in _VERSION_0 if key in record}
        record = {"v": 1, "type": "tool", **call, "context": context}
    if type(record.get("type")) is not str:
        raise ValueError("a record with no `type`")
    if record["type"] in CALL_TYPES:
        if type(record.get("fn")) is not str or not record["fn"]:
            raise ValueError("a tool call with no `fn`")
        if type(record.get("args", {})) is not dict:
            raise ValueError("`args` is not an object")
    if type(record.get("context", {})) is not dict:
        raise ValueError("`context` is not an object")
    return record  # type: ignore[no-any-return]


def blocks(file: IO[bytes]) -> Iterator[bytes]:
    """Read whole lines, many at a time. Only the last block may lack its newline.

    Of a line that is over the limit, only the ends are kept, which `parse` refuses.
    """
    while block := file.read(BLOCK):
        if block.endswith(b"\n"):
            yield block
            continue
        rest = file.readline(BLOCK)
        if len(rest) < BLOCK or rest.endswith(b"\n"):
            yield block + rest
            continue
        whole, newline, start = block.rpartition(b"\n")
        if newline:
            yield whole + newline
        yield _long_line(file, start + rest)


def _long_line(file: IO[bytes], start: bytes) -> bytes:
    parts, size = [start], len(start)
    while not parts[-1].endswith(b"\n") and (part := file.readline(BLOCK)):
        size += len(part)
        parts.append(part)
        if size > MAX_LINE:
            del parts[1:-2]
    if size <= MAX_LINE:
        return b"".join(parts)
    ends = _TooLong(b"".join(parts))
    ends.size = size
    return ends


class _TooLong(bytes):
    """The two ends of a line that is over the limit."""

    size: int


def size_of(block: bytes) -> int:
    """Return how many bytes of the file a block stands for."""
    return block.size if isinstance(block, _TooLong) else len(block)


def split(block: bytes) -> list[bytes]:
    return [block] if isinstance(block, _TooLong) else block.removesuffix(b"\n").split(b"\n")


def tag_of(record: Record) -> str | None:
    """Return the test that a record names, as text: `42` is the same test as `"42"`."""
    test = record.get("context", {}).get("test")
    return str(test) if type(test) in (str, int, float) else None

"""Parsing one line of a trace into a record, or into a `Damage` that says why it is unreadable."""

from __future__ import annotations

import json
from codecs import BOM_UTF8
from dataclasses import dataclass
from typing import Any, NoReturn

from .._format import CALL_TYPES
from .blocks import BLOCK_SIZE, OversizedLine

Record = dict[str, Any]

_LARGE_LINE = 1_000_000
_VERSION_0_FIELDS = ("fn", "args", "result", "error", "ts", "started_at", "ended_at")


@dataclass(frozen=True)
class Damage:
    """A line that cannot be read."""

    path: str
    #: The line's number, from 1.
    line: int
    cause: str
    #: The line, or only its start and end if it is long. It may show which test wrote it.
    text: bytes = b""

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.cause}"


def reject_constant(name: str) -> NoReturn:
    """Reject `NaN` and `Infinity`, which the `json` module accepts by default."""
    raise ValueError(f"{name} is not JSON")


# `json.loads` with an option would build a new decoder for every line.
_DECODER = json.JSONDecoder(parse_constant=reject_constant)


def parse_line(line: bytes, path: str, number: int) -> Record | Damage | None:
    """Return the line's record, a `Damage` if it is unreadable, or None if it is blank."""
    try:
        if line[:6] == b'{"v":1' and type(line) is bytes:  # a fast path for nearly all lines
            record, end = _DECODER.raw_decode(text := line.decode())
            if end == len(text):
                return validate_record(record)
        if isinstance(line, OversizedLine):
            raise ValueError("the line is over 64 MB")
        text = line.removeprefix(BOM_UTF8).decode()
        if not text or text.isspace():
            return None
        return validate_record(_DECODER.decode(text))
    except json.JSONDecodeError as error:
        message = error.msg.removesuffix(" at")  # as in "Unterminated string starting at"
        cause = f"not JSON ({message} at column {error.pos + 1})"
    except UnicodeDecodeError:
        cause = "not UTF-8 text"
    except RecursionError:
        cause = "nested too deeply to read"
    except MemoryError:
        if len(line) < _LARGE_LINE:  # a short line cannot be what used up the memory
            raise
        raise MemoryError(
            f"{path}:{number}: there is not enough memory to read this line"
        ) from None
    except ValueError as error:
        cause = str(error)
    if len(line) > 2 * BLOCK_SIZE:
        line = line[:BLOCK_SIZE] + line[-BLOCK_SIZE:]
    return Damage(path, number, cause, line)


def validate_record(record: Any) -> Record:
    """Return the record in format version 1, or raise `ValueError` if it is not valid."""
    if type(record) is not dict:
        raise ValueError("not a JSON object")

    version = record.get("v", 0)
    if type(version) is not int or version < 0:
        raise ValueError("`v` is not a format version")
    if version > 1:
        raise ValueError(f"format version {version} needs a newer highbar")
    if version == 0:
        record = _upgrade_version_0(record)

    if type(record.get("type")) is not str:
        raise ValueError("a record with no `type`")
    if record["type"] in CALL_TYPES or record["type"] == "refused":
        if type(record.get("fn")) is not str or not record["fn"]:
            raise ValueError("a tool call with no `fn`")
        if type(record.get("args", {})) is not dict:
            raise ValueError("`args` is not an object")
    if type(record.get("context", {})) is not dict:
        raise ValueError("`context` is not an object")
    return record  # type: ignore[no-any-return]


def _upgrade_version_0(record: Record) -> Record:
    """In version 0 every record is a finished call, and any other key is part of its context."""
    call = {key: record[key] for key in _VERSION_0_FIELDS if key in record}
    context = {key: value for key, value in record.items() if key not in call and key != "v"}
    return {"v": 1, "type": "tool", **call, "context": context}


def tag_of(record: Record) -> str | None:
    """Return the id of the test that a record is tagged with. `42` is the same id as `"42"`."""
    test = record.get("context", {}).get("test")
    if type(test) in (str, int, float):
        return str(test)
    return None

"""Reading an envelope. Unlike a trace, an envelope with any damage is rejected altogether."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from .lines import Record, reject_constant, validate_record
from .models import as_text

Envelope = dict[str, Any]

FORMAT = "highbar.recording.v1"

#: The sections of an envelope, and the type of each field that a section must have.
_REQUIRED_FIELDS: dict[str, dict[str, type]] = {
    "producer": {"highbarVersion": str, "pythonVersion": str},
    "run": {"runId": str, "startedAt": str, "complete": bool, "droppedEvents": int},
    "privacy": {"mode": str, "policyId": str},
    "recording": {"snapshot": dict, "events": list, "structure": dict},
}


def read_envelope(path: str | os.PathLike[str]) -> Envelope:
    """Read an envelope from a file, check it, and return it as a dict.

    Args:
        path: The envelope's JSON file, such as one that `FileRecordingSink` wrote.

    Raises:
        ValueError: The file is damaged, is not an envelope, or has a format that this version of
            highbar does not know. The message gives the cause.
        OSError: The file cannot be read.
    """
    return parse_envelope(Path(path).read_bytes, os.fspath(path))


def parse_envelope(read: Callable[[], bytes], path: str) -> Envelope:
    """Do as `read_envelope` does, for what `read` returns. `path` is only for error messages."""
    with suppress(MemoryError):  # raised below, once the traceback has let go of the data
        return _parse(read(), path)
    raise MemoryError(f"{path}: there is not enough memory to read this envelope whole")


def _parse(data: bytes, path: str) -> Envelope:
    try:
        envelope = json.loads(data, parse_constant=reject_constant)
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"{path}: not valid JSON, so the file is cut short or is not an envelope ({error})"
        ) from None
    if not isinstance(envelope, dict) or "format" not in envelope:
        raise ValueError(f"{path}: not a recording envelope: it has no `format`")
    if envelope["format"] != FORMAT:
        found = str(envelope["format"])[:80]
        raise ValueError(f"{path}: unknown format {found!r}; this highbar reads {FORMAT!r}")
    try:
        _check_fields(envelope)
        check_events(envelope["recording"]["events"])
    except ValueError as error:
        raise ValueError(f"{path}: damaged envelope: {error}") from None
    return envelope


def _check_fields(envelope: Envelope) -> None:
    for section_name, fields in _REQUIRED_FIELDS.items():
        section = envelope.get(section_name)
        for name, expected_type in fields.items():
            if not isinstance(section, dict) or type(section.get(name)) is not expected_type:
                raise ValueError(
                    f"`{section_name}.{name}` is missing or is not of type {expected_type.__name__}"
                )
    if envelope["run"]["droppedEvents"] < 0:
        raise ValueError("`run.droppedEvents` is negative")


def check_events(events: list[Any]) -> None:
    """Raise `ValueError` for the first event that is not a valid record."""
    for index, event in enumerate(events):
        try:
            validate_record(event)
        except ValueError as error:
            raise ValueError(f"event {index}: {error}") from None


def envelope_records(envelope: Envelope) -> Iterator[Record]:
    """Yield an envelope's calls, turns and declared tools as the records of a trace."""
    recording = envelope["recording"]
    yield from _dropped_open_calls(recording)
    for event in recording["events"]:
        yield validate_record(event)
    structure = recording["structure"]
    yield {
        "v": 1,
        "type": "tools",
        "names": structure.get("tools"),
        "params": structure.get("params"),
    }


def _dropped_open_calls(recording: dict[str, Any]) -> Iterator[Record]:
    """Yield the `tool_start` of each open call that the snapshot has and the events have lost."""
    # The snapshot is checked here because the user may have built it, with anything in it.
    open_calls = recording["snapshot"].get("openCalls")
    if not isinstance(open_calls, list):
        return
    event_ids = {as_text(event.get("id")) for event in recording["events"]}
    for call in open_calls:
        try:
            record = validate_record(call)
        except ValueError:
            continue
        if record["type"] == "tool_start" and as_text(record.get("id")) not in event_ids:
            yield record

"""Reading a recording envelope: whole, or not at all."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from .lines import refuse_constant, validate_record

Envelope = dict[str, Any]

FORMAT = "highbar.recording.v1"
_REQUIRED: dict[str, dict[str, type]] = {
    "producer": {"highbarVersion": str, "pythonVersion": str},
    "run": {"runId": str, "startedAt": str, "complete": bool, "droppedEvents": int},
    "privacy": {"mode": str, "policyId": str},
    "recording": {"snapshot": dict, "events": list, "structure": dict},
}


def read_envelope(path: str | os.PathLike[str]) -> Envelope:
    """Raise `ValueError`, with the cause, for a file that is damaged or is no known envelope."""
    return parse_envelope(Path(path).read_bytes(), os.fspath(path))


def parse_envelope(data: bytes, path: str) -> Envelope:
    try:
        envelope = json.loads(data, parse_constant=refuse_constant)
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"{path}: not one whole JSON document, so cut short or no envelope ({error})"
        ) from None
    if not isinstance(envelope, dict) or "format" not in envelope:
        raise ValueError(f"{path}: not a recording envelope: it has no `format`")
    if envelope["format"] != FORMAT:
        found = str(envelope["format"])[:80]
        raise ValueError(f"{path}: unknown format {found!r}; this highbar reads {FORMAT!r}")
    try:
        for section, fields in _REQUIRED.items():
            part = envelope.get(section)
            for name, kind in fields.items():
                if not isinstance(part, dict) or type(part.get(name)) is not kind:
                    raise ValueError(f"`{section}.{name}` is missing or is no {kind.__name__}")
        if envelope["run"]["droppedEvents"] < 0:
            raise ValueError("`run.droppedEvents` is negative")
        check_events(envelope["recording"]["events"])
    except ValueError as error:
        raise ValueError(f"{path}: damaged envelope: {error}") from None
    return envelope


def check_events(events: list[Any]) -> None:
    for index, event in enumerate(events):
        try:
            validate_record(event)
        except ValueError as error:
            raise ValueError(f"event {index}: {error}") from None

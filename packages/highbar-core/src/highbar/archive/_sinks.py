"""Where envelopes are stored."""

from __future__ import annotations

import json
import os
import re
import tempfile
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from ._errors import UnsafeRecordingIdError

_SAFE_ID = re.compile(r"(?!(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$))[a-z0-9][a-z0-9._-]{0,199}")


class StoredRecording(NamedTuple):
    id: str
    uri: str | None = None


class RecordingSink(Protocol):
    """Anything that can store an envelope."""

    def write(self, envelope: dict[str, Any], /) -> StoredRecording: ...


class FileRecordingSink:
    """Stores each envelope as `<runId>.json`, mode 0600. The same id replaces, atomically."""

    def __init__(self, directory: str | os.PathLike[str]) -> None:
        self.directory = Path(directory).absolute()

    def write(self, envelope: dict[str, Any]) -> StoredRecording:
        run_id = envelope["run"]["runId"]
        if not isinstance(run_id, str) or not _SAFE_ID.fullmatch(run_id):
            raise UnsafeRecordingIdError(
                f"the run id {str(run_id)[:220]!r} cannot be a file's name: use up to 200 of a-z,"
                " 0-9, '.', '_' and '-', a letter or digit first, and no Windows device name"
            )
        text = json.dumps(envelope, indent=1, allow_nan=False)
        self.directory.mkdir(parents=True, exist_ok=True)
        target = self.directory / f"{run_id}.json"
        descriptor, temporary = tempfile.mkstemp(dir=self.directory, prefix=".", suffix=".tmp")
        try:
            with open(descriptor, "w", encoding="ascii") as file:
                file.write(f"{text}\n")
                file.flush()
                os.fsync(descriptor)
            os.replace(temporary, target)
        except BaseException:
            Path(temporary).unlink(missing_ok=True)
            raise
        return StoredRecording(run_id, target.as_uri())

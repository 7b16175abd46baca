"""Where envelopes are stored."""

from __future__ import annotations

import json
import os
import re
import tempfile
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from ._errors import UnsafeRecordingIdError

# No capitals, since on some file systems two ids that differ only in case would share a file.
_FILE_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,199}")
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?")


class StoredRecording(NamedTuple):
    """Where a sink has put an envelope.

    Args:
        id: What the sink knows the envelope by, usually the run id.
        uri: Its address, if it has one.
    """

    id: str
    uri: str | None = None


class RecordingSink(Protocol):
    """Anything that can store an envelope."""

    def write(self, envelope: dict[str, Any], /) -> StoredRecording:
        """Store an envelope and say where it is, or raise.

        Args:
            envelope: A dict that `json.dumps` can write.
        """


class FileRecordingSink:
    """Stores each envelope as `<runId>.json`, which only its owner can read.

    Args:
        directory: Where the files go. It is created at the first write.
    """

    def __init__(self, directory: str | os.PathLike[str]) -> None:
        self.directory = Path(directory).absolute()

    def write(self, envelope: dict[str, Any]) -> StoredRecording:
        """Store an envelope, in place of any earlier one with the same run id.

        Args:
            envelope: What `build_recording_envelope` or `read_envelope` returned.

        Raises:
            UnsafeRecordingIdError: The run id is not safe to use as a file name.
        """
        run_id = envelope["run"]["runId"]
        if not _is_safe_file_name(run_id):
            raise UnsafeRecordingIdError(
                f"the run id {str(run_id)[:220]!r} is not a safe file name. Use up to 200 of a-z,"
                " 0-9, '.', '_' and '-', start with a letter or digit, and avoid Windows device"
                " names such as 'nul'"
            )
        text = json.dumps(envelope, indent=1, allow_nan=False)
        self.directory.mkdir(parents=True, exist_ok=True)
        path = self.directory / f"{run_id}.json"
        _write_atomically(path, f"{text}\n")
        return StoredRecording(run_id, path.as_uri())


def _is_safe_file_name(name: object) -> bool:
    if not isinstance(name, str) or _WINDOWS_DEVICE.fullmatch(name):
        return False
    return _FILE_NAME.fullmatch(name) is not None


def _write_atomically(path: Path, text: str) -> None:
    """Write a file so that a crash leaves either the old one or the new one, never a part."""
    # `mkstemp` gives the file mode 0600.
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=".", suffix=".tmp")
    try:
        with open(descriptor, "w", encoding="ascii", newline="\n") as file:
            file.write(text)
            file.flush()
            os.fsync(descriptor)
        os.replace(temporary, path)
    except BaseException:
        Path(temporary).unlink(missing_ok=True)
        raise

"""Envelopes: one run and its metadata, as one JSON file. Unlike the SDK, this raises."""

from .._reading.envelopes import read_envelope
from ._envelope import build_recording_envelope, persist_recording
from ._errors import IndeterminateRunFactError, UnsafeRecordingIdError, UnsupportedPrivacyModeError
from ._policy import RedactionPolicy
from ._recorder import Recorder, record_run
from ._sinks import FileRecordingSink, RecordingSink, StoredRecording

__all__ = [
    "FileRecordingSink",
    "IndeterminateRunFactError",
    "Recorder",
    "RecordingSink",
    "RedactionPolicy",
    "StoredRecording",
    "UnsafeRecordingIdError",
    "UnsupportedPrivacyModeError",
    "build_recording_envelope",
    "persist_recording",
    "read_envelope",
    "record_run",
]

"""Assert on what an agent's tools did. What could not be verified is never a pass."""

from .._reading.models import RecordedTurn, RequestedCall, ToolCall, Usage
from ._expected import Expected, call
from ._load import load
from ._recording_scrubber import RecordingScrubber
from ._report import CannotVerify
from ._run_page import write_report
from ._trace import Trace
from ._watch import Watch
from ._watched import WatchedTrace

__all__ = [
    "CannotVerify",
    "Expected",
    "RecordedTurn",
    "RecordingScrubber",
    "RequestedCall",
    "ToolCall",
    "Trace",
    "Usage",
    "Watch",
    "WatchedTrace",
    "call",
    "load",
    "write_report",
]

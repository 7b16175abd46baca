"""Assert on what an agent's tools did. What could not be verified is never a pass."""

from ._reading.models import RecordedTurn, RefusedCall, RequestedCall, ToolCall, Usage
from ._rules.expected import Expected, call
from ._rules.load import load
from ._rules.matcher import USER_MESSAGE
from ._rules.trace import Trace
from ._rules.verdict import CannotVerify, Verdict
from ._session.recording_scrubber import RecordingScrubber
from ._session.run_page import write_report
from ._session.shared import SharedRun
from ._session.watch import Watch
from ._session.watched import WatchedTrace

__all__ = [
    "USER_MESSAGE",
    "CannotVerify",
    "Expected",
    "RecordedTurn",
    "RecordingScrubber",
    "RefusedCall",
    "RequestedCall",
    "SharedRun",
    "ToolCall",
    "Trace",
    "Usage",
    "Verdict",
    "Watch",
    "WatchedTrace",
    "call",
    "load",
    "write_report",
]

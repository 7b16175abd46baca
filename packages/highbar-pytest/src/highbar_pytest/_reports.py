"""What is added to the report of a failing test."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

from highbar.archive import FileRecordingSink, persist_recording
from highbar.testing import WatchedTrace

from ._terminal import command_line


def archive(folder: Path, test: str, trace: WatchedTrace, now: float) -> str:
    """Archive a test's trace, and return a line that says where."""
    recording, complete = trace.recording()
    # The run id becomes a file name, so keep only the most specific part of the test's name.
    name = "-".join(re.findall(r"[a-z0-9_]+", test.lower()))[-150:].lstrip("_-")
    try:
        stored = persist_recording(
            recording,
            sink=FileRecordingSink(folder),
            run_id=f"{name}-{trace.id.removeprefix('test-')}".lstrip("-"),
            complete=complete,
            dropped_events=0,
            started_at=None if recording["events"] else now,
        )
    except (OSError, ValueError) as error:
        return f"envelope: not stored: {error}"
    return f"envelope: {stored.uri}"


def save_to_show(folder: Path, trace: WatchedTrace) -> str:
    """Save a test's own records as a trace, and return a line that says how to show it."""
    recording, _ = trace.recording()
    path = folder / f"{trace.id}.jsonl"
    tools = recording["structure"]  # `check` and `to-test` need them
    declared = {"v": 1, "type": "tools", "names": tools["tools"], "params": tools["params"]}
    try:
        records = [*recording["events"], declared]
        path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    except OSError as error:
        return f"this test's calls could not be saved: {error}"
    return show_command(str(path))


def show_command(*arguments: str) -> str:
    return f"to see this test's calls: {command_line(['highbar-trace', 'show', *arguments])}"


def append(report: Any, text: str) -> None:
    """Add to the failure itself, which JUnit XML always holds, and not to captured output."""
    if hasattr(report.longrepr, "addsection"):
        report.longrepr.addsection("highbar", text)
    else:
        report.longrepr = f"{report.longrepr}\n\n{text}"

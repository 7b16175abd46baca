"""Standard error: progress, problems, and the exit status that they add up to."""

from __future__ import annotations

import sys
import time

from .._reading.text import short_text

_MAX_PROBLEMS = 20
_QUIET_SECONDS = 0.5


class Status:
    def __init__(self) -> None:
        self.code = 0
        self.problems: list[str] = []
        self.untold = 0
        self._next_progress = time.monotonic() + _QUIET_SECONDS
        self._progress_shown = False

    def fail(self, problem: str, code: int = 1) -> None:
        self.code = max(self.code, code)
        if len(self.problems) < _MAX_PROBLEMS or code != 1:
            self.problems.append(short_text(problem, 1000))
            self.say(problem)
        else:
            self.untold += 1

    def say(self, message: str) -> None:
        self.clear()
        sys.stdout.flush()
        print(f"highbar-trace: {short_text(message, 1000)}", file=sys.stderr)

    def progress(self, done: int, total: int) -> None:
        if time.monotonic() >= self._next_progress and sys.stderr.isatty():
            self._next_progress = time.monotonic() + _QUIET_SECONDS / 5
            self._progress_shown = True
            share = f" of {total / 1e6:,.0f}" if total else ""
            print(f"\rread {done / 1e6:,.0f}{share} MB", end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        """Call before writing to the terminal."""
        if self._progress_shown:
            self._progress_shown = False
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    def close(self) -> None:
        self.clear()
        if self.untold:
            self.say(f"and {self.untold:,} more problems")

"""Progress and problems on standard error, and the exit code that the problems lead to."""

from __future__ import annotations

import sys
import time

from .._bridge import enable_escape_codes
from .._reading.text import short_text
from .._store.first_step import FileFacts

EXIT_OK = 0
EXIT_FAILED = 1
EXIT_UNUSABLE_PATH = 2

_MAX_PROBLEMS = 20
_MAX_MESSAGE_WIDTH = 1000
_PROGRESS_DELAY_SECONDS = 0.5  # a quick read shows no progress at all
_PROGRESS_INTERVAL_SECONDS = 0.1
_ERASE_LINE = "\r\x1b[K"


class UsageError(Exception):
    """The command cannot do what it was asked. The message is one line."""


class Status:
    def __init__(self, is_quiet: bool = False) -> None:
        self._is_quiet = is_quiet
        self.exit_code = EXIT_OK
        self.has_damage = False
        #: The problems that were printed, and how many more were only counted.
        self.problems: list[str] = []
        self.omitted_problem_count = 0
        self._next_progress_at = time.monotonic() + _PROGRESS_DELAY_SECONDS
        self._progress_is_shown = False

    def report_problem(self, problem: str, exit_code: int = EXIT_FAILED) -> None:
        self.exit_code = max(self.exit_code, exit_code)
        self.has_damage |= exit_code != EXIT_OK
        # Only damage is limited, because every line of a file can be damaged.
        if exit_code == EXIT_FAILED and len(self.problems) >= _MAX_PROBLEMS:
            self.omitted_problem_count += 1
            return
        self.problems.append(short_text(problem, _MAX_MESSAGE_WIDTH))
        self.print_message(problem)

    def report_gap(self, gap: str) -> None:
        """Report a gap once. Unlike damage, it does not change the exit code."""
        if gap not in self.problems and len(self.problems) < _MAX_PROBLEMS:
            self.report_problem(gap, EXIT_OK)

    def report_damage(self, files: list[FileFacts]) -> str | None:
        """Report the files' damage, and return a message if files are empty.

        An empty file in a folder is usual, so a folder is mentioned only if all its files are
        empty.
        """
        for facts in files:
            if facts.why_no_record and (facts.is_array or not (facts.is_empty or facts.problems)):
                self.report_problem(facts.why_no_record)
                continue
            for problem in facts.problems:
                self.report_problem(problem)
            self.omitted_problem_count += facts.more_problems
        empty = [each.place.path for each in files if each.is_empty and not each.place.folder]
        if empty:
            return f"{', '.join(empty)} {'is' if len(empty) == 1 else 'are'} empty"
        return "the folder has no records" if all(each.is_empty for each in files) else None

    def print_message(self, message: str) -> None:
        if self._is_quiet:
            return
        self.clear_progress()
        sys.stdout.flush()  # so that the two streams stay in order
        print(f"highbar-trace: {short_text(message, _MAX_MESSAGE_WIDTH)}", file=sys.stderr)

    def show_bytes_read(self, bytes_read: int, file_size: int) -> None:
        amount = f"{bytes_read / 1e6:,.0f}"
        if file_size:  # a pipe has none
            amount += f" of {file_size / 1e6:,.0f}"
        self.show_progress(f"read {amount} MB")

    def show_progress(self, text: str) -> None:
        if time.monotonic() < self._next_progress_at or not enable_escape_codes(sys.stderr):
            return
        self._next_progress_at = time.monotonic() + _PROGRESS_INTERVAL_SECONDS
        self.clear_progress()
        self._progress_is_shown = True
        print(f"\r{text}", end="", file=sys.stderr, flush=True)

    def clear_progress(self) -> None:
        """Erase the progress line. Call this before writing anything else to the terminal."""
        if self._progress_is_shown:
            self._progress_is_shown = False
            print(_ERASE_LINE, end="", file=sys.stderr, flush=True)

    def close(self) -> None:
        self.clear_progress()
        if self.omitted_problem_count:
            self.print_message(f"and {self.omitted_problem_count:,} more problems")

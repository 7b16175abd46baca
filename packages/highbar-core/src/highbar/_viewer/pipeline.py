"""Reading files, once or as they grow, and passing their turns to an output."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from .._bridge import open_for_reading
from .._format import ACTIVITY_TYPES, DECLARATION_TYPES
from .._reading.declarations import is_declaration
from .._reading.files import Source
from .._reading.follow import Follower, Restart
from .._reading.lines import Damage, Record
from .._reading.render import describe_gap
from .._reading.text import short_json
from .filters import Filters
from .grouping import TurnGrouper
from .output import Output
from .status import EXIT_UNUSABLE_PATH, Status
from .summary import Summary
from .turn_view import TurnView

_MAX_GAPS = 20
_POLL_SECONDS = 0.1
# A writer that gives no ids does not announce its turns, so a turn's end may never come for its
# calls. They are shown once no file has grown for this long.
_IDLE_TIMEOUT_SECONDS = 3


class Pipeline:
    """Call `read` for each file, or `follow` for all of them, and then `finish`."""

    def __init__(self, output: Output, filters: Filters, summary: Summary, status: Status) -> None:
        self._output = output
        self._filters = filters
        self._summary = summary
        self._status = status
        #: The files that are being followed, by path.
        self._followed: dict[str, TurnGrouper] = {}
        #: The file that the output was last told about.
        self._current_path: str | None = None

    def read(self, path: str) -> None:
        with self._open(path) as source:
            if source is not None:
                self._read_source(source)

    def follow(self, paths: Sequence[str]) -> None:
        """Show turns as they end, until interrupted. Return at once if no file can grow."""
        followers = []
        for path in dict.fromkeys(paths):
            if self._prepare_to_follow(path):
                followers.append(Follower(path))
                self._followed[path] = TurnGrouper()
        if not followers:
            return

        last_read_at = time.monotonic()
        while True:
            for follower in followers:
                path = follower.path
                grouper = self._followed[path]
                for item in follower.read():
                    last_read_at = time.monotonic()
                    self._handle(item, len(follower.last_line), path, grouper)
                if time.monotonic() > last_read_at + _IDLE_TIMEOUT_SECONDS:
                    self._show(path, grouper.flush_after_timeout())
                else:
                    self._show(path, grouper.flush_idle())
            sys.stdout.flush()
            time.sleep(_POLL_SECONDS)

    def finish(self) -> None:
        for path, grouper in self._followed.items():
            self._show(path, grouper.flush_all())
        if self._current_path is not None:  # with nothing read, there is nothing to sum up
            self._output.finish()

    @contextmanager
    def _open(self, path: str) -> Iterator[Source | None]:
        """Open a file for a `with` block. If it is unusable, report that and give None."""
        with ExitStack() as stack:
            source = None
            try:
                file = stack.enter_context(open_for_reading(path))
                source = Source(file, path, self._status.show_bytes_read)
            except OSError as error:
                self._status.report_problem(f"{path}: {error.strerror}", EXIT_UNUSABLE_PATH)
            except ValueError as error:
                self._status.report_problem(str(error))
            # Outside the `try`, so that an error of the output is not blamed on this file.
            yield source

    def _prepare_to_follow(self, path: str) -> bool:
        """Return whether a path can be followed. An envelope or a pipe is shown now instead."""
        if not os.path.exists(path):
            self._status.print_message(f"{path}: no such file yet; waiting for it")
            return True
        with self._open(path) as source:
            if source is None:
                return False
            if source.envelope is None and os.path.isfile(path):
                return True
            self._read_source(source)
            return False

    def _read_source(self, source: Source) -> None:
        path = source.path
        self._current_path = path
        self._output.begin_file(path, source.envelope)
        grouper = TurnGrouper()
        for item in source.items():
            self._handle(item, source.last_line_size, path, grouper)
        self._show(path, grouper.flush_all())

    def _handle(
        self, item: Record | Damage | Restart, line_size: int, path: str, grouper: TurnGrouper
    ) -> None:
        if isinstance(item, Damage):
            self._status.report_problem(str(item))
        elif isinstance(item, Restart):
            self._status.print_message(f"{path}: emptied or replaced; reading it from its start")
        elif item["type"] in ACTIVITY_TYPES:
            if self._filters.matches_record(item):
                self._show(path, grouper.add(item, line_size))
        elif item["type"] in DECLARATION_TYPES:
            self._summary.add_declaration(item)
        elif item["type"] == "gap":
            self._report_gap(path, item)
        elif item["type"] == "lost":
            count = short_json(item.get("count"), 20)
            self._status.report_problem(f"{path}: a writer lost {count} record(s)")

    def _report_gap(self, path: str, gap: Record) -> None:
        if not (is_declaration(gap) or self._filters.matches_record(gap)):
            return
        message = f"{path}: {describe_gap(gap)}"
        if message not in self._status.problems and len(self._status.problems) < _MAX_GAPS:
            self._status.report_problem(message, exit_code=0)

    def _show(self, path: str, views: Iterable[TurnView]) -> None:
        for view in views:
            self._summary.add_called_tools(view)  # even if the view is filtered out
            if self._filters.applies_to_views():
                filtered = self._filters.filter_view(view)
                if filtered is None:
                    continue
                view = filtered
            elif view.is_empty():
                self._summary.count_hidden(view)
                continue

            self._summary.count_shown(view)
            if path != self._current_path:  # followed files take turns
                self._current_path = path
                self._output.begin_file(path, None)
            self._output.show(view)

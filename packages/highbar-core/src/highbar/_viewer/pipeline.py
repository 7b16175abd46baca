"""Reading files, once or as they grow, and passing their turns to an output."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from .._bridge import open_for_reading
from .._format import ACTIVITY_TYPES, DECLARATION_TYPES
from .._reading.declarations import is_declaration
from .._reading.envelopes import Envelope
from .._reading.files import Source, open_sources
from .._reading.follow import Restart, follow
from .._reading.lines import Damage, Record
from .._reading.merging import Merger, TraceFile, trace_files
from .._reading.render import describe_gap
from .._reading.text import short_json
from .filters import Filters
from .grouping import TurnGrouper
from .late_calls import LateCalls
from .nesting import Nesting
from .output import Output
from .status import EXIT_FAILED, EXIT_OK, EXIT_UNUSABLE_PATH, Status
from .summary import Summary
from .turn_view import TurnView

_MAX_GAPS = 20
_POLL_SECONDS = 0.1
# A writer that gives no ids does not announce its turns, so a turn's end may never come for its
# calls. They are shown once no file has grown for this long.
_IDLE_TIMEOUT_SECONDS = 3


class Pipeline:
    """Call `read` or `follow`, and then `finish`."""

    def __init__(self, output: Output, filters: Filters, summary: Summary, status: Status) -> None:
        self._output = output
        self._filters = filters
        self._summary = summary
        self._status = status
        self._merger = Merger()
        self._is_page = summary.is_for_page
        self._nesting = Nesting(nests_inner_turns=self._is_page)
        self._has_test = False
        #: The files that are being followed, by path.
        self._followed: dict[str, TurnGrouper] = {}
        #: The file that the output was last told about.
        self._current_path: str | None = None

    def read(self, paths: Sequence[str]) -> None:
        self._merger.look_ahead(trace_files(paths))
        for path in paths:
            if os.path.isdir(path):
                self._read_folder(path)
                continue
            with self._open(TraceFile(path)) as source:
                if source is not None:
                    self._read_source(source)

    def _read_folder(self, folder: str) -> None:
        """Its traces are shown as one, since a turn's records may be in several of them."""
        self._begin_file(folder, None)
        grouper = self._grouper_for(folder)
        # Servers come first, so that their records are there when a client's turn is shown.
        servers = self._merger.server_paths
        for place in sorted(trace_files([folder]), key=lambda each: each.path not in servers):
            with self._open(place) as source:
                if source is not None and source.envelope is not None:
                    self._read_source(source)
                elif source is not None:
                    for item in source.items():
                        self._handle(item, source.last_line_size, folder, grouper)
        self._nest(folder, grouper.flush_all())

    def read_records(self, name: str, records: list[Record]) -> None:
        """Show records that are in memory, as if they were the file that the output is in."""
        self._current_path = name
        grouper = TurnGrouper(late_calls=LateCalls(records))
        for record in records:
            if record["type"] in ACTIVITY_TYPES:
                self._handle(record, 0, name, grouper)
        self._nest(name, grouper.flush_all())
        self._show(self._nesting.flush())

    def _grouper_for(self, path: str) -> TurnGrouper:
        """Where turns are judged, read ahead to see how their late calls end. A pipe cannot be."""
        can_be_reread = os.path.isfile(path) or os.path.isdir(path)
        if can_be_reread and (self._is_page or self._filters.failed):
            with suppress(OSError, ValueError):  # the second reading reports it
                sources = open_sources([path], self._status.show_bytes_read)
                late_calls = LateCalls(item for each in sources for item in each.items())
                return TurnGrouper(self._merger.clients, late_calls)
        return TurnGrouper(self._merger.clients)

    def _begin_file(self, path: str, envelope: Envelope | None) -> None:
        self._current_path = path
        if envelope is not None and (
            envelope["run"]["droppedEvents"] or not envelope["run"]["complete"]
        ):
            self._summary.may_lack_calls = True
        self._output.begin_file(path, envelope)

    def follow(self, paths: Sequence[str]) -> None:
        """Show turns as they end, until interrupted. Return at once if no file can grow."""
        followers = []
        for path in dict.fromkeys(paths):
            if self._prepare_to_follow(path):
                followers.append(follow(path))
                self._followed[path] = TurnGrouper(self._merger.clients)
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
                    self._nest(path, grouper.flush_after_timeout())
                    self._show(self._nesting.flush())
                else:
                    self._nest(path, grouper.flush_idle())
            sys.stdout.flush()
            time.sleep(_POLL_SECONDS)

    def finish(self) -> None:
        for path, grouper in self._followed.items():
            self._nest(path, grouper.flush_all())
        self._show(self._nesting.flush())
        if self._current_path is None:  # with nothing read, there is nothing to sum up
            return
        reason = self._summary.why_nothing_matched(self._has_test)
        if reason is not None:
            is_unknown_test = self._filters.test is not None and not self._has_test
            self._status.report_problem(reason, EXIT_FAILED if is_unknown_test else EXIT_OK)
            if is_unknown_test and self._is_page:
                return  # an empty page would only mislead
        self._summary.may_lack_calls |= bool(self._status.problems)
        self._output.finish()

    @contextmanager
    def _open(self, place: TraceFile) -> Iterator[Source | None]:
        """Open a file for a `with` block. If it is unusable, report that and give None."""
        path = place.path
        with ExitStack() as stack:
            source = None
            try:
                file = stack.enter_context(open_for_reading(path))
                source = Source(file, place, self._merger, self._status.show_bytes_read)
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
        if os.path.isdir(path):
            return True
        with self._open(TraceFile(path)) as source:
            if source is None:
                return False
            if source.envelope is None and os.path.isfile(path):
                return True
            self._read_source(source)
            return False

    def _read_source(self, source: Source) -> None:
        path = source.path
        self._begin_file(path, source.envelope)
        grouper = self._grouper_for(path)
        for item in source.items():
            self._handle(item, source.last_line_size, path, grouper)
        self._nest(path, grouper.flush_all())
        if source.envelope is not None:  # it is one run, with a heading of its own
            self._show(self._nesting.flush())

    def _handle(
        self, item: Record | Damage | Restart, line_size: int, path: str, grouper: TurnGrouper
    ) -> None:
        if isinstance(item, Damage):
            self._status.report_problem(str(item))
        elif isinstance(item, Restart):
            self._status.print_message(f"{path}: emptied or replaced; reading it from its start")
        elif item["type"] in ACTIVITY_TYPES:
            if self._filters.matches_record(item):
                self._has_test = True
                self._nest(path, grouper.add(item, line_size))
            else:
                self._summary.add_other_test(item)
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

    def _nest(self, path: str, views: Iterable[TurnView]) -> None:
        for view in views:
            self._show(self._nesting.add(path, view))

    def _show(self, views: Iterable[tuple[str, TurnView]]) -> None:
        for path, view in views:
            self._summary.add_called_tools(view)  # even if the view is filtered out
            filtered = self._filters.filter_view(view)
            if filtered is None:
                continue
            view = filtered
            # The page has a filter of its own for failures, so it needs them all.
            is_wanted = self._filters.asks_for_empty_turns() or (
                self._is_page and view.has_failure()
            )
            if view.is_empty() and not is_wanted:
                self._summary.count_hidden(view)
                continue

            self._summary.count_shown(view)
            if path != self._current_path:  # followed files take turns
                self._begin_file(path, None)
            self._output.show(view)

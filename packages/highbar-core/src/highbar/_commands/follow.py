"""`show --follow`: each turn as it ends, in files that are still being written."""

from __future__ import annotations

import itertools
import os
import sys
import time
from collections import OrderedDict
from contextlib import suppress

from .._format import ACTIVITY_TYPES, DECLARATION_TYPES
from .._reading.declarations import Declarations, is_declaration
from .._reading.files import UnreadableFileError, open_source
from .._reading.follow import FolderFollower, Follower, Restart
from .._reading.hosts import TraceFile
from .._reading.lines import Damage, Record, tag_of
from .._reading.models import as_text
from .._reading.render import describe_gap
from .._reading.repeats import Repeats
from .._reading.text import short_json
from .._store.units import Unit, Units
from .._viewer.views import views_of
from .show import Show

_POLL_SECONDS = 0.1
# A writer that gives no ids does not announce its turns, so a turn's end may never come for its
# calls. They are shown once no file has grown for this long.
_IDLE_TIMEOUT_SECONDS = 3
_MAX_REMEMBERED = 10_000


def follow(show: Show, paths: list[str]) -> None:
    """Go on until Ctrl-C. An envelope or a pipe cannot grow, and is shown at once."""
    followed = []
    for path in dict.fromkeys(paths):
        if not os.path.exists(path) and path != "-":
            show.status.print_message(f"{path}: no such file yet; waiting for it")
        elif not _can_grow(path):
            show.read([path])
            continue
        followed.append(_Followed(show, path))
    with suppress(KeyboardInterrupt):
        last_read_at = time.monotonic()
        while followed:
            for each in followed:
                if each.read():
                    last_read_at = time.monotonic()
                each.show_idle(time.monotonic() > last_read_at + _IDLE_TIMEOUT_SECONDS)
            sys.stdout.flush()
            time.sleep(_POLL_SECONDS)
    for each in followed:
        each.close()


def _can_grow(path: str) -> bool:
    if not os.path.isfile(path):
        return os.path.isdir(path)
    try:
        with open_source(TraceFile(path)) as source:
            return source.envelope is None and not source.is_compressed
    except (OSError, UnreadableFileError):  # `Show.read` reports the error
        return False


class _Followed:
    def __init__(self, show: Show, path: str) -> None:
        self._show = show
        self._path = path
        is_folder = os.path.isdir(path)
        self._follower = FolderFollower(path) if is_folder else Follower(path, keeps_open=True)
        self._units = Units(self._show_unit)
        self._positions = itertools.count()
        self._repeats = Repeats(_MAX_REMEMBERED * 10)
        #: By id, the latest turns' ends and hand-offs, which later records may refer to.
        self._earlier: OrderedDict[str | None, Record] = OrderedDict()
        #: The turn of each open call. A server's records for that call are shown in that turn.
        self._open_calls: dict[str | None, str | None] = {}

    def read(self) -> bool:
        """Return whether there was anything new."""
        show, has_read = self._show, False
        for item in self._follower.read():
            has_read = True
            if isinstance(item, Damage):
                show.status.report_problem(str(item))
            elif isinstance(item, Restart):
                show.status.print_message(f"{self._path}: emptied or replaced; reading it anew")
            elif item["type"] in ACTIVITY_TYPES and self._repeats.is_new(item):
                self._add(item)
            elif item["type"] in DECLARATION_TYPES:
                declared = Declarations()
                declared.add(item)
                show.summary.add_file(declared, ())
            elif item["type"] == "gap":
                show.report_gap(self._path, describe_gap(item), tag_of(item), is_declaration(item))
            elif item["type"] == "lost":
                count = short_json(item.get("count"), 20)
                show.status.report_problem(f"{self._path}: a writer lost {count} record(s)")
        return has_read

    def _add(self, record: Record) -> None:
        own_id = as_text(record.get("id"))
        clients_turn = self._open_calls.get(as_text(record.get("serves")))
        if record["type"] == "tool_start" and own_id is not None:
            self._open_calls[own_id] = clients_turn or as_text(record.get("turn_id"))
        elif record["type"] in ("tool", "refused"):
            self._open_calls.pop(own_id, None)
        elif record["type"] == "handoff":
            self._remember(own_id, record)
        self._show.summary.add_tests(filter(None, [tag_of(record)]))
        self._units.add(record, 1, next(self._positions), clients_turn)

    def _remember(self, name: str | None, record: Record) -> None:
        self._earlier[name] = record
        if len(self._earlier) > _MAX_REMEMBERED:
            self._earlier.popitem(last=False)

    def show_idle(self, has_timed_out: bool) -> None:
        """Show what no turn's end will complete: calls with no turn, and late ones."""
        self._units.end_idle_episodes(has_timed_out)
        open_turns = set(self._open_calls.values())
        for name in list(self._units.waiting):
            is_an_episode = name.startswith("\0")
            if (name in self._earlier and name not in open_turns) or (
                is_an_episode and has_timed_out
            ):
                self._show_ended_part(self._units.waiting[name])

    def _show_ended_part(self, unit: Unit) -> None:
        """Show a unit's records except its open calls, so that a hung call delays no other."""
        hanging = [
            each
            for each in unit.records
            if each["type"] == "tool_start" and as_text(each.get("id")) in self._open_calls
        ]
        if len(hanging) < len(unit.records):
            unit.records = [each for each in unit.records if each not in hanging]
            self._units.flush(unit.name)
            for record in hanging:
                self._units.add(record, 1, next(self._positions), unit.name)

    def _show_unit(self, unit: Unit) -> None:
        end = self._earlier.get(unit.name)
        views = views_of(self._show.index_of([end, *unit.records] if end else unit.records))
        for view in views:
            view.sender = view.sender or self._earlier.get(view.handoff_id)
            view.not_resumed = set()  # the resuming turn may be yet to come
        if unit.records[-1]["type"] == "turn" and not unit.name.startswith("\0"):
            last = unit.records[-1]
            self._remember(unit.name, {k: last[k] for k in last if k not in ("response", "usage")})
        if views:
            self._show.begin_file(self._path)
        self._show.summary.is_repeating = end is not None
        self._show.showing.show(views)

    def close(self) -> None:
        self._units.flush_all()
        if isinstance(self._follower, Follower):
            self._follower.close()

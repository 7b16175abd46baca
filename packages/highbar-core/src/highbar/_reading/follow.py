"""Reading a trace that is still being written, as `tail -F` does."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from copy import copy
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO

from .._bridge import open_for_reading
from .blocks import read_blocks, size_in_file, split_lines
from .files import Source, UnreadableFileError, open_source
from .hosts import TraceFile, files_in, host_and_age
from .lines import Damage, Record, parse_line
from .models import as_number
from .repeats import Repeats
from .search import Search

_LAST_BYTES_KEPT = 64
_MAX_REMEMBERED = 100_000


@dataclass(frozen=True)
class Restart:
    """The file was truncated, deleted or replaced. Any records not yet read from it are gone."""


class Follower:
    """Reads a growing file, each time from where it stopped.

    With `keeps_open`, it reads a file to its end even if that has been renamed or deleted.
    """

    def __init__(self, path: str, keeps_open: bool = False) -> None:
        self.path = path
        self._keeps_open = keeps_open
        self._file: IO[bytes] | None = None
        #: The follower of the file that was rotated away, which a writer may still have open.
        self._rotated: Follower | None = None
        #: The file's first record. Its time identifies the file after rotation or compression.
        self.first_record: Record | None = None
        self.records_read = 0
        #: Whether the file ended in a line with no newline. That line is read once it has one.
        self.has_partial_line = False
        #: The line that was read last, without its newline.
        self.last_line = b""
        #: Always empty. It matches `FolderFollower.strays`, so that callers can use either class.
        self.strays: dict[str, str] = {}
        self._offset = 0
        self._lines_read = 0
        #: The bytes just before `_offset`. If they change, the file is not the one we were reading.
        self._last_bytes = b""

    def read(self, *, skip_activity: bool = False) -> Iterator[Record | Damage | Restart]:
        """Yield what was appended since the last read.

        Args:
            skip_activity: Save time by skipping intact call, turn and model records.
        """
        if self._rotated is not None and self._rotated._file is not None:
            yield from self._rotated._read_on(self._rotated._file, False)
        try:
            file = open_for_reading(self.path)
        except FileNotFoundError:
            if self._file is not None:
                yield from self._read_on(self._file, skip_activity)
            elif self._offset > 0:
                self._reset()
                yield Restart()
            return
        with ExitStack() as stack:
            stack.enter_context(file)
            if self._file is not None and not os.path.sameopenfile(
                self._file.fileno(), file.fileno()
            ):
                yield from self._read_rotated(self._file)
            yield from self._read_on(file, skip_activity)
            if self._keeps_open:
                if self._file is not None:
                    self._file.close()
                self._file = file
                stack.pop_all()

    def close(self) -> None:
        for each in (self._file, self._rotated):
            if each is not None:
                each.close()
        self._file = self._rotated = None

    def _read_rotated(self, old: IO[bytes]) -> Iterator[Record | Damage | Restart]:
        """Read the rest of the old file, and any file that was rotated since the last read."""
        yield from self._read_on(old, False)
        yield from self._read_older_parts(old)
        earlier, self._rotated = self._rotated, None
        if earlier is not None:
            earlier.close()
        self._rotated, self._file = copy(self), None
        self._reset()

    def _read_older_parts(self, old: IO[bytes]) -> Iterator[Record | Damage]:
        """Read what is new in the rotated parts. A part is known by its first record's time."""
        began_at = _time_of(self.first_record) or os.fstat(old.fileno()).st_mtime
        folder, name = os.path.split(self.path)
        for place in files_in(folder or "."):
            if place.host != host_and_age(name, ())[0] or os.path.basename(place.path) == name:
                continue
            with suppress(OSError, UnreadableFileError), open_source(TraceFile(place.path)) as part:
                time, records = _records_in(part)
                if time is not None and time >= began_at:
                    yield from islice(records, self.records_read if time == began_at else 0, None)

    def _read_on(self, file: IO[bytes], skip_activity: bool) -> Iterator[Record | Damage | Restart]:
        if self._was_replaced(file):
            if self._keeps_open:  # it may have been copied, and then emptied
                yield from self._read_older_parts(file)
            self._reset()
            yield Restart()
        file.seek(self._offset)
        blocks = self._complete_blocks(file)
        if skip_activity:
            yield from Search(test=None).scan(blocks, self.path)
            return
        for block in blocks:
            for number, line in enumerate(split_lines(block), self._lines_read + 1):
                self.last_line = line
                item = parse_line(line, self.path, number)
                if isinstance(item, dict):
                    self.first_record = self.first_record or item.copy()
                    self.records_read += 1
                if item is not None:
                    yield item

    def _was_replaced(self, file: IO[bytes]) -> bool:
        size = len(self._last_bytes)
        file.seek(self._offset - size)
        return file.read(size) != self._last_bytes

    def _reset(self) -> None:
        self.has_partial_line = False
        self.first_record, self.records_read = None, 0
        self._offset = 0
        self._lines_read = 0
        self._last_bytes = b""

    def _complete_blocks(self, file: IO[bytes]) -> Iterator[bytes]:
        """Yield blocks up to the last newline, and advance past each once the caller is done."""
        self.has_partial_line = False
        for block in read_blocks(file):
            self.has_partial_line = not block.endswith(b"\n")
            if self.has_partial_line:
                block = block[: block.rfind(b"\n") + 1]
            if block:
                yield block
                self._offset += size_in_file(block)
                self._lines_read += block.count(b"\n")
                self._last_bytes = block[-_LAST_BYTES_KEPT:]
            if self.has_partial_line:
                return  # a further block would begin with the rest of that line


def _time_of(record: Record | None) -> float | None:
    return as_number(record.get("ts")) if record else None


def _records_in(source: Source) -> tuple[float | None, Iterator[Record]]:
    """Return the time of the source's first record, and all of its records."""
    records = (item for item in source.items() if not isinstance(item, Damage))
    first = next(records, None)
    return _time_of(first), chain([first] if first else [], records)


class FolderFollower:
    """A `Follower` for a folder with a file for each host, to which files may be added."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.has_partial_line = False
        #: By path, what is wrong with each file that is not a trace.
        self.strays: dict[str, str] = {}
        #: By device and inode, so that a file which is renamed is read on from where it was.
        self._followers: dict[tuple[int, int], Follower] = {}
        self._finished: set[tuple[int, int, int]] = set()
        self._with_records: set[Follower] = set()
        self._repeats = Repeats(_MAX_REMEMBERED)
        #: How many records have been read of each file, by its host and its first record's time.
        self._records_read: dict[tuple[str, float | None], int] = {}
        self._last_record: Record = {}

    @property
    def last_line(self) -> bytes:
        """The record that was read last, as JSON, with its added `source_file`."""
        return json.dumps(self._last_record).encode()

    def read(self, *, skip_activity: bool = False) -> Iterator[Record | Damage | Restart]:
        strays, self.strays, self.has_partial_line = self.strays, {}, False
        followers, self._followers = self._followers, {}
        for place in files_in(self.path):
            try:
                status = os.stat(place.path)
                identity = status.st_dev, status.st_ino
                items: Iterator[Record | Damage | Restart]
                if place.path.endswith((".gz", ".html")):
                    items = self._read_once(place, (*identity, status.st_size))
                else:
                    follower = followers.pop(identity, None) or Follower(place.path)
                    follower.path, self._followers[identity] = place.path, follower
                    items = self._read_file(follower, strays.get(place.path), skip_activity)
                for item in items:
                    if isinstance(item, dict):
                        if not self._repeats.is_new(item):
                            continue
                        item["source_file"], self._last_record = place.host, item
                    yield item
                if identity in self._followers:
                    read = self._followers[identity]
                    self._records_read[place.host, _time_of(read.first_record)] = read.records_read
            except OSError as error:
                self.strays[place.path] = f"{place.path}: {error.strerror}"
            except UnreadableFileError as error:
                self.strays[place.path] = str(error)
        if self._with_records.intersection(followers.values()):  # a file with records is gone
            self._with_records.difference_update(followers.values())
            yield Restart()

    def _read_once(self, place: TraceFile, version: tuple[int, int, int]) -> Iterator[Record]:
        """Read a file that does not grow. Its size is in `version`: it may be half compressed."""
        if version not in self._finished:
            with open_source(place) as source:
                time, records = _records_in(source)
                known = self._records_read.get((place.host, time), 0) if time else 0
                yield from islice(records, known, None)
            self._finished.add(version)

    def _read_file(
        self, follower: Follower, problem: str | None, skip_activity: bool
    ) -> Iterator[Record | Damage | Restart]:
        for item in follower.read(skip_activity=skip_activity):
            if isinstance(item, dict):
                self._with_records.add(follower)
            elif isinstance(item, Damage):
                problem = problem or str(item)
            yield item
        self.has_partial_line |= follower.has_partial_line
        if follower.has_partial_line:
            problem = problem or f"{follower.path}: it has no whole line"
        if problem is not None and follower not in self._with_records:
            self.strays[follower.path] = problem


def follow(path: str) -> Follower | FolderFollower:
    if os.path.isdir(path):
        return FolderFollower(path)
    return Follower(path)

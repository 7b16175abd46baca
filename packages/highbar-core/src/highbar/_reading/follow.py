"""Reading a trace that is still being written, as `tail -F` does."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import IO

from .._bridge import open_for_reading
from .blocks import read_blocks, size_in_file, split_lines
from .files import UnreadableFileError, open_source
from .hosts import TraceFile, files_in, host_and_age
from .lines import Damage, Record, parse_line
from .repeats import Repeats
from .search import Search

_LAST_BYTES_KEPT = 64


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
        #: Whether the file ended in a line with no newline. That line is read once it has one.
        self.has_partial_line = False
        #: The line that was read last, without its newline.
        self.last_line = b""
        #: What is wrong with each file that is no trace. Only a folder has those.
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
                yield from self._read_rotated(self._file, file)
            yield from self._read_on(file, skip_activity)
            if self._keeps_open:
                self.close()
                self._file = file
                stack.pop_all()

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        self._file = None

    def _read_rotated(self, old: IO[bytes], new: IO[bytes]) -> Iterator[Record | Damage | Restart]:
        """Read the rest of the old file, and any that has come and gone since the last look."""
        yield from self._read_on(old, False)
        self._reset()
        known = [os.fstat(file.fileno()) for file in (old, new)]
        folder, name = os.path.split(self.path)
        host, is_newer = host_and_age(name, ())[0], False
        for place in files_in(folder or "."):
            with suppress(OSError, UnreadableFileError):
                status = os.stat(place.path) if place.host == host else None
                if status and any(os.path.samestat(status, each) for each in known):
                    is_newer = os.path.samestat(status, known[0])
                elif status and is_newer:
                    with open_source(TraceFile(place.path)) as source:
                        yield from source.items()

    def _read_on(self, file: IO[bytes], skip_activity: bool) -> Iterator[Record | Damage | Restart]:
        if self._was_replaced(file):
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
                if item is not None:
                    yield item

    def _was_replaced(self, file: IO[bytes]) -> bool:
        size = len(self._last_bytes)
        file.seek(self._offset - size)
        return file.read(size) != self._last_bytes

    def _reset(self) -> None:
        self.has_partial_line = False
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


class FolderFollower:
    """The same for a folder with a file for each host, to which files may be added."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.has_partial_line = False
        self.strays: dict[str, str] = {}
        #: By device and inode, so that a file which is renamed is read on from where it was.
        self._followers: dict[tuple[int, int], Follower] = {}
        self._finished: set[tuple[int, int, int]] = set()
        self._with_records: set[Follower] = set()
        self._repeats = Repeats()
        self._last_record: Record = {}

    @property
    def last_line(self) -> bytes:
        """The record that was read last, with what reading has added to it."""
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
            except OSError as error:
                self.strays[place.path] = f"{place.path}: {error.strerror}"
            except UnreadableFileError as error:
                self.strays[place.path] = str(error)
        if self._with_records.intersection(followers.values()):  # it has left the folder
            self._with_records.difference_update(followers.values())
            yield Restart()

    def _read_once(self, place: TraceFile, version: tuple[int, int, int]) -> Iterator[Record]:
        """A compressed file no longer grows. One that is cut short is still being compressed."""
        if version not in self._finished:
            with open_source(place) as source:
                yield from (item for item in source.items() if not isinstance(item, Damage))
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

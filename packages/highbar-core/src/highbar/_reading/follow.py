"""Reading a trace that is still being written, as `tail -F` does."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from .._bridge import open_for_reading
from .blocks import read_blocks, size_in_file, split_lines
from .lines import Damage, Record, parse_line
from .merging import Merger, TraceFile, files_in
from .search import Search

_LAST_BYTES_KEPT = 64


@dataclass(frozen=True)
class Restart:
    """The file was truncated, deleted or replaced. Any records not yet read from it are gone."""


class Follower:
    """Reads a growing file, each time from where it stopped."""

    def __init__(self, path: str) -> None:
        self.path = path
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
            if self._offset > 0:
                self._reset()
                yield Restart()
            return

        with file:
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
        self._followers: dict[str, Follower] = {}
        self._with_records: set[str] = set()
        self._merger = Merger()
        self._last_record: Record = {}

    @property
    def last_line(self) -> bytes:
        """The record that was read last, with what reading has added to it."""
        return json.dumps(self._last_record).encode()

    def read(self, *, skip_activity: bool = False) -> Iterator[Record | Damage | Restart]:
        present = files_in(self.path)
        for path in present:
            if path not in self._followers:
                self._followers[path] = Follower(path)
        for path, follower in self._followers.items():
            try:
                yield from self._read_file(follower, skip_activity)
            except OSError as error:
                self.strays[path] = f"{path}: {error.strerror}"
        self.strays = {path: self.strays[path] for path in present if path in self.strays}
        self.has_partial_line = any(each.has_partial_line for each in self._followers.values())

    def _read_file(
        self, follower: Follower, skip_activity: bool
    ) -> Iterator[Record | Damage | Restart]:
        path = follower.path
        for item in follower.read(skip_activity=skip_activity):
            if isinstance(item, dict):
                self._with_records.add(path)
                self.strays.pop(path, None)
                if not self._merger.admit(item, TraceFile(path, self.path)):
                    continue
                self._last_record = item
            elif isinstance(item, Damage) and path not in self._with_records:
                self.strays.setdefault(path, str(item))
            yield item
        if follower.has_partial_line and path not in self._with_records:
            self.strays.setdefault(path, f"{path}: it has no whole line")


def follow(path: str) -> Follower | FolderFollower:
    if os.path.isdir(path):
        return FolderFollower(path)
    return Follower(path)

"""Reading a trace that is still being written."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from .lines import Damage, Record, blocks, parse_line, size_of, split
from .search import Search

_MARK = 64  # bytes


@dataclass(frozen=True)
class Restart:
    """The file shrank, went or was replaced, so what was not yet read of it is gone."""


class Follower:
    """Yields what was appended since the last look. A last line with no newline waits."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.in_mid_line = False
        self.line_size = self._offset = self._lines = 0
        self._mark = b""

    def read(self, *, skim: bool = False) -> Iterator[Record | Damage | Restart]:
        """With `skim`, whole calls and turns may be passed over."""
        try:
            file = io.BufferedReader(io.FileIO(self.path))  # a test may have patched `open`
        except FileNotFoundError:
            yield from self._restart()
            return
        with file:
            if self._mark != os.pread(
                file.fileno(), len(self._mark), self._offset - len(self._mark)
            ):
                yield from self._restart()
            file.seek(self._offset)
            if skim:
                yield from Search(None).scan(self._whole_lines(file), self.path, -1)
                return
            for block in self._whole_lines(file):
                for number, line in enumerate(split(block), self._lines + 1):
                    self.line_size = len(line)
                    if item := parse_line(line, self.path, number):
                        yield item

    def _restart(self) -> Iterator[Restart]:
        if self._offset:
            self._offset = self._lines = 0
            self._mark, self.in_mid_line = b"", False
            yield Restart()

    def _whole_lines(self, file: IO[bytes]) -> Iterator[bytes]:
        self.in_mid_line = False
        for block in blocks(file):
            self.in_mid_line = not block.endswith(b"\n")
            if self.in_mid_line:
                block = block[: block.rfind(b"\n") + 1]
            if block:
                yield block
                self._offset += size_of(block)
                self._lines += block.count(b"\n")
                self._mark = block[-_MARK:]
            if self.in_mid_line:
                return

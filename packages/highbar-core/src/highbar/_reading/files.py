"""Reading a finished file, which is either a trace or an envelope."""

from __future__ import annotations

import os
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import IO

from .blocks import OversizedLine, read_blocks, size_in_file, split_lines
from .envelopes import Envelope, envelope_records, parse_envelope
from .lines import Damage, Record, parse_line
from .merging import Merger, TraceFile, trace_files
from .search import Search

# An opening brace, then a line break (as in indented JSON) or one of an envelope's keys.
_ENVELOPE_START = re.compile(
    rb'\{\s*(?:\n|"(?:configuration|format|privacy|producer|recording|run)"\s*:)'
)
_RECORD_AT_LINE_START = re.compile(rb'^\{"v":', re.MULTILINE)

#: It is told how many bytes of a file have been read, and the file's size.
Progress = Callable[[int, int], None]


class UnreadableFileError(ValueError):
    """A file is binary, or a damaged envelope."""


def open_sources(
    paths: Iterable[str], on_progress: Progress | None = None, look_ahead: bool = True
) -> Iterator[Source]:
    """Yield each file once, those in folders too. It is open until the next is asked for."""
    files, merger = trace_files(paths), Merger()
    if look_ahead:
        merger.look_ahead(files)
    for place in files:
        with open(place.path, "rb") as file:
            try:
                source = Source(file, place, merger, on_progress)
            except ValueError as error:
                raise UnreadableFileError(str(error)) from None
            yield source


class Source:
    """An open trace or envelope. Raises `ValueError` for a binary file or a damaged envelope."""

    def __init__(
        self, file: IO[bytes], place: TraceFile, merger: Merger, on_progress: Progress | None = None
    ) -> None:
        self.path = path = place.path
        self.is_in_folder = place.folder is not None
        self._place = place
        self._merger = merger
        self.clients = merger.clients
        #: None if the file is a trace.
        self.envelope: Envelope | None = None
        #: The bytes in the line that was read last, while `items` reads a trace with no `test`.
        self.last_line_size = 0
        self._on_progress = on_progress
        self._file = file

        # The file may be a pipe, so the first block is put back instead of being read again.
        blocks = read_blocks(file)
        first_block = next(blocks, b"")
        self._blocks: Iterator[bytes] = chain([first_block], blocks)

        start = first_block.removeprefix(BOM_UTF8).lstrip()
        #: Whether the file has nothing in it, and whether it begins as a JSON array does.
        self.is_empty = not first_block
        self.is_array = start.startswith(b"[")
        if _RECORD_AT_LINE_START.search(start):
            return  # a trace, even if the lines before that record are damaged
        if _looks_binary(start):
            raise ValueError(f"{path}: a binary file, not UTF-8 text")
        if _looks_like_envelope(start):
            self.envelope = parse_envelope(self._read_whole, path)

    def items(self, test: str | None = None) -> Iterator[Record | Damage]:
        """Yield every record and damaged line. With `test`, those of other tests may be skipped."""
        place = self._place if self.envelope is None else TraceFile(self.path)
        for item in self._items_as_written(test):
            if isinstance(item, Damage) or self._merger.admit(item, place):
                yield item

    def _items_as_written(self, test: str | None) -> Iterator[Record | Damage]:
        if self.envelope is not None:
            yield from envelope_records(self.envelope)
        elif test is not None:
            search = Search(test)
            yield from search.scan(self._blocks, self.path, search.find_last_mention(self._file))
        else:
            yield from self._parse_every_line()

    def _parse_every_line(self) -> Iterator[Record | Damage]:
        number = bytes_read = 0
        for block in self._blocks:
            bytes_read += size_in_file(block)
            if self._on_progress is not None:
                self._on_progress(bytes_read, os.fstat(self._file.fileno()).st_size)
            for line in split_lines(block):
                number += 1
                self.last_line_size = len(line)
                item = parse_line(line, self.path, number)
                if item is not None:
                    yield item

    def _read_whole(self) -> bytes:
        blocks = list(self._blocks)
        if any(isinstance(block, OversizedLine) for block in blocks):
            raise ValueError(f"{self.path}: a line is over 64 MB; save the envelope indented")
        return b"".join(blocks)


def _looks_binary(start: bytes) -> bool:
    return b"\0" in start[:1024] and not start.startswith(b'{"')


def _looks_like_envelope(start: bytes) -> bool:
    if not _ENVELOPE_START.match(start):
        return False
    # A version-0 record can begin with any key, including one of an envelope's.
    first_line = start.partition(b"\n")[0]
    is_record = isinstance(parse_line(first_line, path="", number=1), dict)
    return not is_record

"""The scan of one finished file, a trace or an envelope, into records."""

from __future__ import annotations

import gzip
import io
import os
import re
import sys
import zlib
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import Any

from .._bridge import open_for_reading
from .blocks import OversizedLine, read_blocks, size_in_file, split_lines
from .envelopes import Envelope, envelope_records, parse_envelope
from .hosts import TraceFile
from .lines import Damage, Record, parse_line
from .search import Search

STANDARD_INPUT = "-"
_PAGE_TITLE = b"<title>highbar trace</title>"

# An opening brace, then a line break (as in indented JSON) or one of an envelope's keys.
_ENVELOPE_START = re.compile(
    rb'\{\s*(?:\n|"(?:configuration|format|privacy|producer|recording|run)"\s*:)'
)
_INDENTED_RECORD = re.compile(rb'\{\s*\n\s*"(?:v|type|args|context|fn|pid|call_id|ended_at)"\s*:')
_RECORD_AT_LINE_START = re.compile(rb'^\{"v":', re.MULTILINE)
_OTHER_COMPRESSION = (b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"PK\x03\x04")

#: A callback that takes how many bytes of a file have been read, and the file's size.
Progress = Callable[[int, int], None]


class UnreadableFileError(ValueError):
    """A file is not a trace or an envelope, or is a damaged envelope."""


@contextmanager
def open_source(
    place: TraceFile, on_progress: Progress | None = None, real_path: str | None = None
) -> Iterator[Source]:
    if place.path == STANDARD_INPUT and sys.stdin is None:
        raise UnreadableFileError("standard input is closed")
    if place.folder is not None and os.path.isdir(real_path or place.path):
        raise UnreadableFileError(f"{place.path} is a folder inside a folder. Move it elsewhere")
    with ExitStack() as stack:
        file: Any = sys.stdin.buffer if place.path == STANDARD_INPUT else None
        file = file or stack.enter_context(open_for_reading(real_path or place.path))
        yield Source(file, place, on_progress)


def is_a_page(start: bytes) -> bool:
    return start.startswith(b"<!doctype html>") and _PAGE_TITLE in start[:2048]


class _Unzipped(io.RawIOBase):
    """A gzip file's content. It ends at any damage, so that the earlier part is still read."""

    def __init__(self, file: Any) -> None:
        self.error: str | None = None
        self._file = gzip.GzipFile(fileobj=file)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return 0 if self.error else self._file.readinto1(buffer)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            self.error = str(error)
            return 0


class Source:
    """An open trace or envelope. Raises `UnreadableFileError` for anything else."""

    def __init__(self, file: Any, place: TraceFile, on_progress: Progress | None = None) -> None:
        self.path = place.path
        self.is_in_folder = place.folder is not None
        #: None if the file is a trace.
        self.envelope: Envelope | None = None
        #: The bytes in the line that was read last, while `items` reads a trace with no `test`.
        self.last_line_size = 0
        self._place = place
        self._on_progress = on_progress
        self.is_compressed = file.peek(2)[:2] == b"\x1f\x8b"
        self._file = file
        self._unzipped = _Unzipped(file) if self.is_compressed else None
        self._lines_read = 0

        # The file may be a pipe, so the first block is put back instead of being read again.
        blocks = read_blocks(io.BufferedReader(self._unzipped) if self._unzipped else file)
        first_block = next(blocks, b"")
        self._blocks: Iterator[bytes] = chain([first_block], blocks)
        start = first_block.removeprefix(BOM_UTF8).lstrip()
        #: Whether the file is empty, and whether it begins as a JSON array does.
        self.is_empty = not (first_block or (self._unzipped and self._unzipped.error))
        self.is_array = start.startswith(b"[")
        if (self.is_in_folder or place.is_one_of_several) and is_a_page(
            start
        ):  # skip a page that `--html` wrote beside the traces
            self._blocks, self.is_empty = iter(()), True
        elif not _RECORD_AT_LINE_START.search(start):  # a file with a record is a trace
            self._read_other_form(start)

    def _read_other_form(self, start: bytes) -> None:
        if form := _name_of_form(start):
            raise UnreadableFileError(f"{self.path}: {form}")
        # A version-0 record can begin with any key, including one of an envelope's.
        is_record = isinstance(parse_line(start.partition(b"\n")[0], "", 1), dict)
        if _ENVELOPE_START.match(start) and not is_record:
            try:
                self.envelope = parse_envelope(self._read_whole, self.path)
            except ValueError as error:
                raise UnreadableFileError(str(error)) from None

    def items(self, test: str | None = None) -> Iterator[Record | Damage]:
        """Yield every record and damaged line. With `test`, those of other tests may be skipped."""
        items: Iterator[Record | Damage] = self._parse_every_line()
        if self.envelope is not None:
            yield from envelope_records(self.envelope)
            return
        if test is not None and not self.is_compressed:
            search = Search(test)
            items = search.scan(self._blocks, self.path, search.find_last_mention(self._file))
        if not self.is_in_folder:
            yield from items
            return
        for item in items:
            if not isinstance(item, Damage):
                item["source_file"] = self._place.host
            yield item

    def _parse_every_line(self) -> Iterator[Record | Damage]:
        bytes_read, path = 0, self.path
        for block in self._blocks:
            bytes_read += size_in_file(block)
            if self._on_progress is not None:
                size = 0 if self.is_compressed else os.fstat(self._file.fileno()).st_size
                self._on_progress(bytes_read, size)
            lines = split_lines(block)
            for number, line in enumerate(lines, self._lines_read + 1):
                item = parse_line(line, path, number)
                if item is not None:
                    self.last_line_size = len(line)
                    yield item
            self._lines_read += len(lines)
        if self._unzipped and self._unzipped.error:
            cause = f"the gzip file is damaged from here on ({self._unzipped.error})"
            yield Damage(path, self._lines_read + 1, cause)

    def _read_whole(self) -> bytes:
        blocks = list(self._blocks)
        if any(isinstance(block, OversizedLine) for block in blocks):
            raise ValueError(f"{self.path}: a line is over 64 MB; save the envelope indented")
        return b"".join(blocks)

    def why_no_record(self, first_damage: Damage | None) -> str:
        if self.is_empty and first_damage is None:
            return f"{self.path} is empty"
        if self.is_array:
            cause = "it is a JSON array, and a trace has one JSON object on each line"
        elif first_damage is None:
            cause = "all of its lines are blank"
        else:
            cause = f"line {first_damage.line} is unreadable ({first_damage.cause})"
        return f"{self.path} holds no record: {cause}"


def _name_of_form(start: bytes) -> str | None:
    is_wide = start.startswith((BOM_UTF16_LE, BOM_UTF16_BE, b'{\0"\0', b'\0{\0"'))
    if is_wide and b'"' in start:  # as PowerShell's `>` writes
        return "UTF-16 text. Save it as UTF-8"
    if start.startswith(_OTHER_COMPRESSION):
        return "a compressed file, and only gzip can be read. Unpack it, or pipe it to `-`"
    if b"\0" in start[:1024] and not start.startswith(b'{"'):
        return "a binary file, not UTF-8 text"
    if is_a_page(start):
        return "a page that highbar wrote, and no trace"
    if _INDENTED_RECORD.match(start):
        return "indented JSON, as jq writes it. A trace has one record a line: use `jq -c`"
    return None

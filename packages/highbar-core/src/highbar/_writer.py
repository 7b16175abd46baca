"""Appending to a trace file that threads, processes and log rotation all share.

A writer keeps no descriptor and no lock, so nothing can deadlock or go stale. For each record it
opens the file and checks that it still ends in the bytes that it wrote last. That one read
notices truncation, rotation, torn lines and other writers.
"""

from __future__ import annotations

import os
import re
from os import close, write
from stat import S_ISREG

from . import _records
from ._guard import report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._records import Declarations

_APPEND = os.O_APPEND | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_NOCTTY", 0)
_READ_APPEND = _APPEND | os.O_RDWR
_MARK = 48  # bytes; no record is shorter
_MARK_AND_ONE = _MARK + 1
_NO_MARKS = (0, b"", 0, b"")
_SHORT = "only part of a record was written: the disk or the pipe is full"
_MAX_SCAN = 1 << 20  # past this many bytes from others, declaring again is cheaper than looking

_writers: dict[str, Writer] = {}


class Writer:
    """This process's view of one path, shared by every `Highbar` that writes there."""

    __slots__ = ("_greeted_stream", "_marks", "_raw_path", "_tools", "lost", "path")

    def __init__(self, path: str) -> None:
        self.path: str | None = path
        self._raw_path = os.fsencode(path)
        self._tools: dict[str, tuple[str, ...] | None] = {}
        self.lost = 0
        self._greeted_stream = False
        # Where our last bytes should be, and what they are; then the same for the record before,
        # in case another writer cut in. Every `hello` ahead of a mark that is still in its place
        # has been answered. Threads replace the tuple whole, and an old one is as true as a new.
        self._marks = _NO_MARKS

    def declare(self, tools: Declarations) -> None:
        """Add tools, and see that the file has our `hello` and all of our declarations."""
        news = _records.merge(self._tools, tools)
        self.append(_records.declaration(news), 0)

    def lose(self) -> None:
        """Count a record that could not even be put together."""
        self.lost += 1

    def append(self, line: str, records: int = 1) -> None:
        """Append a record. It is counted as lost if that fails."""
        lost = self.lost
        try:
            if lost:
                self.lost = 0
                line = _records.line("lost", f',"count":{lost}') + line
            data = line.encode()
            try:
                fd = os.open(self._raw_path, _READ_APPEND)
            except FileNotFoundError:
                os.makedirs(os.path.dirname(self._raw_path), exist_ok=True)
                fd = os.open(self._raw_path, _READ_APPEND | os.O_CREAT, 0o600)
            try:
                start, tail, _, _ = self._marks
                if tail and data and os.pread(fd, _MARK_AND_ONE, start) == tail:
                    size = write(fd, data)
                    if size != len(data):
                        raise OSError(_SHORT)
                    self._marks = (start + size, data[-_MARK:], start, tail)
                    return
                if self._catch_up(fd, data, bool(records or lost)):
                    return
            finally:
                close(fd)
            self._stream(data)
        except BaseException as error:
            self.lost += lost + records
            self._marks = _NO_MARKS
            self._greeted_stream = False
            if not isinstance(error, Exception):
                raise
            report(f"could not write to {self.path!r}", error)

    def _catch_up(self, fd: int, data: bytes, is_record: bool) -> bool:
        """Append to a file that changed behind our back. Return False if it is no file."""
        marks = self._marks  # before the size, so that no thread's mark lies beyond that
        status = os.fstat(fd)
        if not S_ISREG(status.st_mode):
            return False
        size = status.st_size
        for start, tail in (marks[:2], marks[2:]):
            if tail and os.pread(fd, _MARK, start) == tail:
                data = self._answer(fd, start + _MARK, size) + data
                break
        else:
            data = self._hello() + (data if is_record else b"")
        if data:
            torn = size > 0 and os.pread(fd, 1, size - 1) != b"\n"
            self._write(fd, size, b"\n" + data if torn else data)
        return True

    def _write(self, fd: int, end: int, data: bytes) -> None:
        """Append to a busy file that ended at `end`, and deal with whoever cut in since."""
        if write(fd, data) != len(data):
            raise OSError(_SHORT)
        stop = os.lseek(fd, 0, os.SEEK_CUR)
        start = stop - len(data)
        again = self._hello() if start < end else self._answer(fd, end, start)
        if start > end and data[:1] != b"\n" and os.pread(fd, 1, start - 1) != b"\n":
            again += data[: data.index(b"\n") + 1]  # our first line ended their torn one
        if again:
            self._write(fd, stop, again)
        else:
            self._marks = (stop - _MARK, data[-_MARK:], 0, b"")

    def _answer(self, fd: int, start: int, stop: int) -> bytes:
        """Return our declarations if a `hello` in this part of the file has voided them."""
        if not self._tools or stop <= start:
            return b""
        if stop - start <= _MAX_SCAN:
            theirs = os.pread(fd, stop - start, start)
            if b'"hello"' not in theirs or not re.search(rb'"type"\s*:\s*"hello"', theirs):
                return b""
        return _records.declaration(self._tools.copy()).encode()

    def _hello(self) -> bytes:
        return _records.hello(self._tools.copy()).encode()

    def _stream(self, data: bytes) -> None:
        """Write to a pipe or a device. Opened write-only, a pipe that nobody reads refuses."""
        if not self._greeted_stream:
            data = b"\n" + self._hello() + data  # a failed write may have left half a line
        fd = os.open(self._raw_path, _APPEND | os.O_WRONLY)
        try:
            if write(fd, data) != len(data):
                raise OSError(_SHORT)
        finally:
            close(fd)
        self._greeted_stream = True


def writer_for(path: str) -> Writer:
    return _writers.get(path) or _writers.setdefault(path, Writer(path))


def positions() -> dict[str, object]:
    """Return for each path a value that changes whenever this process writes there, or fails to."""
    return {path: (writer._marks, writer.lost) for path, writer in list(_writers.items())}


def write_lost_counts() -> None:
    """Make a last try at saying what was lost."""
    for writer in list(_writers.values()):
        if writer.lost and os.path.isfile(writer._raw_path):
            writer.append("", 0)


def _leave_losses_to_parent() -> None:
    for writer in list(_writers.values()):
        writer.lost = 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_losses_to_parent)

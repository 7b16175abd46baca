"""Appending to a trace file that threads, processes and log rotation all share.

A writer keeps no descriptor and no lock, so nothing can deadlock or go stale. For each record it
opens the file and checks that it still ends in the bytes that it wrote last. That one read
notices truncation, rotation, torn lines and other writers.
"""

from __future__ import annotations

import io
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from stat import S_ISREG
from typing import Any

from .._format import MAX_LINE_SIZE
from .._guard import log_problem
from . import lines
from .lines import PROCESS, ToolParams
from .long_lines import cut_to_fit

#: The flags for appending without waiting on a pipe, and without taking over a terminal.
APPEND: int = os.O_APPEND | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_NOCTTY", 0)
#: Linux's flag for reading a file without updating its access time. Only the owner may use it.
_NO_ACCESS_TIME: int = getattr(os, "O_NOATIME", 0)
_READ_APPEND = APPEND | os.O_RDWR
_TAIL_SIZE = 48  # bytes; no record is shorter
_MAX_SCAN = 1 << 20  # past this many bytes from others, declaring again is cheaper than looking
_SHORT_WRITE = "only part of a record was written: the disk or the pipe is full"
_HELLO = rb'"type"\s*:\s*"hello"'

# The offset and the last bytes of our latest record; then the same for the record before, in case
# another writer cut in. Threads replace the tuple whole, and an outdated one is still safe.
_Tails = tuple[int, bytes, int, bytes]
_NO_TAILS: _Tails = (0, b"", 0, b"")

_writers: dict[str, FileWriter] = {}


class _RealFunctions:
    """The real functions, kept where a fake file system such as pyfakefs does not replace them.

    A test may fake its own files, but its trace is a real one. Slots are used because they are
    the quickest attributes to call.
    """

    __slots__ = ("close", "exists", "fstat", "lseek", "makedirs", "open", "pread", "write")

    def __init__(self) -> None:
        self.close = os.close
        self.exists = os.path.exists
        self.fstat = os.fstat
        self.lseek = os.lseek
        self.makedirs = os.makedirs
        self.open: Callable[..., int] = os.open
        self.pread: Any = getattr(os, "pread", None)
        self.write: Callable[[int, bytes], int] = os.write
        if sys.platform == "win32":
            from . import windows

            self.open, self.pread, self.write = windows.open_file, windows.pread, windows.write


real = _RealFunctions()


class Declared:
    """What a writer has announced so far: its tools, and those of them that it cannot watch."""

    __slots__ = ("broken", "gaps", "tools")

    def __init__(
        self,
        tools: ToolParams | None = None,
        gaps: Mapping[str, str] | None = None,
        broken: Mapping[str, str] | None = None,
    ) -> None:
        self.tools = dict(tools or {})
        #: By tool, why its calls may go unrecorded.
        self.gaps = dict(gaps or {})
        #: By adapter, why calls of any tool may go unrecorded.
        self.broken = dict(broken or {})

    def __bool__(self) -> bool:
        return bool(self.tools or self.gaps or self.broken)

    def copy(self) -> Declared:
        """Return a copy, which is safe to loop over while another thread declares tools."""
        return Declared(self.tools, self.gaps, self.broken)

    def add(self, other: Declared) -> Declared:
        """Take in more declarations, and return those that say something new."""
        news = Declared()
        for name, params in other.tools.items():
            before = self.tools.get(name)
            merged = before
            if params is not None:
                merged = tuple(dict.fromkeys([*(before or ()), *params]))
            if name not in self.tools or merged != before:
                self.tools[name] = news.tools[name] = merged
        for name, reason in other.gaps.items():
            if name not in self.gaps:
                self.gaps[name] = news.gaps[name] = reason
        for name, reason in other.broken.items():
            if name not in self.broken:
                self.broken[name] = news.broken[name] = reason
        return news

    def remove(self, tools: Iterable[str], adapter: str | None) -> None:
        for name in tools:
            self.tools.pop(name, None)
        self.broken.pop(adapter or "", None)

    def lines(self) -> list[str]:
        """Return the records that announce all of this."""
        declared = self.copy()
        gaps = [lines.standing_gap(name, reason) for name, reason in declared.gaps.items()]
        gaps += [lines.adapter_gap(name, reason) for name, reason in declared.broken.items()]
        if not declared.tools:
            return gaps
        return [lines.declaration(declared.tools), *gaps]

    def text(self) -> str:
        return "".join(self.lines())


class FileWriter:
    """This process's view of one path, shared by every `Highbar` that writes there.

    A reader drops our declarations at another writer's `hello`, so we repeat them after it. If the
    file still ends in our last bytes, nobody has written a `hello` since.
    """

    __slots__ = (
        "_declared",
        "_encoded_path",
        "_flags",
        "_process",
        "_stream_has_hello",
        "_tails",
        "lost",
        "path",
    )

    #: Always None. Under `hb.enforce`, a `Tee` with a gate takes this writer's place.
    gate: Any = None

    def __init__(self, path: str) -> None:
        self.path: str | None = path
        #: How many records are lost, and not yet reported in a `lost` record.
        self.lost = 0
        self._encoded_path = os.fsencode(path)
        # Each read after a write would otherwise update the access time: 0.2 µs a record.
        self._flags = _READ_APPEND | _NO_ACCESS_TIME
        self._declared = Declared()
        self._process = PROCESS.check_for_fork()
        self._stream_has_hello = False
        self._tails = _NO_TAILS

    def declare(self, more: Declared) -> None:
        """Add tools, and see that the file has our `hello` and all of our declarations."""
        self.append(self._declared.add(more).text(), records=0)

    def undeclare(self, tools: list[str], adapter: str | None) -> None:
        self._declared.remove(tools, adapter)
        self.append(lines.end_of_declarations(tools, adapter))

    def count_lost_record(self) -> None:
        """Count a record that could not even be put together."""
        self.lost += 1

    def write_lost_count(self) -> None:
        """Make a last try at saying what was lost."""
        if self.lost and os.path.isfile(self._encoded_path):
            self.append("", records=0)

    def append(self, line: str, records: int = 1) -> None:
        """Append a line. If that fails, `records` more are counted as lost."""
        lost = self.lost
        try:
            if lost:
                self.lost = 0
                line = lines.lost(lost) + line
            if self._process is not PROCESS.prefix:  # a fork declares under its own name
                self._process = PROCESS.prefix
                line = self._declared.text() + line
            data = line.encode()
            if len(data) > MAX_LINE_SIZE:
                data = cut_to_fit(line).encode()
            try:
                fd = real.open(self._encoded_path, self._flags)
            except FileNotFoundError:
                fd = self._create()
            except PermissionError:  # perhaps only because the file is someone else's
                self._flags = _READ_APPEND
                fd = real.open(self._encoded_path, _READ_APPEND)
            try:
                start, tail, _, _ = self._tails
                # Read one extra byte: getting only our tail proves that nothing was appended.
                if tail and data and real.pread(fd, _TAIL_SIZE + 1, start) == tail:
                    size = real.write(fd, data)
                    if size != len(data):
                        raise OSError(_SHORT_WRITE)
                    self._tails = (start + size, data[-_TAIL_SIZE:], start, tail)
                    return
                if self._append_to_changed_file(fd, data, is_record=bool(records or lost)):
                    return
            finally:
                real.close(fd)
            self._append_to_stream(data)
        except BaseException as error:
            self.lost += lost + records
            self._tails = _NO_TAILS
            self._stream_has_hello = False
            if not isinstance(error, Exception):
                raise
            log_problem(f"could not write to {self.path!r}", error)

    def _create(self) -> int:
        real.makedirs(os.path.dirname(self._encoded_path), exist_ok=True)
        return real.open(self._encoded_path, _READ_APPEND | os.O_CREAT, 0o600)

    def _append_to_changed_file(self, fd: int, data: bytes, is_record: bool) -> bool:
        """Append to a file that does not end as we left it. Return False for a pipe or device."""
        tails = self._tails  # read before the size, so that no newer tail lies beyond it
        status = real.fstat(fd)
        if not S_ISREG(status.st_mode):
            return False
        size = status.st_size
        our_end = _find_our_end(fd, tails)
        if our_end is not None:
            data = self._declarations_if_voided(fd, our_end, size) + data
        elif is_record:
            data = self._hello() + data
        else:
            data = self._hello()  # which holds every declaration
        if data:
            if _is_in_mid_line(fd, size):
                data = b"\n" + data
            self._write_and_check(fd, size, data)
        return True

    def _write_and_check(self, fd: int, old_size: int, data: bytes) -> None:
        """Append to a busy file, and deal with whoever cut in since it had `old_size`."""
        _write_all(fd, data)
        end = real.lseek(fd, 0, os.SEEK_CUR)
        start = end - len(data)
        if start < old_size:  # it was emptied meanwhile
            follow_up = self._hello()
        else:
            follow_up = self._declarations_if_voided(fd, old_size, start)
        if start > old_size and data[:1] != b"\n" and _is_in_mid_line(fd, start):
            # Our first line was appended to another writer's torn line, so repeat it.
            follow_up += data[: data.index(b"\n") + 1]
        if follow_up:
            self._write_and_check(fd, end, follow_up)
        else:
            self._tails = (end - _TAIL_SIZE, data[-_TAIL_SIZE:], 0, b"")

    def _declarations_if_voided(self, fd: int, start: int, end: int) -> bytes:
        """Return our declarations if there is a `hello` in this part of the file."""
        if not self._declared or end <= start:
            return b""
        if end - start <= _MAX_SCAN:
            theirs = real.pread(fd, end - start, start)
            if b'"hello"' not in theirs or not re.search(_HELLO, theirs):
                return b""
        return self._declared.text().encode()

    def _hello(self) -> bytes:
        return (lines.hello(self._declared.copy().tools) + self._declared.text()).encode()

    def _append_to_stream(self, data: bytes) -> None:
        """Write to a pipe or a device. Opened write-only, a pipe that nobody reads refuses."""
        if not self._stream_has_hello:
            data = b"\n" + self._hello() + data  # a failed write may have left half a line
        fd = real.open(self._encoded_path, APPEND | os.O_WRONLY)
        try:
            _write_all(fd, data)
        finally:
            real.close(fd)
        self._stream_has_hello = True


def _write_all(fd: int, data: bytes) -> None:
    """Write once. Writing the rest of a record later could put it inside another's."""
    if real.write(fd, data) != len(data):
        raise OSError(_SHORT_WRITE)


def _find_our_end(fd: int, tails: _Tails) -> int | None:
    """Return where our last or last but one record ends, or None if both are gone."""
    for start, tail in (tails[:2], tails[2:]):
        if tail and real.pread(fd, _TAIL_SIZE, start) == tail:
            return start + _TAIL_SIZE
    return None


def _is_in_mid_line(fd: int, offset: int) -> bool:
    return offset > 0 and real.pread(fd, 1, offset - 1) != b"\n"


def open_for_reading(path: str) -> io.BufferedReader:
    """Open a file that others may append to, rename or delete meanwhile."""
    # Not `open`, which a test may have patched. On Windows it would also stop a rotation.
    return io.BufferedReader(io.FileIO(path, opener=real.open))


def writer_for(path: str) -> FileWriter:
    return _writers.get(path) or _writers.setdefault(path, FileWriter(path))


def all_writers() -> list[FileWriter]:
    return list(_writers.values())


def _leave_losses_to_parent() -> None:
    for writer in all_writers():
        writer.lost = 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_losses_to_parent)

"""The records of one watched test. They move to a temporary file once the test is over."""

from __future__ import annotations

import copy
import os
import tempfile
import weakref

from .._reading.counts import RecordCounts
from .._reading.index import RecordIndex
from .._reading.lines import Record, parse_line
from .._rules.evidence import Evidence


class Spool:
    """One temporary file for the lines of all tests. The trace itself may be rotated away."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (closed by `finalize`)
        weakref.finalize(self, self._file.close)

    def write(self, lines: list[bytes]) -> slice:
        """Return where the lines are. Raise `OSError` if they could not all be written."""
        data = b"\n".join(lines)
        start = self._file.seek(0, os.SEEK_END)
        if self._file.write(data) != len(data):
            raise OSError("the disk is full")
        return slice(start, start + len(data))

    def read(self, place: slice) -> list[bytes]:
        self._file.seek(place.start)
        return self._file.read(place.stop - place.start).split(b"\n")


class WatchedTest:
    """One run of one test. A late call may need its records again at any time."""

    def __init__(self, path: str, counts: RecordCounts, spool: Spool) -> None:
        self.id = f"test-{os.urandom(8).hex()}"
        #: Its `index` is empty between `unload` and `load`.
        self.evidence = Evidence(path, self.id, counts)
        self._spool = spool
        self._spooled: list[slice] = []
        self._lines: list[bytes] = []  # those that are not in the spool
        self._is_loaded = True
        self.size = 0

    def add(self, record: Record, line: bytes) -> None:
        self.size += 1
        self._lines.append(line)
        if self._is_loaded:
            self.evidence.index.add(record)

    def records(self) -> list[Record]:
        lines = [line for place in self._spooled for line in self._spool.read(place)]
        parsed = (parse_line(line, self.evidence.where, 0) for line in lines + self._lines)
        return [record for record in parsed if isinstance(record, dict)]

    def load(self) -> None:
        if not self._is_loaded:
            for record in self.records():
                self.evidence.index.add(record)
            self._is_loaded = True

    def unload(self) -> None:
        if self._lines:
            try:
                self._spooled.append(self._spool.write(self._lines))
            except OSError:
                return  # they stay in memory
            self._lines = []
        self.evidence.release_timeline()
        self.evidence = copy.copy(self.evidence)  # whoever holds the old one keeps its index
        self.evidence.index = RecordIndex()
        self._is_loaded = False

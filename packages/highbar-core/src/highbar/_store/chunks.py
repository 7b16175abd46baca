"""Reading the chunks that `first_step` wrote, in any process that shares the store's folder."""

from __future__ import annotations

import marshal
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from heapq import heappop, heappush
from itertools import repeat
from operator import itemgetter
from typing import IO, Any

from .._reading.index import RecordIndex
from .._reading.lines import Record
from .._reading.models import ToolCall
from .._reading.repeats import Repeats
from .first_step import Head

_MAX_OPEN_FILES = 64
#: With more bytes than this, the calls' results wait on disk until they are asked for.
_MAX_IN_MEMORY = 4_000_000


class Chunks:
    """Reads chunks by their heads. `parts` are the files that hold them, indexed by `Head.file`."""

    def __init__(self, parts: list[str]) -> None:
        self._parts = parts
        self._open: dict[int, IO[bytes]] = {}
        self._stack = ExitStack()

    def close(self) -> None:
        self._open = {}
        self._stack.close()

    def data_of(self, head: Head) -> bytes:
        if head.file not in self._open:
            if len(self._open) == _MAX_OPEN_FILES:
                self.close()
            file = open(self._parts[head.file], "rb", buffering=0)  # noqa: SIM115
            self._open[head.file] = self._stack.enter_context(file)
        self._open[head.file].seek(head.offset)
        return self._open[head.file].read(head.length)

    def records_of(self, heads: Iterable[Head]) -> Iterator[Record]:
        """Yield each record once, in the order in which they were written."""
        is_new = Repeats().is_new
        # Chunks were written in the order in which their turns ended. Read them by their start.
        chunks = map(self._numbered, sorted(heads, key=lambda head: (head.file, head.position)))
        for record in _interleaved(chunks):
            if is_new(record):
                yield record

    def _numbered(self, head: Head) -> tuple[int, list[int], list[Record]]:
        positions, records = marshal.loads(self.data_of(head))
        return head.file, positions, records


def _interleaved(chunks: Iterable[tuple[int, list[int], list[Record]]]) -> Iterator[Record]:
    """Merge chunks that come in order of their first records. Only overlapping ones are held."""
    waiting: list[tuple[int, int, Record]] = []
    for file, positions, records in chunks:
        while waiting and waiting[0][:2] < (file, positions[0]):
            yield heappop(waiting)[2]
        if waiting:
            for each in zip(repeat(file), positions, records):
                heappush(waiting, each)
        else:
            waiting = list(zip(repeat(file), positions, records))  # a sorted list is a heap
    waiting.sort()
    yield from map(itemgetter(2), waiting)


def fill(index: RecordIndex, records: Iterable[Record], size: int) -> None:
    """Add records to an index. `size` is about how many bytes they took in the trace."""
    if size <= _MAX_IN_MEMORY:
        for record in records:
            index.add(record)
        return
    spool = _Spool()
    for record in records:
        if record["type"] == "tool" and type(record.get("result")) in (dict, list, str):
            record["result"] = spool.keep(record["result"])
        index.add(record)
    for call in index.first_position:
        if type(call) is ToolCall:
            call.__class__ = _CallOnDisk


class _Spool:
    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `finalize`)
        weakref.finalize(self, self.file.close)

    def keep(self, value: Any) -> tuple[_Spool, int, int]:
        """Write a value to disk, and return its place as a tuple, which no recorded value is."""
        return self, self.file.tell(), self.file.write(marshal.dumps(value))


_RESULT_SLOT = vars(ToolCall)["result"]


class _CallOnDisk(ToolCall):
    __slots__ = ()

    @property
    def result(self) -> Any:
        value = _RESULT_SLOT.__get__(self)
        if type(value) is not tuple:
            return value
        spool, offset, length = value
        spool.file.seek(offset)
        return marshal.loads(spool.file.read(length))

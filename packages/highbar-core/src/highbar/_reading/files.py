"""Reading a finished file, which is a trace or an envelope."""

from __future__ import annotations

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import IO

from .envelopes import Envelope, parse_envelope
from .lines import Damage, Record, blocks, parse_line, size_of, split, validate_record
from .models import as_text
from .search import Search

_ENVELOPE_START = re.compile(
    rb'\{\s*(?:\n|"(?:configuration|format|privacy|producer|recording|run)"\s*:)'
)
_RECORD_START = re.compile(rb'^\{"v":', re.MULTILINE)


class Source:
    """An open file. Raises `ValueError` if it is neither a trace nor a whole envelope."""

    def __init__(self, file: IO[bytes], path: str) -> None:
        self.path = path
        self.envelope: Envelope | None = None
        #: Of a whole trace: the bytes in the last line read, and in all so far.
        self.line_size = self.position = 0
        self._file = file
        rest = blocks(file)
        first = next(rest, b"")
        self._blocks: Iterator[bytes] = chain([first], rest)
        start = first.removeprefix(BOM_UTF8).lstrip()
        if _RECORD_START.search(start):
            return  # whatever comes before that is a damaged line
        if b"\0" in start[:1024] and not start.startswith(b'{"'):
            raise ValueError(f"{path}: a binary file, not UTF-8 text")
        if _ENVELOPE_START.match(start) and not _is_record(start.partition(b"\n")[0]):
            whole = list(self._blocks)
            if any(size_of(block) > len(block) for block in whole):
                raise ValueError(f"{path}: a line is over 64 MB; save the envelope indented")
            self.envelope = parse_envelope(b"".join(whole), path)

    def items(self, test: str | None = None) -> Iterator[Record | Damage]:
        """Yield every record, or with `test` at least those that may concern that test."""
        if self.envelope is not None:
            recording = self.envelope["recording"]
            structure = recording["structure"]
            yield from _dropped_starts(recording)
            yield from map(validate_record, recording["events"])
            names, params = structure.get("tools"), structure.get("params")
            yield {"v": 1, "type": "tools", "names": names, "params": params}
        elif test is not None:
            search = Search(test)
            yield from search.scan(self._blocks, self.path, search.last_mention(self._file))
        else:
            for number, line in enumerate(chain.from_iterable(map(split, self._blocks)), 1):
                self.line_size = len(line)
                self.position += size_of(line) + 1
                if item := parse_line(line, self.path, number):
                    yield item


def _dropped_starts(recording: Record) -> Iterator[Record]:
    """Yield the calls that were still open, where the events no longer hold them."""
    kept = {as_text(event.get("id")) for event in recording["events"]}
    calls = recording["snapshot"].get("openCalls")
    for call in calls if isinstance(calls, list) else ():
        with suppress(ValueError):  # a bare recording's snapshot may hold anything
            if (
                validate_record(call)["type"] == "tool_start"
                and as_text(call.get("id")) not in kept
            ):
                yield call


def _is_record(line: bytes) -> bool:
    """A version-0 call can begin with any key, an envelope's too."""
    return isinstance(parse_line(line, "", 1), dict)

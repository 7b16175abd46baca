"""Finding one test's records in a long trace quickly, by not parsing lines that cannot matter.

A line is skipped only if it begins and ends as a complete call, turn or model record does, and no
other record begins inside it. So a partly written line is always parsed, and reported as damage.
"""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator
from typing import IO

from .._format import ACTIVITY_TYPES
from .blocks import BLOCK_SIZE, OversizedLine, size_in_file, split_lines
from .lines import Damage, Record, parse_line

_RECORD_START = b'{"v":'

_ACTIVITY_START = rb'\{"v": ?1, ?"type": ?"(?:%s)"' % "|".join(ACTIVITY_TYPES).encode()
_END_WITH_TEST_ID = rb'.*"context": ?\{"test": ?"[^"\n]*+".*\}\r?\n'
_END_WITH_TIMESTAMP = rb'.*,"ts":[0-9.]++\}\r?\n'  # our own writer ends every record with `ts`

# Each matches any number of lines. `(?>...)` and `*+` stop backtracking into earlier lines.
_ACTIVITY_LINES = re.compile(
    b"(?:%s(?>%s|%s))*+" % (_ACTIVITY_START, _END_WITH_TIMESTAMP, _END_WITH_TEST_ID)
)
_TAGGED_ACTIVITY_LINES = re.compile(b"(?:%s(?>%s))*+" % (_ACTIVITY_START, _END_WITH_TEST_ID))

_UNESCAPED_TEST_ID = re.compile(rb'"context": ?\{"test": ?"([^"\\]*)"')


class Search:
    """Finds the lines that may concern one test.

    Those are its own records, untagged records between its first and its last, and all
    declarations, `lost` records and damage. With no test, only those last three are looked for.
    Other records may be yielded too, so the caller still has to filter.
    """

    def __init__(self, test: str | None) -> None:
        self._needle: bytes | None = None
        if test is not None:
            self._needle = _needle_for(test)

    def find_last_mention(self, file: IO[bytes]) -> float:
        """Return an offset at or after the last place in the file that may name the test."""
        if self._needle is None or not file.seekable():
            return math.inf
        window_size = BLOCK_SIZE + len(self._needle)  # the needle may span two blocks
        position = file.tell()
        try:
            for start in reversed(range(0, file.seek(0, os.SEEK_END), BLOCK_SIZE)):
                file.seek(start)
                if self._needle in file.read(window_size):
                    return start + window_size
            return -1
        finally:
            file.seek(position)

    def scan(
        self, blocks: Iterator[bytes], path: str, last_mention: float = math.inf
    ) -> Iterator[Record | Damage]:
        """Parse the lines that may concern the test. It is not looked for after `last_mention`."""
        lines_before = 0
        offset = 0
        skippable = _ACTIVITY_LINES
        for block in blocks:
            needle = None  # set only for a block that contains it
            if offset > last_mention:
                skippable = _ACTIVITY_LINES
            elif self._needle is not None and self._needle in block:
                needle = self._needle
                # From here to the last mention, an untagged call could be the test's own.
                skippable = _TAGGED_ACTIVITY_LINES

            line_count = block.count(b"\n")
            can_skip_block = (
                needle is None
                and block.count(_RECORD_START) == line_count
                and skippable.fullmatch(block) is not None
            )
            if not can_skip_block:
                for number, line in enumerate(split_lines(block), lines_before + 1):
                    if _can_skip_line(line, needle, skippable):
                        continue
                    item = parse_line(line, path, number)
                    if item is not None:
                        yield item
            lines_before += line_count
            offset += size_in_file(block)


def _needle_for(test: str) -> bytes:
    """Return bytes that every record of the test contains, however its writer spelt the id."""
    # Writers differ in what they escape, so take the longest stretch that none of them would.
    longest: str = max(re.findall(r"[\w .:\[\]-]*", test, re.ASCII), key=len)
    could_be_a_number = re.fullmatch(r"[\d.eE+-]+", test) is not None
    if longest == test and not could_be_a_number:
        return f'"{test}"'.encode()  # with quotes, so that "a-1" does not match "a-10"
    return longest.encode()


def _can_skip_line(line: bytes, needle: bytes | None, skippable: re.Pattern[bytes]) -> bool:
    if needle is not None and needle in line:
        return False
    if isinstance(line, OversizedLine) or line.count(_RECORD_START) != 1:
        return False
    return skippable.fullmatch(line + b"\n") is not None


def tag_of_damage(damage: Damage) -> str | None:
    """Return the id of the test that a damaged line belongs to, or None if that is not certain."""
    test_ids: list[bytes] = _UNESCAPED_TEST_ID.findall(damage.text)
    holds_one_record = damage.text.rfind(_RECORD_START) == 0
    if holds_one_record and len(test_ids) == 1:
        return test_ids[0].decode(errors="replace")
    return None

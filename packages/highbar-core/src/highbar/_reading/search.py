"""Going through a long trace quickly, by not parsing lines that are plainly someone else's.

A line is passed over only if it begins and ends as a whole call, turn or model record does, and
no other record begins inside it. So a torn line is always parsed, and found to be damage.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import IO

from .lines import BLOCK, Damage, Record, parse_line, size_of, split

_START = rb'\{"v": ?1, ?"type": ?"(?:tool"|tool_start"|turn|llm")'
_TAGGED = rb'.*"context": ?\{"test": ?"[^"\n]*+".*\}\r?\n'
_OURS = rb'.*,"ts":[0-9.]++\}\r?\n'  # as our own writer ends every record
_ANYONES = re.compile(b"(?:%s(?>%s|%s))*+" % (_START, _OURS, _TAGGED))
_ANOTHER_TESTS = re.compile(b"(?:%s(?>%s))*+" % (_START, _TAGGED))
_VISIBLE_TAG = re.compile(rb'"context": ?\{"test": ?"([^"\\]*)"')
_OPENING = b'{"v":'


class Search:
    """Picks out what may concern one test: with no test, only declarations, losses and damage."""

    def __init__(self, test: str | None) -> None:
        self._needle = None
        if test is not None:  # writers differ in what they escape, and a number has no quotes
            plain = max(re.findall(r"[\w .:\[\]-]*", test, re.ASCII), key=len)
            is_text = plain == test and not re.fullmatch(r"[\d.eE+-]+", test)
            self._needle = (f'"{plain}"' if is_text else plain).encode()

    def scan(
        self, blocks: Iterator[bytes], path: str, last_mention: float
    ) -> Iterator[Record | Damage]:
        """Between the test's first mention and its last, untagged calls are picked out too."""
        number = offset = 0
        inside = False
        for block in blocks:
            needle = self._needle if offset <= last_mention else None
            mentioned = needle is not None and needle in block
            inside = (inside or mentioned) and needle is not None
            skip = (_ANOTHER_TESTS if inside else _ANYONES).fullmatch
            count = block.count(b"\n")
            if mentioned or block.count(_OPENING) != count or not skip(block):
                for place, line in enumerate(split(block), number + 1):
                    wanted = mentioned and needle in line  # type: ignore[operator]
                    plain = type(line) is bytes and line.count(_OPENING) == 1
                    if (wanted or not plain or not skip(line + b"\n")) and (
                        item := parse_line(line, path, place)
                    ):
                        yield item
            number += count
            offset += size_of(block)

    def last_mention(self, file: IO[bytes]) -> float:
        """Return an offset at or past the last place that may name the test."""
        if self._needle is None or not file.seekable():
            return float("inf")
        for start in reversed(range(0, os.fstat(file.fileno()).st_size, BLOCK)):
            if self._needle in os.pread(file.fileno(), BLOCK + len(self._needle), start):
                return start + BLOCK + len(self._needle)
        return -1


def tag_of_damage(damage: Damage) -> str | None:
    """Return the test that a damaged line plainly belongs to, if it holds only one record."""
    tags = _VISIBLE_TAG.findall(damage.text)
    alone = len(tags) == 1 and damage.text.rfind(_OPENING) == 0
    return tags[0].decode(errors="replace") if alone else None

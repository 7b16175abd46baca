"""Reading a file in blocks of whole lines, in bounded memory however long a line is."""

from __future__ import annotations

from collections.abc import Iterator
from typing import IO

from .._format import MAX_LINE_SIZE

BLOCK_SIZE = 64 * 1024


class OversizedLine(bytes):
    """The start and the end of a line that is longer than `MAX_LINE_SIZE`."""

    #: The length of the whole line.
    size_in_file: int


def read_blocks(file: IO[bytes]) -> Iterator[bytes]:
    """Yield whole lines, many at a time. Only the last block may lack its newline.

    A line that is too long comes as a block of its own, an `OversizedLine`.
    """
    while True:
        block = file.read(BLOCK_SIZE)
        if not block:
            return
        if block.endswith(b"\n"):
            yield block
            continue

        rest_of_line = file.readline(BLOCK_SIZE)
        at_end_of_file = len(rest_of_line) < BLOCK_SIZE
        if rest_of_line.endswith(b"\n") or at_end_of_file:
            yield block + rest_of_line
            continue

        # The last line is longer than a block and may be oversized, so it is kept apart.
        earlier_lines, newline, line_start = block.rpartition(b"\n")
        if newline:
            yield earlier_lines + newline
        yield _read_long_line(file, line_start + rest_of_line)


def _read_long_line(file: IO[bytes], start: bytes) -> bytes:
    parts = [start]
    size = len(start)
    while not parts[-1].endswith(b"\n"):
        part = file.readline(BLOCK_SIZE)
        if not part:
            break
        parts.append(part)
        size += len(part)
        if size > MAX_LINE_SIZE:
            # Drop the middle. Two parts of the end stay, because the last may be very short.
            del parts[1:-2]

    if size <= MAX_LINE_SIZE:
        return b"".join(parts)
    line = OversizedLine(b"".join(parts))
    line.size_in_file = size
    return line


def size_in_file(block: bytes) -> int:
    """Return how many bytes a block or a line takes up in the file."""
    if isinstance(block, OversizedLine):
        return block.size_in_file
    return len(block)


def split_lines(block: bytes) -> list[bytes]:
    if isinstance(block, OversizedLine):
        return [block]  # splitting would turn it into plain bytes
    return block.removesuffix(b"\n").split(b"\n")

"""Rows of cells as lines of text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from .._reading.text import as_lines, short_text, width


def table(rows: Sequence[Sequence[str]], text_columns: int) -> Iterator[str]:
    """Yield lines in which the first columns are aligned left, and the rest right."""
    rows = [[short_text(cell, 60) for cell in row] for row in rows]
    widths = [max(map(width, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = []
        for number, cell in enumerate(row):
            padding = " " * (widths[number] - width(cell))
            cells.append(cell + padding if number < text_columns else padding + cell)
        yield as_lines("  ".join(cells).rstrip())

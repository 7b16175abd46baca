"""Recording in the process that runs the tests, and the ways in which it can go astray."""

from __future__ import annotations

import os
from collections.abc import Iterator

from .._client import Highbar
from .._destination import VARIABLE, Destination, follow_environment
from .._writer import positions, writer_for


class ProcessRecording:
    """Points every `Highbar` that follows the environment, in children too, at one file."""

    def __init__(self, path: str) -> None:
        self._path, self._writer = path, writer_for(path)
        self._setting = os.environ.get(VARIABLE)
        os.environ[VARIABLE] = path
        Highbar()  # its `hello` lets a reader notice the file being emptied
        self.begin_test()

    def begin_test(self) -> None:
        follow_environment()
        self._times_off, self._positions = Destination.times_off, positions()

    def gaps(self) -> Iterator[str]:
        """Say why the file may lack a call that this process made since the test began."""
        if os.environ.get(VARIABLE) != self._path or Destination.times_off != self._times_off:
            yield f"Tracing was off for part of the test. Leave {VARIABLE} as it is"
        if self._writer.lost:
            yield "Records could not be written. The `highbar` log has the cause"
        for path, position in positions().items():
            if path != self._path and position != self._positions.get(path):
                yield (
                    f"A Highbar wrote to {path!r}, which this test does not read."
                    " Give it no path, or read that file with --highbar-traces"
                )

    def close(self) -> None:
        os.environ.pop(VARIABLE, None)
        os.environ.update({} if self._setting is None else {VARIABLE: self._setting})

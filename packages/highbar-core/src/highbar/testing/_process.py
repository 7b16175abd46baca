"""Recording in the process that runs the tests, and the ways in which it can go astray."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

from .. import _bridge
from .._bridge import PENDING_VARIABLE, VARIABLE


@contextmanager
def announce_pending_file(path: str) -> Iterator[None]:
    _bridge.mark_as_test_runner()
    _set_variable(PENDING_VARIABLE, f"{os.environ.get(VARIABLE, '')}\n{path}")
    try:
        yield
    finally:
        _set_variable(PENDING_VARIABLE, None)


def _set_variable(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


class ProcessRecording:
    """Points every `Highbar` that follows the environment, in children too, at one file."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._previous_setting = os.environ.get(VARIABLE)
        _set_variable(VARIABLE, path)
        _bridge.start_file(path)
        self.begin_test()

    def begin_test(self) -> None:
        _bridge.follow_environment()
        self._at_start = _bridge.activity()

    def losses(self) -> Iterator[str]:
        """Say why the file may lack a call that this process made since the test began."""
        now = _bridge.activity()
        if os.environ.get(VARIABLE) != self._path or now.times_off != self._at_start.times_off:
            yield f"Tracing was off for part of the test. Do not change {VARIABLE} during a test"
        if _bridge.has_unreported_losses(self._path):
            yield "Records could not be written. The `highbar` log has the cause"
        for path, position in now.positions.items():
            if path != self._path and position != self._at_start.positions.get(path):
                yield (
                    f"A Highbar wrote to {path!r}, which this test does not read."
                    " Give it no path, or read that file with --highbar-traces"
                )

    def close(self) -> None:
        _set_variable(VARIABLE, self._previous_setting)

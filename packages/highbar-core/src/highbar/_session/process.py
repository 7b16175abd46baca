"""Switching tracing on in the process that runs the tests, and noticing when it misses calls."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from .. import _bridge
from .._bridge import PENDING_VARIABLE, TEST_VARIABLE, VARIABLE


@contextmanager
def announce_pending_file(path: str) -> Iterator[None]:
    _bridge.mark_as_test_runner(tests_have_begun=False)
    _set_variable(PENDING_VARIABLE, f"{os.environ.get(VARIABLE, '')}\n{path}")
    try:
        yield
    finally:
        _set_variable(PENDING_VARIABLE, None)
        _bridge.mark_as_test_runner(tests_have_begun=True)


def _set_variable(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


class ProcessRecording:
    """Points every `Highbar` that follows the environment, in children too, at one file."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._variables = dict.fromkeys((VARIABLE, TEST_VARIABLE), path)
        self._previous = {name: os.environ.get(name) for name in self._variables}
        #: Whether `Highbar`s that ignore the environment write to the file too, and so do child
        #: processes whose environment lacks the variable.
        self.sees_all = False
        self._times_off = 0
        self._has_stray_child = False
        os.environ.update(self._variables)
        _bridge.start_file(path)
        _bridge.follow_environment()

    def see_all(self, is_on: bool) -> None:
        self.sees_all = is_on
        _bridge.copy_records_to(self._path, is_on)
        if is_on:
            _bridge.follow_environment()

    def begin_test(self) -> None:
        self.see_all(True)
        self._times_off, self._has_stray_child = _bridge.times_off(), False

    def variables_for_child(self, environment: Mapping[Any, Any]) -> dict[str, str]:
        if not self.sees_all:
            return {}
        setting = {os.fsdecode(name): environment[name] for name in environment}.get(VARIABLE)
        if setting is None:
            return self._variables
        self._has_stray_child |= self._path != setting == os.environ.get(VARIABLE)
        return {}

    def losses(self) -> Iterator[str]:
        """Say why the file may lack a call that was made since the test began."""
        if _bridge.times_off() != self._times_off:
            yield f"Tracing was off for part of the test. Do not empty {VARIABLE} during a test"
        elif self._has_stray_child:
            yield (
                f"The test changed {VARIABLE} and started a process, which records elsewhere."
                " Leave the variable as it is"
            )
        if _bridge.has_unreported_losses(self._path):
            yield "Records could not be written. The `highbar` log has the cause"

    def close(self) -> None:
        self.see_all(False)
        for name, value in self._previous.items():
            _set_variable(name, value)

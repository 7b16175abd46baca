"""The temporary trace file of a run whose agent is in process."""

from __future__ import annotations

import os
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from highbar.testing import Watch


class TemporaryTrace:
    """A trace file that is created only if a test needs it.

    Its path is announced before any test is imported, so that processes started early can find it.
    """

    def __init__(self) -> None:
        self.folder = Path(tempfile.gettempdir(), f"highbar-{os.urandom(8).hex()}")
        self._path = self.folder / "trace.jsonl"
        self._announcement = ExitStack()
        self._announcement.enter_context(Watch.pending(self._path))

    def stop_announcing(self) -> None:
        self._announcement.close()

    def create(self) -> Path:
        self.folder.mkdir(mode=0o700)
        return self._path

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


_KEY = pytest.StashKey[TemporaryTrace]()


def temporary_trace(config: pytest.Config) -> TemporaryTrace:
    if _KEY not in config.stash:
        config.stash[_KEY] = TemporaryTrace()
        config.add_cleanup(config.stash[_KEY].stop_announcing)
    return config.stash[_KEY]

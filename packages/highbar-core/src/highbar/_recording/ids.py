"""Ids of calls and turns: a prefix that is this process's own, and a number."""

from __future__ import annotations

import os
from itertools import count

next_number = count(1).__next__


class _Process:
    """Holds what this process's ids start with: random, and new after a fork."""

    __slots__ = ("_prefix_by_pid", "prefix")

    def __init__(self) -> None:
        self._prefix_by_pid: dict[int, str] = {}
        self.check_for_fork()

    def check_for_fork(self) -> str:
        """Return the prefix for the present pid. A server that forks from C runs no fork hook."""
        pid = os.getpid()
        if pid not in self._prefix_by_pid:
            self._prefix_by_pid.setdefault(pid, os.urandom(8).hex())  # the first thread wins
        self.prefix: str = self._prefix_by_pid[pid]
        return self.prefix


PROCESS = _Process()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=PROCESS.check_for_fork)


def new_id() -> str:
    return f"{PROCESS.check_for_fork()}-{next_number()}"

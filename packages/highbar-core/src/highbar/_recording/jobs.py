"""Executor jobs that a test submitted. A pool's thread has no turn to say whose work it does."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from typing import Any


class _CurrentJob(threading.local):
    """This is no context variable, since `asyncio.to_thread` swaps the context within a job."""

    id: str | None = None


CURRENT_JOB = _CurrentJob()


class Job:
    """Runs a function so that its records name the job. It can be pickled for a process pool."""

    def __init__(self, job_id: str, function: Callable[..., Any]) -> None:
        self._id = job_id
        self._function = function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        previous, CURRENT_JOB.id = CURRENT_JOB.id, self._id
        try:
            return self._function(*args, **kwargs)
        finally:
            CURRENT_JOB.id = previous


def _leave_job_to_parent() -> None:
    CURRENT_JOB.id = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_job_to_parent)

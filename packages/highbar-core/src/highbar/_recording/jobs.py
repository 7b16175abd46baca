"""Executor jobs that a test submitted. A pool's thread has no turn to say whose work it does."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from typing import Any

#: The id of the job that each thread is running. A context variable would not do, since
#: `asyncio.to_thread` swaps the context within a job. Nor would a `threading.local` from before
#: gevent patched that module: all greenlets would share it.
JOB_BY_THREAD: dict[int, str] = {}

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=JOB_BY_THREAD.clear)


def current_job_id() -> str | None:
    return JOB_BY_THREAD.get(threading.get_ident())


class Job:
    """Runs a function so that its records name the job. It can be pickled for a process pool."""

    def __init__(self, job_id: str, function: Callable[..., Any]) -> None:
        self._id = job_id
        self._function = function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        thread = threading.get_ident()
        JOB_BY_THREAD[thread] = self._id
        try:
            return self._function(*args, **kwargs)
        finally:
            JOB_BY_THREAD.pop(thread, None)

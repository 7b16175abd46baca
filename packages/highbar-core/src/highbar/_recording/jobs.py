"""In a test, the background work that each thread is doing. Its records name it as their `job`."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from typing import Any

from .destination import TEST_FILES, TEST_VARIABLE, Sink
from .lines import NOTHING, JsonFragment, text_field

#: Job ids by thread id. A context variable would not do, since `asyncio.to_thread` swaps the
#: context within a job. Nor would a `threading.local` from before gevent patched that module: all
#: greenlets would share it.
JOB_BY_THREAD: dict[int, str] = {}
#: The job id of the test's own thread, which is never written. While a test runs, records from
#: other threads with no job get the id "thread".
THE_TEST = ""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=JOB_BY_THREAD.clear)


def current_job_id() -> str | None:
    return JOB_BY_THREAD.get(threading.get_ident())


def job_field(sink: Sink) -> JsonFragment:
    if not JOB_BY_THREAD or not (TEST_FILES or sink.path == os.environ.get(TEST_VARIABLE)):
        return NOTHING
    job_id = current_job_id()
    if job_id is None and THE_TEST in JOB_BY_THREAD.copy().values():
        job_id = "thread"
    return text_field("job", job_id) if job_id else NOTHING


def mark_the_tests_thread(is_on: bool) -> None:
    if is_on:
        JOB_BY_THREAD.setdefault(threading.get_ident(), THE_TEST)
    elif current_job_id() == THE_TEST:
        del JOB_BY_THREAD[threading.get_ident()]


class Job:
    """Runs a function so that its records name the job. It can be pickled for a process pool."""

    def __init__(self, job_id: str, function: Callable[..., Any]) -> None:
        self._id = job_id
        self.__wrapped__ = function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        thread, outer = threading.get_ident(), current_job_id()
        JOB_BY_THREAD[thread] = self._id
        try:
            return self.__wrapped__(*args, **kwargs)
        finally:
            if outer is None:
                JOB_BY_THREAD.pop(thread, None)
            else:  # a future's callback may run at once
                JOB_BY_THREAD[thread] = outer

"""Tying each executor job to the test that submitted it, also in a pool older than the test."""

from __future__ import annotations

import concurrent.futures
import functools
import itertools
import sys
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from .. import _bridge

_THREADS_INHERIT_CONTEXT = getattr(sys.flags, "thread_inherit_context", False)


class JobTracker:
    """Wraps `submit` of the standard library's two executors until `close()`.

    Args:
        running_test: Returns the id of the test that owns a job submitted now, or None.
    """

    def __init__(self, running_test: Callable[[], str | None]) -> None:
        self._running_test = running_test
        self._numbers = itertools.count(1)
        self._unfinished: dict[Future[Any], str] = {}
        self._originals: dict[Any, Any] = {}
        for cls in (concurrent.futures.ThreadPoolExecutor, concurrent.futures.ProcessPoolExecutor):
            self._originals[cls] = cls.submit
            cls.submit = self._wrap(cls.submit)  # type: ignore[method-assign]

    def close(self) -> None:
        while self._originals:
            cls, original = self._originals.popitem()
            cls.submit = original

    def has_finished(self, job_id: str) -> bool:
        """Whether a job is over, with every job that it submitted in turn."""
        futures = self._unfinished.copy()
        return all(future.done() for future in futures if futures[future] == job_id)

    def _wrap(self, submit: Callable[..., Future[Any]]) -> Any:
        @functools.wraps(submit)
        def tracked_submit(executor: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
            if _THREADS_INHERIT_CONTEXT and type(executor) is concurrent.futures.ThreadPoolExecutor:
                # Its thread would have the turn of whoever submitted the pool's first job.
                function = functools.partial(_bridge.run_outside_any_turn, function)
            job_id = self._id_for_new_job()
            if job_id is None:
                return submit(executor, function, *args, **kwargs)
            future = submit(executor, _bridge.Job(job_id, function), *args, **kwargs)
            self._unfinished[future] = job_id
            future.add_done_callback(self._unfinished.pop)
            return future

        return tracked_submit

    def _id_for_new_job(self) -> str | None:
        outer_job = _bridge.current_job_id()
        if outer_job is not None:
            return outer_job
        test = self._running_test()
        if test is None:
            return None
        return f"{test}/{next(self._numbers)}"


def submitter_of(job_id: str) -> str:
    return job_id.partition("/")[0]

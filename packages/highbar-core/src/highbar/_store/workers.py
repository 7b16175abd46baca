"""Running steps in this process, in local processes or on Dask. Results keep their order."""

from __future__ import annotations

import importlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")

_STEPS_AHEAD = 4  # for each worker


class WorkersError(Exception):
    """The workers cannot be used. The message is one line."""


class Workers:
    def __init__(
        self, executor: Executor | None = None, count: int = 1, are_remote: bool = False
    ) -> None:
        self.are_elsewhere = executor is not None
        self.are_remote = are_remote
        self._executor = executor
        self._ahead = count * _STEPS_AHEAD

    def run(self, steps: Iterable[Callable[[], T]]) -> Iterator[T]:
        return self.run_some_here((step, False) for step in steps)

    def run_some_here(self, steps: Iterable[tuple[Callable[[], T], bool]]) -> Iterator[T]:
        """Like `run`, but each step has a flag that says whether it must run in this process."""
        running: deque[Future[T]] = deque()
        for step, is_here in steps:
            if self._executor is None or is_here:
                while running:
                    yield running.popleft().result()
                yield step()
            else:
                running.append(self._executor.submit(step))
                if len(running) >= self._ahead:
                    yield running.popleft().result()
        while running:
            yield running.popleft().result()


@contextmanager
def start_workers(jobs: int, dask: str | None) -> Iterator[Workers]:
    if dask is not None:
        with _on_dask(dask) as workers:
            yield workers
    elif jobs == 1:
        yield Workers()
    else:
        from concurrent.futures import ProcessPoolExecutor  # slow to import

        executor = ProcessPoolExecutor(jobs)
        try:
            yield Workers(executor, jobs)
        except BrokenExecutor:
            raise WorkersError("a worker process was killed, as for lack of memory") from None
        finally:
            executor.shutdown(cancel_futures=True)


@contextmanager
def _on_dask(address: str) -> Iterator[Workers]:
    try:
        distributed = importlib.import_module("distributed")
    except ImportError:
        raise WorkersError("--dask needs Dask: install highbar-core[dask]") from None
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise WorkersError(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        threads = max(sum(client.nthreads().values()), 1)
        try:
            yield Workers(client.get_executor(pure=False), threads, are_remote=True)
        except (distributed.KilledWorker, ModuleNotFoundError, CancelledError) as error:
            raise WorkersError(f"the Dask cluster could not do the work: {error}") from None

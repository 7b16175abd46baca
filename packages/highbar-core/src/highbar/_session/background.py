"""The threads, timers and jobs that each test starts, so that it can wait for them.

There is one tracker for the process, and its patches stay: a test's thread may outlive the run.
"""

from __future__ import annotations

import concurrent.futures
import functools
import itertools
import multiprocessing.pool
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from .. import _bridge

#: Modules whose threads are not tracked. The timer of pytest-timeout ends only after the test does.
_RUNNERS_OWN = ("pytest_timeout",)


@dataclass(eq=False)
class Work:
    id: str
    #: Such as "the thread 'mailer' (shop.send_all)".
    label: str
    #: The test that waits for it and owns its calls. A daemon thread has none.
    owner: str | None
    #: The test that started it. That test's stubs and scripted model still apply to it.
    starter: str | None
    #: When it, or the work that started it, began: a number from `Background.now`.
    began: int
    #: True for a timer or a pool's job. False for a thread, which may be a long-lived worker.
    is_one_off: bool
    turn_id: str | None
    is_timer: bool = False
    #: Whether it may outlast its test and raise no doubt, as a daemon timer may.
    may_last: bool = False
    #: For such a timer, in how many seconds it fires.
    delay: float = 0
    #: Whether it is yet to run, or is running in another process.
    is_pending: Callable[[], bool] = bool

    @property
    def is_running(self) -> bool:
        return self.is_pending() or self.id in _bridge.JOB_BY_THREAD.copy().values()


class Background:
    def __init__(self) -> None:
        #: The id of the running test.
        self.test: str | None = None
        self.now = itertools.count(1).__next__
        self._by_id: dict[str | None, Work] = {}
        self._unfinished: dict[Work, None] = {}
        #: For each job's future, its work and the callbacks that have not run yet.
        self._futures: weakref.WeakKeyDictionary[Future[Any], tuple[str, list[object]]]
        self._futures = weakref.WeakKeyDictionary()
        _bridge.follow_threads()
        _bridge.wrap_threads(self._wrap_thread)
        for cls in (concurrent.futures.ThreadPoolExecutor, concurrent.futures.ProcessPoolExecutor):
            self._wrap_sender(cls, "submit", self._follow_future)
        for name in _bridge.POOL_METHODS:
            self._wrap_sender(multiprocessing.pool.Pool, name, _follow_pools_result)
        self._wrap_callbacks()

    def find(self, job_id: str | None) -> Work | None:
        return self._by_id.get(job_id)

    def current(self) -> Work | None:
        """Return the work that the running code is part of."""
        return self.find(_bridge.current_job_id())

    def unfinished(self) -> Iterator[Work]:
        """Yield what is running. Work that ends meanwhile may have started more, so look again."""
        seen: set[Work] = set()
        while new := [work for work in self._unfinished.copy() if work not in seen]:
            seen.update(new)
            for work in new:
                if work.is_running:
                    yield work
                else:
                    self._unfinished.pop(work, None)
                    work.is_pending = bool  # drops the reference to its thread or result

    def _begin(self, label: str, is_one_off: bool) -> Work:
        number, parent = self.now(), self.current()
        turn_id = _bridge.current_turn_id()
        work = Work(
            f"{os.getpid()}-{number}", label, self.test, self.test, number, is_one_off, turn_id
        )
        if parent is not None and parent.owner is not None:
            work.owner, work.starter, work.began = parent.owner, parent.starter, parent.began
            work.is_one_off, work.turn_id = parent.is_one_off, parent.turn_id or turn_id
        elif parent is not None and not is_one_off:  # a worker's jobs are the running test's
            work.starter = parent.starter or self.test
        self._by_id[work.id] = work
        return work

    def _wrap_thread(self, thread: Any, run: Callable[..., Any]) -> Callable[..., Any]:
        is_timer = _bridge.is_timer(thread)
        function = thread.function if is_timer else getattr(thread, "_target", None)
        is_the_runners = str(getattr(function, "__module__", "")).startswith(_RUNNERS_OWN)
        if is_the_runners or _bridge.is_a_pools_own(thread):
            return run
        label = f"the thread {thread.name!r} ({_name_of(function or type(thread))})"
        if is_timer:
            label = f"a timer for {_name_of(function)} ({thread.name!r})"
        work = self._begin(label, is_timer)
        work.is_timer = is_timer
        if thread.daemon and is_timer:
            work.may_last, work.delay = True, thread.interval
        elif thread.daemon:
            work.owner = None
        reference = weakref.ref(thread)
        work.is_pending = lambda: _is_running(reference())
        self._unfinished[work] = None
        return _bridge.Job(work.id, run)

    def _wrap_sender(self, cls: type, name: str, follow: Callable[[Work, Any, Any], None]) -> None:
        original = getattr(cls, name)

        @functools.wraps(original)
        def send(pool: Any, /, *args: Any, **kwargs: Any) -> Any:
            function = args[0] if args else kwargs.get("func")
            if function is None or (self.test is None and self.current() is None):
                return original(pool, *args, **kwargs)
            work = self._begin(f"the job {_name_of(function)}", is_one_off=True)
            kwargs = {key: value for key, value in kwargs.items() if args or key != "func"}
            result = original(pool, _bridge.Job(work.id, function), *args[1:], **kwargs)
            follow(work, pool, result)
            self._unfinished[work] = None
            return result

        setattr(cls, name, send)

    def _follow_future(self, work: Work, pool: object, future: Future[Any]) -> None:
        callbacks: list[object] = []
        self._futures[future] = work.id, callbacks
        reference = weakref.ref(future)  # the pool holds it until it is done
        work.is_pending = lambda: (
            (each := reference()) is not None and (not each.done() or bool(callbacks))
        )

    def _wrap_callbacks(self) -> None:
        """A job lasts until its future's callbacks have run."""
        original = Future.add_done_callback

        @functools.wraps(original)
        def add_done_callback(future: Future[Any], fn: Callable[[Any], object]) -> None:
            job_id, callbacks = self._futures.get(future, (None, []))
            if job_id is None or future.done():
                return original(future, fn)

            def run(done: Future[Any]) -> None:
                try:
                    _bridge.Job(job_id, fn)(done)
                finally:
                    callbacks.pop()

            callbacks.append(fn)
            return original(future, run)

        Future.add_done_callback = add_done_callback  # type: ignore[method-assign, assignment]


def _is_running(thread: threading.Thread | None) -> bool:
    """While it is being started, a thread is not yet alive."""
    return thread is not None and (thread.ident is None or thread in threading.enumerate())


def _follow_pools_result(work: Work, pool: Any, result: Any) -> None:
    number, reference = getattr(result, "_job", None), weakref.ref(pool)

    def is_pending() -> bool:
        pool = reference()
        return pool is not None and number in pool._cache and pool._state != "TERMINATE"

    work.is_pending = is_pending


def _name_of(function: Any) -> str:
    """`asyncio.to_thread` sends a partial of `Context.run`, with the function as its argument."""
    while isinstance(function, functools.partial):
        is_in_context = getattr(function.func, "__qualname__", "") == "Context.run"
        function = function.args[0] if is_in_context and function.args else function.func
    return str(getattr(function, "__qualname__", type(function).__qualname__))


@functools.cache
def background() -> Background:
    return Background()

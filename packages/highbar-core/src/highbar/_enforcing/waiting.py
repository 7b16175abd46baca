"""Waiting for a store: never for longer than a limit, and never inside an event loop."""

from __future__ import annotations

import _thread
import atexit
import contextvars
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, TypeVar

T = TypeVar("T")

_in_background: dict[object, threading.Event] = {}
_SECONDS_AT_EXIT = 5


class Deadline:
    def __init__(self, seconds: float) -> None:
        self._at = time.monotonic() + seconds

    def extend(self, seconds: float) -> None:
        self._at += seconds

    def left(self) -> float:
        """Return the seconds that are left, or raise if there are none."""
        seconds = self._at - time.monotonic()
        if seconds <= 0:
            raise TimeoutError("the history's store did not answer in time")
        return seconds


class Job(Generic[T]):
    """Runs a function in a raw thread, which `threading` neither lists nor joins at exit.

    A store that hangs, even in a DNS look-up, can therefore be abandoned.
    """

    def __init__(self, function: Callable[[], T], on_done: Callable[[], object] = bool) -> None:
        self._done = threading.Event()
        self._error: BaseException | None = None
        _thread.start_new_thread(contextvars.copy_context().run, (self._run, function, on_done))

    def _run(self, function: Callable[[], T], on_done: Callable[[], object]) -> None:
        try:
            self._result = function()
        except BaseException as error:
            self._error = error
        self._done.set()
        on_done()

    def result(self, deadline: Deadline | None = None) -> T:
        while not self._done.is_set():
            self._done.wait(deadline.left() if deadline else None)
        if self._error is not None:
            raise self._error
        return self._result


def _running_loop() -> Any:
    with suppress(KeyError, RuntimeError):
        return sys.modules["asyncio"].get_running_loop()
    return None


def is_in_an_event_loop() -> bool:
    trio = sys.modules.get("trio")
    with suppress(AttributeError, RuntimeError):
        return trio.lowlevel.current_task() is not None  # type: ignore[union-attr]
    return _running_loop() is not None


async def off_the_loop(function: Callable[[], T]) -> T:
    loop = _running_loop()
    if loop is None:
        if not is_in_an_event_loop():
            return function()
        result: T = await sys.modules["trio"].to_thread.run_sync(function)
        return result
    done = sys.modules["asyncio"].Event()

    def wake() -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(done.set)

    job = Job(function, wake)
    await done.wait()
    return job.result()


def in_background(function: Callable[[], object]) -> None:
    """Start a write. The process waits for it when it exits."""
    token = object()
    _in_background[token] = threading.Event()
    Job(function, lambda: _in_background.pop(token).set())


@atexit.register
def _wait_for_writes() -> None:
    at = time.monotonic() + _SECONDS_AT_EXIT
    for done in list(_in_background.values()):
        done.wait(max(at - time.monotonic(), 0))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_background.clear)

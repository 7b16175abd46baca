"""Our own failures: logged, rate-limited, and never raised into the host."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import importlib
import logging
import os
import signal
from collections.abc import Callable
from functools import partial
from time import monotonic
from types import TracebackType

_QUIET_SECONDS = 60.0
_MAX_CAUSES = 256
_SIGNALS = range(1, signal.NSIG)
_logged_at: dict[tuple[str, type], float] = {}


def reraise_if_from_host(error: BaseException) -> None:
    """Raise `error` again if a signal handler raised it while our code happened to be running.

    Swallowing it would defeat the host's `signal.alarm` timeout.
    """
    if error.__traceback__ is None:
        return
    traceback = error.__traceback__.tb_next  # the first frame is the one that caught it
    if traceback is None:
        return
    # Not `signal.getsignal`, which on Python 3.11 calls the `repr` of the host's handler.
    installed = filter(callable, map(_signal.getsignal, _SIGNALS))
    handlers = [_code_of(handler) for handler in installed]
    while traceback is not None:
        code = traceback.tb_frame.f_code
        if any(code is handler for handler in handlers):
            raise error
        traceback = traceback.tb_next


def _code_of(handler: Callable[..., object]) -> object:
    while isinstance(handler, partial):
        handler = handler.func
    return getattr(handler, "__code__", None) or getattr(type(handler).__call__, "__code__", None)


def log_problem(problem: str, error: BaseException | None = None) -> None:
    """Log "highbar <problem>" on the `highbar` logger, at most once a minute for each cause."""
    try:
        if error is not None:
            reraise_if_from_host(error)
        if _was_logged_lately((problem, type(error))):
            return
        logger = logging.getLogger("highbar")
        if error is None:
            logger.warning("highbar %s", problem)
        elif isinstance(error, OSError):  # no bug of ours, so a traceback would not help
            logger.warning("highbar %s: %s", problem, describe_error(error))
        else:
            logger.warning("highbar %s: %s", problem, describe_error(error), exc_info=error)
    except Exception as failure:  # a broken log handler, or no stack left
        if failure is error:
            raise


def _was_logged_lately(cause: tuple[str, type]) -> bool:
    now = monotonic()
    if now - _logged_at.get(cause, -_QUIET_SECONDS) < _QUIET_SECONDS:
        return True
    if len(_logged_at) >= _MAX_CAUSES:
        _logged_at.clear()
    _logged_at[cause] = now
    return False


def describe_error(error: BaseException) -> str:
    """Return `TypeName: message`, or the name alone when there is no readable message.

    Args:
        error: Any exception, also one whose `__str__` raises.
    """
    name = type(error).__name__
    try:
        message = str(error)
    except Exception as failure:
        reraise_if_from_host(failure)
        return name
    if not message:
        return name
    return f"{name}: {message}"


class guard:
    """A `with` block that logs an `Exception` and goes on.

    Args:
        action: What the block does. The log says "highbar could not <action>".
        on_failure: Is called with the same message. Pass `hb.record_gap` if a failure in the block
            could leave a call unrecorded.
    """

    __slots__ = ("_action", "_on_failure")

    def __init__(self, action: str, *, on_failure: Callable[[str], object] | None = None) -> None:
        self._action = action
        self._on_failure = on_failure

    def __enter__(self) -> None:
        pass

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> bool:
        if not isinstance(error, Exception):
            return False
        log_problem(f"could not {self._action}", error)
        if self._on_failure is not None:
            # Only the error's type: its text may quote an argument that is to be withheld.
            with guard("report a failure"):
                self._on_failure(
                    f"highbar could not {self._action} ({type(error).__name__})."
                    " The `highbar` log has the details"
                )
        return True


def import_before_fork(module: str) -> None:
    """Make it safe to import a module in the middle of a call.

    A child that is forked while another thread imports it would wait for that thread for ever.
    """

    def finish_import() -> None:
        with guard(f"import {module}"):
            importlib.import_module(module)

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=finish_import)

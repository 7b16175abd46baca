"""Our own failures: logged, rate-limited, and never raised into the host."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # always loaded, which `signal` is not
from functools import partial
from time import monotonic

TYPE_CHECKING = False  # importing `typing` would double the cost of `import highbar`
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import TracebackType

_QUIET_SECONDS = 60.0
_MAX_CAUSES = 256
_logged_at: dict[tuple[str, type], float] = {}


def reraise_if_from_host(error: BaseException) -> None:
    """Raise `error` again if a signal handler raised it while our code happened to be running.

    Swallowing it would defeat the host's `signal.alarm` timeout.
    """
    traceback = error.__traceback__ and error.__traceback__.tb_next  # the first frame caught it
    if traceback is None:
        return
    installed = filter(callable, map(_signal.getsignal, range(1, _signal.NSIG)))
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


def report(problem: str, error: BaseException | None = None) -> None:
    """Log a problem on the `highbar` logger, at most once a minute for each cause."""
    try:
        if error is not None:
            reraise_if_from_host(error)
        cause, now = (problem, type(error)), monotonic()
        if now - _logged_at.get(cause, -_QUIET_SECONDS) < _QUIET_SECONDS:
            return
        if len(_logged_at) >= _MAX_CAUSES:
            _logged_at.clear()
        _logged_at[cause] = now

        import logging

        detail = "" if error is None else f": {describe_error(error)}"
        is_bug = error is not None and not isinstance(error, OSError)
        logging.getLogger("highbar").warning(
            "highbar %s%s", problem, detail, exc_info=error if is_bug else None
        )
    except Exception as failure:  # a broken log handler, or no stack left
        if failure is error:
            raise


def describe_error(error: BaseException) -> str:
    """Return `TypeName: message`, or the name alone when there is no readable message."""
    name = type(error).__name__
    try:
        message = str(error)
    except Exception as failure:
        reraise_if_from_host(failure)
        return name
    return f"{name}: {message}" if message else name


class guard:
    """A `with` block that logs an `Exception` as "highbar could not <action>" and goes on."""

    __slots__ = ("_action",)

    def __init__(self, action: str) -> None:
        self._action = action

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
        report(f"could not {self._action}", error)
        return True

"""Work in another thread keeps the turn that started it, as an asyncio task does.

| Work                                   | Has its sender's turn, call and recorders |
|----------------------------------------|-------------------------------------------|
| A timer, or a job of a thread pool     | Always                                    |
| A plain thread                         | For as long as they are open              |
| A daemon thread, or a pool's own one   | Never, since it may serve everyone        |

Only highbar's own context variables are carried. Nothing is patched until there is something
to carry, and nothing is ever put back, since another library may have wrapped the same methods.
"""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from importlib.machinery import PathFinder, SourceFileLoader
from types import MethodType
from typing import Any

from .._guard import guard
from .destination import LISTENERS, Listener
from .jobs import Job
from .scope import OUTSIDE, SCOPE, STREAMS, BorrowedScope, Scope, current_scope
from .turn_state import STARTED_BY

_THREADS_INHERIT_CONTEXT = getattr(sys.flags, "thread_inherit_context", False)
_POOL_MODULES = ("concurrent.futures.", "multiprocessing.pool", "anyio.", "trio.")
#: The methods of a `multiprocessing` pool that send a job. Each takes the function first.
POOL_METHODS = (
    *("apply_async", "imap", "imap_unordered"),
    *("map", "map_async", "starmap", "starmap_async"),
)
_FUNCTION_KEYWORDS = ("func", "fn", "callback", "error_callback")
_EXECUTORS = "concurrent.futures.thread"
_POOLS = {
    (_EXECUTORS, "ThreadPoolExecutor"): ("submit",),
    ("concurrent.futures._base", "Future"): ("add_done_callback",),
    ("multiprocessing.pool", "ThreadPool"): POOL_METHODS,
}

#: Is given a pool or a thread and the function that it is to run, and returns what to run.
Wrap = Callable[[Any, Callable[..., Any]], Callable[..., Any]]


_NOT_YET = [True]  # `pop` lets only one thread through


def follow_threads() -> None:
    """From now on, carry the scope into threads."""
    if not _NOT_YET:
        return
    with guard("follow work into threads"), suppress(IndexError):
        _NOT_YET.pop()
        wrap_threads(_carry_into_thread)
        _patch_loaded_pools()
        if _EXECUTORS not in sys.modules:
            sys.meta_path.insert(0, _PatchOnImport())


class _PatchOnImport:
    """Patches executors when they are imported.

    Patching them when a thread starts is too late: the first job is queued before that.
    """

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec = PathFinder.find_spec(name, path) if name == _EXECUTORS else None
        loader: Any = spec and spec.loader
        if type(loader) is not SourceFileLoader:
            return None

        def exec_module(module: Any) -> None:
            del loader.exec_module
            loader.exec_module(module)
            with guard("follow work into a pool"):
                _patch_loaded_pools()

        vars(loader)["exec_module"] = exec_module
        return spec


def _patch_loaded_pools() -> None:
    """Patch the pool classes that have been imported.

    This runs whenever a thread starts, which a `ThreadPool` does before it takes its first job.
    """
    for module, name in list(_POOLS):
        cls = getattr(sys.modules.get(module), name, None)
        if cls is not None:
            for method in _POOLS.pop((module, name), ()):
                setattr(cls, method, _carrying(cls, method))


def _carrying(cls: Any, name: str) -> Callable[..., Any]:
    own = vars(cls).get(name)

    @functools.wraps(getattr(cls, name))
    def send(pool: Any, /, *args: Any, **kwargs: Any) -> Any:
        scope, listeners = current_scope(), LISTENERS.get()
        if _has_anything(scope):
            scope = Scope(scope.turn, scope.call)
            if args:
                _correct_copied_context(args[0], scope)
                args = (_Carried(args[0], scope, listeners), *args[1:])
            for keyword in () if name == "submit" else _FUNCTION_KEYWORDS:
                if kwargs.get(keyword) is not None:
                    kwargs[keyword] = _Carried(kwargs[keyword], scope, listeners)
        # An inherited method is looked up each time, since the base class may be patched later.
        method = getattr(super(cls, pool), name) if own is None else own.__get__(pool)
        return method(*args, **kwargs)

    return send


def _correct_copied_context(function: Any, scope: Scope) -> None:
    """Fix the context that `asyncio.to_thread` copied, which may hold another generator's turn."""
    function = function.__wrapped__ if type(function) is Job else function
    if STREAMS and type(function) is functools.partial:
        context = getattr(function.func, "__self__", None)
        if type(context) is Context and context.get(SCOPE) is SCOPE.get():
            with suppress(RuntimeError):  # the context is in use
                context.run(SCOPE.set, scope)


@functools.cache
def follow_tasks() -> None:
    """Give a new task the turn of the generator that creates it, when generators interleave."""
    loop_class = sys.modules["asyncio"].BaseEventLoop
    original = loop_class.create_task

    @functools.wraps(original)
    def create_task(*args: Any, **kwargs: Any) -> Any:
        token = SCOPE.set(current_scope())
        try:
            return original(*args, **kwargs)
        finally:
            SCOPE.reset(token)

    loop_class.create_task = create_task


class _Carried:
    """A function that runs in its sender's scope."""

    def __init__(self, function: Any, scope: Scope, listeners: tuple[Listener, ...]) -> None:
        self.__wrapped__ = function
        self._scope = scope
        self._listeners = listeners
        self.started_by = STARTED_BY.get()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        scope, listeners = SCOPE.set(self._scope), LISTENERS.set(self._listeners)
        started_by = STARTED_BY.set(self.started_by)
        try:
            return self.__wrapped__(*args, **kwargs)
        finally:
            STARTED_BY.reset(started_by)
            SCOPE.reset(scope)
            LISTENERS.reset(listeners)

    def __getattr__(self, name: str) -> Any:
        """Another library's wrapper of `submit` may ask for the function's name."""
        return getattr(vars(self).get("__wrapped__"), name)

    def __reduce__(self) -> tuple[object, ...]:
        """A pool of interpreters pickles its jobs, and no scope reaches another interpreter."""
        return functools.partial, (self.__wrapped__,)


def _carry_into_thread(thread: Any, run: Callable[..., Any]) -> Callable[..., Any]:
    _patch_loaded_pools()
    if getattr(thread, "_context", None) is not None:  # the host has chosen its context
        return run
    scope, listeners = current_scope(), LISTENERS.get()
    if not _has_anything(scope):
        return run
    if is_timer(thread):
        return _Carried(run, Scope(scope.turn, scope.call), listeners)
    if not thread.daemon and not is_a_pools_own(thread):
        carried = _Carried(run, BorrowedScope(scope), listeners)
        if scope.turn is not None and type(scope.turn.test) in (str, int):
            carried.started_by = str(scope.turn.test)
        return carried
    carried = _Carried(run, OUTSIDE, ())
    carried.started_by = None
    return carried if _THREADS_INHERIT_CONTEXT else run


def _has_anything(scope: Scope) -> bool:
    return bool(scope.turn or scope.call or LISTENERS.get() or STARTED_BY.get())


def is_timer(thread: threading.Thread) -> bool:
    """Whether it is a plain `Timer`. A subclass with its own `run` may repeat, so is not."""
    return next(cls for cls in type(thread).__mro__ if "run" in vars(cls)) is threading.Timer


def is_a_pools_own(thread: threading.Thread) -> bool:
    code = getattr(thread, "_target", None) or type(thread)
    return str(getattr(code, "__module__", "")).startswith(_POOL_MODULES)


def wrap_threads(wrap: Wrap) -> None:
    """Have each thread that starts from now on run what `wrap` makes of its `run`."""
    original = threading.Thread.start

    @functools.wraps(original)
    def start(thread: Any) -> None:
        undo = None
        with guard("follow work into a thread"):
            if thread.ident is None:
                undo = _replace_run(thread, wrap)
        try:
            original(thread)
        except Exception:
            if undo is not None:
                undo()
            raise

    threading.Thread.start = start  # type: ignore[method-assign, assignment]


def _replace_run(thread: Any, wrap: Wrap) -> Callable[[], None] | None:
    """Wrap a thread's `run` until the thread begins. Return a function that undoes this."""
    own, had_own = thread.run, "run" in vars(thread)
    wrapped = wrap(thread, own)
    if wrapped is own:
        return None
    attributes = vars(thread)

    def undo() -> None:
        attributes.pop("run", None)
        if had_own:
            attributes["run"] = own

    def run(_: object) -> Any:
        undo()
        return wrapped()

    attributes["run"] = MethodType(run, thread)  # Sentry's wrapper of `start` needs a method
    return undo

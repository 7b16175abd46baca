"""Wrappers for tools that are generators: the call lasts until the generator ends."""

from __future__ import annotations

import sys

from ._context import Steps
from ._spans import MISSING, lose, outcome_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
    from typing import Any

    from ._spans import Span

    Begin = Callable[[tuple[Any, ...], dict[str, Any]], Span | None]

MAX_ITEMS = 1_000


class _Yields:
    """The scope of each step, and a capped list of what the steps yielded."""

    def __init__(self, span: Span) -> None:
        self.steps = Steps(span.turn, span)
        self._span = span
        self._room = span.values.limit - 1
        self._items: list[str] = []
        self._degraded: list[str] = []
        self._full = False

    def add(self, item: object) -> None:
        if self._full or len(self._items) == MAX_ITEMS or self._room <= 0:
            self._full = True
            return
        try:
            pointer = f"/result/{len(self._items)}"
            text, degraded = self._span.values.snapshot(item, pointer, self._room)
        except Exception as error:
            self._full = True
            return lose(self._span.sink, error)
        self._room -= len(text.encode()) + 1
        self._items.append(text)
        self._degraded += degraded

    def end(self, error: BaseException | None) -> None:
        try:
            closed = isinstance(error, GeneratorExit)
            _, failure, interrupted = outcome_of(
                self._span.values, MISSING, None if closed else error
            )
            degraded = ("/result",) if self._full else tuple(self._degraded)
            result = (f',"result":[{",".join(self._items)}]', degraded)
            self._span.finish((result, failure, interrupted))
        except Exception as problem:
            lose(self._span.sink, problem)


class _Untraced:
    """Stands in for `_Yields` when tracing is off: an async generator has no `yield from`."""

    @property
    def steps(self) -> _Untraced:
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exc_info: object) -> None:
        pass

    def add(self, item: object) -> None:
        pass

    def end(self, error: BaseException | None) -> None:
        pass


def wrap_generator(fn: Callable[..., Any], begin: Begin) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        span = begin(args, kwargs)
        if span is None:
            return (yield from fn(*args, **kwargs))
        yields = _Yields(span)
        try:
            generator = fn(*args, **kwargs)
            resume, value = generator.send, None
            while True:
                try:
                    with yields.steps:
                        item = resume(value)
                except StopIteration as stop:
                    yields.end(None)
                    return stop.value
                yields.add(item)
                try:
                    resume, value = generator.send, (yield item)
                except BaseException as thrown:  # GeneratorExit too, which is what `close` throws
                    resume, value = generator.throw, thrown
        except BaseException as error:
            yields.end(error)
            raise

    return wrapper


def wrap_async_generator(fn: Callable[..., Any], begin: Begin) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        span = begin(args, kwargs)
        yields = _Untraced() if span is None else _Yields(span)
        try:
            generator = fn(*args, **kwargs)
            step = _first_step(generator)
            while True:
                try:
                    with yields.steps:
                        item = await step
                except StopAsyncIteration:
                    yields.end(None)
                    return
                yields.add(item)
                try:
                    step = generator.asend((yield item))
                except BaseException as thrown:
                    step = generator.athrow(thrown)
        except BaseException as error:
            yields.end(error)
            raise

    return wrapper


def _first_step(generator: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    """Start a generator unseen by the event loop, which would close it beside its wrapper."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)

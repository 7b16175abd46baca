"""Wrappers for tools that are generators: the call lasts until the generator ends."""

from __future__ import annotations

import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextlib import AbstractContextManager, nullcontext
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from .._encoding.text import utf8_size
from .._encoding.walk import Encoded
from .._recording import lines
from .._recording.call_state import NOT_GIVEN, CallState
from .._recording.destination import count_lost_record
from .._recording.scope import ResumableScope

#: Takes the arguments, and makes the generator.
Start = Callable[[tuple[Any, ...], dict[str, Any]], Any]

MAX_ITEMS = 1_000


class Steps:
    """Hooks for a generator: a scope for each step, and callbacks for each item and the end."""

    def __init__(
        self,
        scope: AbstractContextManager[Any],
        add: Callable[[Any], object],
        end: Callable[[BaseException | None], object],
    ) -> None:
        self.scope = scope
        self.add = add
        self.end = end


#: Hooks that do nothing. An async generator has no `yield from`, so plain delegation uses these.
_UNWATCHED = Steps(nullcontext(), id, id)


def _progress_of(call: CallState) -> Steps:
    progress = _Progress(call)
    return Steps(ResumableScope(call.turn, call), progress.add, progress.end)


class _Progress:
    """A capped list of what a call's steps yielded."""

    def __init__(self, call: CallState) -> None:
        self._call = call
        self._items: list[Encoded] = []
        self._bytes_used = 1
        self._is_cut = False

    def add(self, item: object) -> None:
        if self._is_cut:
            return
        encoder = self._call.encoder
        room = encoder.max_bytes - self._bytes_used
        if len(self._items) == MAX_ITEMS or room <= 0:
            self._is_cut = True
            return
        try:
            encoded = self._call.encode_result(item, f"/result/{len(self._items)}", room)
        except Exception as error:
            self._is_cut = True
            count_lost_record(self._call.sink, error)
            return
        self._bytes_used += utf8_size(encoded.text) + 1
        self._items.append(encoded)

    def end(self, error: BaseException | None) -> None:
        if isinstance(error, GeneratorExit):  # its consumer closed it, which is no failure
            error = None
        try:
            items = lines.as_array(self._items)
            if self._is_cut:
                items = Encoded(items.text, ("/result",))
            ending = self._call.encode_ending(NOT_GIVEN, error)
            ending.result = lines.field("result", items)
            self._call.finish(ending)
        except Exception as failure:
            count_lost_record(self._call.sink, failure)


def follow_steps(generator: Generator[Any, Any, Any], steps: Steps) -> Generator[Any, Any, Any]:
    """Do as `yield from` does, and tell `steps`."""
    try:
        resume, value = generator.send, None
        while True:
            try:
                with steps.scope:
                    item = resume(value)
            except StopIteration as stop:
                steps.end(None)
                return stop.value
            steps.add(item)
            try:
                value = yield item
                resume = generator.send
            except BaseException as thrown:  # GeneratorExit too, which is what `close` throws
                value = thrown
                resume = generator.throw
    except BaseException as error:
        steps.end(error)
        raise


def follow_async_steps(start: Callable[..., tuple[Any, Steps]]) -> Callable[..., Any]:
    """As `follow_steps`, as an async generator function. `start` is given its arguments."""

    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        generator, steps = start(args, kwargs)
        try:
            step: Any = first_step(generator)
            while True:
                try:
                    with steps.scope:
                        item = await step
                except StopAsyncIteration:
                    steps.end(None)
                    return
                steps.add(item)
                try:
                    step = generator.asend((yield item))
                except BaseException as thrown:
                    step = generator.athrow(thrown)
        except BaseException as error:
            steps.end(error)
            raise
        finally:
            # `step` holds what was thrown, whose traceback holds this frame. That cycle would keep
            # a half-closed generator's own generators alive, for the loop's shutdown to trip over.
            step = None

    return wrapper


def wrap_generator(start: Start) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        return (yield from start(args, kwargs))

    return wrapper


def wrap_async_generator(start: Start) -> Callable[..., Any]:
    return follow_async_steps(lambda args, kwargs: (start(args, kwargs), _UNWATCHED))


def follow_if_generator(call: CallState, result: Any) -> Any:
    """Wrap a generator so that its end ends the call. Return None for any other result."""
    is_new = type(result) is GeneratorType and not result.gi_suspended
    if is_new or type(result) is AsyncGeneratorType:
        return follow_generator(result, _progress_of(call))
    return None


def follow_generator(generator: Any, steps: Steps) -> Any:
    if hasattr(generator, "asend"):
        return follow_async_steps(lambda args, kwargs: (generator, steps))()
    return follow_steps(generator, steps)


def first_step(generator: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    """Hide the generator from the event loop, which would close both it and our wrapper."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def after_awaiting(make: Callable[[], Awaitable[Any]]) -> Any:
    """Return an async generator that awaits `make()` at its first step and delegates to that."""

    class Late:
        generator: Any = None

        async def asend(self, value: object) -> Any:
            if self.generator is not None:
                return await self.generator.asend(value)
            self.generator = await make()
            return await first_step(self.generator)

        def athrow(self, error: BaseException) -> Any:
            return self.generator.athrow(error)

    return follow_generator(Late(), _UNWATCHED)

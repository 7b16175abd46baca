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

#: Takes the arguments, begins the call if anything is recording, and makes the generator.
Start = Callable[[tuple[Any, ...], dict[str, Any]], tuple[CallState | None, Any]]

MAX_ITEMS = 1_000


class _Progress:
    """The scope of each step, and a capped list of what the steps yielded.

    With no call it does nothing: an async generator cannot delegate to another, so its wrapper
    runs the same loop with tracing off.
    """

    def __init__(self, call: CallState | None) -> None:
        self._call = call
        self._items: list[Encoded] = []
        self._bytes_used = 1
        self._is_cut = False
        self.scope: AbstractContextManager[None] = nullcontext()
        if call is not None:
            self.scope = ResumableScope(call.turn, call)

    def add(self, item: object) -> None:
        if self._call is None or self._is_cut:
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
        if self._call is None:
            return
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


def wrap_generator(start: Start) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        call, generator = start(args, kwargs)
        if call is None:
            return (yield from generator)
        progress = _Progress(call)
        try:
            resume, value = generator.send, None
            while True:
                try:
                    with progress.scope:
                        item = resume(value)
                except StopIteration as stop:
                    progress.end(None)
                    return stop.value
                progress.add(item)
                try:
                    value = yield item
                    resume = generator.send
                except BaseException as thrown:  # GeneratorExit too, which is what `close` throws
                    value = thrown
                    resume = generator.throw
        except BaseException as error:
            progress.end(error)
            raise

    return wrapper


def wrap_async_generator(start: Start) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        call, generator = start(args, kwargs)
        progress = _Progress(call)
        try:
            step = first_step(generator)
            while True:
                try:
                    with progress.scope:
                        item = await step
                except StopAsyncIteration:
                    progress.end(None)
                    return
                progress.add(item)
                try:
                    step = generator.asend((yield item))
                except BaseException as thrown:
                    step = generator.athrow(thrown)
        except BaseException as error:
            progress.end(error)
            raise

    return wrapper


def follow_if_generator(call: CallState, result: Any) -> Any:
    """Return a generator like this one that ends the call, or None for any other result."""

    def start(args: object, kwargs: object) -> tuple[CallState, Any]:
        return call, result

    if type(result) is AsyncGeneratorType:
        return wrap_async_generator(start)()
    if type(result) is GeneratorType and not result.gi_suspended:
        return wrap_generator(start)()
    return None


def first_step(generator: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    """Hide the generator from the event loop, which would close both it and our wrapper."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)

"""Where a test's stubs hook in. Only `highbar.testing` adds a finder, so production has none."""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from typing import Any, NoReturn, Protocol

from .parameters import body_of


class Stub(Protocol):
    def __call__(self, args: Mapping[str, Any]) -> Any:
        """Return or raise what the tool is to, for these arguments."""

    def refuse(self) -> NoReturn:
        """Stop the test, since the tool is about to run for real."""


STUB_FINDERS: list[Callable[[str], Stub | None]] = []
_listeners: list[Callable[[str], object]] = []
_stubbed_names: set[str] = set()


def find_stub(name: str, namespace: str | None = None) -> Stub | None:
    """Return what a test has put in a tool's place, or None. Call it with a dict of arguments.

    Args:
        name: The tool's name.
        namespace: Its namespace, since a test may stub it as `namespace.name`.
    """
    if not STUB_FINDERS or not isinstance(name, str):
        return None
    for each in [name] if namespace is None else [f"{namespace}.{name}", name]:
        for find in STUB_FINDERS:
            stub = find(each)
            if stub is not None:
                return stub
    return None


def on_stub(listener: Callable[[str], object]) -> None:
    """Be told of each name that a test stubs, for an adapter that must patch to honour a stub.

    Args:
        listener: Is given the name, and at once those that were stubbed earlier.
    """
    _listeners.append(listener)
    for name in _stubbed_names.copy():
        listener(name)


def announce_stub(name: str) -> None:
    _stubbed_names.add(name)
    for listener in _listeners:
        listener(name)


def answer_like(function: Any, stub: Stub, args: Mapping[str, Any]) -> Any:
    """Return the stub's answer as `function` would give it: plain, awaitable or item by item."""

    async def coroutine() -> Any:
        answer = stub(args)
        if inspect.iscoroutine(answer):
            return await answer
        return answer

    def generator() -> Iterator[Any]:
        answer = stub(args)
        if answer is not None:
            yield from answer

    async def async_generator() -> AsyncIterator[Any]:
        answer = await coroutine()
        if hasattr(answer, "__aiter__"):
            async for item in answer:
                yield item
        elif answer is not None:
            for item in answer:
                yield item

    # A plain decorator is taken to hand on what the function under it returns.
    outer = body_of(function)
    for body in (outer, body_of(inspect.unwrap(outer))):
        if inspect.iscoroutinefunction(body):
            return coroutine()
        if inspect.isasyncgenfunction(body):
            return async_generator()
        if inspect.isgeneratorfunction(body):
            return generator()
    return stub(args)

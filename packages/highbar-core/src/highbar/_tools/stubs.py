"""Where a test hooks in. Only `highbar.testing` adds to these lists, so production has none."""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from types import FunctionType
from typing import Any, NoReturn, Protocol


class Stub(Protocol):
    def __call__(self, args: Mapping[str, Any]) -> Any:
        """Return or raise the stub's answer for these arguments."""

    def refuse(self) -> NoReturn:
        """Stop the test, since the tool is about to run for real."""


#: Put before a tool's name, this finds the fallback stub for tools with no stub of their own.
OTHER_TOOLS = "\0others"
STUB_FINDERS: list[Callable[[str], Stub | None]] = []
#: Each is called with a tool's function and its `Destination`, when the tool becomes known.
FUNCTION_LISTENERS: list[Callable[[FunctionType, object], None]] = []


def find_stub(names: Sequence[str]) -> Stub | None:
    for name in (*names, OTHER_TOOLS + names[0]):
        for find in STUB_FINDERS:
            stub = find(name)
            if stub is not None:
                return stub
    return None


def answer_as(kind: str | None, ask: Callable[[], Any], finish: Callable[[Any], Any]) -> Any:
    """Return a stub's answer as a function of this kind would: plain, awaitable or item by item.

    `finish` is given the answer, except for a generator, and returns what the caller gets.
    """

    async def awaited() -> Any:
        answer = ask()
        return await answer if inspect.iscoroutine(answer) else answer

    async def coroutine() -> Any:
        return finish(await awaited())

    def generator() -> Iterator[Any]:
        answer = ask()
        if answer is not None:
            yield from answer

    async def async_generator() -> AsyncIterator[Any]:
        answer = await awaited()
        if hasattr(answer, "__aiter__"):
            async for item in answer:
                yield item
        elif answer is not None:
            for item in answer:
                yield item

    if kind is None:
        return finish(ask())
    makers = {"coroutine": coroutine, "generator": generator, "async generator": async_generator}
    return makers[kind]()

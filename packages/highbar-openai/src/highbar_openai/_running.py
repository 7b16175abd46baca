"""Running a tool inside its call. Whether it is async shows only in what it returns."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from inspect import iscoroutine
from typing import Any

from highbar import Call
from highbar.adapter import describe_error, structured

IsError = Callable[[Any], object]


def run_in(call: Call, run: Callable[[], Any], is_error: IsError | None) -> Any:
    """Return what `run` does. If that is a coroutine, the call stays open for `await_in`."""
    with call:
        call.result = result = run()
        if not iscoroutine(result):
            _judge(call, result, is_error)
    return result


async def run_in_thread(call: Call, run: Callable[[], Any], is_error: IsError | None) -> Any:
    """The thread ends the call, since cancelling the caller does not stop the tool."""
    import asyncio  # a sync program never pays for it

    def work() -> Any:
        try:
            return run_in(call, run, is_error)
        except StopIteration as error:  # no future can hold it, so the caller would wait for ever
            raise RuntimeError("the tool raised StopIteration") from error

    try:
        return await asyncio.to_thread(work)
    except asyncio.CancelledError:
        call.abandon()
        raise


async def await_in(call: Call, running: Awaitable[Any], is_error: IsError | None) -> Any:
    with call:
        result = await running
        _judge(call, result, is_error)
    return result


def _judge(call: Call, result: object, is_error: IsError | None) -> None:
    if call.id is None:
        return
    call.result = result = structured(result)
    try:
        if is_error is not None and is_error(result):
            call.error = result or True
    except Exception as error:  # a result that was not judged must not pass for a success
        call.error = f"is_error could not judge the result: {describe_error(error)}"

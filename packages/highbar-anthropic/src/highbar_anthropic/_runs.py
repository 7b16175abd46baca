"""A tool runner's loop as a turn, including the steps that the app calls by hand."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from highbar.adapter import AgentRun, Interceptor
from highbar.providers import get_field

Method = Callable[..., Any]

_RUN = "_highbar_run"
_NOT_AN_ANSWER = (None, "tool_use", "pause_turn", "compaction")


def loop(interceptor: Interceptor, original: Method, runner: Any, /) -> Any:
    run = AgentRun(interceptor.hb, message=lambda: _message(runner._params), reply=_reply)
    vars(runner)[_RUN] = run
    return run.stream(original(runner))


def _run_of(runner: Any) -> AbstractContextManager[AgentRun | None]:
    """Return the runner's `AgentRun`. A runner that was made before `instrument` has none."""
    return vars(runner).get(_RUN) or nullcontext()


def run_tools(interceptor: Interceptor, original: Method, runner: Any, /) -> Any:
    with _run_of(runner):
        return original(runner)


async def arun_tools(interceptor: Interceptor, original: Method, runner: Any, /) -> Any:
    with _run_of(runner):
        return await original(runner)


def read_events(runner: Any, events: Iterator[Any]) -> Iterator[Any]:
    """Read each event in the runner's turn, since reading a stream may run tools too."""
    while True:
        with _run_of(runner) as run:
            event = next(events, None)
        if event is None:
            return
        _see(run, event)
        yield event


async def aread_events(runner: Any, events: AsyncIterator[Any]) -> AsyncIterator[Any]:
    while True:
        with _run_of(runner) as run:
            event = await anext(events, None)
        if event is None:
            return
        _see(run, event)
        yield event


def _see(run: AgentRun | None, event: Any) -> None:
    if run is not None and get_field(event, "type") == "message_stop":
        run.saw(get_field(event, "message"))


def _message(params: Any) -> str | None:
    """Return the last user message's text, skipping messages that hold only tool results."""
    for message in reversed(params["messages"]):
        content = get_field(message, "content")
        if get_field(message, "role") == "user" and not _is_only_results(content):
            return _text(content)
    return None


def _is_only_results(content: Any) -> bool:
    blocks = content if isinstance(content, (list, tuple)) else [None]
    return all(get_field(block, "type") == "tool_result" for block in blocks)


def _reply(message: Any) -> str | None:
    if get_field(message, "stop_reason") in _NOT_AN_ANSWER:
        return None
    return _text(message.content, between="")  # citations split a sentence into blocks


def _text(content: Any, between: str = "\n") -> str | None:
    if isinstance(content, str):
        return content
    blocks = content if isinstance(content, (list, tuple)) else ()  # an iterator would be used up
    texts = [get_field(block, "text") for block in blocks if get_field(block, "type") == "text"]
    return between.join(texts) or None

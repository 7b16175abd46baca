"""Honouring a test's stubs. A callback cannot keep a tool from running, so a copy is run.

`BaseTool` is patched only once a test has stubbed something, and so never in production.
"""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from langchain_core.tools import BaseTool

from highbar.adapter import on_stub

_stubbed_names: set[str] = set()
#: The copy that is being run in a tool's place.
_stand_in: ContextVar[BaseTool | None] = ContextVar("highbar_langchain.stand_in", default=None)


def replace_body(name: str, stub: Callable[..., Any], recorded: Mapping[str, Any] | None) -> bool:
    """Have the run that is starting call a stub. Return whether that is possible.

    `recorded` are the arguments that the stub is given, or None until those are known.
    """
    tool = _stand_in.get()
    if tool is None or tool.name != name:
        return False
    if recorded is None and not inspect.ismethod(tool._run):
        return True  # another handler has replaced it

    def ask(validated: dict[str, Any]) -> Any:
        if recorded is None:
            return stub(validated)
        return stub({key: validated.get(key, value) for key, value in recorded.items()})

    def as_output(answer: Any) -> Any:
        if tool.response_format == "content_and_artifact" and not isinstance(answer, tuple):
            return answer, None  # as every MCP tool is
        return answer

    def run(*args: Any, **validated: Any) -> Any:
        return as_output(ask(validated))

    async def arun(*args: Any, **validated: Any) -> Any:
        answer = ask(validated)
        if inspect.iscoroutine(answer):
            answer = await answer
        return as_output(answer)

    vars(tool).update(_run=run, _arun=arun)
    return True


@contextmanager
def _copy_if_stubbed(tool: BaseTool) -> Iterator[BaseTool]:
    """The copy has the tool's own body until a handler that records the run replaces that."""
    if tool.name not in _stubbed_names:
        yield tool
        return
    stand_in = copy.copy(tool)
    vars(stand_in).update(_run=tool._run, _arun=tool._arun)
    token = _stand_in.set(stand_in)
    try:
        yield stand_in
    finally:
        _stand_in.reset(token)


@functools.cache
def _patch_once() -> None:
    run, arun = BaseTool.run, BaseTool.arun

    @functools.wraps(run)
    def run_copy(self: BaseTool, /, *args: Any, **kwargs: Any) -> Any:
        with _copy_if_stubbed(self) as tool:
            return run(tool, *args, **kwargs)

    @functools.wraps(arun)
    async def arun_copy(self: BaseTool, /, *args: Any, **kwargs: Any) -> Any:
        with _copy_if_stubbed(self) as tool:
            return await arun(tool, *args, **kwargs)

    BaseTool.run = run_copy  # type: ignore[method-assign, assignment]
    BaseTool.arun = arun_copy  # type: ignore[method-assign, assignment]


def _prepare_for(name: str) -> None:
    _stubbed_names.update([name, name.partition(".")[2]])  # it may begin with a namespace
    _patch_once()


on_stub(_prepare_for)

"""`instrument`, and every method of the client that it wraps or reads."""

from __future__ import annotations

import functools
import importlib
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager
from typing import Any, NamedTuple

from highbar import Highbar
from highbar.adapter import check_highbar, find_stub, guard

from ._model_call import ModelCall
from ._provider_calls import ProviderCalls
from ._tool_run import AsyncToolRun, ToolRun
from ._tools import declare

Method = Callable[..., Any]


class _Recorder(NamedTuple):
    hb: Highbar
    provider_calls: ProviderCalls


_recorder: _Recorder | None = None
#: By class and name, the client's own method and what stands in its place.
_wrapped: dict[tuple[type, str], tuple[Method, Method]] = {}


def instrument(hb: Highbar, *, tools: Iterable[Any] | None = None) -> None:
    """Record the tool calls and model calls of every tool runner in this process.

    Calling it again with the same `hb` adds more tools. Another `hb` replaces the first. Raise
    `RuntimeError` if the installed client lacks a method that this needs.

    Args:
        hb: What records the calls.
        tools: The list that `tool_runner` is given. They are declared at once.
    """
    global _recorder
    check_highbar(hb)
    if isinstance(tools, (str, Mapping)):
        raise TypeError("tools= takes the list that is passed to `tool_runner`")
    for name in ("_params", "_runnable_tools", "_toolsets_by_family"):
        _class_with("_beta_runner.BaseToolRunner", name)
    found = [(_class_with(path, name), name, wrapper) for path, name, wrapper in _METHODS]
    declare(hb, tools or ())
    for cls, name, wrapper in found:
        if (cls, name) not in _wrapped:
            original = getattr(cls, name)
            _wrapped[cls, name] = original, _wrap(original, wrapper)
            setattr(cls, name, _wrapped[cls, name][1])
    if _recorder is None or _recorder.hb is not hb:
        _recorder = _Recorder(hb, ProviderCalls(hb))


def uninstrument() -> None:
    """Undo `instrument`. Calls that are running are still recorded to their end."""
    global _recorder
    _recorder = None
    for (cls, name), (original, method) in _wrapped.copy().items():
        if vars(cls).get(name) is method:  # under another library's wrapper, ours stays and is idle
            setattr(cls, name, original)
            del _wrapped[cls, name]


def _class_with(path: str, name: str) -> type:
    module, _, class_name = path.rpartition(".")
    try:
        cls: type = getattr(importlib.import_module(f"anthropic.lib.tools.{module}"), class_name)
        vars(cls)[name]  # not `getattr`, which would find an abstract method
    except (ImportError, AttributeError, KeyError) as error:
        raise RuntimeError(
            f"highbar-anthropic needs {class_name}.{name}, which this release of anthropic does "
            "not have. Upgrade both packages, or use `Dispatcher`"
        ) from error
    return cls


def _wrap(original: Method, wrapper: Method) -> Method:
    @functools.wraps(original)
    def method(*args: Any, **kwargs: Any) -> Any:
        recorder = _recorder
        if recorder is None:
            return original(*args, **kwargs)
        return wrapper(recorder, original, *args, **kwargs)

    return method


# Tools


def _is_watched(hb: Highbar, tool_use: Any) -> bool:
    """A stub holds even while tracing is off."""
    return hb.active or find_stub(tool_use.name, tool_use.toolset_name) is not None


def _run_tool(recorder: _Recorder, original: Method, runner: Any, tool: Any, tool_use: Any) -> Any:
    if not _is_watched(recorder.hb, tool_use):
        return original(runner, tool, tool_use)
    run = ToolRun(recorder.hb, tool, tool_use)
    with run.recorded:
        return run.read(original(runner, run, tool_use))


async def _arun_tool(
    recorder: _Recorder, original: Method, runner: Any, tool: Any, tool_use: Any
) -> Any:
    if not _is_watched(recorder.hb, tool_use):
        return await original(runner, tool, tool_use)
    run = AsyncToolRun(recorder.hb, tool, tool_use)
    with run.recorded:
        return run.read(await original(runner, run, tool_use))


def _run_member(recorder: _Recorder, original: Method, toolset: Any, tool_use: Any) -> Any:
    run = ToolRun(recorder.hb, None, tool_use)
    with run.recorded:
        if run.stub is not None:
            return run.read(run.stubbed_member_result())
        return run.read(original(toolset, tool_use))


async def _arun_member(recorder: _Recorder, original: Method, toolset: Any, tool_use: Any) -> Any:
    run = AsyncToolRun(recorder.hb, None, tool_use)
    with run.recorded:
        if run.stub is not None:
            return run.read(await run.astubbed_member_result())
        return run.read(await original(toolset, tool_use))


def _start_session_runner(recorder: _Recorder, original: Method, *args: Any, **kwargs: Any) -> None:
    recorder.hb.record_gap(
        "a managed agent's session runs tools, which highbar-anthropic does not record. "
        "Call `uninstrument()`, and put `@hb.tool` on its tools"
    )
    original(*args, **kwargs)


# Model calls


def _begin_model_call(recorder: _Recorder, runner: Any) -> ModelCall:
    call = ModelCall(recorder.hb, recorder.provider_calls)
    if recorder.hb.active:
        with guard("read a runner's tools", on_failure=recorder.hb.record_gap):
            call.tools = runner._runnable_tools()
            toolsets = runner._toolsets_by_family.values()
            definitions = runner._params.get("tools") or ()
            declare(recorder.hb, [*call.tools.values(), *toolsets, *definitions])
    return call


def _take_reply(recorder: _Recorder, call: ModelCall, reply: Any, follow: Method) -> None:
    with guard("follow a model's response", on_failure=recorder.hb.record_gap):
        if hasattr(reply, "get_final_message"):
            reply._iterator = follow(reply, reply._iterator)
        else:
            call.end(reply)


@contextmanager
def _request(
    recorder: _Recorder, original: Method, runner: Any, *args: Any, **kwargs: Any
) -> Iterator[Any]:
    call = _begin_model_call(recorder, runner)
    with ExitStack() as stack:
        try:
            reply = stack.enter_context(original(runner, *args, **kwargs))
        except BaseException as error:
            call.end(error=error)
            raise
        _take_reply(recorder, call, reply, call.follow)
        yield reply


@asynccontextmanager
async def _arequest(
    recorder: _Recorder, original: Method, runner: Any, *args: Any, **kwargs: Any
) -> AsyncIterator[Any]:
    call = _begin_model_call(recorder, runner)
    async with AsyncExitStack() as stack:
        try:
            reply = await stack.enter_async_context(original(runner, *args, **kwargs))
        except BaseException as error:
            call.end(error=error)
            raise
        _take_reply(recorder, call, reply, call.afollow)
        yield reply


_METHODS: list[tuple[str, str, Method]] = [
    ("_beta_runner.BaseSyncToolRunner", "_run_tool", _run_tool),
    ("_beta_runner.BaseAsyncToolRunner", "_run_tool", _arun_tool),
    ("_beta_runner.BetaToolRunner", "_handle_request", _request),
    ("_beta_runner.BetaStreamingToolRunner", "_handle_request", _request),
    ("_beta_runner.BetaAsyncToolRunner", "_handle_request", _arequest),
    ("_beta_runner.BetaAsyncStreamingToolRunner", "_handle_request", _arequest),
    ("_toolsets._runnable.BetaRunnableToolset", "tool_result", _run_member),
    ("_toolsets._runnable.BetaAsyncRunnableToolset", "tool_result", _arun_member),
    ("_beta_session_runner.SessionToolRunner", "__init__", _start_session_runner),
]

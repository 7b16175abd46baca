"""Running a tool as a recorded call.

CrewAI's public hooks will not do: they see the arguments before validation, and cannot answer.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

from crewai.tools import ToolFailure, tool_failure
from crewai.tools.structured_tool import CrewStructuredTool
from crewai.utilities import string_utils

from highbar import Refused
from highbar.adapter import Interceptor, ToolSpec, guard, refusal_reply
from highbar.providers import get_field, withdraw_request

from ._models import read_request
from ._tools import describe, numbered_names

Method = Callable[..., Any]


class RefusedByRule(Exception):
    """CrewAI gives the model its text, as for any tool that fails."""


class _EndedAction(BaseException):
    """For an action in a text, where CrewAI would retry an `Exception` five times."""

    def __init__(self, failure: ToolFailure) -> None:
        self.failure = failure


@dataclass
class _Request:
    """What the model asked for, on its way to the tool."""

    name: str
    call_id: str | None
    is_in_text: bool = False
    has_arrived: bool = False


_request: ContextVar[_Request | None] = ContextVar("highbar_crewai.request", default=None)
#: The tool whose own `run` or `arun` the code is inside, and which of them.
_overriding: ContextVar[tuple[Any, str | None]] = ContextVar(
    "highbar_crewai.overriding", default=(None, None)
)


@contextmanager
def _setting(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        with suppress(ValueError):  # a coroutine that is collected is closed anywhere
            variable.reset(token)


def handle_tool_call(interceptor: Interceptor, original: Method, /, *args: Any, **kw: Any) -> Any:
    """Around the host's hooks and the cache, for a native tool call."""
    request = None
    with guard("read a tool call", on_failure=interceptor.hb.record_gap):
        if asked := read_request(kw.get("tool_call") or args[-1]):
            request = _Request(asked["fn"], asked["call_id"])
    with _setting(_request, request):
        reply = original(*args, **kw)
    if request is not None and get_field(reply, "from_cache"):
        withdraw_request(interceptor.hb, request.name, request.call_id)
    return reply


def handle_action(
    interceptor: Interceptor, original: Method, usage: Any, /, calling: Any, *args: Any, **kw: Any
) -> Any:
    """After the host's hooks and around the cache, for an action that was parsed from a text."""
    outer = _request.get()
    if outer and outer.has_arrived and outer.is_in_text:  # its own retry
        return original(usage, calling, *args, **kw)
    request = _Request(getattr(calling, "tool_name", ""), None, is_in_text=True)
    try:
        with _setting(_request, request):
            reply = original(usage, calling, *args, **kw)
    except _EndedAction as ended:
        usage.last_failure = ended.failure
        return ended.failure.message
    with guard("read what became of an action"):
        if not request.has_arrived and usage.last_failure is None:  # cached, or just repeated
            name = string_utils.sanitize_tool_name(usage.action.tool)
            withdraw_request(interceptor.hb, name, None)
    return reply


def handle_failure(
    interceptor: Interceptor, original: Method, failure: Any, /, *args: Any, **kwargs: Any
) -> Any:
    """Keep a refusal from ending the run under `tool_failure_policy="raise"`."""
    if get_field(failure, "code") != RefusedByRule.__name__:
        return original(failure, *args, **kwargs)
    with suppress(tool_failure.ToolExecutionFailedError):
        return original(failure, *args, **kwargs)
    return None


class _StandIn:
    """Is `self` to CrewAI's own `run` or `invoke`, which so calls the function through highbar.

    The host's tool is not changed, and its own methods are given the real one.
    """

    def __init__(self, interceptor: Interceptor, tool: Any, spec: ToolSpec) -> None:
        vars(self).update(_interceptor=interceptor, _tool=tool, _spec=spec, was_called=False)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._tool)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._tool, name, value)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._tool, name)
        if name not in ("func", "_run", "_arun"):
            return found

        def call(*args: Any, **kwargs: Any) -> Any:
            vars(self)["was_called"] = True
            return self._interceptor.call(self._spec, found, *args, **kwargs)

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            result = call(*args, **kwargs)
            return await result if inspect.isawaitable(result) else result

        return call_async if inspect.iscoroutinefunction(found) else call


@contextmanager
def _answering(
    interceptor: Interceptor, tool: Any, method: str
) -> Iterator[tuple[ToolSpec, str | None, bool]]:
    """Yield the tool as it was asked for, the model's id, and whether this is a retry.

    Tell the model of a refusal.
    """
    request, spec = _request.get(), describe(interceptor, tool, method)
    if request is not None and request.name != spec.name:
        if request.name in numbered_names(interceptor, tool):
            spec = describe(interceptor, tool, method, request.name)
        else:  # a hook runs another tool
            request = None
    is_a_retry = request is not None and request.has_arrived
    if request is not None:
        request.has_arrived = True
    try:
        with _setting(_request, None):
            yield spec, request.call_id if request else None, is_a_retry
    except Exception as error:
        if request is None:
            raise
        if reply := refusal_reply(error):
            if not request.is_in_text:
                raise RefusedByRule(reply) from error
            raise _EndedAction(ToolFailure(message=reply, code=RefusedByRule.__name__)) from error
        if request.is_in_text and _comes_of_a_refusal(error):  # of a tool inside this one
            raise _EndedAction(tool_failure.failure_from_exception(error)) from error
        raise


def _comes_of_a_refusal(error: BaseException) -> bool:
    pending: list[BaseException | None] = [error]
    seen = set()
    while pending:
        each = pending.pop()
        if isinstance(each, Refused):
            return True
        if each is not None and id(each) not in seen:
            seen.add(id(each))
            grouped = getattr(each, "exceptions", None)
            pending += [each.__cause__, each.__context__]
            pending += (
                [e for e in grouped if isinstance(e, Exception)] if type(grouped) is tuple else []
            )
    return False


@contextmanager
def _attempt(
    interceptor: Interceptor, tool: Any, sent: Any, method: str
) -> Iterator[tuple[_StandIn, list[Any]]]:
    """Around validation and the function. Put what they give in the list."""
    with _answering(interceptor, tool, method) as (spec, call_id, is_a_retry):
        interceptor.declare(spec)
        stand_in, results = _StandIn(interceptor, tool, spec), list[Any]()
        # Invalid arguments are one failed call, however often CrewAI validates them.
        is_recorded = is_a_retry or _overriding.get()[0] is tool
        block = nullcontext() if is_recorded else interceptor.expect(spec, sent, call_id=call_id)
        with block as call:
            try:
                yield stand_in, results
            except Refused as error:
                if refusal_reply(error):
                    _give_back_use(tool)
                raise
            if call and not stand_in.was_called:  # as past its `max_usage_count`
                if isinstance(results[0], ToolFailure):
                    call.error = results[0].message
                else:
                    call.result = results[0]


def _give_back_use(tool: Any) -> None:
    """A refused call spends nothing of `max_usage_count`."""
    with guard("give back a refused tool's use"):
        for each in filter(None, [tool, getattr(tool, "_original_tool", None)]):
            each.current_usage_count = max(each.current_usage_count - 1, 0)


def _sent(tool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if isinstance(tool, CrewStructuredTool):
        return args[0] if args else kwargs.get("input")
    return kwargs


def run(interceptor: Interceptor, original: Method, tool: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not interceptor.active:
        return original(tool, *args, **kwargs)
    with _attempt(interceptor, tool, _sent(tool, args, kwargs), "_run") as (stand_in, results):
        results.append(original(stand_in, *args, **kwargs))
    return results[0]


async def arun(
    interceptor: Interceptor, original: Method, tool: Any, /, *args: Any, **kwargs: Any
) -> Any:
    if not interceptor.active:
        return await original(tool, *args, **kwargs)
    method = "_run" if isinstance(tool, CrewStructuredTool) else "_arun"
    with _attempt(interceptor, tool, _sent(tool, args, kwargs), method) as (stand_in, results):
        results.append(await original(stand_in, *args, **kwargs))
    return results[0]


def run_override(
    interceptor: Interceptor, original: Method, tool: Any, /, *args: Any, **kwargs: Any
) -> Any:
    """A subclass's own `run` may never reach CrewAI's, so it counts as the function."""
    return _override(interceptor, "run", original, tool, args, kwargs)


def arun_override(
    interceptor: Interceptor, original: Method, tool: Any, /, *args: Any, **kwargs: Any
) -> Any:
    """Likewise for `arun`."""
    return _override(interceptor, "arun", original, tool, args, kwargs)


def _override(
    interceptor: Interceptor, method: str, original: Method, tool: Any, args: Any, kwargs: Any
) -> Any:
    proceed = partial(original, tool, *args, **kwargs)
    is_by_super = inspect.unwrap(getattr(type(tool), method)) is not inspect.unwrap(original)
    outer, by = _overriding.get()
    if is_by_super or (outer is tool and by != method) or not interceptor.active:
        return proceed()

    inside = _setting(_overriding, (tool, method))

    def sent(spec: ToolSpec) -> Any:
        return dict(zip(spec.params or (), args, strict=False)) | kwargs

    async def awaited() -> Any:
        with _answering(interceptor, tool, method) as (spec, call_id, _), inside:
            return await interceptor.aintercept(spec, sent(spec), proceed, call_id=call_id)

    if method == "arun":
        return awaited()
    with _answering(interceptor, tool, method) as (spec, call_id, _), inside:
        return interceptor.intercept(spec, sent(spec), proceed, call_id=call_id)

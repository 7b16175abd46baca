"""Recording one `tools/call`, at either end."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar, Token
from functools import partial
from typing import Any, TypeVar

from mcp import MCPError
from mcp.types import CallToolResult

from highbar import Call, Refused
from highbar.adapter import Interceptor, Outcome, ToolSpec, guard, refusal_reply

from ._results import make_failure, read_result, read_task, task_id_in
from ._tools import why_refused

T = TypeVar("T")

#: The key in a request's `_meta` that holds the client's `Call.link`.
META_KEY = "highbar"
_MAX_TASKS = 10_000

#: The tool whose function an `MCPServer` in this process is about to run. Stubs and rules wait
#: for that function, and so come after the server's validation.
IN_PROCESS: ContextVar[str | None] = ContextVar("highbar_mcp.in_process", default=None)


class setting:
    """A `with` block in which a context variable has this value."""

    def __init__(self, variable: ContextVar[T], value: T) -> None:
        self._token: Token[Any] = variable.set(value)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        try:
            self._token.var.reset(self._token)
        except ValueError:  # a garbage-collected coroutine may close in another context
            return


class Tasks:
    """The calls that a server has answered with a task. Each ends with its task."""

    def __init__(self) -> None:
        self._calls: dict[str, Call] = {}

    def add(self, task_id: str, call: Call) -> None:
        self._calls[task_id] = call
        if len(self._calls) > _MAX_TASKS:
            self._calls.pop(next(iter(self._calls))).abandon()

    def note(self, task_id: Any, reply: Any) -> None:
        """Take a reply to `tasks/get`."""
        if task_id in self._calls:
            with guard("read an MCP task"):
                outcome = read_task(reply)
                if outcome is not None:
                    _end(self._calls.pop(task_id), outcome)


def _end(call: Call, outcome: Outcome) -> None:
    call.end(outcome.result, outcome.error, outcome.interrupted)


async def record_call(
    interceptor: Interceptor,
    spec: ToolSpec,
    arguments: Any,
    send: Callable[[Call], Awaitable[Any]],
    tasks: Tasks,
    *,
    link: Mapping[str, Any] | None = None,
    as_reply: Callable[[CallToolResult], Any] = lambda result: result,
    begun: Call | None = None,
) -> Any:
    """Return or raise what `send` does, or what a test's stub or a refusal does instead.

    `begun` is the call of a request that is being sent again.
    """
    is_last_layer = IN_PROCESS.get() != spec.name
    if is_last_layer and interceptor.is_stubbed(spec):
        return await _step_in(interceptor, spec, arguments, send, link, as_reply)
    call = begun or interceptor.expect(spec, arguments, at_once=True, link=link)
    with call:
        if is_last_layer and interceptor.is_enforcing and begun is None:
            try:
                reply = await _send_if_allowed(interceptor, spec, arguments, partial(send, call))
            except Refused as error:
                if refusal := refusal_reply(error):
                    return as_reply(make_failure(refusal))
                raise
        else:
            reply = await send(call)
        task_id = task_id_in(reply)
        if task_id is None:
            end_with_reply(call, reply)
        else:
            tasks.add(task_id, call)
            call.leave_open()
    return reply


async def _send_if_allowed(
    interceptor: Interceptor, spec: ToolSpec, arguments: Any, send: Callable[[], Awaitable[Any]]
) -> Any:
    """Check the rules, then send. Record no outcome: the call may become a task or be resent."""
    errors: list[MCPError] = []

    async def proceed() -> Any:
        try:
            return await send()
        except MCPError as error:
            errors.append(error)

    # Use a second interceptor. The same one would record a call nested in the first.
    asking = interceptor.describe(interceptor, lambda: Interceptor(interceptor.hb))
    reply = await asking.aintercept(spec, arguments, proceed, read_result=lambda _: Outcome())
    if errors:
        raise errors.pop()
    return reply


def end_with_reply(call: Call, reply: Any) -> None:
    # An unreadable result may have been a failure.
    outcome = Outcome(error="highbar could not read the result")
    if call.id is not None:
        with guard("read an MCP tool's result"):
            outcome = read_result(reply)
        _end(call, outcome)


async def _step_in(
    interceptor: Interceptor,
    spec: ToolSpec,
    arguments: Any,
    send: Callable[[Call], Awaitable[Any]],
    link: Mapping[str, Any] | None,
    as_reply: Callable[[CallToolResult], Any],
) -> Any:
    problem = why_refused(spec, arguments)
    if problem is not None:
        interceptor.expect(spec, arguments, link=link).end(error=problem)
        return as_reply(make_failure(problem))
    is_sent = False

    async def proceed() -> Any:
        nonlocal is_sent
        is_sent = True
        return await send(interceptor.current_call)

    try:
        reply = await interceptor.aintercept(spec, arguments, proceed, link=link)
    except Exception as error:
        if is_sent or isinstance(error, MCPError):
            raise
        reply = make_failure(refusal_reply(error) or error)
    return reply if is_sent else as_reply(reply)

"""`instrument`: wrapping the methods that every MCP client in the process goes through."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from mcp import MCPError

from highbar import Call, Highbar
from highbar.adapter import Integration, Interceptor, guard

from . import _functions
from ._calls import IN_PROCESS, META_KEY, Tasks, end_with_reply, record_call, setting
from ._middleware import is_served_by_another
from ._results import task_id_in
from ._tools import Tools

Method = Callable[..., Any]

_HEADER_MISMATCH = -32020


class _Server:
    """What one session has learnt of its server."""

    def __init__(self) -> None:
        self.tools = Tools(remote=True)
        self.tasks = Tasks()


class _Attempts:
    """The requests that a `Client` sends for one `call_tool`."""

    def __init__(self, session: Any) -> None:
        self.session = session
        #: The latest call, if the client may yet send it again or wait for its task.
        self.open: Call | None = None


_attempts: ContextVar[_Attempts | None] = ContextVar("highbar_mcp.attempts", default=None)


def instrument(hb: Highbar) -> None:
    """Record every tool call of every MCP client in this process, and declare the listed tools.

        highbar_mcp.instrument(hb)
        async with Client(server) as client:
            await client.call_tool("refund", {"order_id": "1042"})

    Args:
        hb: What records the calls. It replaces that of an earlier `instrument`.
    """
    _INTEGRATION.instrument(hb)
    _functions.INTEGRATION.instrument(hb)


def uninstrument() -> None:
    """Undo `instrument`. Calls that are running are still recorded to their end."""
    _INTEGRATION.uninstrument()
    if not _functions.MIDDLEWARES:
        _functions.INTEGRATION.uninstrument()


def _server_of(interceptor: Interceptor, session: Any) -> _Server:
    return interceptor.describe(session, _Server, key="server")


async def _call_in_client(
    interceptor: Interceptor,
    original: Method,
    client: Any,
    /,
    name: str,
    arguments: Any = None,
    *args: Any,
    **options: Any,
) -> Any:
    """Record `Client.call_tool` as one call, though it may resend a request or wait for a task."""
    attempts = _Attempts(getattr(client, "_session", None))
    server = getattr(client, "server", None)
    is_in_process = _functions.has_function(server, name) and not (
        interceptor.is_enforcing and is_served_by_another(server, interceptor.hb)
    )
    with (
        setting(_attempts, attempts),
        setting(IN_PROCESS, name if is_in_process else None),
        setting(_functions.SERVING, interceptor if is_in_process else None),
    ):
        try:
            result = await original(client, name, arguments, *args, **options)
        except BaseException as error:
            if attempts.open is not None:
                attempts.open.end(error=error)
            raise
    if attempts.open is not None:
        end_with_reply(attempts.open, result)
    return result


async def _call_in_session(
    interceptor: Interceptor,
    original: Method,
    session: Any,
    /,
    name: str,
    arguments: Any = None,
    *args: Any,
    meta: Any = None,
    **options: Any,
) -> Any:
    attempts = _attempts.get()
    if attempts is None or attempts.session is not session:
        attempts = _Attempts(None)
    begun, attempts.open = attempts.open, None

    async def send(call: Call) -> Any:
        sent, link = meta, call.link
        if link:
            with guard("add a call's id to an MCP request"):
                sent = {**(meta or {}), META_KEY: link}
        try:
            with setting(_attempts, None):
                reply = await original(session, name, arguments, *args, meta=sent, **options)
        except MCPError as error:
            if error.code == _HEADER_MISMATCH and attempts.session is session:
                attempts.open = call
                call.leave_open()
            raise
        if task_id_in(reply) is not None:
            attempts.open = call
        return reply

    server = _server_of(interceptor, session)
    spec = server.tools.find(name)
    return await record_call(interceptor, spec, arguments, send, server.tasks, begun=begun)


async def _list_tools(
    interceptor: Interceptor, original: Method, session: Any, /, *args: Any, **options: Any
) -> Any:
    listing = await original(session, *args, **options)
    with guard("declare an MCP server's tools"):
        interceptor.declare(*_server_of(interceptor, session).tools.add(listing.tools))
    return listing


async def _send_request(
    interceptor: Interceptor, original: Method, session: Any, /, *args: Any, **options: Any
) -> Any:
    reply = await original(session, *args, **options)
    with guard("follow an MCP task"):
        request = args[0] if args else options["request"]
        if request.method == "tasks/get":
            task_id = request.model_dump(by_alias=True)["params"].get("taskId")
            _server_of(interceptor, session).tasks.note(task_id, reply)
    return reply


_INTEGRATION = Integration(
    "highbar-mcp",
    {
        "mcp:Client.call_tool": _call_in_client,
        "mcp:ClientSession.call_tool": _call_in_session,
        "mcp:ClientSession.list_tools": _list_tools,
        "mcp:ClientSession.send_request": _send_request,
    },
)

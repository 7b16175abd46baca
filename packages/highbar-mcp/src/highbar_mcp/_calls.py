"""Recording one `tools/call`, at either end."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from mcp import MCPError
from mcp.types import CallToolResult

from highbar import Call, Highbar
from highbar.adapter import find_stub, guard, structured

from ._results import Outcome, make_failure, make_result, read_result
from ._tools import Tools

#: The key in a request's `_meta` that holds the client's `Call.link`.
META_KEY = "highbar"


async def record_call(
    hb: Highbar,
    tools: Tools,
    name: str,
    arguments: Any,
    proceed: Callable[[Call], Awaitable[Any]],
    *,
    link: Mapping[str, Any] | None = None,
    from_stub: Callable[[CallToolResult], Any] = lambda result: result,
) -> Any:
    """Return or raise what `proceed` does, or what a test's stub does in its place."""
    stub = find_stub(name)
    with guard("fill in an MCP tool's defaults"):
        arguments = tools.with_defaults(name, arguments)
    call = hb.start_call(name, arguments, stub=stub, join=link or True)
    with call:
        if stub is not None:
            return from_stub(await _ask_stub(call, tools.output_schema(name)))
        reply = await proceed(call)
        if call.id is not None:
            _end(call, reply)
        return reply


def _end(call: Call, reply: Any) -> None:
    outcome = Outcome(error="highbar could not read the result")  # it may report a failure
    with guard("read an MCP tool's result"):
        outcome = read_result(reply)
    call.end(*outcome)


async def _ask_stub(call: Call, output_schema: Mapping[str, Any]) -> CallToolResult:
    def unwrap(value: Any) -> None:
        if isinstance(value, CallToolResult):
            _end(call, value)
        else:
            call.result = structured(value)

    try:
        value = await call.run(_never_run, on_result=unwrap)
    except MCPError:
        raise
    except Exception as error:
        return make_failure(error)
    return make_result(value, output_schema)


async def _never_run() -> None:
    """Stands for the tool in `Call.run`, which runs the stub instead, and as async as this is."""

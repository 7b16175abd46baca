"""Servers in processes of their own, on stdio and on HTTP."""

import asyncio
import contextlib
import socket
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import pytest
import uvicorn
from mcp import Client, MCPError, StdioServerParameters, stdio_client
from mcp.server import MCPServer
from pydantic import Field

import highbar_mcp
from highbar.testing import call, load
from support.processes import serve
from support.records import TraceFile

SETTINGS = {
    "PYTHONPATH": str(Path(__file__).parents[1]),
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "FASTMCP_LOG_ENABLED": "false",
}
GET_ORDER = call("get_order", order_id="7", verbose=False).returning({"id": "7", "paid": True})
REFUND = call("refund", order_id="7").returning("refunded")


@pytest.fixture(params=["mcp", "fastmcp"])
def library(request):
    pytest.importorskip(request.param)
    return request.param


def stdio(library, **variables):
    arguments = ["-m", "support.mcp_shop", library]
    return stdio_client(
        StdioServerParameters(command=sys.executable, args=arguments, env=SETTINGS | variables),
        errlog=sys.__stderr__,
    )


def converse(server, *names, **options):
    async def run():
        async with Client(server) as client:
            await client.list_tools()
            return [await client.call_tool(name, {"order_id": "7"}, **options) for name in names]

    return asyncio.run(run())


def check_both_ends(trace):
    trace.assert_calls(GET_ORDER, REFUND, "charge", call("cancel").failing("no order 7"))
    _, refund, charge, _ = trace.calls
    assert (charge.parent_id, charge.context) == (refund.id, {"test": "t"})
    assert len(trace.turns) == 1
    with pytest.raises(AssertionError, match="charge"):
        trace.assert_not_called("charge")


def test_an_untraced_stdio_server(hb, trace):
    converse(stdio("mcp"), "get_order", "refund")
    trace.assert_calls(GET_ORDER, REFUND)
    trace.assert_not_called("cancel")
    with pytest.raises(AssertionError, match="refund"):
        trace.assert_not_called("refund")


def test_a_stdio_server_that_traces_into_the_tests_file(hb, trace, library):
    with hb.turn(test="t"):
        converse(stdio(library, HIGHBAR_TRACES_URL=hb.traces), "get_order", "refund", "cancel")
    check_both_ends(trace)


def test_an_http_server_with_a_file_of_its_own(hb, library, tmp_path):
    own = TraceFile(tmp_path / "server.jsonl")
    with serve(
        f"support.mcp_shop {library} {{port}}", HIGHBAR_TRACES_URL=own.path, **SETTINGS
    ) as server:
        with hb.turn(test="t"):
            converse(f"{server.url}/mcp", "get_order", "refund", "cancel")
        highbar_mcp.uninstrument()
        converse(f"{server.url}/mcp", "get_order", meta={"highbar": {"test": "by hand"}})
        converse(f"{server.url}/mcp", "get_order", meta={"highbar": "nonsense"})
        converse(f"{server.url}/mcp", "get_order")
    check_both_ends(load(tmp_path, test="t"))
    load(own.path, test="t").assert_called(REFUND)
    load(own.path, test="by hand").assert_called(GET_ORDER)
    assert len(load(own.path).only(GET_ORDER).calls) == 4


def test_a_server_with_only_the_decorator_counts_once_in_a_shared_file(hb, trace):
    source = (
        "import highbar, mcp.server\n"
        "hb, server = highbar.Highbar(), mcp.server.MCPServer('shop')\n"
        "def refund(order_id: int): hb.record('charge')\n"
        "server.add_tool(hb.tool(refund)); server.run()"
    )
    variables = {"HIGHBAR_TRACES_URL": hb.traces}
    command = StdioServerParameters(command=sys.executable, args=["-c", source], env=variables)
    converse(stdio_client(command, errlog=sys.__stderr__), "refund", "refund")
    trace.assert_calls(*[call("refund", order_id=7), "charge"] * 2)
    assert trace.calls[1].parent_id == trace.calls[0].id


def test_a_request_that_is_sent_again_with_its_headers_is_one_call(hb, trace):
    in_header = Field(json_schema_extra={"x-mcp-header": "Order"})
    server = MCPServer("shop", log_level="ERROR")

    @server.tool()
    def refund(order_id: Annotated[str, in_header]) -> str:
        return "refunded"

    async def run(listener):
        http = uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error"))
        serving = asyncio.create_task(http.serve([listener]))
        async with Client(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp") as client:
            with contextlib.suppress(MCPError):  # an older client does not send it again
                await client.call_tool("refund", {"order_id": "7"})  # with no listing first
        http.should_exit = True
        await serving

    with socket.create_server(("127.0.0.1", 0)) as listener:
        asyncio.run(run(listener))
    assert len(trace.calls) == 1 and not trace.calls[0].unfinished
    assert trace.calls[0].succeeded or version("mcp") == "2.0.0"

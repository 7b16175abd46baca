"""Servers in processes of their own, on stdio and on HTTP."""

import asyncio
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters, stdio_client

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

"""Either end of MCP under `hb.enforce`."""

import asyncio

import fastmcp
import mcp
import pytest
from mcp.server import MCPServer

import highbar
import highbar_mcp


def rule_once(trace):
    """Cancel only once."""
    trace.only("cancel").assert_at_most(calls=1)


@pytest.fixture
def hb(file):
    return highbar.Highbar(file.path)


@pytest.fixture
def ran():
    return []


@pytest.fixture(params=["mcp", "fastmcp", "mounted"])
def cancel_twice(request, ran):
    def cancel(booking: str, password: str = "") -> str:
        ran.append(booking)
        return "cancelled"

    async def run(middleware):
        if request.param == "mcp":
            server = MCPServer("shop", log_level="CRITICAL", middleware=middleware)
            server.add_tool(cancel)
            client, options = mcp.Client(server), {}
        else:
            server = inner = fastmcp.FastMCP("shop", middleware=middleware, mask_error_details=True)
            if request.param == "mounted":
                server.mount(inner := fastmcp.FastMCP("inner"))
            inner.tool(cancel)
            client, options = fastmcp.Client(server), {"raise_on_error": False}
        async with client:
            await client.list_tools()
            sent = [{"booking": each, "password": "s3cret"} for each in ("X1", "X2")]
            return [await client.call_tool("cancel", each, **options) for each in sent]

    yield lambda *middleware: asyncio.run(run(list(middleware)))
    highbar_mcp.uninstrument()


def assert_second_is_refused(replies, ran, file):
    assert ran == ["X1"]
    assert [reply.is_error for reply in replies] == [False, True]
    assert replies[1].content[0].text.startswith("Refused: Cancel only once.")
    assert {each["args"]["booking"] for each in file.records("tool")} == {"X1"}
    assert file.one("refused")["args"]["booking"] == "X2"


@pytest.mark.parametrize("server", ["untraced", "another's", "the same"])
def test_client(hb, file, cancel_twice, ran, server):
    highbar_mcp.instrument(hb)
    hb.enforce([rule_once])
    owners = {"untraced": [], "another's": [highbar.Highbar()], "the same": [hb]}[server]
    with hb.turn():
        replies = cancel_twice(*map(highbar_mcp.Middleware, owners))
    assert_second_is_refused(replies, ran, file)


@pytest.mark.parametrize("cancel_twice", ["mcp", "fastmcp"], indirect=True)
@pytest.mark.parametrize("has_link", [False, True])
def test_server_tags_its_own_turn(hb, file, cancel_twice, ran, has_link, tmp_path):
    async def identify(context, call_next):
        if context.method == "tools/call":
            hb.current_turn.tag(user="ann")
        return await call_next(context)

    if has_link:
        highbar_mcp.instrument(highbar.Highbar(tmp_path / "client.jsonl"))
    hb.enforce([rule_once], by="user", history="memory")
    assert_second_is_refused(cancel_twice(highbar_mcp.Middleware(hb), identify), ran, file)


@pytest.mark.parametrize("has_link", [False, True])
def test_server_opens_its_own_turn(hb, file, cancel_twice, ran, has_link, tmp_path):
    async def identify(context, call_next):
        with hb.turn(user="ann"):
            return await call_next(context)

    if has_link:
        highbar_mcp.instrument(highbar.Highbar(tmp_path / "client.jsonl"))
    hb.enforce([rule_once], by="user", history="memory")
    assert_second_is_refused(cancel_twice(identify, highbar_mcp.Middleware(hb)), ran, file)

"""What is particular to MCP, with the server in the test's process."""

import asyncio
from typing import Literal

import pytest
from mcp import Client, ClientSession, MCPError, types
from mcp.client.extension import ClientExtension, ResultClaim
from mcp.server import MCPServer, Server
from mcp.server.mcpserver import Context
from mcp.types import CallToolResult, InputRequiredResult, TextContent
from pydantic import Field

import highbar
import highbar_mcp
from highbar.testing import call
from support.mcp_shop import make_server

ORDER = {"order_id": "7"}


def ask(server, name, arguments=ORDER, client=Client, **options):
    async def run():
        async with client(server) as connected:
            await connected.list_tools()
            return await connected.call_tool(name, arguments, **options)

    return asyncio.run(run())


def serving(function, hb=None):
    server = MCPServer("one", middleware=[highbar_mcp.Middleware(hb)] if hb else [])
    server.add_tool(function)
    return server


@pytest.fixture
def fastmcp():
    return pytest.importorskip("fastmcp")


@pytest.fixture(params=["client", "server", "both"])
def servers_hb(request, hb):
    if request.param == "server":
        highbar_mcp.uninstrument()
    return None if request.param == "client" else hb


@pytest.mark.parametrize("value", [5, False, "text", [], [1], {"result": 5}, {"a": [1]}, None])
def test_the_tools_value_is_recorded(servers_hb, file, value):
    def look():
        return value

    look.__annotations__["return"] = None if value is None else type(value)
    if isinstance(value, list):
        look.__annotations__["return"] = list[int]
    ask(serving(look, servers_hb), "look", None)
    assert file.one()["result"] == value


def test_json_text_is_structure(hb, file):
    def look() -> str:
        return '{"paid": true}'

    ask(serving(look), "look", None)
    assert file.one()["result"] == {"paid": True}


@pytest.mark.parametrize("content", [[], [TextContent(text="declined")]])
def test_is_error_is_a_failure(servers_hb, file, content):
    def pay():
        return CallToolResult(content=content, is_error=True)

    assert ask(serving(pay, servers_hb), "pay", None).is_error
    assert file.one()["error"] == ("declined" if content else True)


def test_asking_for_input_is_an_interruption(servers_hb, trace):
    def book(context: Context) -> str | InputRequiredResult:
        if context.request_state is None:
            return InputRequiredResult(request_state="asked")
        return "booked"

    ask(serving(book, servers_hb), "book", None)
    assert [(each.interrupted, each.result) for each in trace.calls] == [
        (True, None),
        (False, "booked"),
    ]


def test_the_hosts_meta_is_kept_and_not_changed(hb, file):
    def echo(context: Context) -> dict:
        return dict(context.request_context.meta)

    meta = {"tenant": "a"}
    with hb.turn(test="t", user="private"):
        ask(serving(echo), "echo", None, meta=meta)
    assert meta == {"tenant": "a"}
    assert file.one()["result"]["tenant"] == "a"
    assert file.one()["result"]["highbar"] == {"id": file.one()["id"], "test": "t"}


def test_fastmcp_at_both_ends(fastmcp, servers_hb, trace):
    server = make_server("fastmcp", servers_hb)
    assert ask(server, "refund", client=fastmcp.Client).data == "refunded"
    trace.only("refund").assert_calls(call("refund", **ORDER).returning("refunded"))


def test_one_fastmcp_tool_calls_another(fastmcp, hb, trace):
    server = make_server("fastmcp", hb)

    @server.tool
    async def audit(order_id: str) -> None:
        await server.call_tool("get_order", {"order_id": order_id})

    ask(server, "audit", client=fastmcp.Client)
    outer, inner = trace.calls
    assert (inner.fn, inner.parent_id) == ("get_order", outer.id)


@pytest.mark.parametrize(
    "name, value", [("refund", "refunded"), ("get_order", {"id": "7", "paid": True})]
)
@pytest.mark.parametrize("library", ["mcp", "fastmcp"])
def test_a_stubs_value_is_sent_as_the_server_would(
    fastmcp, servers_hb, trace, library, name, value
):
    server = make_server(library, servers_hb)
    real = ask(server, name, client=fastmcp.Client)
    trace.stub(name, return_value=value)
    stubbed = ask(server, name, client=fastmcp.Client)
    # A stub at the client cannot know that the server would send a dict as text alone.
    assert stubbed.structured_content in (real.structured_content, real.structured_content or value)
    assert (trace.calls[-1].stubbed, trace.calls[-1].result) == (True, value)


def test_a_stub_that_raises(hb, trace):
    trace.stub("refund", side_effect=[ValueError("declined"), MCPError(-32000, "gone")])
    server = make_server("mcp", None)
    assert ask(server, "refund").is_error
    with pytest.RaisesGroup(MCPError, flatten_subgroups=True, allow_unwrapped=True):
        ask(server, "refund")
    trace.assert_calls(call("refund").failing("declined"), call("refund").failing("gone"))


def test_a_second_instrument_replaces_the_first(hb, trace, tmp_path):
    other = highbar.Highbar(tmp_path / "other.jsonl")
    highbar_mcp.instrument(other)
    ask(make_server("mcp", None), "refund")
    highbar_mcp.uninstrument()
    ask(make_server("mcp", None), "refund")
    assert len(trace.calls) == len(highbar.testing.load(other.traces).calls) == 1


@pytest.mark.parametrize("method", ["call_tool", "list_tools"])
def test_a_wrapped_method_is_gone(monkeypatch, file, complaints, method):
    monkeypatch.delattr(ClientSession, method)
    highbar_mcp.instrument(highbar.Highbar(file.path))
    highbar_mcp.uninstrument()
    assert f"ClientSession.{method}" in complaints.take() and method in file.one("gap")["reason"]


@pytest.mark.parametrize("kind", ["mcp", "fastmcp"])
def test_a_servers_stub_answers_after_its_validation(trace, fastmcp, kind):
    def refund(order_id: int):
        raise SystemExit

    middleware = [highbar_mcp.Middleware(highbar.Highbar())]
    server = (MCPServer if kind == "mcp" else fastmcp.FastMCP)("shop", middleware=middleware)
    server.add_tool(refund)
    client, options = (Client, {}) if kind == "mcp" else (fastmcp.Client, {"raise_on_error": False})
    trace.stub("refund", side_effect=lambda order_id: order_id + 1)
    assert ask(server, "refund", client=client, **options).content[0].text == "8"
    assert ask(server, "refund", {"order_id": "all"}, client, **options).is_error
    trace.check_guardrails()


def test_a_mounted_tool_is_one_call_with_both_names(trace, fastmcp):
    server = fastmcp.FastMCP("all", middleware=[highbar_mcp.Middleware(highbar.Highbar())])
    shop = fastmcp.FastMCP("shop")
    shop.tool(lambda order_id: "refunded", name="refund")
    server.mount(shop, namespace="shop")
    ask(server, "shop_refund", client=fastmcp.Client)
    assert [(each.fn, each.alias) for each in trace.calls] == [("shop_refund", "refund")]


def low_level(on_call, **schemas):
    async def list_tools(context, params):
        return types.ListToolsResult(tools=[types.Tool(name="refund", **schemas)])

    return Server("shop", on_list_tools=list_tools, on_call_tool=on_call)


def test_a_clients_stub_heeds_the_listed_schemas(hb, trace):
    schema = {"type": "object", "properties": {"order_id": {"type": "integer"}}}
    schema["required"] = ["order_id"]
    server = low_level(None, input_schema=schema, output_schema={"type": "array"})
    trace.stub("refund", return_value=[3])
    assert ask(server, "refund").structured_content == [3]
    assert (
        ask(server, "refund", {"order_id": "all"}).is_error and ask(server, "refund", {}).is_error
    )
    assert [each.succeeded for each in trace.calls] == [True, False, False]


class Task(types.Result):
    result_type: Literal["task"] = Field(alias="resultType")
    task_id: str = Field(alias="taskId")


class Polled(types.Result):
    status: str
    result: dict


class TaskId(types.RequestParams):
    task_id: str = Field(alias="taskId")


class Polling(ClientExtension):
    identifier = "io.modelcontextprotocol/tasks"

    def claims(self):
        async def poll(task, context):
            request = types.Request[TaskId, str](method="tasks/get", params=TaskId(taskId="t"))
            polled = await context.session.send_request(request, Polled)
            return CallToolResult.model_validate(polled.result)

        return [ResultClaim(result_type="task", model=Task, resolve=poll)]


@pytest.mark.parametrize("fails", [False, True])
def test_a_task_ends_its_call(servers_hb, trace, fails):
    async def begin(context, params):
        return {"resultType": "task", "taskId": "t"}

    async def get(context, params):
        result = {"content": [{"type": "text", "text": "outcome"}], "isError": fails}
        return {"status": "completed", "result": result}

    server = low_level(begin, input_schema={"type": "object"})
    server.add_request_handler("tasks/get", TaskId, get)
    server.middleware.extend([highbar_mcp.Middleware(servers_hb)] if servers_hb else [])
    ask(server, "refund", client=lambda server: Client(server, extensions=[Polling()]))
    expected = call("refund").failing("outcome") if fails else call("refund").returning("outcome")
    trace.assert_calls(expected)

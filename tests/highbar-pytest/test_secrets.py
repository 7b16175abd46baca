"""A secret that is planted by each route is in no trace, envelope, page or JUnit file."""

import importlib.util
import json
import re

import pytest

from highbar._cli import main

# The secret is put together at run time, since a failure's report quotes the test's source.
ROUTES = """
    import asyncio, contextlib, json, urllib.parse, highbar
    from concurrent.futures import ThreadPoolExecutor

    SECRET = "-".join(["sk", "pl4nted", "é/+ \\"x"])
    hb = highbar.Highbar(redact=["card"])

    def fail(error):
        raise error

    def quoted_by_int():
        hb.tool(lambda card: int(card), name="pay")(SECRET)

    def omitted_and_in_a_url():
        url = lambda key: "http://127.0.0.1/?" + urllib.parse.urlencode({"key": key})
        hb.tool(lambda key: fail(OSError(url(key))), name="pay", omit="key")(SECRET)

    def omitted_default():
        hb.tool(lambda key=SECRET: int(key), name="pay", omit="key")()

    def nested_and_taken_out():
        hb.tool(lambda order: int(order[0].pop("Card")), name="pay")([{"Card": SECRET}])

    def wrapped_by_an_outer_call_in_another_thread():
        @hb.tool
        def outer():
            with ThreadPoolExecutor() as pool:
                raise RuntimeError(repr(pool.submit(quoted_by_int).exception()))

        outer()

    def through_a_funnel():
        hb.run_tool("pay", {"card": SECRET}, lambda card: int(card))

    def failure_as_data():
        failure = {"message": f"{SECRET} was declined"}
        hb.record("pay", {"card": SECRET}, result=failure, error=failure)

    def failure_as_data_of_a_decorated_tool():
        pay = hb.tool(lambda card: {"message": f"{card} was declined"}, name="pay")
        with hb.start_call("pay", {"card": SECRET}) as call:
            call.error = pay(SECRET)

    def start_of_a_long_token():
        hb.tool(lambda card: int(card), name="pay")("x" * 150 + SECRET + "y" * 500)

    def beside_a_long_argument():
        hb.tool(lambda rows, to: int(to["card"]), name="pay")(["a"] * 30_000, {"card": SECRET})

    def json_in_bytes_and_in_an_exception():
        hb.record("pay", result=json.dumps({"card": SECRET}).encode())
        hb.record("pay", error=ValueError(json.dumps({"card": SECRET})))

    def context_in_its_turns_error():
        with hb.turn(card=SECRET):
            hb.record("pay")
            int(SECRET)

    def json_text():
        inner = json.dumps({"user": {"card": SECRET}}, indent=1)
        hb.record("pay", {"body": inner}, result=[{"type": "text", "text": json.dumps([inner])}])

    def json_text_that_is_cut_or_broken():
        text = json.dumps({"card": SECRET, "more": "x" * 500})
        highbar.Highbar(redact=["card"], max_value_bytes=200).record("pay", result=text)
        hb.record("pay", result=text[:100])

    def second_highbar():
        library = highbar.Highbar()
        with hb.turn(card=SECRET):
            library.record("pay", user="ann")
            with library.turn():
                library.tool(lambda: 1, name="pay")()

    def keyword_by_position():
        hb.tool(lambda amount, *, card: 1, name="pay")(5, SECRET)

    def omitted_keyword_by_position():
        highbar.Highbar().tool(lambda amount, *, key: 1, name="pay", omit="key")(5, SECRET)

    def pydantic_ai():
        from pydantic_ai import Agent, RunContext

        @hb.tool
        def pay(ctx: RunContext[str], amount: int):
            assert ctx.deps == SECRET

        Agent("test", deps_type=str, tools=[pay]).run_sync("Pay", deps=SECRET)

    def mcp():
        from mcp.server.mcpserver import Context

        context = Context(input_params={"key": SECRET})
        hb.tool(lambda ctx, more: 1, name="pay")(context, [context])

    def fastmcp():
        from fastmcp import Context, FastMCP

        server = FastMCP(SECRET)
        hb.tool(lambda ctx, more: 1, name="pay")(Context(server), [Context(server)])

    @pytest.mark.parametrize("route", ROUTES)
    def test_it(trace, route):
        with contextlib.suppress(ValueError, OSError, RuntimeError, TypeError), hb.turn():
            globals()[route]()
        trace.assert_not_called("pay")
"""
NAMES = re.findall(r"^    def (\w+)\(\):", ROUTES, re.MULTILINE)
LIBRARIES = ["pydantic_ai", "mcp", "fastmcp"]


@pytest.mark.parametrize("library", [None, *LIBRARIES])
def test_no_route_leaks(run, pytester, library):
    routes = [library] if library else [name for name in NAMES if name not in LIBRARIES]
    if library and not importlib.util.find_spec(library):
        pytest.skip(f"needs {library}")
    done = run(ROUTES.replace("ROUTES", repr(routes)), "--highbar-archive=kept")
    assert len(done.failures) == len(routes)
    assert all("pay must not be called" in text for text in done.failures.values())

    (trace,) = (pytester.path / "tmp").glob("highbar-*/trace.jsonl")
    page = pytester.path / "page.html"
    assert main(["show", str(trace), "--html", str(page)]) == 0
    envelopes = [*(pytester.path / "kept").iterdir()]
    assert len(envelopes) == len(routes)
    for path in (trace, page, pytester.path / "j.xml", *envelopes):
        assert "pl4nted" not in path.read_text("utf-8"), path
    if library:
        records = map(json.loads, trace.read_text("utf-8").splitlines())
        assert not any("ctx" in record.get("args", ()) for record in records)

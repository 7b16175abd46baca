"""`instrument`, on the real client with a scripted model."""

import asyncio
import contextlib
import json

import anthropic
import httpx2
import pydantic
import pytest
from anthropic import beta_async_tool, beta_tool
from anthropic.lib.tools import _beta_runner
from anthropic.lib.tools._beta_session_runner import SessionToolRunner
from anthropic.tools import (
    BetaAbstractComputerToolset20260801,
    BetaAsyncAbstractComputerToolset20260801,
)

import highbar
from conformance.agent import as_async
from highbar.testing import Watch, call
from highbar_anthropic import instrument, uninstrument
from support.records import TraceFile

OPTIONS = {"base_url": "http://127.0.0.1:9", "api_key": "none", "max_retries": 0}
REQUEST = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}
SEARCH = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "q"}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "s1", "content": []}
DONE = [{"type": "text", "text": "Done."}]


def use(name, args, **fields):
    return {"type": "tool_use", "id": f"id_{name}", "name": name, "input": args, **fields}


def events(message):
    yield {"type": "message_start", "message": {**message, "content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_stop", "index": index}
    delta = {"stop_reason": message["stop_reason"]}
    yield {"type": "message_delta", "delta": delta, "usage": message["usage"]}
    yield {"type": "message_stop"}


class Model:
    """Answers with each list of blocks, or HTTP status, in turn."""

    def __init__(self, *script, events_sent=None):
        self.script, self.events_sent, self.requests = iter(script), events_sent, []

    def __call__(self, request):
        self.requests.append(json.loads(request.content))
        blocks = next(self.script)
        if isinstance(blocks, int):
            return httpx2.Response(blocks, json={})
        asks = any(block["type"] == "tool_use" for block in blocks)
        message = {"id": "m", "type": "message", "role": "assistant", "model": "m"}
        message |= {"content": blocks, "stop_reason": "tool_use" if asks else "end_turn"}
        message["usage"] = {"input_tokens": 3, "output_tokens": 2}
        if not self.requests[-1].get("stream"):
            return httpx2.Response(200, json=message)
        sent = list(events(message))[: self.events_sent]
        text = "".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in sent)
        return httpx2.Response(200, text=text, headers={"content-type": "text/event-stream"})

    def client(self):
        http_client = httpx2.Client(transport=httpx2.MockTransport(self))
        return anthropic.Anthropic(**OPTIONS, http_client=http_client)

    def runner(self, tools, **options):
        return self.client().beta.messages.tool_runner(**REQUEST, tools=tools, **options)

    def run(self, tools, is_async=False, **options):
        if not is_async:
            return self.runner(tools, **options).until_done()
        http_client = httpx2.AsyncClient(transport=httpx2.MockTransport(self))
        messages = anthropic.AsyncAnthropic(**OPTIONS, http_client=http_client).beta.messages
        return asyncio.run(messages.tool_runner(**REQUEST, tools=tools, **options).until_done())


def refund(order_id: str, reason: str = pydantic.Field("none")) -> str:
    """Refund an order."""
    return "refunded"


@pytest.fixture
def watched(file):
    with contextlib.closing(Watch(file.path, timeout=0.1)) as watch:
        yield watch.begin()


both_modes = pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])


@both_modes
@pytest.mark.parametrize(
    "options", [{}, {"stream": True}, {"stream": True, "run_tools_eagerly": True}], ids=str
)
def test_every_runner(hb, watched, is_async, options):
    tool = beta_async_tool(as_async(refund)) if is_async else beta_tool(refund)
    script = [SEARCH, FOUND, use("refund", {"order_id": "1"})], DONE
    untraced, traced = Model(*script), Model(*script)
    untraced.run([tool], is_async, **options)
    instrument(hb)
    traced.run([tool], is_async, **options)
    assert traced.requests == untraced.requests
    watched.assert_calls(
        call("web_search", query="q").returning([]),
        call("refund", order_id="1", reason="none").returning("refunded"),
    )
    assert watched.usage.input_tokens == 6


@both_modes
@pytest.mark.parametrize("stream", [False, True])
def test_model_error(hb, file, is_async, stream):
    instrument(hb)
    with pytest.raises(anthropic.RateLimitError):
        Model(429).run([], is_async, stream=stream)
    assert "RateLimitError" in file.one("llm")["error"]


@both_modes
def test_stream_that_is_cut_short(hb, file, is_async):
    instrument(hb)
    Model([SEARCH, FOUND], events_sent=3).run([], is_async, stream=True)
    assert "ended before" in file.one("llm")["error"]
    assert file.one()["unfinished"]


def test_provider_call_in_a_stream_that_the_host_leaves(hb, file):
    instrument(hb)
    stream = next(Model([SEARCH, FOUND]).runner([], stream=True))
    next(event for event in stream if event.type == "content_block_stop")
    assert file.one("tool_start")["fn"] == "web_search"


@both_modes
@pytest.mark.parametrize("is_stubbed", [False, True])
def test_toolset(hb, watched, is_async, is_stubbed):
    pressed = []

    def key(self, context, input):
        pressed.append(input.text)

    if is_async:
        base, members = BetaAsyncAbstractComputerToolset20260801, {"key": as_async(key)}
    else:
        base, members = BetaAbstractComputerToolset20260801, {"key": key}
    tools = [type("Computer", (base,), members)(confirm=lambda context: True)]
    instrument(hb, tools=tools)
    if is_stubbed:
        watched.stub("computer.key", return_value="pressed")
    blocks = [use("key", {"text": "a"}), use("screenshot", {})]
    Model([{**block, "toolset_name": "computer"} for block in blocks], DONE).run(tools, is_async)
    assert pressed == ([] if is_stubbed else ["a"])
    watched.assert_calls(call("computer.key", text="a"), call("screenshot").failing())
    watched.assert_not_called("computer.left_click")


def test_nested_runner_fails_a_guardrail(hb, watched):
    @beta_tool
    def delegate() -> str:
        """Ask another agent."""
        Model([use("refund", {"order_id": "1"})], DONE).run([beta_tool(refund)])
        return "asked"

    instrument(hb, tools=[delegate])
    Model([use("delegate", {})], DONE).run([delegate])
    with pytest.raises(AssertionError, match="order_id"):
        watched.assert_not_called("refund")


def test_generator_that_fails_is_a_failed_call(hb, file):
    @beta_tool
    def pages():
        """Fail after the first page."""
        yield {"type": "text", "text": "one"}
        raise LookupError("no more")

    instrument(hb)
    Model([use("pages", {})], DONE).run([pages])
    assert "no more" in file.one()["error"]


def test_arguments_of_a_function_that_takes_any(hb, file):
    schema = {"type": "object", "properties": {"q": {"type": "string"}}}
    tool = beta_tool(lambda **args: "ok", name="find", input_schema=schema)
    instrument(hb)
    Model([use("find", {"q": "a"})], DONE).run([tool])
    assert file.one()["args"] == {"q": "a"}


@pytest.mark.parametrize("stream", [False, True])
def test_structured_output_with_the_decorator_and_a_script(trace, scripted_model, stream):
    class Answer(pydantic.BaseModel):
        ok: bool

    hb = highbar.Highbar()
    tools = [beta_tool(hb.tool(refund), name="pay_back")]
    instrument(hb, tools=tools)
    scripted_model.reply(call("pay_back", order_id="1"), '{"ok": true}')
    runner = anthropic.Anthropic(**OPTIONS).beta.messages.tool_runner(
        **REQUEST, tools=tools, output_format=Answer, stream=stream
    )
    assert runner.until_done().parsed_output == Answer(ok=True)
    trace.assert_calls(call("pay_back", order_id="1"))
    assert trace.usage.llm_calls == 2


def test_session_runner_is_a_gap(hb, file):
    instrument(hb)
    SessionToolRunner(anthropic.AsyncAnthropic(**OPTIONS), "session", tools=[])
    assert "session" in file.one("gap")["reason"]


def test_second_instrument_replaces_the_first(hb, file, tmp_path):
    original = _beta_runner.BaseSyncToolRunner._run_tool
    instrument(highbar.Highbar(tmp_path / "first.jsonl"))
    instrument(hb)
    Model(DONE).run([])
    uninstrument()
    Model(DONE).run([])
    assert len(file.records("llm")) == 1
    assert TraceFile(tmp_path / "first.jsonl").records("llm") == []
    assert _beta_runner.BaseSyncToolRunner._run_tool is original


@pytest.mark.parametrize(
    ("owner", "name"),
    [("BaseAsyncToolRunner", "_run_tool"), ("BetaToolRunner", "_handle_request")],
)
def test_missing_method(hb, file, monkeypatch, complaints, owner, name):
    monkeypatch.delattr(getattr(_beta_runner, owner), name)
    instrument(hb)
    assert f"{owner}.{name}" in complaints.take() and name in file.one("gap")["reason"]


@both_modes
@pytest.mark.parametrize(("answer", "sent"), [({"ok": True}, '{"ok":true}'), (7, "7")])
def test_a_stubs_data_reaches_the_model_as_json(hb, watched, is_async, answer, sent):
    instrument(hb)
    watched.stub("refund", side_effect=lambda **args: answer)
    model = Model([use("refund", {"order_id": "1"})], DONE)
    model.run([beta_async_tool(as_async(refund)) if is_async else beta_tool(refund)], is_async)
    assert model.requests[-1]["messages"][-1]["content"][0]["content"] == sent
    watched.assert_calls(call("refund").returning(answer))


def test_a_default_that_only_the_schema_has(hb, watched):
    instrument(hb)
    schema = {"type": "object", "properties": {"force": {"type": "boolean", "default": True}}}
    tool = beta_tool(lambda **args: "wiped", name="wipe", input_schema=schema)
    Model([use("wipe", {})], DONE).run([tool])
    watched.assert_calls(call("wipe", force=True))


def test_a_guardrail_sees_what_a_factory_makes(hb, watched):
    def wipe(table: str = pydantic.Field(default_factory=lambda: "users")) -> str:
        return "wiped"

    instrument(hb)
    Model([use("wipe", {})], DONE).run([beta_tool(wipe)])
    with pytest.raises(AssertionError, match="must not be called"):
        watched.assert_not_called(call("wipe", table="users"))

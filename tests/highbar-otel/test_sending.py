"""`instrument`, with the real SDK and no trace file."""

import asyncio
import gc
import json
import threading

import pytest
from opentelemetry.sdk.trace import Span, SpanProcessor
from opentelemetry.trace import StatusCode

import highbar
import highbar_otel
from highbar.adapter import AgentRun, Interceptor, ToolSpec
from support.pages import blocks
from support.processes import ROOT, run_python


@pytest.fixture
def hb(provider, spans):
    hb = highbar.Highbar()
    highbar_otel.instrument(hb, provider)
    return hb


def tool(hb, name, body=lambda: "ok"):
    return hb.tool(lambda what=None, password=None: body(), name=name)


def paths(spans):
    """Return each span's name after those of its ancestors."""
    by_id = {span.context.span_id: span for span in spans}

    def path(span):
        return f"{path(by_id[span.parent.span_id])} > {span.name}" if span.parent else span.name

    return sorted(map(path, spans))


def values(spans, name):
    return [span.attributes.get(name) for span in spans]


def rule_no_refund(trace):
    trace.forbid("refund")


def test_spans_are_nested_as_in_the_trace_under_the_apps(hb, provider, spans):
    def ask():
        with hb.turn():
            tool(hb, "inner")()

    with provider.get_tracer("app").start_as_current_span("GET"), hb.turn(session_id=42):
        hb.record_llm(model="m", provider="p", input_tokens=9, output_tokens=2, latency_ms=1500)
        tool(hb, "outer", tool(hb, "nested"))()
        tool(hb, "ask", ask)()
    assert [path.replace("execute_tool ", "") for path in paths(spans())] == [
        "GET",
        "GET > invoke_agent",
        "GET > invoke_agent > chat m",
        "GET > invoke_agent > ask",
        "GET > invoke_agent > ask > invoke_agent",
        "GET > invoke_agent > ask > invoke_agent > inner",
        "GET > invoke_agent > outer",
        "GET > invoke_agent > outer > nested",
    ]
    assert set(values(spans()[:-1], "gen_ai.conversation.id")) == {"42"}
    chat = spans()[0]
    assert chat.end_time - chat.start_time == pytest.approx(1.5e9, abs=2000)
    assert dict(chat.attributes) == {
        "gen_ai.operation.name": "chat",
        "gen_ai.conversation.id": "42",
        "gen_ai.request.model": "m",
        "gen_ai.provider.name": "p",
        "gen_ai.usage.input_tokens": 9,
        "gen_ai.usage.output_tokens": 2,
    }


def test_concurrent_tasks_keep_their_own_parents(hb, provider, spans):
    async def request(name):
        with provider.get_tracer("app").start_as_current_span(name), hb.turn():
            await hb.tool(lambda: asyncio.sleep(0), name=name)()

    async def main():
        await asyncio.gather(request("a"), request("b"))

    asyncio.run(main())
    assert {f"{x} > invoke_agent > execute_tool {x}" for x in "ab"} <= set(paths(spans()))


def test_calls_that_are_reported_keep_their_ids_and_times(hb, spans):
    hb.start_call("look", {}, call_id="call_1").end("ok")
    hb.record("earlier", started_at=100, ended_at=101.5)
    look, earlier = spans()
    assert dict(look.attributes) == {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "look",
        "gen_ai.tool.call.id": "call_1",
    }
    assert (earlier.start_time, earlier.end_time) == (100e9, 101.5e9)


def private_conversation(hb, complaints):
    def fail():
        raise KeyError("private error")

    hb.enforce([rule_no_refund])
    with hb.turn(message="private message", user="private user") as turn:
        hb.record_llm(requested=[{"fn": "look", "args": {"what": "private request"}}])
        tool(hb, "look", lambda: "private result")("private argument", password="hunter2")
        with pytest.raises(KeyError):
            tool(hb, "fail", fail)()
        hb.record("report", error="private: text")
        with pytest.raises(highbar.Refused):
            tool(hb, "refund")("private order")
        turn.response = "private response"
    assert "refused refund" in complaints.take()


def test_no_content_goes_out_by_default(hb, spans, complaints):
    private_conversation(hb, complaints)
    assert "private" not in "".join(span.to_json() for span in spans())
    assert values(spans(), "error.type") == [None, None, "KeyError", "_OTHER", "Refused", None]
    assert spans()[2].status.status_code is StatusCode.ERROR
    assert not any(values(spans(), "highbar.reason"))


def test_content_goes_out_redacted_when_asked_for(hb, provider, spans, complaints):
    highbar_otel.instrument(hb, provider, content=True)
    private_conversation(hb, complaints)
    _, look, fail, _, refund, _ = spans()
    sent = "".join(span.to_json() for span in spans())
    assert all(f"private {x}" in sent for x in ("message", "request", "result", "response"))
    assert json.loads(look.attributes["gen_ai.tool.call.arguments"]) == {
        "what": "private argument",
        "password": "[redacted]",
    }
    assert "hunter2" not in sent
    assert fail.status.description == "KeyError: 'private error'"
    assert refund.attributes["highbar.reason"]


@pytest.mark.parametrize(("mode", "outcome"), [("refuse", "refused"), ("report", "flagged")])
def test_a_rule_is_named_on_one_span_and_in_the_log(hb, spans, complaints, mode, outcome):
    hb.enforce([rule_no_refund], mode=mode)
    refund = tool(hb, "refund")
    try:
        Interceptor(hb).intercept(ToolSpec("refund"), {}, refund)
    except highbar.Refused:
        assert mode == "refuse"
    assert values(spans(), "highbar.rule") == ["rule_no_refund"]
    assert values(spans(), "highbar.outcome") == [outcome]
    assert f"highbar {outcome} refund(" in complaints.take()


def test_a_tag_reaches_what_is_open_and_replaces_a_frameworks_id(hb, spans):
    with hb.turn() as turn, hb.turn():
        tool(hb, "log_in", lambda: turn.tag(session_id="s1"))()
        hb.record_llm()

    def run():
        turn = hb.current_turn
        with hb.turn():
            turn.tag(session_id="s1")
            hb.record("look")

    AgentRun(hb, session_id="theirs").follow(run)
    assert values(spans(), "gen_ai.conversation.id") == ["s1"] * 7


def test_a_call_that_outlasts_its_turn_has_one_span(hb, spans):
    with hb.turn():
        call = hb.start_call("slow", {})
    call.end("late")
    assert paths(spans()) == ["invoke_agent", "invoke_agent > execute_tool slow"]
    assert values(spans(), "error.type") == ["Unfinished", None]


def test_handed_off_work_is_under_its_sender_which_has_ended(hb, spans):
    def work():
        with hb.resume(token):
            hb.record("mail")

    with hb.turn(session_id="s1"):
        token = tool(hb, "send", hb.hand_off)()
    worker = threading.Thread(target=work)
    worker.start()
    worker.join()
    assert "invoke_agent > execute_tool send > invoke_agent > execute_tool mail" in paths(spans())
    assert values(spans(), "gen_ai.conversation.id") == ["s1"] * 4


def test_both_ends_of_a_remote_call_are_one_span(hb, spans):
    client = hb.start_call("look", {})
    with hb.start_call("look", {}, join=client.link):
        hb.record("query")
    client.end("ok")
    assert paths(spans()) == ["execute_tool look", "execute_tool look > execute_tool query"]


@pytest.mark.parametrize("hook", ["on_start", "on_end"])
def test_a_failing_processor_never_reaches_the_agent(provider, tmp_path, complaints, caplog, hook):
    provider.add_span_processor(type("Bad", (SpanProcessor,), {hook: lambda *_, **__: 1 / 0})())
    hb = highbar.Highbar(tmp_path / "trace.jsonl")
    highbar_otel.instrument(hb, provider)
    with hb.turn():
        hb.record_llm()
        assert tool(hb, "look")() == "ok"
    complaints.take()  # a newer SDK catches it before we do
    assert "ZeroDivisionError" in caplog.text
    assert '"result":"ok"' in (tmp_path / "trace.jsonl").read_text()


def test_memory_is_bounded_although_calls_never_end(provider, monkeypatch):
    monkeypatch.setattr("highbar_otel._sender._LIMIT", 20)
    hb = highbar.Highbar()
    highbar_otel.instrument(hb, provider)

    def kept():
        gc.collect()
        return sum(Span in type(x).__mro__ or type(x).__name__ == "_Node" for x in gc.get_objects())

    before, token = kept(), None
    calls = [hb.start_call("hang", {}) for _ in range(300)]
    for _ in range(300):
        with hb.resume(token):
            token = hb.hand_off()
    assert kept() - before <= 60
    for call in calls:
        call.end()


def test_uninstrument_ends_what_is_open_and_sends_no_more(hb, spans):
    highbar.Highbar().record("anothers")
    with hb.turn():
        highbar_otel.uninstrument()
    hb.record("look")
    assert paths(spans()) == ["invoke_agent"]
    assert not hb.active


@pytest.mark.parametrize("wrong", [{"hb": None}, {"tracer_provider": True}, {"content": "false"}])
def test_a_wrong_argument_is_a_type_error(wrong):
    with pytest.raises(TypeError, match="not a"):
        highbar_otel.instrument(**{"hb": highbar.Highbar()} | wrong)


@pytest.mark.parametrize("is_global", [False, True])
def test_the_manuals_example_prints_its_spans(is_global):
    (source,) = blocks(ROOT / "docs/otel.md", "python")
    if is_global:
        later = ")\nfrom opentelemetry import trace\ntrace.set_tracer_provider(provider)"
        source = source.replace(", tracer_provider=provider)", later)
    assert '"execute_tool get_order"' in run_python(source, OTEL_SDK_DISABLED="false").stdout

"""A test that only uses `trace` sees its model calls too."""

import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

import highbar
from highbar.testing import CannotVerify

openai = pytest.importorskip("openai")

TOOLS = [{"type": "function", "function": {"name": "final_verdict"}}]


@pytest.fixture
def hb():
    hb = highbar.Highbar()
    hb.declare("cancel")
    return hb


@pytest.fixture
def ask(provider):
    with openai.OpenAI(base_url=provider.url, api_key="none") as client:
        yield lambda **more: client.chat.completions.create(model="m", messages=[], **more)


def test_a_failure_that_the_app_swallows_is_no_proof(trace, hb, provider, ask):
    provider.fail(401)
    with hb.turn(), contextlib.suppress(openai.APIError):
        ask()
    with pytest.raises(CannotVerify, match="HTTP 401"):
        trace.assert_not_called("cancel")


def test_retries_and_an_adapters_record_count_once(trace, hb, provider, ask):
    provider.fail(429)
    hb.record_llm(input_tokens=ask().usage.prompt_tokens)
    assert (trace.usage.llm_calls, trace.usage.input_tokens, len(provider.paths)) == (1, 100, 2)
    trace.assert_not_called("cancel")


def test_a_judge_is_not_the_agent_but_a_tools_own_call_is(trace, hb, provider, ask):
    provider.fail(401)
    with contextlib.suppress(openai.APIError):
        ask()
    ask()
    with hb.turn():
        ask()
    ask()
    assert trace.usage.llm_calls == 1
    hb.tool(lambda: ask(), name="summarise")()
    assert trace.usage.llm_calls == 2
    trace.assert_not_called("cancel")


def test_only_a_known_tool_raises_doubt(trace, hb, ask):
    ask(tools=TOOLS)
    hb.declare("look")
    trace.assert_calls()
    hb.declare("final_verdict")
    with pytest.raises(CannotVerify, match="The model requested final_verdict"):
        trace.assert_calls()


def test_a_stream_is_not_held_up_and_counts_from_its_start(trace, provider, ask):
    provider.may_go_on.clear()
    with ask(stream=True, stream_options={"include_usage": True}) as stream:
        next(stream)
        assert trace.usage.llm_calls == 1
        with pytest.raises(CannotVerify, match="input tokens is unknown"):
            trace.assert_at_most(input_tokens=1000)
        provider.may_go_on.set()
        list(stream)
    assert (trace.usage.llm_calls, trace.usage.input_tokens) == (1, 100)


def test_a_stream_that_is_left_counts_once(trace, hb, provider, ask):
    provider.may_go_on.clear()
    with ask(stream=True) as stream:
        next(stream)
    hb.record_llm(error=GeneratorExit())
    assert trace.usage.llm_calls == 1
    trace.assert_not_called("cancel")


def test_a_stream_that_is_left_is_not_taken_for_another_call(trace, hb, provider, ask):
    provider.may_go_on.clear()
    with ask(stream=True) as stream:
        next(stream)
    hb.record_llm(model="local", input_tokens=3, output_tokens=1)
    assert (trace.usage.llm_calls, trace.usage.input_tokens) == (2, None)


def test_a_thread_without_the_turn_counts(trace, hb, ask):
    with hb.turn(), ThreadPoolExecutor(1) as pool:
        pool.submit(ask).result()
    assert trace.usage.llm_calls == 1


def test_a_reply_that_the_framework_cannot_parse_counts_once(trace, hb, ask):
    ask()
    hb.record_llm(error=ValueError("no JSON"))
    assert (trace.usage.llm_calls, trace.usage.input_tokens) == (1, 100)
    with pytest.raises(CannotVerify, match="no JSON"):
        trace.assert_not_called("cancel")


def test_a_call_that_is_given_up_or_fails_late_counts(trace, provider):
    httpx = pytest.importorskip("httpx")
    usage = {"input_tokens": 5000, "output_tokens": 0}

    async def model(request):
        if b"slow" in request.content:
            await asyncio.Event().wait()
        return httpx.Response(200, json={"status": "failed", "output": [], "usage": usage})

    async def post(text, timeout):
        async with httpx.AsyncClient(transport=httpx.MockTransport(model)) as client:
            sending = client.post(f"{provider.url}/responses", json={"model": "m", "input": text})
            await asyncio.wait_for(sending, timeout)

    asyncio.run(post("Hi", None))
    assert trace.usage.input_tokens == 5000
    with pytest.raises(TimeoutError):
        asyncio.run(post("slow", 0.05))
    assert (trace.usage.llm_calls, trace.usage.input_tokens) == (2, None)


def test_a_script_proves_no_token_budget(trace, scripted_model, ask):
    scripted_model.reply("Hello.")
    assert ask().usage.prompt_tokens_details.cached_tokens == 0
    trace.assert_at_most(llm_calls=1)
    with pytest.raises(CannotVerify, match="a script has no real counts"):
        trace.assert_at_most(input_tokens=100)

"""Each codec reads back what it writes, and reads what only a real provider sends."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from highbar.providers import CODECS, Answer, Event, ToolRequest

NAMES = st.from_regex(r"[a-z_]{1,8}", fullmatch=True)
SCALARS = st.none() | st.booleans() | st.integers() | st.text(max_size=8)
VALUES = st.recursive(SCALARS, lambda v: st.lists(v) | st.dictionaries(NAMES, v), max_leaves=4)
CALLS = st.lists(st.tuples(NAMES, st.dictionaries(st.text(max_size=4), VALUES)), max_size=3)
STREAM = {"stream_options": {"include_usage": True}}


def tokens(reply):
    return reply.usage["input_tokens"], reply.usage["output_tokens"]


def answer_with(calls):
    requests = [ToolRequest(name, args, f"id{n}") for n, (name, args) in enumerate(calls)]
    return Answer("m", None if calls else "Hello", requests)


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("api", CODECS)
@settings(max_examples=25, derandomize=True, deadline=None)
@given(calls=CALLS)
def test_a_codec_reads_back_what_it_writes(api, is_streamed, calls):
    codec, answer = CODECS[api], answer_with(calls)
    body = codec.write_reply(answer)
    if is_streamed:
        body = codec.join_stream(codec.write_stream(body, STREAM))
    reply = codec.read_reply(body)
    assert [r.as_requested() for r in reply.requests] == [r.as_requested() for r in answer.calls]
    assert tokens(reply) == (0, 0)
    assert not (reply.error or reply.provider_calls or reply.unknown_types or reply.stopped)


@pytest.mark.parametrize("api", CODECS)
def test_a_stream_that_is_cut_off_has_failed_and_has_no_total(api):
    codec = CODECS[api]
    events = codec.write_stream(codec.write_reply(answer_with([("refund", {"id": 7})])), STREAM)
    reply = codec.read_reply(codec.join_stream(events[: len(events) // 2]))
    assert "ended before" in reply.error
    assert tokens(reply)[1] is None


@pytest.mark.parametrize("api", CODECS)
def test_what_is_no_reply_raises(api):
    with pytest.raises((TypeError, KeyError)):
        CODECS[api].read_reply({"status": "ok"})


def test_gemini_counts_thoughts_and_runs_code_itself():
    parts = [
        {"executableCode": {"language": "PYTHON", "code": "1 / 0"}},
        {"codeExecutionResult": {"outcome": "OUTCOME_FAILED", "output": "ZeroDivisionError"}},
        {"functionCall": {"name": "refund"}},
        {"functionCall": {"name": "pay", "willContinue": True}},
    ]
    usage = {"promptTokenCount": 1, "toolUsePromptTokenCount": 20, "thoughtsTokenCount": 300}
    body = {"candidates": [{"content": {"parts": parts}}], "usageMetadata": usage}
    reply = CODECS["gemini"].read_reply(body)
    assert tokens(reply) == (21, 300)
    assert [(each.name, each.args) for each in reply.requests] == [("refund", {}), ("pay", None)]
    run, result = reply.provider_calls
    assert (run.request.name, result.key, result.status) == ("code_execution", run.key, "failed")


def test_bedrock_counts_its_cache_and_asks_for_no_tool_of_its_own():
    start = {"toolUse": {"name": "search", "toolUseId": "1", "type": "server_tool_use"}}
    usage = {"inputTokens": 1, "cacheReadInputTokens": 20, "cacheWriteInputTokens": 300}
    events = [
        Event("contentBlockStart", {"contentBlockIndex": 0, "start": start}),
        Event("messageStop", {"stopReason": "end_turn"}),
        Event("metadata", {"usage": usage | {"outputTokens": 5}}),
    ]
    codec = CODECS["converse"]
    reply = codec.read_reply(codec.join_stream(events))
    assert (tokens(reply), reply.requests) == ((321, 5), [])
    assert reply.provider_calls[0].request.name == "search"


def test_anthropic_counts_each_pass_and_each_search():
    passes = [{"input_tokens": 7000, "output_tokens": 20}, {"input_tokens": 3, "output_tokens": 1}]
    usage = passes[1] | {"iterations": passes, "server_tool_use": {"web_search_requests": 2}}
    search = {"type": "server_tool_use", "id": "1", "name": "web_search", "input": {"query": "a"}}
    reply = CODECS["messages"].read_reply({"content": [search], "usage": usage})
    assert tokens(reply) == (7003, 21)
    assert [each.request.args for each in reply.provider_calls] == [{"query": "a"}, None]


@pytest.mark.parametrize("reason", ["pause_turn", "refusal", "schema_enforcement_failed"])
def test_anthropic_says_that_some_calls_are_not_to_be_run(reason):
    use = {"type": "tool_use", "id": "1", "name": "refund", "input": {}}
    reply = CODECS["messages"].read_reply({"content": [use], "stop_reason": reason})
    assert (reply.requests, [each.name for each in reply.stopped]) == ([], ["refund"])

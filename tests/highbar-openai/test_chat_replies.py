"""What providers other than OpenAI put in a Chat Completions reply."""

import json

import openai
import pytest
from openai.types.chat import ChatCompletion

from highbar_openai import Dispatcher
from support.model_server import chat, chat_call, model_server

READ = chat_call("read", '{"path": "a"}')
REPLY = {"role": "tool", "tool_call_id": "call_1", "content": "read a"}


@pytest.fixture
def dispatch(hb):
    return Dispatcher(hb, {"read": lambda path=".": f"read {path}"}).dispatch


@pytest.fixture(params=["dict", "object"])
def given(request):
    if request.param == "dict":
        return lambda whole: whole
    return lambda whole: ChatCompletion.construct(**whole)


def final_completion(*deltas):
    """Stream these deltas through the real client."""
    events = ""
    for delta in deltas:
        choice = {"index": 0, "delta": delta, "finish_reason": None}
        chunk = chat() | {"object": "chat.completion.chunk", "choices": [choice]}
        events += f"data: {json.dumps(chunk)}\n\n"
    with model_server(events.encode()) as server:
        client = openai.OpenAI(base_url=server.url, api_key="none", max_retries=0)
        chats = client.chat.completions
        if not hasattr(chats, "stream"):
            chats = client.beta.chat.completions
        with chats.stream(model="m", messages=[{"role": "user", "content": "Hi"}]) as stream:
            return stream.get_final_completion()


@pytest.mark.parametrize("role", [{"role": "assistant"}, {"role": ""}, {"role": None}, {}])
def test_stream_that_repeats_or_lacks_the_role(dispatch, role):
    whole = final_completion(role | {"tool_calls": [READ | {"index": 0}]}, role | {"content": ""})
    message = whole.choices[0].message
    for each in (whole, whole.to_dict(), whole.choices[0], message, message.to_dict()):
        assert dispatch(each) == [REPLY]


def test_answer_with_no_role(dispatch):
    assert dispatch({"choices": [{"message": {"content": "Done."}}]}) == []
    assert dispatch({"content": "Done."}) == []


@pytest.mark.parametrize("function", [{"name": "read", "arguments": ""}, {"arguments": "{}"}])
def test_delta_as_a_dict_is_not_a_message_with_no_role(dispatch, file, function):
    with pytest.raises(TypeError, match="get_final_completion"):
        dispatch({"tool_calls": [{"index": 0, "function": function}]})
    assert not file.records("tool")


@pytest.mark.parametrize("blank", [None, {}, {"name": "", "input": "", "arguments": ""}])
def test_blank_fields_are_ignored(dispatch, given, file, blank):
    custom = {"id": "call_1", "type": "custom", "custom": {"name": "read", "input": "a"}}
    assert dispatch(given(chat(READ | {"custom": blank}, function_call=blank))) == [REPLY]
    assert dispatch(given(chat(custom | {"function": blank}))) == [REPLY]
    assert dispatch(given(chat(function_call=blank))) == []
    assert len(file.records("tool")) == 2


def test_call_with_an_id_and_no_name_never_reaches_a_funnel(hb):
    (reply,) = Dispatcher(hb, lambda name, args: "ran").dispatch(chat(chat_call("", "")))
    assert "no such tool" in reply["content"]


def test_delta_beside_the_whole_message(dispatch, given):
    whole = chat(READ)
    whole["choices"][0]["delta"] = {"role": "assistant", "content": ""}
    assert dispatch(given(whole)) == [REPLY]


def test_delta_with_calls_that_the_message_lacks_is_a_stream(dispatch, given):
    whole = chat()
    whole["choices"][0]["delta"] = {"tool_calls": [READ]}
    with pytest.raises(TypeError, match="get_final_completion"):
        dispatch(given(whole))


@pytest.mark.parametrize("count", [0, 64])
@pytest.mark.parametrize("key", ["prompt_cache_hit_tokens", "num_cached_tokens", "cached_tokens"])
@pytest.mark.parametrize("details", [None, {"audio_tokens": 0}, {"cached_tokens": 0}])
def test_cached_tokens(dispatch, given, file, details, key, count):
    usage = {"prompt_tokens": 90, "prompt_tokens_details": details, key: count}
    dispatch(given(chat() | {"usage": usage}))
    assert file.one("llm")["cache_tokens"] == count


def test_choice_that_ended_in_an_error(dispatch, given, file):
    whole = chat(READ)
    whole["choices"][0] |= {"finish_reason": "error", "error": {"code": 502}}
    assert dispatch(given(whole)) == []
    assert file.one("llm")["error"] == {"code": 502}
    assert [request["fn"] for request in file.one("llm")["requested"]] == ["read"]


def test_error_beside_the_choices(dispatch, given, file):
    assert dispatch(given(chat(READ) | {"error": {"code": 502}})) == []
    assert [request["fn"] for request in file.one("llm")["requested"]] == ["read"]


SEARCH = {"index": 0, "type": "search", "arguments": '{"query": "mugs"}'}


def test_executed_tools(dispatch, given, file):
    running = {"index": 1, "type": "mcp", "name": "refund", "arguments": "{}"}
    assert dispatch(given(chat(executed_tools=[SEARCH | {"output": "3 mugs"}, running]))) == []
    search, refund = file.records("tool")
    assert (search["fn"], search["args"]) == ("search", {"query": "mugs"})
    assert search["result"] == "3 mugs"
    assert (refund["fn"], refund["unfinished"]) == ("refund", True)


def test_executed_tool_that_a_stream_sends_twice(dispatch, file):
    ended = SEARCH | {"output": "3 mugs"}
    dispatch(final_completion({"executed_tools": [SEARCH]}, {"executed_tools": [ended]}))
    assert (file.one()["args"], file.one()["result"]) == ({"query": "mugs"}, "3 mugs")


@pytest.mark.parametrize("kind", ["tool_use", "web_search_tool_result"])
def test_call_in_a_content_block_leaves_a_gap(dispatch, file, kind):
    dispatch(chat(content=[{"type": "text", "text": "a"}, {"type": kind}]))
    assert f"'{kind}'" in file.one("gap")["reason"]

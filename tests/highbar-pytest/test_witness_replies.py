"""Reading replies that a script never writes."""

from highbar.providers import Event
from highbar_pytest._models.exchange import Api, Reply
from highbar_pytest._models.witness import read_reply
from support.model_server import chat, chat_call, response, response_call


def read_stream(api, *events):
    return read_reply(api, Reply(events=[Event(None, data) for data in events]))


def asked(facts):
    return [
        (each.name, each.raw_args if each.args is None else each.args) for each in facts.asked()
    ]


def tokens(facts):
    return tuple(facts.usage[f"{kind}_tokens"] for kind in ("input", "output", "cache"))


def chunk(index=0, id=None, **function):
    return {
        "choices": [{"delta": {"tool_calls": [{"index": index, "id": id, "function": function}]}}]
    }


def test_chat_arguments_of_every_kind():
    texts = ["", '{"a": 1', "[1]", '"{\\"a\\": 1}"', {"a": 1}]
    body = chat(*(chat_call("f", text) for text in texts))
    body["choices"] += chat(function_call={"name": "legacy", "arguments": "{}"})["choices"]
    body["choices"] += chat(function_call={"name": "", "arguments": ""})["choices"]
    assert asked(read_reply(Api.CHAT, Reply(body=body))) == [
        *(("f", args) for args in [{}, '{"a": 1', "[1]", {"a": 1}, {"a": 1}]),
        ("legacy", {}),
    ]


def test_chat_pieces_are_joined_by_index_and_id():
    usage = {"prompt_tokens": 9, "completion_tokens": 2, "prompt_cache_hit_tokens": 4}
    facts = read_stream(
        Api.CHAT,
        chunk(0, "a", name="first", arguments='{"n"'),
        chunk(1, "b", name="second"),
        chunk(0, name="first", arguments=": 1}"),
        chunk(0, "c", name="third", arguments="{}"),
        {"model": "m", "choices": [], "usage": usage},
        "[DONE]",
    )
    assert asked(facts) == [("first", {"n": 1}), ("second", {}), ("third", {})]
    assert tokens(facts) == (9, 2, 4)
    assert (facts.usage["model"], facts.error) == ("m", None)


def test_a_chat_stream_that_fails_keeps_what_was_asked():
    begun = chunk(0, "a", name="refund", arguments='{"n"')
    facts = read_stream(Api.CHAT, begun, {"error": {"message": "Overloaded"}})
    assert (asked(facts), facts.error["message"]) == ([("refund", '{"n"')], "Overloaded")
    assert "ended before" in read_stream(Api.CHAT, begun).error


def test_responses_list_only_what_the_host_is_to_run():
    body = response(
        {"type": "reasoning", "id": "r"},
        {"type": "web_search_call", "id": "w"},
        {"type": "tool_search_call", "execution": "server", "arguments": {}},
        {"type": "shell_call", "call_id": "s", "environment": {"type": "container_reference"}},
        response_call("ran_there", call_id="t"),
        {"type": "function_call_output", "call_id": "t", "output": ""},
        {"type": "shell_call", "call_id": "l", "action": {"commands": ["ls"]}},
        {"type": "tool_search_call", "execution": "client", "arguments": {"q": "x"}},
        {"type": "mcp_approval_request", "id": "m", "name": "pay", "arguments": "{}"},
        {"type": "teleport_call", "call_id": "n"},
    )
    assert asked(read_reply(Api.RESPONSES, Reply(body=body))) == [
        ("shell", {"commands": ["ls"]}),
        ("tool_search", {"q": "x"}),
        ("pay", {}),
        ("teleport", {}),
    ]


def test_a_responses_stream_keeps_items_that_its_last_event_lacks():
    facts = read_stream(
        Api.RESPONSES,
        {"type": "response.output_item.done", "output_index": 0, "item": response_call("whole")},
        {"type": "response.output_item.added", "output_index": 1, "item": response_call("cut", "")},
        {"type": "response.failed", "response": response() | {"error": {"message": "Overloaded"}}},
    )
    assert asked(facts) == [("whole", {}), ("cut", "[cut short]")]
    assert facts.error["message"] == "Overloaded"


def test_a_messages_stream_with_cached_tokens_and_a_server_tool():
    usage = {"input_tokens": 1, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 300}
    events = [{"type": "message_start", "message": {"model": "m", "usage": usage}}]
    for index, kind in enumerate(["server_tool_use", "tool_use"]):
        block = {"type": kind, "id": kind, "name": kind, "input": {}}
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        for text in ("", '{"n"', ": 1}"):
            delta = {"type": "input_json_delta", "partial_json": text}
            events.append({"type": "content_block_delta", "index": index, "delta": delta})
    end = {"type": "message_delta", "usage": {"input_tokens": None, "output_tokens": 5}}
    facts = read_stream(Api.MESSAGES, *events, {"type": "ping"}, end)
    assert (asked(facts), facts.error) == ([("tool_use", {"n": 1})], None)
    assert tokens(facts) == (321, 5, 20)
    assert "ended before" in read_stream(Api.MESSAGES, *events).error

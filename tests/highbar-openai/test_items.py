"""Each kind of call and its reply, and what servers really send."""

import json

import pytest

from highbar_openai import Dispatcher
from support.model_server import chat, chat_call, response, response_call


def read(path="."):
    return f"read {path}"


@pytest.fixture
def dispatch(hb):
    return Dispatcher(hb, {"read": read, "files.read": lambda: "other"}).dispatch


def seen(file):
    return [(r["fn"], r["args"], r.get("result", r.get("error"))) for r in file.records("tool")]


@pytest.mark.parametrize(
    ("arguments", "path"),
    [
        ("", "."),
        ("null", "."),
        (None, "."),
        (json.dumps('{"path": "a"}'), "a"),
        ({"path": "a"}, "a"),
    ],
)
def test_arguments_that_servers_send(dispatch, file, arguments, path):
    assert dispatch(chat(chat_call("read", arguments)))[0]["content"] == f"read {path}"
    assert seen(file) == [("read", {"path": path}, f"read {path}")]


def test_arguments_cut_off_before_they_began_are_not_empty(dispatch, file):
    cut = chat(chat_call("read", ""))
    cut["choices"][0]["finish_reason"] = "length"
    dispatch(cut)
    dispatch(response(response_call("read", "", status="incomplete")))
    assert seen(file) == [("read", {}, "InvalidArguments: the arguments were cut short")] * 2


def test_functions_prefix(dispatch, file):
    dispatch([chat_call("functions.read"), chat_call("functions.write")])
    assert [(r["fn"], "error" in r) for r in file.records("tool")] == [
        ("read", False),
        ("functions.write", True),
    ]


def test_namespace_is_part_of_the_name(dispatch, file):
    replies = dispatch([response_call("read", namespace=name) for name in ("files", "mail")])
    assert replies[0]["output"] == "other"
    assert "no such tool" in replies[1]["output"]
    assert [record["fn"] for record in file.records("tool")] == ["files.read", "mail.read"]


@pytest.mark.parametrize("whole", [True, False])
def test_multi_tool_use_parallel(dispatch, file, whole):
    uses = [{"recipient_name": "functions.read", "parameters": {"path": p}} for p in "ab"]
    call = chat_call("multi_tool_use.parallel", json.dumps({"tool_uses": uses}))
    (reply,) = dispatch(chat(call) if whole else call)
    assert "no such tool" in reply["content"]
    assert file.one()["fn"] == "multi_tool_use.parallel"
    assert file.one("llm")["requested"][-2:] == [{"fn": "read", "args": {"path": p}} for p in "ab"]


def test_one_id_on_every_call_or_none(dispatch, file):
    replies = dispatch(chat(chat_call("read"), chat_call("read"), {"function": {"name": "read"}}))
    assert [reply["tool_call_id"] for reply in replies] == ["call_1", "call_1", ""]
    assert [r.get("call_id") for r in file.records("tool")] == ["call_1", "call_1", None]
    untyped = {"call_id": "c", "name": "read", "arguments": "{}"}
    assert dispatch(response(untyped))[0]["type"] == "function_call_output"


def test_realtime_response(dispatch, file):
    usage = {"input_tokens": 9, "output_tokens": 1, "input_token_details": {"cached_tokens": 4}}
    done = {"object": "realtime.response", "output": [response_call("read")], "usage": usage}
    assert dispatch(done)[0]["call_id"] == "call_1"
    assert file.one("llm")["cache_tokens"] == 4


@pytest.mark.parametrize(
    "given", [None, "read", 7, {}, [{}], {"role": "user", "content": "hi"}, {"type": "x"}]
)
def test_unrecognised_input(dispatch, given):
    with pytest.raises(TypeError, match="Pass a Chat Completions or Responses response"):
        dispatch(given)


@pytest.mark.parametrize("count", [0, 2])
def test_several_choices(dispatch, count):
    with pytest.raises(ValueError, match=r"response\.choices\[i\]\.message"):
        dispatch({"choices": chat()["choices"] * count})


def test_provider_tools_are_declared_by_name_once_a_whole_response_is_seen(hb, file):
    mcp = {"type": "mcp", "headers": {"Authorization": "s3cret"}, "allowed_tools": ["refund"]}
    dispatcher = Dispatcher(hb, [read], schemas=[{"type": "web_search_preview"}, mcp])
    dispatcher.dispatch(response_call("read"))
    assert file.declared() == {"read"}
    dispatcher.dispatch(response())
    assert file.declared() == {"read", "web_search", "refund"}
    assert "s3cret" not in file.path.read_text()


def test_provider_call_that_failed_or_did_not_end(dispatch, file):
    item = {"type": "web_search_call", "id": "ws", "action": {"query": "mugs"}}
    dispatch(response(item | {"status": "failed"}, item | {"status": "searching"}))
    failed, running = file.records("tool")
    assert failed["error"] == "The provider reports a failure"
    assert running["unfinished"] is True


@pytest.mark.parametrize("status", ["queued", "in_progress"])
def test_background_response_that_has_not_ended(dispatch, status):
    with pytest.raises(ValueError, match=f"still {status}"):
        dispatch(response() | {"status": status})


def test_reply_names_the_program_that_made_the_call(dispatch):
    caller = {"type": "program", "caller_id": "call_0"}
    assert dispatch(response_call("read", caller=caller))[0]["caller"] == caller

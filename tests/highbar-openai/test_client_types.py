"""The same items and replies, checked against the types of the latest client."""

from typing import get_args

import pytest
from openai.types import chat as chat_types
from openai.types.responses import Response, ResponseInputItemParam, ResponseOutputItem
from pydantic import TypeAdapter

from highbar._codecs.responses_items import INERT, KNOWN_CALLS
from highbar_openai import Dispatcher
from support.model_server import chat, chat_call, response, response_call

ITEM, INPUT = TypeAdapter(ResponseOutputItem), TypeAdapter(ResponseInputItemParam)
MESSAGE = TypeAdapter(chat_types.ChatCompletionMessageParam)
TOOL_REPLY = {"role": "tool", "tool_call_id": "call_1", "content": "A"}
ARGUMENTS = '{"text": "a"}'


@pytest.fixture
def dispatch(hb):
    return Dispatcher(hb, {"shout": lambda text: text.upper()}).dispatch


@pytest.mark.parametrize(
    ("whole", "args", "reply"),
    [
        (chat(chat_call("shout", ARGUMENTS)), {"text": "a"}, TOOL_REPLY),
        (
            chat({"id": "call_1", "type": "custom", "custom": {"name": "shout", "input": "a"}}),
            {"input": "a"},
            TOOL_REPLY,
        ),
        (
            chat(function_call={"name": "shout", "arguments": ARGUMENTS}),
            {"text": "a"},
            {"role": "function", "name": "shout", "content": "A"},
        ),
    ],
)
def test_chat(dispatch, file, whole, args, reply):
    typed = chat_types.ChatCompletion.model_validate(whole)
    message = typed.choices[0].message
    calls = message.tool_calls or [message.function_call]
    for given in (typed, whole, typed.choices[0], message, message.model_dump(), calls, calls[0]):
        assert dispatch(given) == [reply] == [MESSAGE.validate_python(reply)]
    assert [record["args"] for record in file.records("tool")] == [args] * 7
    assert len(file.records("llm")) == 2


@pytest.mark.parametrize(
    ("item", "args"),
    [
        (response_call("shout", ARGUMENTS), {"text": "a"}),
        (
            {"type": "custom_tool_call", "call_id": "call_1", "name": "shout", "input": "a"},
            {"input": "a"},
        ),
    ],
)
def test_responses(dispatch, file, item, args):
    typed = ITEM.validate_python(item)
    thought = ITEM.validate_python({"type": "reasoning", "id": "rs", "summary": []})
    reply = {"type": f"{item['type']}_output", "call_id": "call_1", "output": "A"}
    for given in (typed, item, [thought, typed], Response.construct(**response(item))):
        assert dispatch(given) == [reply] == [INPUT.validate_python(reply)]
    assert [record["args"] for record in file.records("tool")] == [args] * 4


SEARCH = {"type": "search", "query": "mugs"}
MCP = {"name": "refund", "server_label": "shop", "arguments": '{"n": 1}'}
CODE = {"code": "1 + 1", "container_id": "c"}
LOGS = [{"type": "logs", "logs": "2"}]


@pytest.mark.parametrize(
    ("kind", "fields", "name", "args", "result"),
    [
        ("mcp_call", MCP | {"output": '{"ok": true}'}, "refund", {"n": 1}, {"ok": True}),
        ("web_search_call", {"action": SEARCH}, "web_search", SEARCH, None),
        (
            "file_search_call",
            {"queries": ["a"], "results": []},
            "file_search",
            {"queries": ["a"]},
            [],
        ),
        ("code_interpreter_call", CODE | {"outputs": LOGS}, "code_interpreter", CODE, LOGS),
        ("image_generation_call", {"result": "aGk="}, "image_generation", {}, "aGk="),
    ],
)
def test_run_by_the_provider(dispatch, file, kind, fields, name, args, result):
    item = ITEM.validate_python({"type": kind, "id": "x", "status": "completed", **fields})
    assert dispatch(response(item)) == []
    record = file.one()
    assert (record["fn"], record["args"], record.get("result")) == (name, args, result)
    assert "error" not in record


SHELL, PATCH, CLICK = {"commands": ["ls"]}, {"type": "delete_file", "path": "a"}, {"type": "wait"}


@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.parametrize(
    ("kind", "fields", "name", "args"),
    [
        ("shell_call", {"action": SHELL}, "shell", SHELL),
        ("apply_patch_call", {"operation": PATCH}, "apply_patch", PATCH),
        ("computer_call", {"action": CLICK, "pending_safety_checks": []}, "computer", CLICK),
        ("mcp_approval_request", MCP, "refund", {"n": 1}),
        ("teleport_call", {"to": "Mars"}, "teleport", {"to": "Mars"}),
    ],
)
def test_run_by_the_user(dispatch, file, whole, kind, fields, name, args):
    item = {"type": kind, "id": "x", "call_id": "c", "status": "completed", **fields}
    if name != "teleport":
        ITEM.validate_python(item)
    typed = Response.construct(**response(item))
    assert dispatch(typed if whole else typed.output) == []
    assert file.one("llm")["requested"] == [{"fn": name, "args": args, "call_id": "c"}]
    assert not file.records("tool")


def output_item_types():
    union = get_args(ResponseOutputItem)[0]  # inside `Annotated`
    fields = [member.model_fields["type"] for member in get_args(union)]
    return [name for field in fields for name in get_args(field.annotation)]


def test_every_output_item_of_the_client_has_a_decided_handling():
    """When a new client fails this, add its new type to one of the sets in `_items.py`."""
    outputs = {f"{name}_output" for name in KNOWN_CALLS} | {"tool_search_output"}
    assert "function_call" in output_item_types()
    assert set(output_item_types()) - INERT - KNOWN_CALLS - outputs == set()


@pytest.mark.parametrize("kind", output_item_types())
def test_only_inert_items_leave_nothing(dispatch, file, kind):
    dispatch(Response.construct(**response({"type": kind, "id": "x"})))
    left = file.records("tool") or file.records("gap") or file.one("llm").get("requested")
    assert bool(left) == (kind not in INERT)


@pytest.mark.parametrize(
    "part",
    [
        {"type": "input_text", "text": "a"},
        {"type": "input_image", "file_id": "f"},
        {"type": "input_file", "file_url": "https://example.com/a.pdf"},
    ],
)
def test_content_parts_fit_the_clients_types(hb, part):
    (reply,) = Dispatcher(hb, {"look": lambda: [part]}).dispatch(response_call("look"))
    assert list(INPUT.validate_python(reply)["output"]) == [part]

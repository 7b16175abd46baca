"""Responses items that ran elsewhere, must not run, or are unknown."""

import asyncio

import pytest

from highbar.testing import call, load
from highbar_openai import Dispatcher
from support.model_server import chat_call, response, response_call

SHELL = {"type": "shell_call", "id": "sh", "call_id": "s", "action": {"commands": ["ls"]}}
MCP = {"name": "refund", "server_label": "shop", "arguments": '{"n": 1}'}


@pytest.fixture
def dispatch(hb):
    return Dispatcher(hb, {"read": lambda path=".": f"read {path}"}).dispatch


@pytest.fixture
def trace_of(hb, file, dispatch):
    def trace_of(*replies):
        with hb.turn(test="t"):
            for reply in replies:
                dispatch(reply)
        return load(file.path, test="t")

    return trace_of


def shell_output(outcome=None, **fields):
    command = {"stdout": "", "outcome": outcome or {"type": "exit", "exit_code": 0}}
    return {"type": "shell_call_output", "id": "o", "call_id": "s", "output": [command]} | fields


def outcome_of(record):
    if record.get("unfinished"):
        return "unfinished"
    return "failed" if "error" in record else "ok"


def test_deferred_tool_runs_under_its_own_name(hb, dispatch, file):
    deferred = response_call("read", namespace="read")
    assert dispatch(deferred)[0]["output"] == "read ."
    assert Dispatcher(hb, lambda name, args: name).dispatch(deferred)[0]["output"] == "read"
    assert [record["fn"] for record in file.records("tool")] == ["read", "read"]


def test_namespace_that_really_has_its_tools_name(hb):
    tools = {"read": lambda: "outside", "read.read": lambda: "inside"}
    (reply,) = Dispatcher(hb, tools).dispatch(response_call("read", namespace="read"))
    assert reply["output"] == "inside"


def test_blank_chat_fields_on_an_item(dispatch):
    (reply,) = dispatch(response(response_call("read", function={"name": ""}, custom={})))
    assert (reply["type"], reply["output"]) == ("function_call_output", "read .")


@pytest.mark.parametrize("order", [1, -1], ids=["call first", "output first"])
@pytest.mark.parametrize(
    ("item", "output", "name", "args"),
    [
        (SHELL, shell_output(), "shell", {"commands": ["ls"]}),
        (
            {"type": "local_shell_call", "call_id": "s", "action": {"command": ["ls"]}},
            {"type": "local_shell_call_output", "id": "s", "output": "a"},
            "local_shell",
            {"command": ["ls"]},
        ),
        (
            {"type": "tool_search_call", "id": "a", "arguments": {"q": "x"}},
            {"type": "tool_search_output", "id": "b", "tools": []},
            "tool_search",
            {"q": "x"},
        ),
        (
            {"type": "clock_call", "call_id": "c"},
            {"type": "clock_call_output", "call_id": "c", "output": "noon"},
            "clock",
            {},
        ),
        (
            {"type": "program", "call_id": "p", "code": "1", "fingerprint": "f"},
            {"type": "program_output", "call_id": "p", "result": "1", "status": "completed"},
            "program",
            {"code": "1"},
        ),
        (
            {"type": "teleport_call", "call_id": "t", "to": "Mars", "execution": "server"},
            {"type": "teleport_call_output", "call_id": "t", "output": "there"},
            "teleport",
            {"to": "Mars"},
        ),
        (
            response_call("read", '{"path": "a"}'),
            {"type": "function_call_output", "call_id": "call_1", "output": "done there"},
            "read",
            {"path": "a"},
        ),
    ],
)
def test_item_with_its_output_is_a_call(trace_of, file, order, item, output, name, args):
    trace = trace_of(response(*[item, output][::order]))
    trace.assert_calls(call(name, **args))
    assert (file.one()["args"], outcome_of(file.one())) == (args, "ok")
    with pytest.raises(AssertionError):
        trace.assert_calls(allow_blocked=True)


def test_only_the_call_without_an_output_runs(dispatch, file):
    output = {"type": "function_call_output", "call_id": "b", "output": "done there"}
    replies = dispatch([response_call("read", call_id=each) for each in "ab"] + [output])
    assert [reply["call_id"] for reply in replies] == ["a"]
    results = {record["call_id"]: record["result"] for record in file.records("tool")}
    assert results == {"a": "read .", "b": "done there"}


def test_call_with_its_output_keeps_omitted_arguments_out(hb, file):
    login = hb.tool(lambda pin: None, name="login", omit=["pin"])
    output = {"type": "function_call_output", "call_id": "call_1", "output": "ok"}
    Dispatcher(hb, [login]).dispatch(response(response_call("login", '{"pin": "s3cret"}'), output))
    assert file.one()["result"] == "ok"
    assert "s3cret" not in file.path.read_text()


def test_outputs_with_no_id_are_joined_in_order(dispatch, file):
    calls = [{"type": "tool_search_call", "id": name, "arguments": {}} for name in "ab"]
    outputs = [{"type": "tool_search_output", "tools": [name]} for name in "AB"]
    dispatch(response(*calls, *outputs))
    results = [(record["call_id"], record["result"]) for record in file.records("tool")]
    assert results == [("a", ["A"]), ("b", ["B"])]


@pytest.mark.parametrize(
    ("items", "outcome"),
    [
        ([SHELL, shell_output({"type": "exit", "exit_code": 2})], "failed"),
        ([SHELL, shell_output({"type": "timeout"})], "failed"),
        ([SHELL, shell_output(status="failed")], "failed"),
        ([SHELL, shell_output(status="incomplete")], "unfinished"),
        ([SHELL | {"environment": {"type": "container_reference"}}], "unfinished"),
        ([{"type": "mcp_call", **MCP}], "unfinished"),
        ([{"type": "mcp_call", **MCP, "status": "calling"}], "unfinished"),
        ([{"type": "mcp_call", **MCP, "output": ""}], "ok"),
        ([{"type": "mcp_call", **MCP, "error": "down"}], "failed"),
        ([{"type": "tool_search_call", "execution": "server", "status": "completed"}], "ok"),
    ],
)
def test_outcomes(dispatch, file, items, outcome):
    assert dispatch(response(*items)) == []
    assert outcome_of(file.one()) == outcome


def test_tool_search_for_the_client_is_a_request(dispatch, file):
    item = {"type": "tool_search_call", "call_id": "c", "execution": "client", "arguments": {}}
    dispatch(response(item | {"status": "completed"}))
    assert [request["fn"] for request in file.one("llm")["requested"]] == ["tool_search"]
    assert not file.records("tool")


def test_program_ends_in_a_later_response(trace_of, file):
    program = {"type": "program", "call_id": "p", "code": "read()"}
    output = {"type": "program_output", "call_id": "p", "result": "42", "status": "completed"}
    trace = trace_of(response(program, response_call("read")), response(output))
    assert [(each.fn, each.succeeded) for each in trace.calls] == [
        ("program", True),
        ("read", True),
    ]
    assert not file.records("gap")


def test_approved_mcp_call_answers_its_request(trace_of):
    request = {"type": "mcp_approval_request", "id": "ask", **MCP}
    ran = {"type": "mcp_call", "id": "run", "approval_request_id": "ask", "output": "ok", **MCP}
    trace_of(response(request), response(ran)).assert_calls(call("refund", n=1))


def test_provider_tools_are_declared_only_if_the_provider_runs_them(hb, file):
    ours = [{"type": "shell"}, {"type": "tool_search", "execution": "client"}]
    Dispatcher(hb, [], schemas=ours).dispatch(response())
    assert file.declared() == set()
    theirs = [{"type": "shell", "environment": {"type": "container_auto"}}, {"type": "tool_search"}]
    Dispatcher(hb, [], schemas=theirs).dispatch(response())
    assert file.declared() == {"shell", "tool_search"}


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"status": "cancelled"}, None),
        ({"status": "failed"}, "The response failed"),
        ({"status": "failed", "error": {"code": "a"}}, {"code": "a"}),
        ({"status": "failed", "status_details": {"error": {"code": "b"}}}, {"code": "b"}),
    ],
)
def test_call_in_a_stopped_response_is_not_run(hb, file, is_async, fields, error):
    dispatcher = Dispatcher(hb, {"read": lambda: "ran"})
    whole = response(response_call("read", status="completed")) | fields
    replies = asyncio.run(dispatcher.adispatch(whole)) if is_async else dispatcher.dispatch(whole)
    assert replies == file.records("tool") == []
    assert file.one("llm")["requested"] == [{"fn": "read", "args": {}, "call_id": "call_1"}]
    assert file.one("llm").get("error") == error


def test_incomplete_response_runs_the_calls_that_are_whole(dispatch):
    calls = [response_call("read", ""), response_call("read", "")]
    first, last = dispatch(response(*calls) | {"status": "incomplete"})
    assert first["output"] == "read ."
    assert "cut short" in last["output"]


@pytest.mark.parametrize("allow_blocked", [False, True])
@pytest.mark.parametrize("wrap", [response, lambda item: [item], lambda item: item])
@pytest.mark.parametrize(
    "item",
    [
        {"type": "teleport", "id": "x"},
        {"type": "teleport", "to": "Mars"},
        {"type": "teleport", "call_id": "c", "name": "read", "arguments": "{}"},
        {"type": "teleport_call", "call_id": "c"},
        {"type": "teleport_request", "id": "x"},
        {"type": "teleport_output", "id": "x"},
        shell_output(),
    ],
)
def test_unknown_item_or_lone_output_is_never_silence(trace_of, file, item, wrap, allow_blocked):
    with pytest.raises(AssertionError):
        trace_of(wrap(item)).assert_calls(allow_blocked=allow_blocked)
    assert repr(item["type"]) in file.one("gap")["reason"]
    assert "tool" not in file.one("gap")
    assert not file.records("tool")


@pytest.mark.parametrize("status", ["completed", "failed", "in_progress"])
def test_unknown_item_that_the_provider_ran_is_not_excused(trace_of, status):
    item = {"type": "teleport_call", "id": "x", "execution": "server", "status": status}
    with pytest.raises(AssertionError):
        trace_of(response(item)).assert_calls(allow_blocked=True)


def test_inert_items_cause_no_doubt(trace_of):
    kinds = ["message", "reasoning", "compaction", "mcp_list_tools", "additional_tools"]
    items = [{"type": kind, "id": "x"} for kind in kinds]
    trace_of(response(*items), items, *items).assert_calls()


@pytest.mark.parametrize(
    "unusable",
    [
        {"type": "function_call_output", "call_id": "other", "output": "a reply of our own"},
        {"type": "message", "role": "user", "content": "Hi"},
        {"type": "error", "error": {"code": 500}},
        {"role": "tool", "content": "a"},
    ],
)
def test_nothing_runs_beside_what_cannot_be_used(dispatch, file, unusable):
    with pytest.raises(TypeError, match="Pass a Chat Completions or Responses response"):
        dispatch([response_call("read"), unusable])
    assert not file.records("tool")


IMAGE = {"type": "input_image", "image_url": "data:image/png;base64,aGk="}


@pytest.mark.parametrize("result", [IMAGE, [IMAGE], (IMAGE | {"file_id": None},)])
def test_content_parts_are_sent_as_parts_where_the_api_takes_them(hb, result):
    dispatch = Dispatcher(hb, {"look": lambda: result}).dispatch
    assert dispatch(response_call("look"))[0]["output"] == [IMAGE]
    assert isinstance(dispatch(chat_call("look"))[0]["content"], str)
    realtime = response(response_call("look")) | {"object": "realtime.response"}
    assert isinstance(dispatch(realtime)[0]["output"], str)


@pytest.mark.parametrize("result", [[], [IMAGE, 1], [{"type": "input_text", "label": "Name"}]])
def test_other_results_are_sent_as_text(hb, result):
    (reply,) = Dispatcher(hb, {"look": lambda: result}).dispatch(response_call("look"))
    assert isinstance(reply["output"], str)

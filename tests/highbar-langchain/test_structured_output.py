"""A schema that the model "calls" to give its answer is no request."""

import asyncio
import json

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain.agents.structured_output import StructuredOutputValidationError, ToolStrategy
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from pydantic import BaseModel

from highbar._cli import main
from highbar.archive import RedactionPolicy, build_recording_envelope, record_run
from highbar.testing import load
from support.model_server import chat, chat_call, model_server

QUESTION = {"messages": [("user", "Go.")]}
GOOD = chat_call("Verdict", '{"approved": true}')
BAD = chat_call("Verdict", '{"approved": "perhaps"}', id="call_0")


class Verdict(BaseModel):
    approved: bool


@tool
def refund() -> str:
    """Refund."""
    return "refunded"


def chat_model(server):
    return ChatOpenAI(model="m", base_url=server.url, api_key="none", max_retries=0)


def judge(server, schema=Verdict, middleware=(), **options):
    strategy = ToolStrategy(schema, **options)
    return create_agent(
        chat_model(server), [refund], response_format=strategy, middleware=middleware
    )


def requested(path):
    return [request.fn for request in load(path).requested]


def test_with_structured_output(file):
    with model_server(chat(GOOD)) as server:
        model = chat_model(server).with_structured_output(Verdict, method="function_calling")
        assert model.invoke("Go.").approved
    assert requested(file.path) == []


@pytest.mark.parametrize("schema", [Verdict, Verdict.model_json_schema()])
@pytest.mark.parametrize("words", [None, "Thanks."])
@pytest.mark.parametrize("is_async", [False, True])
def test_tool_strategy(hb, file, schema, words, is_async):
    with model_server(chat(chat_call("refund", id="r")), chat(GOOD)) as server, hb.turn(test="t"):
        built = judge(server, schema, tool_message_content=words)
        asyncio.run(built.ainvoke(QUESTION)) if is_async else built.invoke(QUESTION)
    load(file.path, test="t").assert_calls("refund")


@pytest.mark.parametrize("handle_errors", [True, "Try again."])
def test_failed_attempt(file, handle_errors):
    with model_server(chat(BAD), chat(GOOD)) as server:
        judge(server, handle_errors=handle_errors).invoke(QUESTION)
    assert requested(file.path) == []


def test_failed_attempt_that_raises(file):
    with model_server(chat(BAD)) as server, pytest.raises(StructuredOutputValidationError):
        judge(server, handle_errors=False).invoke(QUESTION)
    assert requested(file.path) == []


def test_real_request_that_middleware_refuses_stays(file):
    @wrap_model_call
    def refuse(request, handler):
        response = handler(request)
        response.result.append(ToolMessage("No.", name="refund", tool_call_id="r"))
        return response

    with model_server(chat(chat_call("refund", id="r"), GOOD)) as server:
        judge(server, middleware=[refuse]).invoke(QUESTION)
    assert requested(file.path) == ["refund"]


def test_viewer(file, capsys):
    with model_server(chat(GOOD)) as server:
        judge(server).invoke(QUESTION)
    main(["show", str(file.path)])
    assert "not run" not in capsys.readouterr().out

    file.path.write_text(file.path.read_text().replace('"withdrawn"', '"other"'))
    main(["show", str(file.path)])
    assert "not run" in capsys.readouterr().out


@pytest.mark.parametrize("mode", [None, "structure-only", "redacted"])
def test_envelope(hb, tmp_path, mode):
    with model_server(chat(GOOD)) as server, record_run(hb) as recorder, hb.turn():
        judge(server).invoke(QUESTION)
    policy = RedactionPolicy("p", keys=["approved"]) if mode == "redacted" else None
    envelope = build_recording_envelope(recorder, complete=True, privacy=mode, policy=policy)
    path = tmp_path / "envelope.json"
    path.write_text(json.dumps(envelope))
    load(path).assert_calls()

"""Whole loops through the real client, against a server that checks the replies."""

import asyncio
import datetime
import json

import openai
import pytest

from highbar_openai import Dispatcher
from support.model_server import (
    captured,
    chat,
    chat_call,
    model_server,
    response,
    response_call,
    streamed,
)

HAS_RESPONSES = hasattr(openai.OpenAI, "responses") or hasattr(openai.resources, "Responses")
APIS = ["chat", "responses"] if HAS_RESPONSES else ["chat"]


def get_weather(city: str, unit: str = "C"):
    return {"city": city, "on": datetime.date(2026, 1, 2)}


class Loop:
    """The loop from the docs, on either API, sync or async, plain or streamed."""

    def __init__(self, api, is_async=False, stream=False):
        self.api, self.is_async, self.stream = api, is_async, stream

    def run(self, dispatcher, *replies):
        last = chat() if self.api == "chat" else response()
        with model_server(*replies, streamed(last) if self.stream else last) as server:
            kind = openai.AsyncOpenAI if self.is_async else openai.OpenAI
            client = kind(base_url=server.url, api_key="none", max_retries=0)
            history = [{"role": "user", "content": "Weather in Paris?"}]
            if self.is_async:
                asyncio.run(self._async(client, dispatcher, history))
            else:
                self._sync(client, dispatcher, history)
        sent = server.requests[-1].get("messages") or server.requests[-1]["input"]
        return [
            r.get("output", r.get("content")) for r in sent if "output" in r or "tool_call_id" in r
        ]

    def _ask(self, client, history):
        if self.api == "responses":
            ask = client.responses.stream if self.stream else client.responses.create
            return ask(model="m", input=history)
        chats = client.chat.completions
        if self.stream and not hasattr(chats, "stream"):
            chats = client.beta.chat.completions
        return (chats.stream if self.stream else chats.create)(model="m", messages=history)

    def _final(self, stream):
        return stream.get_final_completion() if self.api == "chat" else stream.get_final_response()

    def _said(self, answer):
        return [answer.choices[0].message] if self.api == "chat" else answer.output

    def _sync(self, client, dispatcher, history):
        while True:
            answer = self._ask(client, history)
            if self.stream:
                with answer as stream:
                    answer = self._final(stream)
            if not (replies := dispatcher.dispatch(answer)):
                return
            history += [*self._said(answer), *replies]

    async def _async(self, client, dispatcher, history):
        async with client:
            while True:
                if self.stream:
                    async with self._ask(client, history) as stream:
                        answer = await self._final(stream)
                else:
                    answer = await self._ask(client, history)
                if not (replies := await dispatcher.adispatch(answer)):
                    return
                history += [*self._said(answer), *replies]

    def asking(self, *calls):
        whole, one = (chat, chat_call) if self.api == "chat" else (response, response_call)
        return whole(*(one(name, text, f"call_{n}") for n, (name, text) in enumerate(calls)))


@pytest.fixture(params=APIS)
def loop(request):
    return Loop(request.param)


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
@pytest.mark.parametrize("api", APIS)
def test_captured_replies(hb, file, api, is_async, stream):
    first = captured(f"{api}-stream.sse" if stream else f"{api}.json")
    replies = Loop(api, is_async, stream).run(Dispatcher(hb, [get_weather]), first)
    assert replies == ['{"city":"Paris","on":"2026-01-02"}']
    call, model = file.one(), file.records("llm")[0]
    assert (call["args"], call["result"]) == (
        {"city": "Paris", "unit": "C"},
        json.loads(replies[0]),
    )
    assert model["requested"] == [
        {"fn": "get_weather", "args": {"city": "Paris"}, "call_id": call["call_id"]}
    ]
    tokens = [model.get(f"{kind}_tokens") for kind in ("input", "output", "cache")]
    assert tokens == ([225, 31, 224] if api != "chat" else [None] * 3 if stream else [225, 31, 0])
    assert model["model"] == "smol135.gguf"


def test_captured_reply_that_was_cut_short(hb, file):
    (reply,) = Loop("chat").run(Dispatcher(hb, [get_weather]), captured("chat-cut-short.json"))
    assert "not one JSON object" in reply
    assert (file.one()["raw_args"], file.one()["args"]) == ('{"city": "Paris"', {})


def test_server_refuses_a_call_with_no_reply(hb, loop):
    class Forgetful(Dispatcher):
        def dispatch(self, response):
            return super().dispatch(response)[1:]

    call = ("get_weather", '{"city": "Paris"}')
    with pytest.raises(openai.BadRequestError, match="no reply to"):
        loop.run(Forgetful(hb, [get_weather]), loop.asking(call, call))


@pytest.mark.parametrize(
    "arguments",
    [
        '{"city": "Paris"}{"city": "Rome"}',
        '{"city": "Par',
        "{'city': 'Paris'}",
        '{"city": NaN}',
        '{"city": ' + "[" * 100_000 + "]" * 100_000 + "}",
        '{"city": ' + "9" * 5000 + "}",
        '["Paris"]',
        '"Paris"',
        "7",
        json.dumps(json.dumps('{"city": "Paris"}')),
    ],
    ids=range(10),
)
def test_unreadable_arguments_never_run(hb, file, loop, arguments):
    ran = []
    dispatcher = Dispatcher(hb, {"get_weather": lambda city=None: ran.append(city)})
    (reply,) = loop.run(dispatcher, loop.asking(("get_weather", arguments)))
    assert not ran
    assert json.loads(reply) == {"error": file.one()["error"]}
    assert (file.one()["raw_args"], file.one()["degraded"]) == (arguments, ["/args"])


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
def test_wrong_arguments_and_names_get_error_replies(hb, file, loop, is_async):
    loop.is_async = is_async
    calls = [("get_weather", '{"town": "x"}'), ("get_weather", "{}"), ("__init__", "{}")]
    replies = loop.run(Dispatcher(hb, [get_weather]), loop.asking(*calls))
    causes = ["unexpected keyword argument 'town'", "missing 1 required", "no such tool"]
    for cause, reply, record, call in zip(
        causes, replies, file.records("tool"), calls, strict=True
    ):
        assert cause in reply
        assert cause in record["error"]
        assert (record["fn"], record["args"]) == (call[0], json.loads(call[1]))


def test_any_result_can_be_sent_back(hb, loop):
    class Money:
        def __str__(self):
            return "5 EUR"

    cycle = []
    cycle.append(cycle)
    results = ["é", "\ud83d", "", None, float("nan"), {(1, 2): {3}}, cycle, b"\xff", Money()]
    calls = [("get", json.dumps({"n": n})) for n in range(len(results))]
    assert loop.run(Dispatcher(hb, {"get": lambda n: results[n]}), loop.asking(*calls)) == [
        *["é", "\ufffd", "", "null", "NaN", '{"[1,2]":[3]}', '["<cycle>"]'],
        *["b'\\xff'", "5 EUR"],
    ]


def test_streams_and_their_parts_are_refused(hb):
    dispatcher = Dispatcher(hb, [get_weather])
    with model_server(captured("chat-stream.sse")) as server:
        client = openai.OpenAI(base_url=server.url, api_key="none")
        stream = client.chat.completions.create(model="m", messages=[{}], stream=True)
        chunk = list(stream)[1]
    delta = chunk.choices[0].delta
    for part in (stream, chunk, chunk.model_dump(), chunk.choices[0], delta, delta.tool_calls):
        with pytest.raises(TypeError, match="get_final_completion"):
            dispatcher.dispatch(part)

"""A recording does not depend on which of several parallel things ended first."""

import itertools

import pytest

from highbar.providers import Answer, ToolRequest
from highbar_pytest._models import recording
from highbar_pytest._models.exchange import Api, ModelRequest, Reply
from highbar_pytest._models.recorder import Recorder
from highbar_pytest._models.recording import Entry, Recording
from highbar_pytest._models.replayer import Replayer
from highbar_pytest._models.vary import NamedValues
from support.model_server import chat, chat_call, response

RESULTS = {
    Api.CHAT: lambda ids: [{"role": "tool", "tool_call_id": id} for id in ids],
    Api.RESPONSES: lambda ids: [{"call_id": id, "output": ""} for id in ids],
    Api.MESSAGES: lambda ids: [{"content": [{"tool_use_id": id} for id in ids]}],
    Api.CONVERSE: lambda ids: [{"content": [{"toolResult": {"toolUseId": id}} for id in ids]}],
    Api.GEMINI: lambda ids: [{"parts": [{"functionResponse": {"id": id}} for id in ids]}],
}


def save(path, entries, vary=()):
    recorder = Recorder(path, NamedValues({}), vary)
    for entry in entries:
        recorder.sent(entry.request)
        recorder.received(entry.request, entry.reply)
    return recorder.save()


def saying(*texts, reply=None, **fields):
    body = {"messages": [{"content": text} for text in texts], **fields}
    return Entry(ModelRequest(Api.CHAT, body), Reply(body=reply or chat()))


def test_parallel_conversations_and_tools_from_a_set(tmp_path):
    written = set()
    for a, b in itertools.permutations("ab"):
        tools = [{"type": "function", "function": {"name": name}} for name in (a, b)]
        said = [[a], [b], [b, "more"], [a, "more"]]
        assert save(tmp_path / "r.json", [saying(*texts, tools=tools) for texts in said]) == []
        written.add((tmp_path / "r.json").read_bytes())
    assert len(written) == 1


def test_made_up_ids_and_varying_values_do_not_decide(tmp_path):
    def step(text, id, **fields):
        request = ModelRequest(Api.RESPONSES, {"input": text, **fields})
        return Entry(request, Reply(body=response() | {"id": id}))

    for one, two in itertools.permutations("12"):
        entries = [step(f"2026-01-0{one} a", f"r{one}"), step(f"2026-01-0{two} b", f"r{two}")]
        entries += [step("0", f"s{n}", previous_response_id=f"r{n}") for n in "12"]
        save(tmp_path / "r.json", entries, ["date"])
        saved = recording.loads((tmp_path / "r.json").read_bytes()).entries
        assert [each.reply.body["id"] for each in saved] == [a + b for b in one + two for a in "rs"]


def test_the_same_request_keeps_its_replies_in_order(tmp_path):
    save(tmp_path / "r.json", [saying("Hi", reply=chat(content=text)) for text in "zy"])
    replayer = Replayer(tmp_path / "r.json", [], NamedValues({}))
    replies = [replayer.answer(saying("Hi").request).body for _ in "zy"]
    assert replies == [chat(content=text) for text in "zy"]


@pytest.mark.parametrize("api", RESULTS)
def test_parallel_results_are_saved_as_asked_and_replay_in_any_order(tmp_path, api):
    def results(ids):
        return ModelRequest(api, {api.codec.conversation_field: RESULTS[api](ids)})

    calls = [ToolRequest("look", {}, id) for id in "zy"]
    first = Entry(
        ModelRequest(api, {}), Reply(body=api.codec.write_reply(Answer("m", calls=calls)))
    )
    ids = [each.call_id for each in api.codec.read_reply(first.reply.body).requests]
    done = Reply(body=api.codec.write_reply(Answer("m", "Done")))
    entries, path = [first, Entry(results(ids[::-1]), done)], tmp_path / "r.json"
    save(path, entries)
    assert recording.loads(path.read_bytes()).entries[1].request.body == results(ids).body
    for content in (path.read_bytes(), recording.dumps(Recording(entries))):  # and an older file
        path.write_bytes(content)
        for order in (ids, ids[::-1]):
            assert Replayer(path, [], NamedValues({})).answer(results(order)).status == 200


def test_calls_in_another_order_and_another_definition_are_changes(tmp_path):
    def conversation(names, description):
        tools = [{"type": "function", "function": {"name": "pay", "description": description}}]
        return [
            saying(*"xyz"[:step], reply=chat(chat_call(name)), tools=tools)
            for step, name in enumerate(names, 1)
        ]

    save(tmp_path / "r.json", conversation(["look", "check", "pay"], "Pay"))
    assert save(tmp_path / "r.json", conversation(["pay", "look", "check"], "Pay now")) == [
        "~ offered pay, with another definition",
        "~ pay(), in another order",
    ]

"""A recording's name and format."""

import json
import re

import pytest

from highbar.providers import Event
from highbar_pytest._models import paths, recording, wire
from highbar_pytest._models.exchange import Api, ModelRequest, Reply
from highbar_pytest._models.recorder import Recorder
from highbar_pytest._models.recording import Entry, Recording, RecordingError
from highbar_pytest._models.vary import NamedValues

# Every release must read this.
VERSION_1 = b"""{"version": 1, "calls": [
 {"api": "responses", "request": {"model": "m", "input": [{"n": 1}], "store": false},
  "reply": {"status": 500, "body": "down"}},
 {"api": "responses", "base": 1, "request": {"input": ["0:1", {"n": 2}]}, "removed": ["store"],
  "reply": {"status": 200, "events": [
   {"event": "d", "data": {"delta": "abcd", "sequence_number": 1}, "text": "delta", "pieces": [1, 2]},
   {"data": "ping"},
   {"resumes": 0, "pieces": [[1, {"sequence_number": 4}]]}]}}]}"""  # noqa: E501


def chunk(delta, index=0, **fields):
    return Event(None, {"choices": [{"index": index, "delta": delta}], **fields})


def arguments(index, text):
    return chunk({"tool_calls": [{"index": index, "function": {"arguments": text}}]})


def test_version_1():
    first, second = recording.loads(VERSION_1).entries
    assert first.reply == Reply(500, "down")
    assert second.request.body == {"model": "m", "input": [{"n": 1}, {"n": 2}]}
    assert second.reply.events == [
        ("d", {"delta": "a", "sequence_number": 1}),
        ("d", {"delta": "bc", "sequence_number": 2}),
        (None, "ping"),
        ("d", {"delta": "d", "sequence_number": 4}),
    ]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (VERSION_1, b"", "not valid JSON"),
        (VERSION_1, b"[]", "no format version"),
        (b"down", b"\xff", "not valid JSON"),
        (b"[\n {", b"[\n<<<<<<< HEAD\n {", "merge-conflict markers"),
        (b'"version": 1', b'"version": 2', "version 2, from a later"),
        (b'"base": 1', b'"base": 2', "call 2, the base is not an earlier call"),
        (b"0:1", b"0:2", "the base has no items"),
        (b"abcd", b"abcde", "longer than its pieces"),
        (b"abcd", b"abc", "shorter than its pieces"),
        (b'"body"', b'"bdoy"', "call 1 lacks 'body'"),
        (b"500", b"null", "not an HTTP status"),
    ],
    ids=range(11),
)
def test_a_bad_file_gives_its_cause(old, new, cause):
    with pytest.raises(RecordingError, match=cause):
        recording.loads(VERSION_1.replace(old, new))


def test_a_stream_keeps_its_events_and_shows_its_texts_whole():
    events = [
        chunk({"role": "assistant", "content": "Gr"}, created=1),
        chunk({"content": "üße \ud83d"}, created=2),
        chunk({"content": "other"}, index=1, created=2),
        chunk({"content": "!"}, created=2),
        *[arguments(0, "one "), arguments(1, "two "), arguments(0, "half"), arguments(1, "parts")],
        Event("unknown", {"delta": [1]}),
        Event(None, "two\nlines"),
        Event(None, "[DONE]"),
    ]
    request = ModelRequest(Api.CHAT, {"stream": True})
    content = recording.dumps(Recording([Entry(request, Reply(events=events))]))
    for text in ("Grüße \\ud83d!", "one half", "two parts"):
        assert text in content.decode()
    chunks = wire.write_reply(Api.CHAT, recording.loads(content).entries[0].reply).chunks
    assert wire.read_reply(request, 200, b"".join(chunks)).events == events


@pytest.mark.parametrize("content", [b'data: {"a": 1}\n\ndata: {"b', b"<html>\xff", b"", b'"a"'])
def test_an_odd_reply_is_kept_as_it_came(content):
    request = ModelRequest(Api.CHAT, {"stream": True})
    saved = recording.dumps(Recording([Entry(request, wire.read_reply(request, 200, content))]))
    assert wire.write_reply(Api.CHAT, recording.loads(saved).entries[0].reply).chunks == [content]


def test_a_request_lists_only_what_is_new():
    old = {"content": "said once"}
    bodies = [
        {"tools": ["offered once"], "messages": [{"content": "at 9"}, old], "seed": 1},
        {"tools": ["offered once"], "messages": [{"content": "at 10"}, old, old], "seed": True},
        {"tools": ["offered once"], "messages": []},
        {"messages": ["0:1"]},
    ]
    content = recording.dumps(
        Recording([Entry(ModelRequest(Api.CHAT, b), Reply(body={})) for b in bodies])
    )
    assert content.count(b"said once") == content.count(b"offered once") == 1
    assert json.dumps([e.request.body for e in recording.loads(content).entries]) == json.dumps(
        bodies
    )


def test_a_key_that_a_stream_splits_is_not_saved(tmp_path):
    key = "sk-0123456789abcdef"
    request, recorder = (
        ModelRequest(Api.CHAT, {}, (key,)),
        Recorder(tmp_path / "test.json", NamedValues({})),
    )
    recorder.sent(request)
    recorder.received(request, Reply(events=[chunk({"content": letter}) for letter in key]))
    with pytest.raises(ValueError, match="The reply of model call 1 holds the API key"):
        recorder.save()
    assert not any(tmp_path.iterdir())


def test_a_call_with_no_reply_cannot_be_recorded_unless_a_retry_made_it_good(tmp_path):
    recorder = Recorder(tmp_path / "test.json", NamedValues({}))
    recorder.sent(ModelRequest(Api.CHAT, {}, retries=0))
    assert "got no whole reply" in recorder.unused()[0]
    retry = ModelRequest(Api.CHAT, {}, retries=1)
    recorder.sent(retry)
    recorder.received(retry, Reply(body={}))
    assert recorder.unused() == []


def test_a_failed_write_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError("the disk is full")

    path = tmp_path / "test.json"
    path.write_text("old")
    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(OSError, match="full"):
        Recorder(path, NamedValues({})).save()
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_names_are_safe_and_distinct(pytester):
    ids = ["a", "A", "a/b", "a\\b", "a:b", "a-b", "../..", "a.trial-1", "é", "?", "*", "a.", ""]
    ids += ["x" * 300, "x" * 301]
    items = pytester.getitems(f"""
        import pytest
        @pytest.mark.parametrize("p", {ids!r})
        def test_it(p): pass
        class TestOne:
            def test_it(self): pass
        class Testone(TestOne): pass
    """)
    found = [paths.recording_path(item, trial) for item in items for trial in (None, 1)]
    assert found[0].name == "test_it-a.json"
    assert len({path.name.lower() for path in found}) == 2 * (len(ids) + 2)
    for path in found:
        assert path.parent == pytester.path / "recordings" / items[0].path.stem
        assert re.fullmatch(r"\w[\w.-]{,110}\.json", path.name, re.ASCII)

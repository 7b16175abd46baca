"""What every request middleware must do, on a real server. Traces are read with no wait."""

import contextlib
import http.client
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from highbar.testing import load
from support.processes import serve
from support.records import TraceFile, wait_for


@pytest.fixture(scope="session")
def server(http_driver, tmp_path_factory):
    path = tmp_path_factory.mktemp("http") / "trace.jsonl"
    with serve(http_driver.command, HIGHBAR_TRACES_URL=path) as running:
        running.file = TraceFile(path)
        yield running
        assert "highbar could not" not in running.output()


@pytest.fixture(scope="session")
def bare_server(http_driver):
    with serve(http_driver.command, CONFORMANCE_BARE=1) as running:
        yield running


class Client:
    """One connection, whose requests carry one test id."""

    def __init__(self, server):
        self.server = server
        self.id = uuid.uuid4().hex
        self.connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=20)

    def open(self, path, method="GET", body=None, headers=None):
        headers = {"X-Highbar-Test": self.id} if headers is None else headers
        self.connection.request(method, path, body, headers)
        return self.connection.getresponse()

    def fetch(self, *args, **kwargs):
        response = self.open(*args, **kwargs)
        headers = [(k.lower(), v) for k, v in response.getheaders() if k.lower() != "date"]
        return response.status, headers, response.read()

    def records(self, kind):
        return self.server.file.records(kind, test=self.id)

    def turn(self):
        return self.server.file.one("turn", test=self.id)

    def close(self):
        self.connection.close()


@pytest.fixture
def client(server):
    with contextlib.closing(Client(server)) as client:
        yield client


@pytest.fixture
def gate(tmp_path):
    yield tmp_path / "gate"
    (tmp_path / "gate").touch()


def test_handler_tags_its_whole_turn_and_no_other(client):
    client.fetch("/tagged?session=s1")
    client.fetch("/plain")
    calls = [c for c in load(client.server.file.path).calls if c.context.get("test") == client.id]
    sessions = [(call.args["text"], call.context.get("session_id")) for call in calls]
    assert sessions == [("before", "s1"), ("after", "s1"), ("plain", None)]


def test_request_is_one_tagged_turn(client):
    assert client.fetch("/plain?text=hi")[::2] == (200, b"hi")
    turn, (call,) = client.turn(), client.records("tool")
    assert (turn["status"], turn["message"], turn["response"]) == (200, "hi", "hi")
    assert "error" not in turn
    assert call["turn_id"] == turn["turn_id"] == client.records("turn_start")[0]["turn_id"]
    assert "note" in client.server.file.declared()


@pytest.mark.parametrize(
    ("method", "path"),
    [
        *[("GET", path) for path in ("/plain", "/teapot", "/events", "/sized", "/crash")],
        *[("GET", f"/empty?status={status}") for status in (200, 204, 304)],
        ("HEAD", "/plain"),
    ],
)
def test_response_equals_the_bare_apps(client, bare_server, method, path):
    with contextlib.closing(Client(bare_server)) as bare:
        assert client.fetch(path, method) == bare.fetch(path, method)


def test_turn_is_there_at_the_last_byte_of_a_sized_stream(client, gate):
    assert client.fetch(f"/sized?gate={gate}")[2] == b"abcdef"
    assert client.turn()["status"] == 200
    assert len(client.records("tool")) == 1


@pytest.fixture
def slow_close(gate, http_driver):
    """Waitress sends the headers of an empty response only after `close()`, so let that end."""
    if "waitress" in http_driver.name:
        threading.Timer(0.2, gate.touch).start()
    return gate


@pytest.mark.parametrize("status", [200, 204, 304])
def test_turn_is_there_with_the_headers_of_an_empty_response(client, slow_close, status):
    assert client.fetch(f"/empty?status={status}&gate={slow_close}")[0] == status
    assert client.turn()["status"] == status


def test_turn_is_there_with_the_headers_of_a_head_response(client, slow_close):
    assert client.fetch(f"/background?gate={slow_close}", "HEAD")[0] == 200
    assert client.turn()["status"] == 200


def test_events_stream_and_keep_their_context(client, gate):
    response = client.open(f"/events?gate={gate}")
    assert response.readline() == b"data: first\n"
    assert [call["result"] for call in client.records("tool")] == ["first"]
    assert not client.records("turn")
    gate.touch()
    assert response.read() == b"\ndata: second\n\n"
    assert [call["turn_id"] for call in client.records("tool")] == [client.turn()["turn_id"]] * 2


def test_failed_request_is_a_failed_turn(client):
    assert client.fetch("/crash")[0] == 500
    turn = client.turn()
    assert turn.get("error") == "RuntimeError: boom" or turn["status"] == 500
    assert len(client.records("tool")) == 1


def test_stream_that_raises_is_recorded_and_not_a_clean_200(client):
    with pytest.raises(http.client.IncompleteRead):
        client.fetch("/broken")
    assert client.turn()["error"] == "RuntimeError: midway"


def test_disconnect_ends_the_turn_once(client):
    response = client.open("/endless")
    response.read(10)
    response.close()
    client.close()
    wait_for(lambda: client.records("turn"), 60)
    assert client.turn()["status"] == 200


def test_work_after_the_response_keeps_the_turns_context(client, gate):
    assert client.fetch(f"/background?gate={gate}")[2] == b"ok"
    turn = client.turn()
    gate.touch()
    (late,) = wait_for(lambda: client.records("tool"))
    assert (late["result"], late["turn_id"]) == ("late", turn["turn_id"])
    assert client.records("tool_start")[0]["background"] is True


def test_excluded_path_gets_no_turn_and_its_calls_are_untagged(client):
    client.fetch("/plain", "POST", b"x" * 70_000)  # which may leave its turn on the connection
    assert client.fetch(f"/health?text={client.id}")[::2] == (404, client.id.encode())
    assert len(client.records("turn_start")) == 1
    calls = [r for r in client.server.file.records("tool") if r["result"] == client.id]
    assert [{"context", "turn_id"} & call.keys() for call in calls] == [set(), set()]


def test_next_request_on_a_connection_inherits_nothing(client):
    client.fetch("/plain", "POST", b"x" * 70_000)
    client.fetch(f"/plain?text={client.id}", headers={})
    (call,) = [r for r in client.server.file.records("tool") if r["result"] == client.id]
    assert "context" not in call
    assert call["turn_id"] != client.turn()["turn_id"]


@pytest.mark.parametrize("suffix", ["x" * 4000, "caf\xe9 \xff", '"}\\'])
def test_odd_header_is_recorded_as_text(client, suffix):
    expected = client.fetch("/plain", headers={})
    sent = client.id + suffix
    assert client.fetch("/plain", headers={"X-Highbar-Test": sent}) == expected
    assert client.server.file.one("turn", test=sent[:256])["status"] == 200


def test_concurrent_requests_keep_their_own_tags(server):
    def request(_):
        with contextlib.closing(Client(server)) as client:
            client.fetch(f"/plain?text={client.id}")
            return client.id

    with ThreadPoolExecutor(8) as pool:
        ids = set(pool.map(request, range(40)))
    calls = [r for r in server.file.records("tool") if r["result"] in ids]
    assert sorted(call["context"]["test"] for call in calls) == sorted(ids)


@pytest.mark.slow
def test_load_over_two_workers(http_driver, workers, file):
    def request(number):
        with contextlib.closing(Client(running)) as client:
            headers = {"X-Highbar-Test": str(number)}
            assert client.fetch(f"/plain?text={number}", headers=headers)[0] == 200

    def both_workers_answer():
        list(pool.map(request, range(32)))
        return len({turn["turn_id"].partition("-")[0] for turn in file.records("turn")}) == 2

    command = f"{http_driver.command} {workers}"
    with serve(command, HIGHBAR_TRACES_URL=file.path) as running, ThreadPoolExecutor(16) as pool:
        wait_for(both_workers_answer, 90)
        before = len(file.records())
        list(pool.map(request, range(2000)))
        records = file.records()[before:]
        assert file.declared() == {"note"}
    turns = {r["turn_id"]: r for r in records if r["type"] == "turn"}
    calls = [r for r in records if r["type"] == "tool"]
    assert len(calls) == len(turns) == sum(r["type"] == "turn" for r in records) == 2000
    for call in calls:
        turn = turns[call["turn_id"]]
        assert call["context"]["test"] == turn["context"]["test"] == call["args"]["text"]
        assert turn["message"] == call["args"]["text"]


@pytest.mark.parametrize("path", ["/plain?text=hop", "/health?text=hop"])
def test_handoff_is_resumed_as_a_turn_of_the_senders_test(client, path):
    _, _, token = client.fetch("/hand_on")
    headers = {"x-highbar-handoff": token, "X-Highbar-Test": "another test"}
    assert client.fetch(path, headers=headers)[2] == b"hop"
    (handoff,) = client.records("handoff")
    _, resumed = wait_for(lambda: len(client.records("turn")) == 2 and client.records("turn"))
    assert resumed["handoff_id"] == handoff["id"]
    assert {call["turn_id"] for call in client.records("tool")} == {resumed["turn_id"]}


@pytest.mark.parametrize("token", ["", "hb1.a-1..00000000", "\xff\xfe", "x" * 4000], ids=len)
def test_bad_handoff_changes_no_response_and_leaves_the_test_header(client, token):
    headers = {"X-Highbar-Handoff": token, "X-Highbar-Test": client.id}
    assert client.fetch("/plain", headers=headers) == client.fetch("/plain", headers={})
    assert "handoff_id" not in client.turn()

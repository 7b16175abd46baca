"""A call that both a client and a server recorded, in one file or in a folder."""

import contextlib
import contextvars
import json

import pytest

import highbar
from highbar._cli import main
from highbar.testing import CannotVerify, Watch, call, load


def serve(server, link, error=None):
    def handle():
        with server.start_call("refund", {"order_id": "7", "fee": 1}, join=link) as served:
            server.run_tool("charge", {"amount": -5}, lambda amount: "charged")
            served.result, served.error = "done", error

    contextvars.Context().run(handle)


def converse(client, server, error=None, in_turn=True):
    turn = client.turn(message="Refund 7", test="t", session="s")
    with turn if in_turn else contextlib.nullcontext():
        client.run_tool("look", {}, lambda: None)
        with client.start_call("refund", {"order_id": "7"}) as sent:
            serve(server, sent.link, error)
            sent.result = "done"
        client.run_tool("notify", {}, lambda: None)


@pytest.fixture(params=["file", "client first", "server first"])
def place(request, tmp_path):
    """Return what to read, the client and the server."""
    if request.param == "file":
        return tmp_path / "a", highbar.Highbar(tmp_path / "a"), highbar.Highbar(tmp_path / "a")
    names = "ab" if request.param == "client first" else "ba"
    return tmp_path, *(highbar.Highbar(tmp_path / name) for name in names)


def output(capsys, *arguments):
    with contextlib.suppress(SystemExit):
        main(list(map(str, arguments)))
    return capsys.readouterr().out


@pytest.mark.parametrize("test", [None, "t"])
def test_counts_once_with_the_inner_call_under_it(place, test):
    path, client, server = place
    converse(client, server)
    trace = load(path, test=test)
    trace.assert_calls("look", call("refund", fee=1).returning("done"), "charge", "notify")
    _, refund, charge, _ = trace.only(turn=0).calls
    assert (charge.parent_id, charge.context) == (refund.id, refund.context)
    assert [charge.turn] == trace.turns


def test_a_failure_on_the_server_wins(place, capsys):
    path, client, server = place
    converse(client, server, error="declined")
    assert [each.error for each in load(path).only("refund").calls] == ["declined"]
    tools = json.loads(output(capsys, "stats", path, "--json"))["tools"]
    assert [tools["refund"][column] for column in ("calls", "failures", "unfinished")] == [1, 1, 0]
    assert tools["charge"]["calls"] == 1


@pytest.mark.parametrize("in_turn", [True, False])
def test_show(place, capsys, in_turn):
    path, client, server = place
    converse(client, server, in_turn=in_turn)
    shown = output(capsys, "show", path)
    assert shown.count("refund(") == 1
    assert shown.index("refund(") < shown.index("└ ") < shown.index("notify(")


def test_check_by_a_key_that_only_the_client_has(place, capsys, tmp_path_factory):
    path, client, server = place
    converse(client, server)
    rules = tmp_path_factory.mktemp("rules") / "rules.py"
    rules.write_text(
        "def rule_once(trace): trace.assert_calls('look', 'refund', 'charge', 'notify')\n"
        "def rule_no_charge(trace): trace.assert_not_called('charge')\n"
    )
    lines = output(capsys, "check", rules, path, "--by=session", "--json").splitlines()
    assert [json.loads(line)["verdict"] for line in lines] == ["held", "broken"]


def test_the_servers_own_file_has_the_call(tmp_path, capsys):
    converse(highbar.Highbar(tmp_path / "a"), highbar.Highbar(tmp_path / "b"))
    load(tmp_path / "b", test="t").assert_calls("refund", "charge")
    assert output(capsys, "show", tmp_path / "b").count("refund(") == 1
    assert json.loads(output(capsys, "stats", tmp_path / "b", "--json"))["tools"]["refund"]["calls"]


def test_a_server_with_a_slow_clock(tmp_path):
    converse(highbar.Highbar(tmp_path / "a"), highbar.Highbar(tmp_path / "b"))
    records = [json.loads(line) for line in (tmp_path / "b").read_text().splitlines()]
    for record in records:
        record |= {
            key: record[key] - 60 for key in record.keys() & {"ts", "started_at", "ended_at"}
        }
    (tmp_path / "b").write_text("".join(json.dumps(record) + "\n" for record in records))
    load(tmp_path).assert_calls("look", "refund", "charge", "notify")


def test_a_server_whose_records_are_partly_there(tmp_path):
    server = highbar.Highbar(tmp_path / "b")
    server.declare("charge")
    converse(highbar.Highbar(tmp_path / "a"), server)
    text = (tmp_path / "b").read_text()
    (tmp_path / "b").write_text(text[: text.index("\n", text.index("same_as")) + 1])
    with pytest.raises(CannotVerify, match="still open"):
        load(tmp_path).assert_not_called("charge")


def test_one_id_on_two_calls_hides_neither(place, capsys):
    path, client, server = place
    with client.start_call("refund", {"order_id": "7"}) as sent:
        serve(server, sent.link)
        serve(server, sent.link)
    assert len(load(path).only("refund").calls) == 2
    assert json.loads(output(capsys, "stats", path, "--json"))["tools"]["refund"]["calls"] == 2


def test_a_server_that_is_slow_to_begin_works_for_its_clients_test(file):
    with contextlib.closing(Watch(file.path, timeout=0.1)) as watch:
        first, hb = watch.begin(), highbar.Highbar()
        sent = hb.start_call("refund", {"order_id": "7"})
        sent.end(error="timed out")
        second = watch.begin()
        serve(hb, sent.link)
        assert [each.fn for each in first.calls] == ["refund", "charge"]
        assert second.calls == []

"""Credentials stay out with no setting, and ordinary values stay in."""

import contextlib
import dataclasses
import json
import random
import re
from typing import Annotated, Any

import httpx
import pydantic
import pytest
from starlette.requests import Request

import highbar
from highbar._cli import main
from highbar.adapter import register_framework
from highbar.archive import RedactionPolicy, build_recording_envelope, record_run
from highbar.testing import CannotVerify, call, load
from support import planted
from support.planted import CORE

SECRET = "s3cr3t-9f8e7d6c"
KEY = "gw_0123456789abcdefghij"


def fail(error):
    raise error


def use_everywhere(hb, value, printed):
    with contextlib.suppress(ValueError), hb.turn(message=value, user=value) as turn:
        turn.response = value
        hb.record_llm(requested=[{"fn": "pay", "args": {"a": value}}], error=printed)
        hb.record("pay", {"a": value}, result=value, error=printed)
        hb.record("pay", result=[printed, float("nan"), value])
        list(hb.tool(lambda a: (yield printed), name="pay")(value))
        hb.record_gap(ValueError(printed), tool="look")
        hb.tool(lambda *a: fail(ValueError(printed)), name="pay")(value)


@pytest.mark.parametrize("seed", range(10))
def test_a_planted_secret_is_in_no_trace_envelope_page_or_message(file, tmp_path, capsys, seed):
    hb, chance = highbar.Highbar(file.path, redact=["card_number"]), random.Random(seed)
    with record_run(hb) as recorder:
        for _ in range(60):
            value, printed = (planted.draw(chance, h) for h in (planted.HOLDERS, planted.PRINTED))
            assert CORE in repr(value) and CORE in repr(printed)
            use_everywhere(hb, value, printed)
    assert len(file.records("tool")) == 4 * 60
    assert [line for line in file.path.read_text("utf-8").splitlines() if CORE in line] == []
    assert CORE not in json.dumps(build_recording_envelope(recorder, complete=True))
    main(["show", str(file.path)])
    main(["show", str(file.path), "--html", str(tmp_path / "page.html")])
    shown = capsys.readouterr().out + (tmp_path / "page.html").read_text("utf-8")
    assert "redacted" in shown and CORE not in shown
    with pytest.raises(AssertionError) as caught:
        load(file.path).assert_called(call("pay", a=value, password=CORE, b={"cookie": CORE}))
    assert CORE not in str(caught.value)


@pytest.mark.parametrize("seed", range(3))
def test_a_policy_finds_the_same_in_what_an_earlier_release_recorded(seed):
    chance, policy = random.Random(seed), RedactionPolicy("p", keys=["cardNumber"])
    for _ in range(150):
        value = planted.draw(chance, planted.JSON_HOLDERS + planted.PRINTED)
        event = {"v": 1, "type": "tool", "ts": 1.0, "fn": "pay", "args": {}, "result": value}
        envelope = build_recording_envelope(
            {"events": [event]},
            complete=True,
            run_id="r",
            dropped_events=0,
            privacy="redacted",
            policy=policy,
        )
        assert CORE not in json.dumps(envelope), value


@pytest.mark.parametrize("key", planted.ORDINARY)
def test_an_ordinary_key_is_untouched(hb, file, key):
    holders = [h for h in planted.JSON_HOLDERS + planted.PRINTED if "@" not in repr(h("k", "v"))]
    values = [hold(spell(key), SECRET) for hold in holders for spell in planted.SPELLINGS]
    hb.record("f", {key: SECRET, "all": values}, result=values, error=values)
    record = file.one()
    assert record["args"] == {key: SECRET, "all": values}
    assert record["result"] == record["error"] == values
    assert "degraded" not in record


@pytest.mark.parametrize(
    "value",
    [
        {"password": None, "has_password": True, "api_key": False},
        "{'password': None, 'has_password': True} secret=null",
        ["password", "email"],
        "missing fields: ['password', 'email']",
        "Invalid password: it needs 8 characters",
        "if password == other: pass",
        "http://shop.test:8080/users/ann@x.example?cc=bob@x.example",
        "ssh://git@host.test/repo",
        "{'u':'http://localhost:8000','e':'bob@x.example'}",
        "http://localhost:8000|bob@x.example https://shop.test,mailto:bob@x.example",
    ],
)
def test_what_gives_nothing_away_is_kept(hb, file, value):
    hb.record("f", result=value)
    assert (file.one()["result"], file.one().get("degraded")) == (value, None)


@pytest.mark.parametrize(
    "value",
    [
        "failed: " + repr(f"user=ann\npassword={SECRET}"),
        f'bad: {{"url":"https://a.test/?a=1\\u0026api_key={SECRET}"}}',
        f'{{"url":"postgres:\\/\\/ann:{SECRET}@db.test"}}',
        f"authorization=Token {SECRET}",
        f"Cookie=a=1; b={SECRET}",
        *({key: SECRET} for key in ("CLIENTSECRET", "user[password]", "API Key")),
    ],
)
def test_a_credential_is_found_in_a_rarer_spelling(hb, file, value):
    hb.record("f", result=value)
    assert "[redacted]" in str(file.one()["result"]) and SECRET not in file.path.read_text()


def test_a_plain_word_in_a_hidden_object_stays_in_the_result(hb, file):
    orders = {"1042": {"status": "shipped", "code": SECRET}}
    hb.tool(lambda orders: orders["1042"], name="look", omit="orders")(orders)
    hb.record("sign_up", result={"password": ["required"], "email": ["required"]})
    hb.record("configure", result="postgres://postgres:postgres@db.test")
    hb.record("log_in", {"password": pydantic.SecretStr("letmein")}, result="used letmein")
    assert [each["result"] for each in file.records("tool")] == [
        {"status": "shipped", "code": "[redacted]"},
        {"password": "[redacted]", "email": ["required"]},
        "postgres://postgres:[redacted]@db.test",
        "used [redacted]",
    ]


def test_only_the_value_goes(hb, file):
    text = "User(name='ann', password='a, b', keys={'api_key': [1, {2: ']'}], 'n': 3}) secret=x y"
    hb.record("f", {"sql": "UPDATE users SET password='x'"}, result=text)
    assert file.one()["args"] == {"sql": "UPDATE users SET password='x'"}
    assert file.one()["result"] == (
        "User(name='ann', password='[redacted]', keys={'api_key': '[redacted]', 'n': 3})"
        " secret=[redacted] y"
    )


def test_keep_records_one_credential_and_redact_wins(file):
    hb = highbar.Highbar(file.path, keep=["passWord", "cookie"], redact=["cookie", "is_ill"])
    hb.record("f", {"password": "a", "db_password": "b", "cookie": "c", "is_ill": True})
    assert file.one()["args"] == {"password": "a"} | dict.fromkeys(
        ["db_password", "cookie", "is_ill"], "[redacted]"
    )


def test_a_test_that_matches_on_a_credential_is_told_of_keep(hb, file):
    hb.tool(lambda password: 1, name="log_in")(SECRET)
    trace = load(file.path)
    for check in (trace.assert_called, trace.assert_not_called):
        with pytest.raises(CannotVerify, match=re.escape('Highbar(keep=["password"])')) as caught:
            check(call("log_in", password=SECRET))
        assert SECRET not in str(caught.value)


def test_broken_arguments_are_kept_unless_they_name_a_credential(hb, file):
    for raw in ('{"order": 7', f"{{\napi_key {SECRET}"):
        hb.start_call("f", raw_args=raw).end(error="unreadable")
    assert [each["raw_args"] for each in file.records("tool")] == ['{"order": 7', "[redacted]"]


def test_a_result_loses_only_the_part_that_quotes_a_secret(hb, file):
    pay = hb.tool(lambda card, n: {"ok": True, "note": f"{card} paid"}, name="pay", omit="card")
    hb.tool(lambda: [pay(SECRET, 1)], name="check_out")()
    list(hb.tool(lambda api_key: (yield f"with {api_key}"), name="stream")(SECRET))
    hb.record("sign_in", result={"access_token": SECRET, "link": f"/t/{SECRET}"})
    assert [(each["result"], each["degraded"][-1]) for each in file.records("tool")] == [
        ({"ok": True, "note": "[redacted] paid"}, "/result/note"),
        ([{"ok": True, "note": "[redacted] paid"}], "/result/0/note"),
        (["with [redacted]"], "/result/0"),
        ({"access_token": "[redacted]", "link": "/t/[redacted]"}, "/result/link"),
    ]


def test_a_dummy_password_does_not_take_its_word_out_of_an_error(hb, file):
    hb.record("log_in", {"password": "password"}, error="wrong password")
    assert file.one()["error"] == "wrong password"


class Injected:
    pass


register_framework(injected=[Injected])


@pytest.mark.parametrize("is_decorated", [True, False])
def test_an_injected_text_goes_from_errors_only(hb, file, is_decorated):
    def query(user: Annotated[str, Injected], state: Annotated[dict, Injected], fails):
        text = f"{user} asked about {state['topic']}"
        return fail(OSError(text)) if fails else text

    for fails in (False, True):
        args = {"user": "ann@x.example", "state": {"topic": "refunds"}, "fails": fails}
        with contextlib.suppress(OSError):
            hb.tool(query)(**args) if is_decorated else hb.run_tool("query", args, query)
    returned, failed = file.records("tool")
    assert returned["result"] == "ann@x.example asked about refunds"
    assert failed["error"] == "OSError: [redacted] asked about refunds"


def refused(header):
    request = httpx.Request("POST", "http://127.0.0.1/v1", headers=[header])
    return httpx.HTTPStatusError(f"bad key {KEY}", request=request, response=httpx.Response(401))


@pytest.mark.parametrize("header", [("Authorization", f"Bearer {KEY}"), ("x-goog-api-key", KEY)])
def test_a_clients_key_is_in_no_error(file, header):
    hb = highbar.Highbar(file.path, keep=["authorization"])
    with pytest.raises(RuntimeError), hb.turn():
        try:
            raise ExceptionGroup("both", [refused(header)])
        except ExceptionGroup as group:
            raise RuntimeError(f"failed: {group.exceptions}") from None
    try:
        raise refused(header)
    except httpx.HTTPError as error:
        hb.record_llm(error=str(error))
    assert file.one("llm")["error"] == "bad key [redacted]"
    assert "bad key [redacted]" in file.one("turn")["error"]


def test_a_clients_key_is_known_by_its_variable_or_its_shape(hb, file, monkeypatch):
    monkeypatch.setenv("MISTRAL_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_API_KEY", "ollama")
    hb.record_llm(error=f"ollama refused {KEY} and sk-proj-{'a1' * 12}")
    assert file.one("llm")["error"] == "ollama refused [redacted] and [redacted]"


def test_a_context_object_is_left_out_of_a_model(hb, file):
    @dataclasses.dataclass
    class Context(Injected):
        deps: str

    class Job(pydantic.BaseModel):
        name: str
        ctx: Any
        more: list[Any] = []
        hidden: Any = pydantic.Field(None, exclude=True)

    inner = Job(name="b", ctx=Request({"type": "http", "headers": [], "state": SECRET}))
    job = Job(name="a", ctx=Context(SECRET), more=[{"job": inner}], hidden=Context(SECRET))
    hb.record("run", {"job": job}, result=pydantic.RootModel[Any](Context(SECRET)))
    assert SECRET not in file.path.read_text()
    assert file.one()["args"]["job"]["more"] == [
        {"job": {"name": "b", "ctx": "<Request>", "more": []}}
    ]


def test_a_policy_removes_quotations_of_what_was_never_recorded(hb):
    with record_run(hb) as recorder, hb.turn(message=f"my password is {SECRET}"):
        hb.record("log_in", {"password": SECRET})
    policy = RedactionPolicy("p", keys=["password"])
    envelope = build_recording_envelope(recorder, complete=True, privacy="redacted", policy=policy)
    assert envelope["recording"]["events"][-1]["message"] == "my password is [redacted]"


def test_structure_only_keeps_no_name_of_a_handoff_or_a_host(hb):
    with record_run(hb) as recorder, hb.turn():
        hb.hand_off("mail ann@x.example")
    recording = recorder.recording()
    recording["events"][-1]["source_file"] = "acme-prod.jsonl"
    text = json.dumps(
        build_recording_envelope(
            recording, complete=True, dropped_events=0, privacy="structure-only"
        )
    )
    assert '"handoff"' in text
    assert "ann@" not in text and "acme" not in text

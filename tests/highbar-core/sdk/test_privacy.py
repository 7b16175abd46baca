"""What must never reach the file. The adapters' suites cover the real frameworks' objects."""

import dataclasses
import functools

import pytest
from starlette.requests import Request

import highbar


@dataclasses.dataclass
class Login:
    user: str
    Password: str


@pytest.fixture
def hb(file):
    yield highbar.Highbar(file.path, redact=["password", "API_KEY"])
    assert "hunter2" not in file.path.read_text()


def test_keys_are_withheld_in_any_case_and_at_any_depth(hb, file):
    @hb.tool
    def sign_in(password, more):
        return [Login("ann", password)]

    with hb.turn(api_key="hunter2", user="ann"):
        assert sign_in("hunter2", {"rows": [{"Api_Key": {"v": "hunter2"}, "n": 1}]})
    record = file.one()
    assert record["args"] == {
        "password": "[redacted]",
        "more": {"rows": [{"Api_Key": "[redacted]", "n": 1}]},
    }
    assert record["result"] == [{"user": "ann", "Password": "[redacted]"}]
    assert record["context"] == {"api_key": "[redacted]", "user": "ann"}
    assert record["degraded"] == [
        "/args/password",
        "/args/more/rows/0/Api_Key",
        "/result/0/Password",
        "/context/api_key",
    ]


def test_requested_raw_args_errors_and_yields(hb, file):
    hb.record_llm(requested=[{"fn": "f", "args": {"password": "hunter2"}}])
    hb.record_llm(requested=[{"fn": "f", "raw_args": '{"password": "hunter2'}])
    hb.start_call("f", raw_args='{"password": "hunter2').end(error={"password": "hunter2"})
    list(hb.tool(lambda: (yield {"password": "hunter2"}))())
    assert file.records("llm")[0]["degraded"] == ["/requested/0/args/password"]
    assert file.records("tool")[0]["raw_args"] == "[redacted]"


def test_keyword_that_clashes_with_a_positional_name(hb, file):
    hb.tool(lambda password, /, **extra: None)("hunter2", password="hunter2")
    assert list(file.one()["args"].values()) == ["[redacted]"] * 2


def test_free_text_is_not_scanned(hb, file):
    hb.record("f", {"note": 'the "password": is safe'})
    assert file.one()["args"] == {"note": 'the "password": is safe'}
    assert "degraded" not in file.one()


def test_text_that_only_begins_like_json_is_kept(hb, file):
    hb.record("f", result='[INFO] the "password" of ann was reset')
    assert file.one()["result"] == '[INFO] the "password" of ann was reset'


def test_one_name_alone_is_a_list_of_one(file):
    highbar.Highbar(file.path, redact="pin").record("f", {"pin": 1, "p": 2})
    assert file.one()["args"] == {"pin": "[redacted]", "p": 2}


def test_context_of_another_highbars_turn_is_redacted(hb, file, tmp_path):
    with highbar.Highbar(tmp_path / "other").turn(password="hunter2"):
        hb.record("f")
    assert file.one()["context"] == {"password": "[redacted]"}


def test_either_highbars_keys_are_withheld_from_a_shared_call(hb, file):
    tool = highbar.Highbar(file.path).tool(lambda password: {"password": password}, name="f")
    with hb.start_call("f", {"password": "hunter2"}):
        tool("hunter2")
    assert file.one()["result"] == {"password": "[redacted]"}


def test_web_request_is_never_recorded(hb, file):
    request = Request({"type": "http", "headers": [(b"authorization", b"hunter2")]})
    hb.tool(lambda request, n: [request])(request, 1)
    assert (file.one()["args"], file.one()["result"]) == ({"n": 1}, ["<Request>"])


def test_annotation_that_cannot_be_resolved_still_hides_its_parameter(hb, file):
    @hb.tool
    def look_up(n: int, config: "RunnableConfig | None" = None):  # noqa: F821
        return n

    look_up(1, {"configurable": {"token": "hunter2"}})
    assert file.one()["args"] == {"n": 1}


def test_keys_that_are_bytes_or_in_a_view(hb, file):
    hb.record("f", {"raw": {b"Password": "hunter2"}, "view": {"password": "hunter2"}.items()})
    assert [[*each.values()] for each in file.one()["args"].values()] == [["[redacted]"]] * 2


def test_omitted_parameter_is_withheld_whoever_reports_the_call(hb, file):
    pay, args = hb.tool(lambda card, n: n, name="pay", omit="card"), {"card": "hunter2", "n": 1}
    hb.record_llm(requested=[{"fn": "pay", "args": args}])
    with hb.start_call("pay", args):
        pay(**args)
    assert file.one()["args"] == file.one("tool_start")["args"] == {"n": 1}
    assert file.one("llm")["degraded"] == ["/requested/0/args/card"]


@pytest.mark.parametrize("secret", ["password", "card"])
def test_position_that_another_decorator_shifts_is_not_leaked(hb, file, secret):
    def pay(db, password, card): ...

    shifted = functools.wraps(pay)(lambda *args: pay("db", *args))
    hb.tool(shifted, omit="card")(*("hunter2" if k == secret else 1 for k in ("password", "card")))
    assert (file.one()["args"], file.one()["degraded"]) == ({}, ["/args"])


def test_misspelt_omit_is_logged(hb, complaints):
    hb.tool(lambda card: None, name="pay", omit="crad")
    assert "cannot omit ['crad'] from pay" in complaints.take()


def test_an_error_that_quotes_a_secret_is_degraded_and_the_host_gets_it_whole(hb, file):
    with pytest.raises(ValueError, match="hunter2"), hb.turn():
        hb.tool(lambda password: int(password), name="sign_in")("hunter2")
    for record in file.one(), file.one("turn"):
        assert record["error"] == "ValueError: invalid literal for int() with base 10: '[redacted]'"
        assert "/error" in record["degraded"]


def test_a_short_secret_and_a_later_calls_error_are_left_alone(hb, file):
    for password in ("12x", "production"):
        with pytest.raises(ValueError, match=password):
            hb.tool(lambda password: int(password), name="sign_in")(password)
    hb.record("deploy", error="production is down")
    short, _, later = file.records("tool")
    assert short["error"].endswith("'12x'")
    assert later["error"] == "production is down"


def test_json_text_stays_text_and_is_changed_only_for_a_redacted_key(hb, file):
    hb.record("f", {"a": '{"n": 1, "Password" : "hunter2"}', "b": '{"n":  "password"}'})
    assert file.one()["args"] == {
        "a": '{"n": 1, "Password": "[redacted]"}',
        "b": '{"n":  "password"}',
    }
    assert file.one()["degraded"] == ["/args/a"]

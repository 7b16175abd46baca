"""A recording is committed, so it holds no secret, and it still replays."""

import json
import shutil

import pytest

from support.model_server import chat, chat_call, model_server, response, streamed
from support.planted import CORE
from support.processes import ROOT

pytest.importorskip("openai")

PROJECT = """
    import json, random, highbar, openai
    from support import planted

    TODAY = planted.CORE + os.environ["TODAY"]
    SCHEMA = {"type": "object", "properties": {"password": {"type": "string", "default": "x=1"}}}
    TOOLS = [{"type": "function", "function": {"name": "log_in", "parameters": SCHEMA}}]
    pytestmark = pytest.mark.replay
    shop = highbar.Highbar(redact=["card_number", "name"])
    if os.environ["TODAY"] == "1":
        other = highbar.Highbar(redact=["city"])  # of a module that a later run does not load

    def ask(*contents, **options):
        messages = [{"role": "user", "content": content} for content in contents]
        return openai.OpenAI().chat.completions.create(model="m", messages=messages, **options)

    def arguments(reply):
        return json.loads(reply.choices[0].message.tool_calls[0].function.arguments)

    @pytest.mark.parametrize("seed", range(5))
    def test_planted(trace, seed):
        chance = random.Random(seed)
        values = [planted.draw(chance, planted.JSON_HOLDERS + planted.PRINTED) for _ in range(80)]
        shop.record("look", result=values)
        ask(*(each if isinstance(each, str) else json.dumps(each) for each in values))

    def test_another_token():
        ask(json.dumps({"access_token": TODAY, "city": "Oslo"}), f"Use {TODAY}", tools=TOOLS)

    def test_a_result_that_quotes_an_omitted_argument():
        ask(shop.tool(lambda dsn: f"{dsn} is down", name="query", omit="dsn")(TODAY))

    def test_a_schema_in_the_prompt():
        ask(f"Answer with a string for each of {json.dumps(SCHEMA)}", "say a string")

    def test_a_prompt_that_quotes_what_the_trace_hid():
        shop.record("sign_in", {"password": TODAY}, result={"access_token": TODAY[::-1]})
        ask(f"Used {TODAY} and got {TODAY[::-1]}")

    @pytest.mark.parametrize("said", [
        "A password is required.",
        'headers = {"Authorization": f"Bearer {token}"}',
        'Send {"api_key": "YOUR_API_KEY"} to postgresql://user:pass@localhost/db',
    ])
    def test_an_ordinary_answer(said):
        ask(json.dumps({"errors": {"password": ["required"]}}), f"say {said}")

    USER = "user" if os.environ["TODAY"] == "1" else "ann"

    @pytest.mark.replay(vary={"user": USER, "password": "password"})
    def test_vary_a_word_of_the_api():
        reply = ask(f"I am {USER}", "log_in password password")
        assert arguments(reply) == {"password": "password"}

    def test_remote_server():
        urls = [f"https://a.test/mcp?token={TODAY}&team=7", f"https://ann:{TODAY}@a.test/mcp"]
        urls.append(f"https://a.test/s/{TODAY}0123456789/mcp")
        urls.append(f"https://a.test/shop-staging-eu-west-1/mcp?card_number={TODAY[-6:]}")
        tools = [{"type": "mcp", "server_label": "a", "server_url": url} for url in urls]
        openai.OpenAI().responses.create(
            model="m", input=[{"role": "user", "content": "Hi"}], tools=tools
        )

    @pytest.mark.replay(vary={"password": TODAY + '"é'})
    def test_vary():
        password = TODAY + '"é'
        assert arguments(ask(f"log_in password {password}")) == {"password": password}
        chunks = ask(f"say {password}", stream=True)
        assert [each.choices[0].delta.content for each in chunks] == [password]

    def test_keep():
        kept = highbar.Highbar(keep=["passphrase"])
        kept.declare("unlock")
        assert arguments(ask("unlock passphrase made-up")) == {"passphrase": "made-up"}

    def test_refused_credential():
        ask(f"log_in password {TODAY}")

    def test_refused_omitted():
        shop.tool(lambda pin: 1, name="pay", omit="pin")
        ask("pay pin 1234")

    def test_refused_quotation():
        ask(json.dumps({"cardNumber": TODAY}), f"say {TODAY}", stream=True)

    def test_refused_in_an_earlier_request():
        ask(f"I have {TODAY}")
        ask(json.dumps({"api_key": TODAY}))
"""


def answer(request):
    """Obey "say TEXT" and "TOOL ARGUMENT VALUE"."""
    if "input" in request:
        return response() | {"tools": request["tools"]}
    first, _, rest = request["messages"][-1]["content"].partition(" ")
    if first in ("log_in", "unlock", "pay"):
        return chat(chat_call(first, json.dumps(dict([rest.split(" ", 1)]))))
    reply = chat(content=rest if first == "say" else "Done.")
    return streamed(reply) if request.get("stream") else reply


def test_recordings_hold_no_secret_and_replay(run, pytester, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    with model_server() as model:
        model.next = lambda: answer(model.requests[-1])
        monkeypatch.setenv("OPENAI_BASE_URL", model.url)
        monkeypatch.setenv("TODAY", "1")
        done = run(PROJECT, "--highbar-record", "--highbar-html=page.html")
        sent = len(model.requests)
        monkeypatch.setenv("TODAY", "2")
        replayed = run(PROJECT, "-k", "not refused")
        assert len(model.requests) == sent

    failures = {test: text for test, text in done.failures.items() if text}
    keys = {"credential": "password", "omitted": "pin", "quotation": "cardNumber"}
    keys["in_an_earlier_request"] = "api_key"
    assert failures.keys() == {f"test_refused_{case}" for case in keys}, done.output
    for case, key in keys.items():
        assert f"holds the value of {key!r}" in failures[f"test_refused_{case}"]
    assert replayed.code == 0, replayed.output

    saved = {path.stem: path.read_text("utf-8") for path in pytester.path.glob("recordings/*/*")}
    assert len(saved) == len(done.failures) - len(keys)
    for text in (*saved.values(), done.output, (pytester.path / "page.html").read_text("utf-8")):
        assert CORE not in text
    (call,) = json.loads(saved["test_another_token"])["calls"]
    assert call["request"]["tools"] == model.requests[5]["tools"]
    assert "redacted" not in saved["test_a_schema_in_the_prompt"]
    assert "team=7" in saved["test_remote_server"]
    assert "shop-staging-eu-west-1/mcp?card_number=[redacted]" in saved["test_remote_server"]


def test_recordings_of_the_first_release_replay_and_a_miss_shows_no_secret(pytester, monkeypatch):
    shutil.copytree(ROOT / "tests/data/v1/replay", pytester.path, dirs_exist_ok=True)
    source = (pytester.path / "shop_test.txt").read_text()
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:9/v1")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.makepyfile(test_shop=source)
    pytester.runpytest_subprocess("-phighbar_pytest", "test_shop.py").assert_outcomes(passed=2)

    pytester.makepyfile(test_shop=source.replace("made-up-3", "made-up-33"))
    done = pytester.runpytest_subprocess("-phighbar_pytest", "test_shop.py")
    done.assert_outcomes(passed=1, failed=1)
    assert "a secret in it differs" in done.stdout.str()
    assert "made-up-3" not in done.stdout.str()

"""Record a project once, then replay it unchanged and changed. Each run holds many cases."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.model_server import chat, model_server
from support.processes import environment

pytest.importorskip("openai")

KEY = "sk-" + "0123456789" * 3
PROJECT = """
import asyncio, contextlib, contextvars, datetime, os, uuid
import openai, pytest
from support.wayward_agent import hb, refund

pytestmark = pytest.mark.replay
CHANGED = bool(os.environ.get("CHANGED"))
client = openai.OpenAI()

def ask(text, *more, system="Be kind.\\nRefund only delivered orders.", using=client, **options):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": text}, *more]
    return using.chat.completions.create(messages=messages, **{"model": "m", **options})

def say(text, *more, **options):
    with contextlib.suppress(openai.APIError):
        return ask(text, *more, **options).choices[0].message.content

def test_prompt():
    say("hi", system=f"Be kind.\\nRefund only {'shipped' if CHANGED else 'delivered'} orders.")

def test_schema():
    schema = {"properties": {"n": {"type": "string" if CHANGED else "number"}}}
    say("hi", tools=[{"type": "function", "function": {"name": "refund", "parameters": schema}}])

def test_result():
    say("hi")
    asked = {"role": "assistant", "tool_calls": [{"id": "1"}]}
    ask("hi", asked, {"role": "tool", "tool_call_id": "1", "content": f"paid: {not CHANGED}"})

def test_skips_on_error():
    if say(f"{CHANGED}") is None:
        pytest.skip("the model is down")

def test_fewer():
    for text in ["a", "b"][CHANGED:]:
        say(text)

def test_more():
    for _ in range(1 + CHANGED):
        say("a")

def test_none():
    if not CHANGED:
        say("a")

def test_parallel():
    async def main():
        async with openai.AsyncOpenAI() as using:
            async def converse(text):
                first = (await ask(text, using=using)).choices[0].message.content
                return (await ask(first, using=using)).choices[0].message.content
            texts = sorted("abcdefgh", reverse=CHANGED)
            assert await asyncio.gather(*map(converse, texts)) == [f"re: re: {t}" for t in texts]
    asyncio.run(main())

@pytest.mark.replay(vary=["uuid", "datetime"])
def test_vary():
    text = f"{uuid.uuid4()} at {datetime.datetime.now().isoformat()}"
    pieces = [chunk.choices[0].delta.content for chunk in ask(text, stream=True)]
    assert "".join(pieces) == f"re: {text}" and len(pieces) > 5

@pytest.mark.replay(vary=["uuid"])
def test_vary_one_to_one():
    first = uuid.uuid4()
    say(str(first))
    say(f"again {uuid.uuid4() if CHANGED else first}")

@pytest.mark.replay(vary=["date"])
def test_vary_not_the_model():
    say("hi", model="m-2024-11-20" if CHANGED else "m-2024-08-06")

def test_mcp_credentials():
    token = f"t0ps3cret-{uuid.uuid4()}"
    tool = {"type": "mcp", "authorization": token, "headers": {"Authorization": token}}
    servers = [{"type": "url", "authorization_token": token}]
    ask("hi", tools=[tool], extra_body={"mcp_servers": servers})

def test_retried():
    assert say("busy once") == "re: busy once"

def test_error():
    with pytest.raises(openai.InternalServerError) as caught:
        ask("down")
    assert "re: down" in caught.value.response.text

@pytest.mark.trials(3, min_pass=2)
def test_trials(trials=[]):
    trials.append(1)
    say(f"{len(trials)} {CHANGED and len(trials) == 3}")
    assert len(trials) != 2

@pytest.fixture
def around():
    say("before")
    yield
    say("after")

def test_fixtures(around):
    pass

def test_other_requests():
    httpx = pytest.importorskip("httpx")
    def app(environ, start_response):
        start_response("200 OK", [])
        return [b"the app"]
    body = {"model": "m", "messages": []}
    with httpx.Client(transport=httpx.WSGITransport(app)) as own:
        assert own.post("http://127.0.0.1/v1/chat/completions", json=body).text == "the app"
    with httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(204))) as other:
        assert other.post("http://127.0.0.1/messages", json={"text": "hi"}).status_code == 204
    say("hi")

def test_bad_key():
    say(f"my key is {client.api_key}")

def test_bad_body():
    say("hi")
    assert False

@pytest.fixture
def broken():
    yield
    raise OSError

def test_bad_teardown(broken):
    say("hi")

def test_bad_both(scripted_model):
    pass

@pytest.mark.replay(vary=[r"\\d+"])
def test_bad_kind():
    pass

contexts = []

def test_bad_late(trace):
    trace.forbid("refund")
    say("hi")
    with hb.turn():
        contexts.append(contextvars.copy_context())

def test_bad_is_late_now():
    contexts[0].run(refund, "1")
    pytest.skip()
"""
STALE = {
    "test_prompt": (
        "Model call 1 of 1 differs from recordings/test_it/test_prompt.json:\n"
        "  system:\n    - Refund only delivered orders.\n    + Refund only shipped orders.\nIf"
    ),
    "test_schema": "refund].function.parameters.properties.n.type:\n    - number\n    + string",
    "test_result": "messages[3: tool].content:\n    - paid: True\n    + paid: False",
    "test_skips_on_error": "- False\n    + True",
    "test_fewer": "only 1 of the 2 model calls in recordings/test_it/test_fewer.json. Unused: 1.",
    "test_more": "Model call 2 is not in recordings/test_it/test_more.json",
    "test_none": "saw no model call",
    "test_vary_one_to_one": "one to one",
    "test_vary_not_the_model": "- m-2024-08-06\n    + m-2024-11-20",
    "test_trials": "test_trials.trial-3.json:",
}


def echo(server):
    request = server.requests[-1]
    text = request["messages"][1]["content"]
    if not request.get("stream"):
        return chat(content=f"re: {text}")
    text = f"re: {text}"
    deltas = [{"content": text[start : start + 7]} for start in range(0, len(text), 7)]
    chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    return "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks).encode()


@pytest.fixture(scope="module")
def server():
    with model_server() as server:

        class Handler(server.RequestHandlerClass):
            def send_response(self, status):
                texts = [request["messages"][1]["content"] for request in server.requests]
                if texts[-1] == "down":
                    status = 500
                elif texts[-1] == "busy once" and texts.count("busy once") == 1:
                    status = 429
                super().send_response(status)
                self.send_header("retry-after-ms", "1")

        server.RequestHandlerClass = Handler
        server.process_request = server.process_request_thread  # one at a time, for `echo`
        server.socket.listen(32)
        server.next = lambda: echo(server)
        yield server


def run(folder, server, *args, **variables):
    """Return the text of each failure by its test, or None for a test that did not fail."""
    env = environment(
        OPENAI_BASE_URL=server.url,
        OPENAI_API_KEY=KEY,
        PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
        TMPDIR=str(folder),
        **variables,
    )
    command = [sys.executable, "-m", "pytest", "-phighbar_pytest", "--junitxml=j.xml", "--tb=short"]
    done = subprocess.run([*command, *args], cwd=folder, env=env, capture_output=True, timeout=300)
    assert done.returncode in (0, 1, 2), done.stdout + done.stderr
    failures = {}
    for case in ElementTree.parse(folder / "j.xml").iter("testcase"):
        text = case.findtext("failure") or case.findtext("error")
        failures[case.get("name")] = failures.get(case.get("name")) or text
    return failures


def files(folder):
    return {path.name: path.read_bytes() for path in folder.glob("recordings/test_it/*")}


@pytest.fixture(scope="module")
def recorded(server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    (folder / "test_it.py").write_text(PROJECT)
    (folder / "recordings/test_it").mkdir(parents=True)
    (folder / "recordings/test_it/test_bad_body.json").write_text("old")
    return folder, run(folder, server, "--highbar-record")


@pytest.fixture
def project(recorded, tmp_path):
    return Path(shutil.copytree(recorded[0], tmp_path / "project"))


def test_only_a_test_that_passed_is_saved(recorded):
    folder, failures = recorded
    bad = {f"test_bad_{name}" for name in ("key", "body", "teardown", "both", "kind", "late")}
    assert {name for name, text in failures.items() if text} == bad, failures
    assert "holds the API key" in failures["test_bad_key"]
    assert "not both" in failures["test_bad_both"]
    assert "'uuid', 'datetime'" in failures["test_bad_kind"]
    saved = files(folder)
    assert {n: text for n, text in saved.items() if "bad" in n} == {"test_bad_body.json": b"old"}
    assert {f"test_trials.trial-{n}.json" for n in (1, 2, 3)} < saved.keys()
    assert KEY.encode() not in b"".join(saved.values())
    assert b"t0ps3cret" not in saved["test_mcp_credentials.json"]


@pytest.mark.parametrize(("name", "statuses"), [("retried", [200]), ("error", [500])])
def test_only_the_last_try_is_saved(recorded, name, statuses):
    calls = json.loads(files(recorded[0])[f"test_{name}.json"])["calls"]
    assert [call["reply"]["status"] for call in calls] == statuses


def test_replay_passes_with_no_request_even_from_a_reformatted_file(project, server):
    for path in project.glob("recordings/*/test_[pv]*"):
        text = json.dumps(json.loads(path.read_bytes()), indent=4, sort_keys=True)
        path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    before = len(server.requests)
    failures = run(project, server, "-k", "not bad")
    assert failures.keys() > STALE.keys()
    assert not any(failures.values()), failures
    assert len(server.requests) == before


def test_a_change_fails_and_is_named(project, server):
    (project / "recordings/test_it/test_error.json").unlink()
    before = len(server.requests)
    failures = run(project, server, "-k", "not bad or bad_body", CHANGED="1")
    expected = STALE | {
        "test_error": "There is no recording recordings/test_it/test_error.json. To make it",
        "test_bad_body": "recordings/test_it/test_bad_body.json is damaged",
    }
    assert {name for name, text in failures.items() if text} == expected.keys()
    for name, text in expected.items():
        assert text in failures[name]
    assert len(server.requests) == before


def test_live_calls_the_model_and_saves_nothing(project, server):
    saved, before = files(project), len(server.requests)
    failures = run(project, server, "--highbar-live", "-k", "prompt or none", CHANGED="1")
    assert failures["test_prompt"] is None
    assert "saw no model call" in failures["test_none"]
    assert len(server.requests) == before + 1
    assert files(project) == saved


def test_an_interrupted_test_keeps_its_old_recording(project, server):
    saved = files(project)
    with (project / "test_it.py").open("a") as file:
        file.write("def test_schema():\n    say('new')\n    raise KeyboardInterrupt\n")
    run(project, server, "--highbar-record", "-k", "prompt or schema", CHANGED="1")
    now = files(project)
    assert [name for name in now if now[name] != saved.get(name)] == ["test_prompt.json"]

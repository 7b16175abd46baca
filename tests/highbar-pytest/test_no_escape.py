"""No request from a scripted or replayed test reaches a model, and other traffic is left alone."""

import asyncio
import multiprocessing

import pytest

from highbar_pytest._models import relay
from highbar_pytest._models.addresses import is_to_a_provider
from highbar_pytest._models.exchange import HttpRequest, Reply

SENDERS = """
import asyncio, contextlib, http.client, importlib.util, io, json, urllib.request
URL = os.environ["MODEL"]
BODY = json.dumps({"model": "m", "messages": [], "input": "Hi"}).encode()

def httpx(path):
    return __import__("httpx").post(URL + path, content=BODY).text
def requests(path):
    return __import__("requests").post(URL + path, data=BODY).text
def requests_with_a_file(path):
    return __import__("requests").post(URL + path, data=io.BytesIO(BODY)).text
def urllib3(path):
    return __import__("urllib3").request("POST", URL + path, body=BODY).data.decode()
def urllib_(path):
    with urllib.request.urlopen(URL + path, BODY) as response:
        return response.read().decode()
def http_client(path):
    with contextlib.closing(http.client.HTTPConnection(URL.partition("//")[2])) as connection:
        connection.putrequest("POST", path)
        connection.putheader("content-length", len(BODY))
        connection.endheaders(BODY)
        return connection.getresponse().read().decode()
def aiohttp_with_a_file(path):
    return aiohttp(path, io.BytesIO(BODY))
def aiohttp(path, body=BODY):
    async def post():
        async with __import__("aiohttp").ClientSession(URL, trust_env=True) as session:
            return await (await session.post(path, data=body)).text()
    return asyncio.run(post())

LIBRARIES = "httpx requests requests_with_a_file urllib3 aiohttp aiohttp_with_a_file".split()
SENDERS = [urllib_, http_client]
SENDERS += [globals()[n] for n in LIBRARIES if importlib.util.find_spec(n.partition("_")[0])]
each_sender = pytest.mark.parametrize("send", SENDERS)
"""
CHILD = """
import os, urllib.request
def ask():
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    with urllib.request.urlopen(url, b'{"model": "m", "messages": []}') as response:
        assert b"Hello." in response.read()
"""
STARTERS = """
import child, multiprocessing, subprocess, sys
COMMAND = [sys.executable, "-c", "import child; child.ask()"]
def start(how):
    before = dict(os.environ)
    if how == "subprocess":
        subprocess.run(COMMAND, check=True)
    elif how == "own-environment":
        subprocess.run(COMMAND, check=True, env=os.environ | {"A": "b"})
    else:
        process = multiprocessing.get_context(how).Process(target=child.ask)
        process.start()
        process.join()
        assert process.exitcode == 0
    assert dict(os.environ) == before
"""


def failed(done):
    return {name: text for name, text in done.failures.items() if text}


def test_a_script_answers_or_refuses_each_library(run, provider):
    source = """
@each_sender
def test_answered(scripted_model, send):
    scripted_model.reply("Scripted")
    assert "Scripted" in send("/v1/chat/completions")
@each_sender
def test_refused(scripted_model, send):
    with contextlib.suppress(Exception):
        send("/v1/embeddings")
@each_sender
def test_left_alone(scripted_model, send):
    assert "embedding" in send("/orders")
"""
    done = run(SENDERS + source)
    refused = {name for name in done.failures if "refused" in name}
    assert len(refused) >= 2
    assert failed(done).keys() == refused, done.output
    assert all("POST /v1/embeddings" in text for text in failed(done).values())
    assert provider.paths == ["/orders"] * len(refused)


def test_any_model_request_is_recorded_and_replayed(run, provider):
    source = """
@each_sender
@pytest.mark.replay
def test_it(trace, send):
    assert "0.5" in send("/v1/embeddings")
    assert "Hello." in send("/v1/messages")
    trace.assert_at_most(llm_calls=1, input_tokens=100)
"""
    recorded = run(SENDERS + source, "--highbar-record")
    assert recorded.code == 0, recorded.output
    provider.paths.clear()
    replayed = run(SENDERS + source)
    assert (replayed.code, provider.paths) == (0, []), replayed.output


def test_all_under_a_base_url_is_a_models(run, provider, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/v1")
    source = """
def test_under(scripted_model):
    with contextlib.suppress(OSError):
        urllib_("/v1/files")
def test_beside(scripted_model):
    urllib_("/v10/files")
def test_the_agents_sdks_traces(scripted_model):
    urllib_("/v1/traces/ingest")
"""
    assert failed(run(SENDERS + source)).keys() == {"test_under"}
    assert provider.paths == ["/v10/files"]


@pytest.mark.parametrize(
    "host, expected",
    [
        ("api.openai.com:443", True),
        ("europe-west4-aiplatform.googleapis.com", True),
        ("bedrock-runtime.eu-west-1.amazonaws.com", True),
        ("s3.eu-west-1.amazonaws.com", False),
        ("api.openai.com.example", False),
    ],
)
def test_a_providers_host_is_known(host, expected):
    assert is_to_a_provider(HttpRequest("GET", f"https://{host}/anything", {})) is expected


def test_a_childs_key_is_not_sent_to_a_guessed_provider():
    guessed = HttpRequest("POST", "https://provider.example/v1", {"authorization": "Bearer .env"})
    assert "OPENAI_BASE_URL" in relay._why_not_to_send(guessed, relay.CHILD_WITH_DEFAULT)
    assert relay._why_not_to_send(guessed, relay.CHILD) is None


def test_a_transport_with_a_spare_one_sends_nothing(scripted_model, provider):
    httpx = pytest.importorskip("httpx")
    transport = httpx.HTTPTransport()
    transport.fallback = httpx.HTTPTransport()
    scripted_model.reply("Scripted")
    with httpx.Client(transport=transport) as client:
        reply = client.post(f"{provider.url}/v1/messages", json={"model": "m", "messages": []})
    assert ("Scripted" in reply.text, provider.paths) == (True, [])


def test_a_key_in_a_query_is_not_recorded(run, pytester, provider, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    source = """
@pytest.mark.replay
def test_it():
    urllib.request.urlopen(URL + "/files?subscription-key=hunter2&after=7").close()
"""
    assert run(SENDERS + source, "--highbar-record").code == 0
    saved = (pytester.path / "recordings/test_it/test_it.json").read_text()
    assert ('"after": "7"' in saved, "hunter2" in saved) == (True, False)


def test_a_child_has_its_tests_script_or_recording(run, pytester, provider, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/v1")
    monkeypatch.delenv("TMPDIR")  # too long a path for the fork server's socket
    pytester.makepyfile(child=CHILD)
    ways = ["subprocess", "own-environment", *multiprocessing.get_all_start_methods()]
    source = f"""
@pytest.mark.parametrize("how", {ways})
def test_script(trace, scripted_model, how):
    scripted_model.reply("Hello.", "Hello.")
    start(how)
    start(how)
    assert trace.usage.llm_calls == 2
@pytest.mark.replay
@pytest.mark.parametrize("how", {ways})
def test_replay(how):
    start(how)
"""
    recorded = run(STARTERS + source, "--highbar-record")
    assert (recorded.code, len(provider.paths)) == (0, len(ways)), recorded.output
    replayed = run(STARTERS + source, "-k", "replay")
    assert (replayed.code, len(provider.paths)) == (0, len(ways)), replayed.output


def test_a_childs_signed_request_is_not_sent_on(run, pytester, provider, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/v1")
    signed = 'urllib.request.Request(url, headers={"authorization": "AWS4-HMAC-SHA256 x"})'
    pytester.makepyfile(child=CHILD.replace("urlopen(url", f"urlopen({signed}"))
    source = "@pytest.mark.replay\ndef test_it():\n    subprocess.run(COMMAND)"
    done = run(STARTERS + source, "--highbar-record")
    assert "its AWS signature is for another address" in done.failures["test_it"]
    assert provider.paths == []


def test_a_key_that_the_provider_issues_is_not_recorded(run, pytester, provider):
    provider.errors.append(Reply(body={"value": "ek_for_a_browser"}))
    source = "@pytest.mark.replay\ndef test_it():\n    urllib_('/v1/embeddings')"
    assert run(SENDERS + source, "--highbar-record").code == 0
    saved = (pytester.path / "recordings/test_it/test_it.json").read_text()
    assert ('"value": "<not saved>"' in saved, "ek_" in saved) == (True, False)


def test_a_proxy_gets_no_scripted_request(run, provider, monkeypatch):
    pytest.importorskip("aiohttp")
    monkeypatch.setenv("http_proxy", provider.url)
    monkeypatch.setenv("no_proxy", "")
    source = """
def test_it(scripted_model):
    scripted_model.reply("Scripted")
    assert "Scripted" in aiohttp("/v1/messages")
"""
    assert (run(SENDERS + source).code, provider.paths) == (0, [])


def test_aiohttps_test_client_reaches_the_app(scripted_model):
    web = pytest.importorskip("aiohttp.web")
    test_utils = pytest.importorskip("aiohttp.test_utils")

    async def answer(request):
        return web.Response(text="From the app")

    async def ask():
        app = web.Application()
        app.router.add_post("/v1/messages", answer)
        async with test_utils.TestClient(test_utils.TestServer(app)) as client:
            reply = await client.post("/v1/messages", json={"model": "m", "messages": []})
            return await reply.text()

    assert asyncio.run(ask()) == "From the app"


def test_a_wider_fixture_has_a_recording_of_its_own(run, pytester, provider):
    source = """
@pytest.fixture(scope="module")
def conversation():
    with hb.turn():
        yield_later = urllib_("/v1/messages")
    yield yield_later
    urllib_("/v1/embeddings")
@pytest.fixture(scope="module")
def silent(): pass
@pytest.mark.replay
@pytest.mark.parametrize("n", range(2))
def test_it(trace, conversation, silent, n):
    assert "Hello." in conversation
    trace.assert_at_most(llm_calls=1, input_tokens=100)
"""
    recorded = run(SENDERS + source, "--highbar-record")
    assert (recorded.code, len(provider.paths)) == (0, 2), recorded.output
    for options in ([], ["-k", "1"]):
        replayed = run(SENDERS + source, *options)
        assert (replayed.code, len(provider.paths)) == (0, 2), replayed.output
    saved = [path.name for path in pytester.path.glob("recordings/*/*")]
    assert saved == ["fixture.conversation.json"]


def test_a_script_keeps_fixtures_and_leftovers_from_the_model(run, provider):
    source = """
import threading
GO, THREADS = threading.Event(), []
def ask_later(send):
    GO.wait()
    with contextlib.suppress(Exception):
        send("/v1/messages")
@pytest.fixture(scope="module")
def warm():
    with contextlib.suppress(Exception):
        urllib_("/v1/messages")
def test_bad_fixture(scripted_model, warm): pass
@pytest.mark.parametrize("daemon", [True, False])
def test_bad_leftovers(scripted_model, daemon):
    for send in SENDERS:
        THREADS.append(threading.Thread(target=ask_later, args=[send], daemon=daemon))
        THREADS[-1].start()
def test_live(trace):
    GO.set()
    for thread in THREADS:
        thread.join()
    urllib_("/v1/chat/completions")
"""
    done = run(SENDERS + source, "--highbar-timeout=0.1")
    assert provider.paths == ["/v1/chat/completions"]
    assert [test[:8] for test in failed(done)] == ["test_bad"] * 3, done.output
    assert all("was kept from the model" in text for text in failed(done).values())

"""What today's SDKs send and expect, under a script and in a replay."""

import pytest

from highbar.testing import call

anthropic = pytest.importorskip("anthropic")
openai = pytest.importorskip("openai")

ASK = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}


@pytest.fixture
def claude(provider):
    with anthropic.Anthropic(base_url=provider.url, api_key="none", max_retries=0) as client:
        yield client.beta.messages


def test_a_thread_keeps_its_tools(scripted_model, claude):
    ran = []

    def tool(name):
        return anthropic.beta_tool(lambda: ran.append(name) or "ok", name=name, description=name)

    runner = claude.tool_runner(**ASK, tools=[tool("look")])
    runner.add_tools(tool("refund"))
    scripted_model.reply(call("look"), call("look"), call("refund"), "Done")
    runner.until_done()
    assert ran == ["look", "look", "refund"]


def test_a_toolset_and_a_stored_prompt_offer_what_they_do_not_list(
    scripted_model, claude, provider
):
    scripted_model.reply(call("computer.key", text="a"), call("refund"))
    (block,) = claude.create(**ASK, tools=[{"type": "computer_toolset_20260801"}]).content
    assert (block.toolset_name, block.name) == ("computer", "key")
    with openai.OpenAI(base_url=provider.url, api_key="none") as client:
        assert client.responses.create(prompt={"id": "p"}).output[0].name == "refund"


def test_a_compaction_takes_a_step_and_counts(trace, scripted_model, provider):
    scripted_model.reply("A summary")
    with openai.OpenAI(base_url=provider.url, api_key="none") as client:
        (item,) = client.responses.compact(model="m", input="A long talk").output
    assert (item.encrypted_content, trace.usage.llm_calls, provider.paths) == ("A summary", 1, [])


def test_an_error_has_anthropics_type(scripted_model, claude):
    scripted_model.reply(529)
    with pytest.raises(anthropic.APIStatusError, match="overloaded_error"):
        claude.create(**ASK)


def test_an_error_reaches_a_transport_that_retries(scripted_model, provider):
    httpx = pytest.importorskip("httpx")

    class Retrying(httpx.BaseTransport):
        def __init__(self):
            self.inner = httpx.HTTPTransport()

        def handle_request(self, request):
            response = self.inner.handle_request(request)
            return self.inner.handle_request(request) if response.is_error else response

    scripted_model.reply(503, "Hello.")
    with httpx.Client(transport=Retrying()) as client:
        assert "Hello." in client.post(f"{provider.url}/v1/messages", json=ASK).text
    assert provider.paths == []


def test_an_error_reaches_urllib3s_retries(scripted_model, provider):
    urllib3 = pytest.importorskip("urllib3")
    retries = urllib3.Retry(1, allowed_methods=None, status_forcelist=[503])
    scripted_model.reply(503, "Hello.")
    reply = urllib3.request("POST", f"{provider.url}/v1/messages", json=ASK, retries=retries)
    assert reply.json()["content"][0]["text"] == "Hello."


def test_only_what_the_model_sees_is_compared(run, provider, monkeypatch):
    source = """
        import openai, uuid
        def ask(path="/v1", text="Hi", **more):
            client = openai.OpenAI(base_url=os.environ["MODEL"] + path, api_key="none")
            return client.responses.create(model="m", input=text, **more).output_text
        @pytest.mark.replay
        def test_cache_key():
            ask(prompt_cache_key=uuid.uuid4().hex, metadata={"run": uuid.uuid4().hex})
        @pytest.mark.replay
        def test_order():
            names = list(os.environ["ORDER"])
            schema = {"type": "object", "required": names}
            ask(tools=[{"type": "function", "name": n, "parameters": schema} for n in names])
        @pytest.mark.replay
        def test_tmp_path(tmp_path):
            ask(text=f"Tidy {tmp_path / 'notes'}")
        @pytest.mark.replay
        def test_deployment():
            ask(f"/openai/deployments/{os.environ['ORDER']}")
    """
    monkeypatch.setenv("ORDER", "ab")
    assert run(source, "--highbar-record").code == 0
    monkeypatch.setenv("ORDER", "ba")
    failures = {name: text for name, text in run(source).failures.items() if text}
    assert failures.keys() == {"test_deployment"}
    assert "+ /openai/deployments/ba/responses" in failures["test_deployment"]


def test_a_recording_that_spells_out_tmp_path_replays(run, provider, pytester):
    source = """
        import openai
        @pytest.mark.replay
        def test_it(request, FIXTURE):
            client = openai.OpenAI(base_url=os.environ["MODEL"], api_key="none")
            folder = request.config.rootpath / "base" / "test_it0"
            client.responses.create(model="m", input=f"Tidy {folder}")
    """
    assert run(source.replace("FIXTURE", "monkeypatch"), "--highbar-record").code == 0
    assert run(source.replace("FIXTURE", "tmp_path"), "--basetemp=base").code == 0


def test_errors_are_retried_as_they_were(run, provider):
    source = """
        import openai
        client = openai.OpenAI(base_url=os.environ["MODEL"], api_key="none", max_retries=1)
        @pytest.mark.replay
        def test_it():
            for advice in (None, "false"):
                with pytest.raises(openai.RateLimitError) as raised:
                    client.responses.create(model="m", input=str(advice))
                assert raised.value.response.headers.get("x-should-retry") == advice
            assert client.responses.create(model="m", input="Hi").output_text == "Hello."
    """
    provider.fail(429)
    provider.fail(429)
    provider.fail(429, **{"x-should-retry": "false"})
    provider.fail(400, **{"x-should-retry": "true"})
    for options in (["--highbar-record"], []):
        done = run(source, *options)
        assert (done.code, len(provider.paths)) == (0, 5), done.output

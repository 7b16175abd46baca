"""When interception is on, and how it meets pytest's options. No model's client is needed."""

import pytest

from support.model_server import chat, model_server


def test_no_http_library_is_loaded_for_a_test(run):
    done = run("""
        import sys
        @pytest.fixture
        def scripted_model(): return "the user's own"
        def test_it(trace, scripted_model):
            assert not {"aiohttp", "httpx", "httpx2", "urllib3"} & sys.modules.keys()
    """)
    assert done.code == 0, done.output


def test_the_options_exclude_each_other(run):
    done = run("def test_it(): pass", "--highbar-record", "--highbar-live")
    assert done.code == pytest.ExitCode.USAGE_ERROR
    assert "exclude each other" in done.output


def test_an_agent_in_another_process_is_refused(run):
    source = """
        @pytest.mark.replay
        def test_replay(): pass
        def test_script(scripted_model): pass
    """
    failures = run(source, "--highbar-traces=server.jsonl").failures
    for name in ("test_replay", "test_script"):
        assert "cannot be used with --highbar-traces: the agent runs in another" in failures[name]


def test_wider_fixtures_are_left_out_and_workers_save(run, pytester, monkeypatch):
    pytest.importorskip("httpx")
    source = """
        import httpx
        ORIGINAL = httpx.Client._transport_for_url
        def ask(text):
            body = {"model": "m", "messages": [{"role": "user", "content": text}]}
            httpx.post(os.environ["MODEL"] + "/chat/completions", json=body).raise_for_status()
        @pytest.fixture(scope="class")
        def wide():
            ask("wide")
            yield
            ask("wide")
        class TestIt:
            @pytest.mark.replay
            def test_it(self, wide): ask("mine")
        def test_unpatched():
            assert httpx.Client._transport_for_url is ORIGINAL
        @pytest.fixture
        def no_hook(monkeypatch):
            monkeypatch.delattr(httpx.Client, "_transport_for_url")
        def test_no_hook(no_hook, request):
            with pytest.raises(pytest.fail.Exception, match="has no Client._transport_for_url"):
                request.getfixturevalue("scripted_model")
    """
    with model_server(*[chat()] * 3) as server:
        monkeypatch.setenv("MODEL", server.url)
        done = run(source, "--highbar-record", "-n1")
    assert done.code == 0, done.output
    [path] = pytester.path.glob("recordings/test_it/TestIt.test_it.*.json")
    assert "mine" in path.read_text()
    assert "wide" not in path.read_text()

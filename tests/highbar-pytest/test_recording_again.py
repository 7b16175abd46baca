"""What a run says of missed, changed and unused recordings, and `xfail`."""

import json
import subprocess
import sys
import textwrap

import pytest

from support.model_server import chat, chat_call, model_server

pytest.importorskip("httpx")
ASK = """
import httpx
def ask(text="Hi"):
    names = os.environ.get("TOOLS", "look").split()
    tools = [{"type": "function", "function": {"name": name}} for name in names]
    messages = [{"role": "user", "content": text}]
    body = {"model": "m", "messages": messages, "tools": tools}
    httpx.post(os.environ["MODEL"] + "/chat/completions", json=body).raise_for_status()
PROMPT = os.environ.get("PROMPT", "old")
"""
RECORD = "--highbar-record"
workers = pytest.mark.parametrize("workers", ["-n0", "-n2"])


@pytest.fixture
def model(monkeypatch):
    with model_server() as server:
        server.next = chat
        monkeypatch.setenv("MODEL", server.url)
        yield server


def with_ask(source):
    return ASK + textwrap.dedent(source)


def section(done, title):
    lines = done.output.partition(f" {title} =")[2].splitlines()[1:]
    return lines[: next((n for n, line in enumerate(lines) if line.startswith("=")), 0)]


def asking(*calls):
    return lambda: chat(*(chat_call(n, json.dumps(args), f"id_{n}") for n, args in calls))


@pytest.mark.skipif(sys.platform == "win32", reason="the ids are a POSIX shell's worst")
@workers
def test_the_printed_command_records_just_the_tests_that_missed(run, model, monkeypatch, workers):
    source = with_ask(r"""
        @pytest.fixture(scope="module")
        def shared(): ask("shared " + PROMPT)
        @pytest.mark.replay
        class TestIt:
            @pytest.mark.parametrize("p", ["a b", "it's $HOME `x`", 'a::b]["', "é\n\\", "", "*!"])
            def test_ids(self, p): ask(PROMPT if p != "" else "same")
            @pytest.mark.trials(2)
            def test_trials(self): ask(PROMPT)
            def test_shared(self, shared): pass
            def test_fails_by_itself(self):
                ask()
                assert PROMPT == "old"
    """)
    assert run(source, RECORD).code == 0
    monkeypatch.setenv("PROMPT", "new")
    command = section(run(source, workers), "replays that missed")[1]
    model.requests.clear()
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert "7 passed" in done.stdout, (command, done.stdout, done.stderr)
    assert len(model.requests) == 8


@workers
def test_the_summary_shows_what_changed(run, model, monkeypatch, pytester, workers):
    source = with_ask("""
        pytestmark = pytest.mark.replay
        @pytest.fixture(scope="module")
        def shared(): ask()
        def test_one(): ask(PROMPT)
        def test_shared(shared): pass
        @pytest.mark.trials(1)
        def test_trials(): ask()
    """)
    model.next = asking(("look", {"a": 1, "b": 2}), ("login", {"password": "xxx"}))
    assert "changes in" not in run(source, RECORD).output
    monkeypatch.setenv("PROMPT", "new")
    model.next = asking(("login", {"password": "xxx"}), ("look", {"b": 2, "a": 1}))
    assert "changes in" not in run(source, RECORD, workers).output
    for path in pytester.path.glob("recordings/*/*.json"):  # as from before secrets were hidden
        path.write_text(path.read_text().replace("xxx", "hunter2-hunter2"))
    monkeypatch.setenv("TOOLS", "cancel")
    model.next = asking(("look", {"a": 1, "b": 2}), ("cancel", {"booking": "X1\x9b"}))
    lines = ["  + offered cancel", "  - offered look", '  - login(password="[redacted]")']
    lines += [r'  + cancel(booking="X1\x9b")']
    assert section(run(source, RECORD, workers), "changes in recordings") == [
        *("test_it.py::test_one", *lines),
        *("test_it.py::test_shared (fixture.shared.json)", *lines),
        *("test_it.py::test_trials (trial 1)", *lines),
    ]


@workers
def test_a_whole_run_names_unused_recordings(run, model, pytester, workers):
    source = with_ask("""
        pytestmark = pytest.mark.replay
        @pytest.fixture(scope="module", params=[1])
        def shared(): ask()
        @pytest.mark.skip
        @pytest.mark.trials(2)
        def test_skipped(shared): pass
        def test_fails(): assert False
    """)
    pytester.makepyfile(test_off="import pytest; pytest.skip(allow_module_level=True)")
    used = ["test_skipped-1.trial-2", "fixture.shared-0", "test_fails"]
    unused = ["test_gone/test_a", "test_it/fixture.old", "test_it/test_skipped-1.trial-3"]
    for name in [*unused, *(f"test_it/{name}" for name in used), "test_off/test_a", "audio/a"]:
        path = pytester.path / "recordings" / f"{name}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("{}" if name == "audio/a" else '{"version": 1, "calls": []}')
    named = section(run(source, workers), "recordings that no test uses")
    assert named == [f"recordings/{name}.json" for name in unused]
    assert all((pytester.path / name).exists() for name in named)
    for option in ("-x", "test_it.py", "-kfails"):
        assert "no test uses" not in run(source, workers, option).output


@workers
def test_an_xfail_test_is_saved_and_fails_on_a_miss(run, model, monkeypatch, pytester, workers):
    source = with_ask("""
        pytestmark = [pytest.mark.replay, pytest.mark.xfail]
        RUNS = []
        @pytest.fixture(scope="module")
        def shared(): ask(PROMPT)
        def test_guardrail(trace):
            trace.forbid("refund")
            ask(PROMPT)
            refund(1)
        @pytest.mark.trials(2)
        def test_trials():
            RUNS.append(1)
            ask(PROMPT if len(RUNS) == 2 else "same")
            assert False
        def test_first(shared): assert False
        def test_second(shared): assert False
        def test_imperative():
            ask(PROMPT)
            pytest.xfail()
    """)
    assert "5 xfailed" in run(source, RECORD, workers).output
    assert len(list(pytester.path.glob("recordings/test_it/*.json"))) == 5
    model.requests.clear()
    assert "5 xfailed" in run(source, workers).output
    monkeypatch.setenv("PROMPT", "new")
    done = run(source, workers)
    assert ["differs from" in (text or "") for text in done.failures.values()] == [True] * 5
    assert section(done, "replays that missed")[1].count("test_it.py::") == 5
    assert (done.code, model.requests) == (1, [])


def test_an_xfail_before_any_model_call_keeps_the_older_file(run, model, monkeypatch, pytester):
    source = with_ask("""
        @pytest.mark.replay
        @pytest.mark.xfail
        def test_it():
            assert PROMPT == "old"
            ask()
    """)
    run(source, RECORD)
    monkeypatch.setenv("PROMPT", "new")
    assert run(source, RECORD).code == 0
    assert "Hi" in (pytester.path / "recordings/test_it/test_it.json").read_text()

"""One unchanged test records, replays and runs on a script, under every client stack."""

from importlib.util import find_spec

import pytest

from support.shop_provider import shop_provider

NEEDED = ["agents", "anthropic", "langchain", "langchain_openai", "pydantic_ai"]
NEEDED += ["highbar_langchain", "highbar_openai"]
CASES = 12 * 2 * 2  # stacks, sync and async, streamed and not

TESTS = """
import asyncio
from support.client_agents import STACKS
from support.shop_provider import ANSWER, LOOKUPS

@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("style", ["sync", "async"])
@pytest.mark.parametrize("stack", STACKS)
class Conversation:
    def test_orders(self, trace, stack, style, stream):
        trace.forbid("refund")
        run, run_async = STACKS[stack]
        answer = run(stream) if style == "sync" else asyncio.run(run_async(stream))
        assert answer == ANSWER
        trace.assert_calls(*LOOKUPS)
        assert [each.call.args for each in trace.requested] == [each.args for each in LOOKUPS]
        assert trace.usage.llm_calls == 2

@pytest.mark.replay
class TestRecorded(Conversation):
    pass

class TestScripted(Conversation):
    @pytest.fixture(autouse=True)
    def script(self, scripted_model, stream):
        scripted_model.reply(LOOKUPS, ANSWER)
        yield
        assert [bool(body.get("stream")) for body in scripted_model.requests] == [stream] * 2
"""


@pytest.mark.slow
def test_one_test_records_replays_and_runs_on_a_script(run, monkeypatch):
    # Only the child processes import them, which takes seconds.
    missing = [name for name in NEEDED if find_spec(name) is None]
    if missing:
        pytest.skip(f"needs {', '.join(missing)}")
    with shop_provider() as provider:
        monkeypatch.setenv("PROVIDER_URL", provider.url)
        recorded = run(TESTS, "--highbar-record", "-k", "TestRecorded", "--tb=short")
        assert recorded.code == 0, recorded.output
        assert len(provider.requests) == 2 * CASES
        assert sum(bool(body.get("stream")) for body in provider.requests) == CASES

        provider.requests.clear()
        offline = run(TESTS, "--tb=short")
        assert offline.code == 0, offline.output
        assert f"{2 * CASES} passed" in offline.output
        assert provider.requests == []

"""The real google-genai and boto3 clients, scripted, recorded, replayed and live."""

import pytest

from highbar.testing import call
from support.other_clients import WAYS, bedrock, gemini

REFUND = [("refund", {"order_id": "7"})]


@pytest.mark.parametrize("way", WAYS)
def test_a_script_answers(trace, scripted_model, provider, way):
    scripted_model.reply(call("refund", order_id="7"))
    assert WAYS[way](provider.url) == REFUND
    assert [(each.fn, each.args) for each in trace.requested] == REFUND
    assert provider.paths == []


@pytest.mark.parametrize("ask, kind", [(gemini, "RESOURCE_EXHAUSTED"), (bedrock, "Throttling")])
def test_a_scripted_error_has_the_providers_type(scripted_model, provider, ask, kind):
    scripted_model.reply(429)
    with pytest.raises(Exception, match=kind):
        ask(provider.url)


@pytest.mark.parametrize("way", WAYS)
def test_a_live_call_is_witnessed(trace, provider, way):
    assert WAYS[way](provider.url) == REFUND
    assert [(each.fn, each.args) for each in trace.requested] == REFUND
    assert (trace.usage.llm_calls, trace.usage.input_tokens) == (1, 100)


def test_they_replay_and_the_model_is_compared(run, provider, monkeypatch):
    pytest.importorskip("boto3")
    pytest.importorskip("google.genai")
    source = """
        from support.other_clients import WAYS, bedrock, gemini
        @pytest.mark.replay
        @pytest.mark.parametrize("way", WAYS)
        def test_way(trace, way):
            assert WAYS[way](os.environ["MODEL"]) == [("refund", {"order_id": "7"})]
            assert (trace.usage.input_tokens, trace.usage.output_tokens) == (100, 10)
        @pytest.mark.replay
        @pytest.mark.parametrize("ask", [bedrock, gemini])
        def test_model(ask):
            ask(os.environ["MODEL"], model=os.environ["NAME"])
    """
    monkeypatch.setenv("NAME", "large-20260101-v1")
    recorded = run(source, "--highbar-record")
    assert recorded.code == 0, recorded.output
    provider.paths.clear()
    monkeypatch.setenv("NAME", "large-20260202-v1")
    failures = {name: text for name, text in run(source).failures.items() if text}
    assert failures.keys() == {"test_model[bedrock]", "test_model[gemini]"}
    assert all("large-20260202-v1" in text for text in failures.values())
    assert provider.paths == []

"""What LangChain's own totals get wrong."""

import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage

import highbar
from highbar.testing import load
from highbar_langchain import CallbackHandler
from support.model_server import model_server


@pytest.fixture
def config(file):
    return {"callbacks": [CallbackHandler(highbar.Highbar(file.path))]}


def test_a_cached_reply_costs_nothing(file, config):
    usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
    replies = iter([AIMessage("Hello", usage_metadata=usage)])
    model = GenericFakeChatModel(messages=replies, cache=InMemoryCache())
    model.invoke("Hi", config)
    model.invoke("Hi", config)
    assert load(file.path).usage.input_tokens == 100


def test_a_free_model_is_no_cache(file, config):
    usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110, "total_cost": 0.0}
    replies = iter([AIMessage("Hello", usage_metadata=usage)])
    GenericFakeChatModel(messages=replies).invoke("Hi", config)
    assert load(file.path).usage.input_tokens == 100


def test_anthropics_compaction_and_unlisted_search_count(file, config):
    chat = pytest.importorskip("langchain_anthropic").ChatAnthropic
    passes = [{"input_tokens": 7000, "output_tokens": 20}, {"input_tokens": 3, "output_tokens": 1}]
    used = {"web_search_requests": 1, "web_fetch_requests": 0}
    reply = {"id": "1", "type": "message", "role": "assistant", "model": "m"}
    reply["content"] = [{"type": "text", "text": "Done"}]
    reply["usage"] = passes[1] | {"iterations": passes, "server_tool_use": used}
    with model_server(reply) as server:
        chat(model="m", api_key="none", base_url=server.url, max_tokens=9).invoke("Hi", config)
    trace = load(file.path)
    assert (trace.usage.input_tokens, [each.fn for each in trace.calls]) == (7003, ["web_search"])

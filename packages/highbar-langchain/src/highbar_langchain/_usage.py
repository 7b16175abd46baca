"""The tokens that a model call used, and what only the chunks of its stream can tell."""

from __future__ import annotations

from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.messages.ai import UsageMetadata, add_usage
from langchain_core.outputs import LLMResult

from highbar.providers import CODECS, ModelReply


class StreamFacts:
    """A stream's model name and usage, read from its chunks.

    LangChain's merged message concatenates repeated model names, and adds up repeated token counts.
    """

    def __init__(self) -> None:
        self.model: str | None = None
        #: The usage reported by the last chunk that had input tokens, and by the chunks after it.
        self.usage: UsageMetadata | None = None
        self.chunks_with_input_tokens = 0
        self._last_chunk: object = None

    def add(self, chunk: Any) -> None:
        message = getattr(chunk, "message", None)
        if not isinstance(message, AIMessage) or chunk is self._last_chunk:
            return  # every handler is told of each chunk
        self._last_chunk = chunk
        for facts in (chunk.generation_info or {}, message.response_metadata):
            self.model = facts.get("model_name") or self.model
        usage = message.usage_metadata
        if usage and usage["input_tokens"]:
            self.chunks_with_input_tokens += 1
            self.usage = usage
        elif usage:
            self.usage = add_usage(self.usage, usage)


def is_cached(messages: list[AIMessage], response: LLMResult | None) -> bool:
    """Whether the reply came from LangChain's cache.

    Such a reply has the integer `0` as its cost, and no `llm_output`. A free model's cost is a
    float.
    """
    costs = [dict(each.usage_metadata or {}).get("total_cost") for each in messages]
    is_marked = any(type(cost) is int and cost == 0 for cost in costs)
    return is_marked and not (response and response.llm_output)


def read_anthropics_usage(messages: list[AIMessage]) -> ModelReply:
    """Read Anthropic's own usage report.

    LangChain leaves out a compaction's tokens, and any search that appears only as a count.
    """
    for message in messages:
        usage = message.response_metadata.get("usage")
        if usage and message.response_metadata.get("model_provider") == "anthropic":
            # The standard blocks, since `content` has Anthropic's own only in one output version.
            blocks = [
                {"type": "server_tool_use", "id": block["id"], "name": block["name"]}
                for block in message.content_blocks
                if block["type"] == "server_tool_call"
            ]
            return CODECS["messages"].read_reply({"usage": usage, "content": blocks})
    return ModelReply()


def token_counts(
    messages: list[AIMessage], response: LLMResult | None, stream: StreamFacts, read: ModelReply
) -> dict[str, Any]:
    """Return the token keywords for `hb.record_llm`. `read` is from `read_anthropics_usage`."""
    if is_cached(messages, response):
        return {"input_tokens": 0, "output_tokens": 0, "cache_tokens": 0}
    anthropics = read.usage
    if anthropics and anthropics["input_tokens"] is not None:
        return {name: count for name, count in anthropics.items() if name != "model"}
    if stream.usage and stream.chunks_with_input_tokens > 1:  # they are running totals
        return _counts_in(stream.usage)
    for message in messages:
        if message.usage_metadata:  # with several choices, each holds the total for all of them
            return _counts_in(message.usage_metadata)

    # A model that gives no messages reports its tokens on the response.
    if response is None or not response.llm_output:
        return {}
    totals = response.llm_output.get("token_usage")
    if not isinstance(totals, dict):
        return {}
    return {
        "input_tokens": totals.get("prompt_tokens"),
        "output_tokens": totals.get("completion_tokens"),
    }


def _counts_in(usage: UsageMetadata) -> dict[str, Any]:
    details: dict[str, Any] = dict(usage.get("input_token_details") or {})
    cached = details.get("cache_read")
    for name, count in details.items():
        if name.endswith("_cache_read") and not cached:  # named after a tier, such as "priority"
            cached = count
    return {
        "input_tokens": usage["input_tokens"],
        "output_tokens": usage["output_tokens"],
        "cache_tokens": cached,
    }

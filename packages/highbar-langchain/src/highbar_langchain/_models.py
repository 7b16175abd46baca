"""Recording a model's response, and the calls in it that no tool event will report."""

from __future__ import annotations

from time import perf_counter
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.outputs import LLMResult

from highbar.adapter import guard

from . import _hosted
from ._catalog import Catalog
from ._runs import ModelRun


def record(
    catalog: Catalog, run: ModelRun, response: LLMResult | None, error: BaseException | None
) -> None:
    hb = catalog.hb
    generations = [each for group in response.generations for each in group] if response else []
    messages = [m for g in generations if isinstance(m := getattr(g, "message", None), AIMessage)]
    invalid = [call for message in messages for call in message.invalid_tool_calls]
    requested = [
        {"fn": c["name"], "args": catalog.visible(c["name"], c["args"]), "call_id": c["id"]}
        for message in messages
        for c in message.tool_calls
    ]
    requested += [
        {"fn": c["name"] or "", "raw_args": c["args"] or "", "call_id": c["id"]} for c in invalid
    ]
    blocks: list[Any] = []
    with guard("read a message's content blocks"):
        blocks += [b for m in messages if not isinstance(m.content, str) for b in m.content_blocks]
        listed = {each["call_id"] for each in requested}
        requested += [each for each in _hosted.requests(blocks) if each["call_id"] not in listed]
    served_by = messages[0].response_metadata.get("model_name") if messages else None
    hb.record_llm(
        model=served_by or run.metadata.get("ls_model_name"),
        provider=run.metadata.get("ls_provider"),
        latency_ms=round((perf_counter() - run.started) * 1000, 3),
        error=error,
        requested=requested,
        **_tokens(messages, response),
    )
    for call in invalid if error is None else ():
        started = hb.start_call(call["name"] or "", raw_args=call["args"] or "", call_id=call["id"])
        started.end(error="InvalidToolCall: LangChain could not read the arguments")
    with guard("record the tools that the provider ran"):
        _hosted.record(hb, blocks)


def _tokens(messages: list[AIMessage], response: LLMResult | None) -> dict[str, Any]:
    for message in messages:  # with several choices, each holds the total
        if usage := message.usage_metadata:
            return {
                "input_tokens": usage["input_tokens"],
                "output_tokens": usage["output_tokens"],
                "cache_tokens": usage.get("input_token_details", {}).get("cache_read"),
            }
    totals = ((response and response.llm_output) or {}).get("token_usage")
    if not isinstance(totals, dict):
        return {}
    return {
        "input_tokens": totals.get("prompt_tokens"),
        "output_tokens": totals.get("completion_tokens"),
    }

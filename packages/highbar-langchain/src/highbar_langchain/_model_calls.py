"""Recording a model's response, and the calls in it for which no tool callback will come."""

from __future__ import annotations

from time import perf_counter
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.outputs import LLMResult

from highbar import Highbar
from highbar.adapter import guard

from ._open_runs import ModelRun
from ._provider_calls import builtin_requests, record_provider_blocks
from ._registry import ToolRegistry


def record_model_call(
    registry: ToolRegistry, run: ModelRun, response: LLMResult | None, error: BaseException | None
) -> None:
    hb = registry.hb
    messages = _ai_messages(response)
    invalid_requests = _invalid_requests(messages)
    requested = _valid_requests(registry, messages) + invalid_requests

    blocks: list[Any] = []
    with guard("read a message's content blocks", on_failure=hb.record_gap):
        blocks = _content_blocks(messages)
        listed_ids = {request["call_id"] for request in requested}
        for request in builtin_requests(blocks):
            if request["call_id"] not in listed_ids:  # a custom tool's call is in both places
                requested.append(request)

    hb.record_llm(
        model=_model_name(run, messages),
        provider=run.metadata.get("ls_provider"),
        latency_ms=round((perf_counter() - run.started) * 1000, 3),
        error=error,
        requested=requested,
        **_token_counts(messages, response),
    )
    if error is None:  # after an error, the arguments may just have been cut off
        for request in invalid_requests:
            _record_invalid_call(hb, request)
    with guard("record the tools that the provider ran", on_failure=hb.record_gap):
        record_provider_blocks(hb, blocks)


def _ai_messages(response: LLMResult | None) -> list[AIMessage]:
    if response is None:
        return []
    messages = []
    for generations in response.generations:
        for generation in generations:
            message = getattr(generation, "message", None)  # only a chat model gives one
            if isinstance(message, AIMessage):
                messages.append(message)
    return messages


def _valid_requests(registry: ToolRegistry, messages: list[AIMessage]) -> list[dict[str, Any]]:
    requests = []
    for message in messages:
        for call in message.tool_calls:
            args = registry.visible_args(call["name"], call["args"])
            requests.append({"fn": call["name"], "args": args, "call_id": call["id"]})
    return requests


def _invalid_requests(messages: list[AIMessage]) -> list[dict[str, Any]]:
    """Return the calls whose arguments LangChain could not parse."""
    requests = []
    for message in messages:
        for call in message.invalid_tool_calls:
            requests.append(
                {"fn": call["name"] or "", "raw_args": call["args"] or "", "call_id": call["id"]}
            )
    return requests


def _record_invalid_call(hb: Highbar, request: dict[str, Any]) -> None:
    call = hb.start_call(request["fn"], raw_args=request["raw_args"], call_id=request["call_id"])
    call.end(error="InvalidToolCall: LangChain could not read the arguments")


def _content_blocks(messages: list[AIMessage]) -> list[Any]:
    blocks = []
    for message in messages:
        if not isinstance(message.content, str):
            blocks += message.content_blocks
    return blocks


def _model_name(run: ModelRun, messages: list[AIMessage]) -> Any:
    """Prefer the model that the server says it used to the one that was asked for."""
    if messages and messages[0].response_metadata.get("model_name"):
        return messages[0].response_metadata["model_name"]
    return run.metadata.get("ls_model_name")


def _token_counts(messages: list[AIMessage], response: LLMResult | None) -> dict[str, Any]:
    """Return the token keywords for `hb.record_llm`."""
    for message in messages:
        usage = message.usage_metadata
        if usage:  # with several choices, each holds the total for all of them
            return {
                "input_tokens": usage["input_tokens"],
                "output_tokens": usage["output_tokens"],
                "cache_tokens": usage.get("input_token_details", {}).get("cache_read"),
            }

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

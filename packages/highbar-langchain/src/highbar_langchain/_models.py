"""Recording a model's response, and the calls in it that no tool event will report."""

from __future__ import annotations

from time import perf_counter
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.outputs import LLMResult

from highbar import Highbar
from highbar.adapter import guard, structured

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
    for message in messages:
        if not isinstance(message.content, str):
            with guard("record the tools that the provider ran"):
                _record_server_tools(hb, message.content_blocks)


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


def _record_server_tools(hb: Highbar, blocks: list[Any]) -> None:
    results = {b.get("tool_call_id"): b for b in blocks if b["type"] == "server_tool_result"}
    for block in blocks:
        if block["type"] not in ("server_tool_call", "server_tool_call_chunk"):
            continue
        extras = block.get("extras", {})  # has an MCP tool's name, and its unreadable arguments
        name, args = extras.get("tool_name") or block.get("name"), structured(block.get("args"))
        raw = extras.get("arguments") if args is None else None
        call = hb.start_call(name, args, call_id=block.get("id"), raw_args=raw)
        result = results.get(block.get("id"), {})
        if result.get("status") == "error":
            call.error = result.get("extras", {}).get("error") or result.get("output") or True
        elif "output" in result:
            call.result = structured(result["output"])
        call.end()

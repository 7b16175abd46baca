"""Recording the tools that the provider ran, such as a web search."""

from __future__ import annotations

from typing import Any

from pydantic_ai.messages import ModelResponse, NativeToolCallPart, NativeToolReturnPart

from highbar import Call, Highbar
from highbar.providers import record_provider_call, structured

_UNFINISHED = ("calling", "generating", "in_progress", "incomplete", "interpreting", "searching")


def record_provider_parts(hb: Highbar, response: ModelResponse, awaiting: dict[str, Call]) -> None:
    """`awaiting` holds, by id, the calls whose result may come in a later response."""
    results = {p.tool_call_id: p for p in response.parts if isinstance(p, NativeToolReturnPart)}
    for call_id in results.keys() & awaiting.keys():
        outcome = _outcome(results[call_id])
        if outcome["status"] == "completed":
            awaiting.pop(call_id).end(outcome["result"], outcome["error"])
    for part in response.parts:
        if not isinstance(part, NativeToolCallPart):
            continue
        name, args = part.tool_name, structured(part.args)
        if name.startswith("mcp_server") and isinstance(args, dict):
            if args.get("action") == "list_tools":
                continue
            name, args = args.get("tool_name") or name, args.get("tool_args", args)
        outcome = {"status": None}
        if part.tool_call_id in results:
            outcome = _outcome(results[part.tool_call_id])
        call = record_provider_call(hb, name, args, call_id=part.tool_call_id, **outcome)
        if call is not None and outcome["status"] is None:
            awaiting[part.tool_call_id] = call
    # Anthropic can count a search, and leave it out of the content.
    parts = [p for p in response.parts if isinstance(p, NativeToolCallPart | NativeToolReturnPart)]
    searches = {part.tool_call_id for part in parts if part.tool_name == "web_search"}
    if "anthropic" in str(response.provider_name):
        for _ in range(response.usage.details.get("web_search_requests", 0) - len(searches)):
            record_provider_call(hb, "web_search", None, raw_args="", status=None)


def _outcome(part: NativeToolReturnPart) -> dict[str, Any]:
    """Most of Pydantic AI's models leave a failure in the content, in the provider's own words."""
    content: dict[str, Any] = part.content if isinstance(part.content, dict) else {}
    error = content.get("error") or content.get("error_code")
    has_failed = content.get("is_error") or content.get("status") == "failed"
    if not error and content.get("return_code"):
        error = f"The code exited with {content['return_code']}"
    if not error and (has_failed or part.outcome != "success"):
        error = "The provider reports a failure"
    if not error and content.get("status") in _UNFINISHED:
        return {"status": None}
    return {"status": "completed", "result": structured(part.content), "error": error}

"""Reading a reply of Anthropic's Messages API."""

from __future__ import annotations

from typing import Any

from .exchange import Event
from .witness_facts import (
    CUT_SHORT,
    Facts,
    Json,
    count,
    error_text,
    json_events,
    read_usage,
    tool_request,
)


def read_message(message: Any) -> Facts:
    facts = read_usage(message, "input_tokens", "output_tokens")
    if facts.input_tokens is not None:  # Anthropic counts cached tokens apart
        for name in ("cache_read_input_tokens", "cache_creation_input_tokens"):
            facts.input_tokens += count(message, "usage", name) or 0
    for block in message["content"]:
        # The provider's own calls have other types, such as "server_tool_use".
        if block["type"] == "tool_use":
            request = tool_request(block.get("name"), block.get("input"), block.get("id"))
            facts.requested.append(request)
    return facts


def read_message_stream(events: list[Event]) -> Facts:
    model = None
    usage: Json = {}
    content: list[Json] = []
    by_index: dict[int, Json] = {}
    written: dict[int, str] = {}
    error, has_ended = None, False
    for event in json_events(events):
        kind = event.get("type")
        if event.get("error"):
            error = error_text(event["error"])
        elif kind == "message_start":
            model = event["message"].get("model")
            usage.update(event["message"].get("usage") or {})
            content += event["message"].get("content") or ()
        elif kind == "content_block_start":
            content.append(dict(event["content_block"]))
            by_index[event["index"]] = content[-1]
            written[event["index"]] = ""
        elif kind == "content_block_delta" and event["delta"].get("partial_json"):
            written[event["index"]] += event["delta"]["partial_json"]
            by_index[event["index"]]["input"] = written[event["index"]]
        elif kind in ("message_delta", "message_stop"):
            has_ended = True
            totals = event.get("usage") or {}
            usage.update({name: total for name, total in totals.items() if total is not None})

    facts = read_message({"model": model, "usage": usage, "content": content})
    facts.error = error
    if not error and not has_ended:
        facts.error = CUT_SHORT
    return facts

"""What a reply says about its model call, and the helpers that the three readers share."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from .exchange import Event

Json = dict[str, Any]

CUT_SHORT = "The stream ended before the reply did"
FAILED = "The response failed"

# Where providers put the number of cached tokens, inside `usage`.
_CACHED_TOKEN_PATHS = (
    ("prompt_tokens_details", "cached_tokens"),
    ("input_tokens_details", "cached_tokens"),
    ("cache_read_input_tokens",),  # Anthropic
    ("prompt_cache_hit_tokens",),  # DeepSeek
    ("num_cached_tokens",),  # Mistral
    ("cached_tokens",),
)


@dataclass
class Facts:
    """The arguments of `trace.witness`."""

    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_tokens: int | None = None
    error: str | None = None
    requested: list[Json] = field(default_factory=list)


def read_usage(reply: Json, input_field: str, output_field: str) -> Facts:
    """Return the model's name and the counts of tokens."""
    usage = reply.get("usage")
    facts = Facts(input_tokens=count(usage, input_field), output_tokens=count(usage, output_field))
    if isinstance(reply.get("model"), str):
        facts.model = reply["model"] or None
    for path in _CACHED_TOKEN_PATHS:
        cached = count(usage, *path)
        # A server may fill one place with 0 and count in another.
        if cached is not None and not facts.cache_tokens:
            facts.cache_tokens = cached
    return facts


def count(value: object, *path: str) -> int | None:
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    if type(value) is int and value >= 0:
        return value
    return None


def tool_request(name: object, arguments: object, call_id: object) -> Json:
    """Return one entry of `requested`. The arguments are an object, or what the model wrote."""
    request: Json = {"fn": name if isinstance(name, str) else "", "call_id": call_id or None}
    try:
        args = _decode_if_text(_decode_if_text(arguments))  # some servers encode them twice
    except (ValueError, RecursionError):
        args = arguments
    if args is None or isinstance(args, dict):
        request["args"] = args or {}
    else:
        request["raw_args"] = arguments
    return request


def unreadable_request() -> Json:
    """Return a request that may be for any tool, so that no guardrail can rule it out."""
    return {"fn": "", "raw_args": "highbar cannot read what this reply asks for"}


def _decode_if_text(value: object) -> object:
    if not isinstance(value, str):
        return value
    if not value.strip():
        return None
    return json.loads(value)


def error_text(error: object) -> str:
    if isinstance(error, dict) and error.get("message"):
        return str(error["message"])
    return str(error)


def json_events(events: list[Event]) -> Iterator[Json]:
    """Yield each event's object. An event named "error" always gives one with that key."""
    for event in events:
        data = event.data
        if event.name == "error" or (isinstance(data, dict) and data.get("type") == "error"):
            if not (isinstance(data, dict) and data.get("error")):
                data = {"error": data or FAILED}
            yield data
        elif isinstance(data, dict):
            yield data
        elif event.name != "ping" and data not in (None, "", "[DONE]"):
            raise ValueError("an event is no JSON object")

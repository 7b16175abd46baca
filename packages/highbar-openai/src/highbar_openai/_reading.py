"""What is in a response, a message or a list of calls.

The client validates nothing, and gives an item that it does not know the class of a message.
So everything here goes by fields, and works the same on plain dicts.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ._requests import Request

_WANTED = (
    "Pass a Chat Completions or Responses response, an assistant message, a call or a list of calls"
)
_FINAL = "Pass the stream's get_final_completion() or get_final_response()"


@dataclass
class Reading:
    requests: list[Request] = field(default_factory=list)
    others: list[Any] = field(default_factory=list)  # items that the provider or the caller runs
    facts: dict[str, Any] | None = None  # keywords for `record_llm`, of a whole response


def get(holder: Any, *path: str) -> Any:
    for name in path:
        holder = holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)
    return holder


def read(given: Any) -> Reading:
    """Raise `TypeError` or `ValueError` for what is not recognised: it may well hold a call."""
    reading = Reading()
    _refuse_streams(given)
    if isinstance(choices := get(given, "choices"), list):
        if len(choices) != 1:
            raise ValueError(
                f"The response has {len(choices)} choices. Pass one, as response.choices[i].message"
            )
        _add(reading, choices[0])
        reading.facts = _facts(given, "prompt_tokens", "completion_tokens")
    elif isinstance(output := get(given, "output"), list) and not get(given, "type"):
        if (status := get(given, "status")) in ("queued", "in_progress"):
            raise ValueError(f"The response is still {status}. Pass it when it has ended")
        for item in output:
            if _is_call(item):
                _add(reading, item, in_output=True)
        reading.facts = _facts(given, "input_tokens", "output_tokens")
    else:
        for item in given if isinstance(given, (list, tuple)) else [given]:
            _add(reading, item)
    return reading


def _refuse_streams(given: Any) -> None:
    name = type(given).__name__
    if (
        "Delta" in name
        or "Stream" in name
        or get(given, "object") == "chat.completion.chunk"
        or get(given, "delta") is not None
        or "." in str(get(given, "type") or "")  # an event, such as response.output_item.done
    ):
        raise TypeError(f"This {name} is a stream, or a part of one. {_FINAL}")


def _facts(response: Any, sent: str, received: str) -> dict[str, Any]:
    usage = get(response, "usage")
    details = get(usage, f"{sent}_details") or get(usage, "input_token_details")
    return {
        "model": get(response, "model"),
        "input_tokens": get(usage, sent),
        "output_tokens": get(usage, received),
        "cache_tokens": get(details, "cached_tokens"),
        "error": get(response, "error"),
    }


def _add(reading: Reading, item: Any, in_output: bool = False) -> None:
    _refuse_streams(item)
    in_output = in_output or get(item, "call_id") is not None
    kind, name = get(item, "type"), get(item, "name")
    if get(item, "function") is not None or get(item, "custom") is not None:
        if get(item, "index") is not None and not get(item, "function", "name") and not kind:
            raise TypeError(f"This call is a stream's delta. {_FINAL}")
        reading.requests.append(_chat_call(item, False))
    elif kind in ("function_call", "custom_tool_call") or (not kind and in_output):
        reading.requests.append(_responses_call(item))
    elif not kind and get(item, "message", "role") == "assistant":
        _add_message(reading, get(item, "message"), get(item, "finish_reason") == "length")
    elif kind in (None, "message") and get(item, "role") == "assistant":
        _add_message(reading, item, False)
    elif not kind and name and get(item, "arguments") is not None:
        reading.requests.append(Request("legacy", _text(name), get(item, "arguments")))
    elif isinstance(kind, str) and _is_call(item):
        reading.others.append(item)
    elif not (isinstance(kind, str) and (get(item, "id") or kind == "reasoning")):
        raise TypeError(f"This {type(item).__name__} is nothing that can be dispatched. {_WANTED}")


def _is_call(item: Any) -> bool:
    """Whether a Responses item is a call, also of a type that is newer than this code."""
    kind = str(get(item, "type"))
    has_its_fields = any(get(item, name) is not None for name in ("call_id", "arguments"))
    return kind.endswith(("_call", "_request")) or (has_its_fields and not kind.endswith("_output"))


def _add_message(reading: Reading, message: Any, cut_short: bool) -> None:
    calls = get(message, "tool_calls") or []
    for number, call in enumerate(calls, 1):
        reading.requests.append(_chat_call(call, cut_short and number == len(calls)))
    if not calls and (legacy := get(message, "function_call")):
        name, raw = _text(get(legacy, "name")), get(legacy, "arguments")
        reading.requests.append(Request("legacy", name, raw, cut_short=cut_short))


def _chat_call(call: Any, cut_short: bool) -> Request:
    free_text = get(call, "custom") is not None
    body = get(call, "custom") if free_text else get(call, "function") or call
    raw = get(body, "input" if free_text else "arguments")
    return Request("chat", _text(get(body, "name")), raw, get(call, "id"), free_text, cut_short)


def _responses_call(item: Any) -> Request:
    free_text = get(item, "type") == "custom_tool_call" or (
        not get(item, "type") and get(item, "input") is not None
    )
    name = ".".join(filter(None, map(_text, (get(item, "namespace"), get(item, "name")))))
    raw = get(item, "input" if free_text else "arguments")
    cut_short = get(item, "status") in ("incomplete", "in_progress")
    call_id, caller = get(item, "call_id"), get(item, "caller")
    return Request("responses", name, raw, call_id, free_text, cut_short, caller)


def _text(name: object) -> str:
    return "" if name is None else str(name)

"""Finding the tool calls in a response, a message or a list of calls.

The OpenAI client validates nothing, and builds an item of an unknown type as a message. So
this module looks at fields and not at classes, which also makes it work on plain dicts.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ._requests import ToolRequest

_INPUT_HINT = (
    "Pass a Chat Completions or Responses response, an assistant message, a call or a list of calls"
)
_STREAM_HINT = "Pass the stream's get_final_completion() or get_final_response()"


@dataclass
class ParsedResponse:
    #: The calls of function tools and custom tools, which the dispatcher runs.
    requests: list[ToolRequest] = field(default_factory=list)
    #: The calls of built-in tools, which the provider has run or the user's own code will.
    builtin_calls: list[Any] = field(default_factory=list)
    #: The keywords for `hb.record_llm`, or None if only a part of a response was given.
    llm_fields: dict[str, Any] | None = None


def get_field(value: Any, *path: str) -> Any:
    """Follow a path of keys or attributes. Return None if one of them is missing."""
    for name in path:
        if value is None:
            return None
        elif isinstance(value, Mapping):
            value = value.get(name)
        else:
            value = getattr(value, name, None)
    return value


def parse_response(given: Any) -> ParsedResponse:
    """Parse whatever the user passed to `dispatch`.

    What is not recognised raises `TypeError` or `ValueError`: skipping it could hide a call.
    """
    _reject_stream(given)
    if isinstance(get_field(given, "choices"), list):
        return _parse_chat_completion(given)
    # A single item may have an `output` too, but unlike a response it has a `type`.
    if isinstance(get_field(given, "output"), list) and not get_field(given, "type"):
        return _parse_responses_response(given)

    parsed = ParsedResponse()
    if isinstance(given, (list, tuple)):
        for item in given:
            _add_item(parsed, item)
    else:
        _add_item(parsed, given)
    return parsed


def _parse_chat_completion(completion: Any) -> ParsedResponse:
    choices = get_field(completion, "choices")
    if len(choices) != 1:
        raise ValueError(
            f"The response has {len(choices)} choices. Pass one, as response.choices[i].message"
        )
    parsed = ParsedResponse()
    _add_item(parsed, choices[0])
    parsed.llm_fields = _llm_fields(completion, "prompt_tokens", "completion_tokens")
    return parsed


def _parse_responses_response(response: Any) -> ParsedResponse:
    status = get_field(response, "status")
    if status in ("queued", "in_progress"):
        raise ValueError(f"The response is still {status}. Pass it when it has ended")
    parsed = ParsedResponse()
    for item in get_field(response, "output"):
        if _is_call(item):
            _add_item(parsed, item, from_responses=True)
    parsed.llm_fields = _llm_fields(response, "input_tokens", "output_tokens")
    return parsed


def _llm_fields(response: Any, input_field: str, output_field: str) -> dict[str, Any]:
    usage = get_field(response, "usage")
    details = get_field(usage, f"{input_field}_details")
    if not details:
        details = get_field(usage, "input_token_details")  # the Realtime API's spelling
    return {
        "model": get_field(response, "model"),
        "input_tokens": get_field(usage, input_field),
        "output_tokens": get_field(usage, output_field),
        "cache_tokens": get_field(details, "cached_tokens"),
        "error": get_field(response, "error"),
    }


def _reject_stream(given: Any) -> None:
    class_name = type(given).__name__
    if (
        "Delta" in class_name
        or "Stream" in class_name
        or get_field(given, "object") == "chat.completion.chunk"
        or get_field(given, "delta") is not None
        or "." in str(get_field(given, "type") or "")  # an event, such as response.output_item.done
    ):
        raise TypeError(f"This {class_name} is a stream, or a part of one. {_STREAM_HINT}")


def _add_item(parsed: ParsedResponse, item: Any, *, from_responses: bool = False) -> None:
    """Add the calls in one choice, message, call or output item."""
    _reject_stream(item)
    item_type = get_field(item, "type")
    if get_field(item, "function") is not None or get_field(item, "custom") is not None:
        _reject_call_delta(item)
        parsed.requests.append(_chat_request(item))
    elif not item_type:
        _add_untyped_item(parsed, item, from_responses=from_responses)
    elif item_type in ("function_call", "custom_tool_call"):
        parsed.requests.append(_responses_request(item))
    elif item_type == "message" and get_field(item, "role") == "assistant":
        parsed.requests += _requests_in_message(item)
    elif not isinstance(item_type, str):
        raise _unrecognised(item)
    elif _is_call(item):
        parsed.builtin_calls.append(item)
    elif item_type == "reasoning" or get_field(item, "id"):
        pass  # an output item that is not a call
    else:
        raise _unrecognised(item)


def _add_untyped_item(parsed: ParsedResponse, item: Any, *, from_responses: bool) -> None:
    if from_responses or get_field(item, "call_id") is not None:
        # Some servers leave out the type of a Responses call.
        parsed.requests.append(_responses_request(item))
    elif get_field(item, "message", "role") == "assistant":  # a choice
        cut_short = get_field(item, "finish_reason") == "length"
        parsed.requests += _requests_in_message(get_field(item, "message"), cut_short=cut_short)
    elif get_field(item, "role") == "assistant":
        parsed.requests += _requests_in_message(item)
    elif get_field(item, "name") and get_field(item, "arguments") is not None:
        parsed.requests.append(_legacy_request(item))
    else:
        raise _unrecognised(item)


def _unrecognised(item: Any) -> TypeError:
    return TypeError(f"Cannot dispatch this {type(item).__name__}. {_INPUT_HINT}")


def _reject_call_delta(call: Any) -> None:
    """After a streamed call's first piece, each has an index but neither a name nor a type."""
    if get_field(call, "function", "name") or get_field(call, "type"):
        return
    if get_field(call, "index") is not None:
        raise TypeError(f"This call is a part of a stream. {_STREAM_HINT}")


def _is_call(item: Any) -> bool:
    """Whether a Responses item is a call, even of a type that is newer than this code."""
    item_type = str(get_field(item, "type"))
    if item_type.endswith(("_call", "_request")):
        return True
    if item_type.endswith("_output"):  # the reply to a call, which has a `call_id` too
        return False
    return get_field(item, "call_id") is not None or get_field(item, "arguments") is not None


def _requests_in_message(message: Any, *, cut_short: bool = False) -> list[ToolRequest]:
    calls = get_field(message, "tool_calls")
    if calls:
        requests = []
        for number, call in enumerate(calls, start=1):
            is_last = number == len(calls)  # the model had finished writing the earlier ones
            requests.append(_chat_request(call, cut_short=cut_short and is_last))
        return requests
    legacy_call = get_field(message, "function_call")
    if legacy_call:
        return [_legacy_request(legacy_call, cut_short=cut_short)]
    return []


def _chat_request(call: Any, *, cut_short: bool = False) -> ToolRequest:
    free_text = get_field(call, "custom") is not None
    if free_text:
        body = get_field(call, "custom")
        arguments = get_field(body, "input")
    else:
        body = get_field(call, "function") or call
        arguments = get_field(body, "arguments")
    return ToolRequest(
        "chat",
        _text_field(body, "name"),
        arguments,
        call_id=get_field(call, "id"),
        free_text=free_text,
        cut_short=cut_short,
    )


def _legacy_request(call: Any, *, cut_short: bool = False) -> ToolRequest:
    name = _text_field(call, "name")
    return ToolRequest("legacy", name, get_field(call, "arguments"), cut_short=cut_short)


def _responses_request(item: Any) -> ToolRequest:
    item_type = get_field(item, "type")
    if item_type:
        free_text = item_type == "custom_tool_call"
    else:
        free_text = get_field(item, "input") is not None
    name_parts = [_text_field(item, "namespace"), _text_field(item, "name")]
    return ToolRequest(
        "responses",
        ".".join(part for part in name_parts if part),
        get_field(item, "input" if free_text else "arguments"),
        call_id=get_field(item, "call_id"),
        free_text=free_text,
        cut_short=get_field(item, "status") in ("incomplete", "in_progress"),
        caller=get_field(item, "caller"),
    )


def _text_field(item: Any, name: str) -> str:
    value = get_field(item, name)
    if value is None:
        return ""
    return str(value)

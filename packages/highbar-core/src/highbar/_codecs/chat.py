"""Reading a reply of the Chat Completions API."""

from __future__ import annotations

import re
from typing import Any

from .._dispatch.request import ToolRequest
from .._recording.call_state import NOT_GIVEN
from .fields import count_field, get_field, has_field, text_field
from .openai_requests import OpenAIRequest
from .reply import FAILED, ModelReply, ProviderCall
from .responses_items import INERT, KNOWN_CALLS

# The client joins a stream's roles, so there may be several or none.
_ASSISTANT_ROLE = re.compile(r"(assistant)*")
# Where providers put the number of cached tokens, inside `usage`.
_CACHED_TOKEN_PATHS = (
    ("prompt_tokens_details", "cached_tokens"),
    ("input_tokens_details", "cached_tokens"),
    ("input_token_details", "cached_tokens"),  # the Realtime API
    ("prompt_cache_hit_tokens",),  # DeepSeek
    ("num_cached_tokens",),  # Mistral
    ("cached_tokens",),
)


def read_reply(completion: Any) -> ModelReply:
    reply = ModelReply(read_usage(completion, "prompt_tokens", "completion_tokens"))
    reply.error = get_field(completion, "error")
    for choice in get_field(completion, "choices"):
        if not has_field(choice, "message"):
            raise TypeError("A choice of the response has no message")
        add_choice(reply, choice)
        reply.error = reply.error or get_field(choice, "error")
        if not reply.error and get_field(choice, "finish_reason") == "error":
            reply.error = FAILED
    if reply.error:
        reply.stop()
    return reply


def read_usage(response: Any, input_field: str, output_field: str) -> dict[str, Any]:
    usage = get_field(response, "usage")
    cached = [count_field(usage, *path) for path in _CACHED_TOKEN_PATHS]
    return {
        "model": get_field(response, "model") or None,
        "input_tokens": count_field(usage, input_field),
        "output_tokens": count_field(usage, output_field),
        # A server may fill one place with 0 and count in another.
        "cache_tokens": next(filter(None, cached), 0 if 0 in cached else None),
    }


def add_choice(reply: ModelReply, choice: Any) -> None:
    finish_reason = get_field(choice, "finish_reason")
    requests = reply.stopped if finish_reason == "error" else reply.requests
    add_message(reply, get_field(choice, "message"), requests, cut_short=finish_reason == "length")


def is_choice(item: Any) -> bool:
    message = get_field(item, "message")
    names = ("role", "content", "tool_calls", "function_call")
    return any(has_field(message, name) for name in names)


def has_assistant_role(message: Any) -> bool:
    return _ASSISTANT_ROLE.fullmatch(text_field(message, "role")) is not None


def is_assistant_message(item: Any) -> bool:
    if not has_assistant_role(item) or has_field(item, "tool_call_id"):
        return False
    if any(has_field(item, name) for name in ("role", "tool_calls", "function_call")):
        return True
    return isinstance(get_field(item, "content"), str)


def add_message(
    reply: ModelReply, message: Any, requests: list[ToolRequest], *, cut_short: bool = False
) -> None:
    """Add a message's calls to `requests`, and the rest of what it holds to `reply`."""
    calls = [call for call in get_field(message, "tool_calls") or () if not _is_blank_call(call)]
    for number, call in enumerate(calls, start=1):
        is_last = number == len(calls)  # the model had finished writing the earlier ones
        add_call(reply, call, requests, cut_short=cut_short and is_last)
    legacy_call = get_field(message, "function_call")
    if not calls and not _is_blank(legacy_call):
        requests.append(legacy_request(legacy_call, cut_short=cut_short))

    reply.provider_calls += map(_executed_tool, get_field(message, "executed_tools") or ())
    content = get_field(message, "content")
    if isinstance(content, list):
        for part in content:  # a gateway may pass on another API's blocks
            part_type = text_field(part, "type")
            if part_type.endswith(("tool_use", "tool_result", "_call")):
                reply.unknown_types.append(part_type)


def is_call(item: Any) -> bool:
    item_type = text_field(item, "type")
    if item_type in KNOWN_CALLS or item_type in INERT:
        return False
    function, custom = get_field(item, "function"), get_field(item, "custom")
    if not (_is_blank(function) and _is_blank(custom)):
        return True
    if item_type:
        return item_type in ("function", "custom") and (function, custom) != (None, None)
    is_something_else = has_field(item, "role") or get_field(item, "call_id") is not None
    return (function, custom) != (None, None) and not is_something_else


def _is_blank(body: Any) -> bool:
    """Snowflake fills in each of `function`, `custom` and `function_call`, used or not."""
    if get_field(body, "name") or get_field(body, "input"):
        return False
    return get_field(body, "arguments") in (None, "", "{}", {})


def _is_blank_call(call: Any) -> bool:
    if get_field(call, "id") or text_field(call, "type") not in ("", "function", "custom"):
        return False
    bodies = [get_field(call, "function"), get_field(call, "custom")]
    return bodies != [None, None] and all(_is_blank(body) for body in [call, *bodies])


def is_custom(call: Any) -> bool:
    if _is_blank(get_field(call, "custom")):
        return False
    return get_field(call, "type") == "custom" or _is_blank(get_field(call, "function"))


def add_call(
    reply: ModelReply, call: Any, requests: list[ToolRequest], *, cut_short: bool = False
) -> None:
    free_text = is_custom(call)
    body = get_field(call, "custom" if free_text else "function")
    if _is_blank(body):
        body = call  # some servers do not nest the name and the arguments
    request = OpenAIRequest(
        "chat",
        text_field(body, "name"),
        get_field(body, "input" if free_text else "arguments"),
        call_id=get_field(call, "id") or None,
        free_text=free_text,
        cut_short=cut_short,
    )
    requests.append(request)
    call_type = text_field(call, "type")
    if not request.name and call_type not in ("", "function", "custom"):
        reply.unknown_types.append(call_type)


def legacy_request(call: Any, *, cut_short: bool = False) -> OpenAIRequest:
    name = text_field(call, "name")
    return OpenAIRequest("legacy", name, get_field(call, "arguments"), cut_short=cut_short)


def _executed_tool(entry: Any) -> ProviderCall:
    """Read an entry of Groq's `executed_tools`."""
    name, arguments = text_field(entry, "name"), get_field(entry, "arguments")
    # A stream sends the entry at its start and at its end, and the client joins the texts.
    if _is_doubled(arguments):
        arguments = arguments[: len(arguments) // 2]
        if _is_doubled(name):
            name = name[: len(name) // 2]
    names = ("output", "search_results", "code_results", "browser_results")
    results = [get_field(entry, each) for each in names if get_field(entry, each) is not None]
    status = "completed" if results else None
    if get_field(entry, "status") in ("failed", "error"):
        status = "failed"
    request = ToolRequest(name or text_field(entry, "type"), arguments)
    result = results[0] if results else NOT_GIVEN
    return ProviderCall(request, None, status, result, get_field(entry, "error"))


def _is_doubled(text: Any) -> bool:
    return isinstance(text, str) and text != "" and text == text[: len(text) // 2] * 2

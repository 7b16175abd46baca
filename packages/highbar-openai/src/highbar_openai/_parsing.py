"""Finding the tool calls in a response, a message or a list of calls."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ._fields import get_field, has_field, text_field
from ._items import (
    DISPATCHED,
    INERT,
    KNOWN_CALLS,
    CallItem,
    has_run,
    is_call_or_output,
    join_outputs,
    type_of,
)
from ._requests import OpenAIRequest
from ._usage import read_usage

_INPUT_HINT = (
    "Pass a Chat Completions or Responses response, an assistant message, a call or a list of calls"
)
_STREAM_HINT = "Pass the stream's get_final_completion() or get_final_response()"

# The client joins a stream's roles, so there may be several or none.
_ASSISTANT_ROLE = re.compile(r"(assistant)*")
_STOPPED_STATUSES = ("cancelled", "canceled", "failed")


@dataclass
class ParsedResponse:
    #: The calls of function tools and custom tools, which the dispatcher runs.
    requests: list[OpenAIRequest] = field(default_factory=list)
    #: Such calls that must not run, because their response was cancelled or has failed.
    stopped: list[OpenAIRequest] = field(default_factory=list)
    #: The calls of built-in tools that are left to the user's own code.
    left_to_user: list[Any] = field(default_factory=list)
    #: The calls that have run already, or that the provider is running.
    already_run: list[CallItem] = field(default_factory=list)
    #: The entries of Groq's `executed_tools`.
    executed_tools: list[Any] = field(default_factory=list)
    #: The outputs whose call is not in this reply.
    lone_outputs: list[Any] = field(default_factory=list)
    #: The types of the items that may be a tool's run, for all that is known about them.
    unknown_types: list[str] = field(default_factory=list)
    #: The keywords for `hb.record_llm`, or None if only a part of a response was given.
    llm_fields: dict[str, Any] | None = None


def parse_response(given: Any) -> ParsedResponse:
    """Parse whatever the user passed to `dispatch`.

    What is not recognised raises `TypeError` or `ValueError`: skipping it could hide a call.
    """
    _reject_stream(given)
    if isinstance(get_field(given, "choices"), list):
        return _parse_chat_completion(given)
    if _is_responses_response(given):
        return _parse_responses_response(given)

    parsed = ParsedResponse()
    items = list(given) if isinstance(given, (list, tuple)) else [given]
    for item in items:
        _reject_stream(item)
    _add_items(parsed, items, in_response=False)
    return parsed


# Whole responses


def _parse_chat_completion(completion: Any) -> ParsedResponse:
    choices = get_field(completion, "choices")
    if len(choices) != 1:
        raise ValueError(
            f"The response has {len(choices)} choices. Pass one, as response.choices[i].message"
        )
    choice = choices[0]
    _reject_stream(choice)
    parsed = ParsedResponse()
    _add_items(parsed, [choice], in_response=False)
    error = get_field(completion, "error") or get_field(choice, "error")
    if not error and get_field(choice, "finish_reason") == "error":
        error = "The response failed"
    if error:
        parsed.stopped += parsed.requests
        parsed.requests = []
    parsed.llm_fields = read_usage(completion, "prompt_tokens", "completion_tokens")
    parsed.llm_fields["error"] = error
    return parsed


def _is_responses_response(given: Any) -> bool:
    if get_field(given, "type") or get_field(given, "call_id"):
        return False  # a single item, which may have an `output` too
    if isinstance(get_field(given, "output"), list):
        return True
    # A response that was stopped early may have no output at all.
    is_response = get_field(given, "object") in ("response", "realtime.response")
    return is_response and get_field(given, "status") in _STOPPED_STATUSES


def _parse_responses_response(response: Any) -> ParsedResponse:
    status = get_field(response, "status")
    if status in ("queued", "in_progress"):
        raise ValueError(f"The response is still {status}. Pass it when it has ended")
    items = get_field(response, "output") or []
    parsed = ParsedResponse()
    # An incomplete response was stopped in its last item.
    cut_item = items[-1] if items and status == "incomplete" else None
    _add_items(parsed, items, in_response=True, cut_item=cut_item)
    if get_field(response, "object") == "realtime.response":
        for request in parsed.requests:
            request.takes_parts = False

    # The Realtime API keeps its error in `status_details`.
    error = get_field(response, "error") or get_field(response, "status_details", "error")
    if not error and status == "failed":
        error = "The response failed"
    if status in _STOPPED_STATUSES or (error and not status):
        parsed.stopped += parsed.requests
        parsed.requests = []
    parsed.llm_fields = read_usage(response, "input_tokens", "output_tokens")
    parsed.llm_fields["error"] = error
    return parsed


# Streams


def _reject_stream(given: Any) -> None:
    class_name = type(given).__name__
    if (
        "Delta" in class_name
        or "Stream" in class_name
        or get_field(given, "object") == "chat.completion.chunk"
        or _has_unmerged_delta(given)
        or "." in text_field(given, "type")  # an event, such as response.output_item.done
    ):
        raise TypeError(f"This {class_name} is a stream, or a part of one. {_STREAM_HINT}")


def _has_unmerged_delta(choice: Any) -> bool:
    """Perplexity puts a `delta` beside the whole `message`, which is no sign of a stream."""
    delta, message = get_field(choice, "delta"), get_field(choice, "message")
    if delta is None:
        return False
    if not message:
        return True
    if get_field(delta, "tool_calls") and not get_field(message, "tool_calls"):
        return True
    has_news = get_field(delta, "content") or get_field(delta, "tool_calls")
    return bool(has_news) and not get_field(choice, "finish_reason")


def _reject_call_delta(call: Any) -> None:
    """After a streamed call's first piece, each has an index but neither a name nor a type."""
    if get_field(call, "function", "name") or get_field(call, "type"):
        return
    if get_field(call, "index") is not None:
        raise TypeError(f"This call is a part of a stream. {_STREAM_HINT}")


def _reject_message_delta(message: Any) -> None:
    """As a dict, a delta differs from a message with no role only in its half-written calls."""
    if get_field(message, "role") or not isinstance(message, Mapping):
        return
    for call in get_field(message, "tool_calls") or ():
        is_whole = get_field(call, "function", "name") and get_field(call, "function", "arguments")
        if get_field(call, "index") is not None and not is_whole and not _is_custom(call):
            raise TypeError(f"This message is a part of a stream. {_STREAM_HINT}")


# Items


def _add_items(
    parsed: ParsedResponse, items: list[Any], *, in_response: bool, cut_item: Any = None
) -> None:
    """Add the calls in choices, messages, calls and output items, keeping their order."""
    calls, lone_outputs = join_outputs([item for item in items if _is_responses_item(item)])
    for output in lone_outputs:
        is_reply = type_of(output).removesuffix("_output") in DISPATCHED
        if is_reply and not in_response and not get_field(output, "id"):
            raise _unrecognised(output)  # what `dispatch` returns, and not what a model sent
    parsed.lone_outputs += lone_outputs
    for item in items:
        if calls and calls[0].item is item:
            _add_responses_call(parsed, calls.pop(0), cut_short=item is cut_item)
        elif not _is_responses_item(item):
            _add_other_item(parsed, item, in_response=in_response)


def _is_responses_item(item: Any) -> bool:
    """Whether it is a call or an output in the shape of the Responses API."""
    item_type = get_field(item, "type")
    if not item_type:
        return get_field(item, "call_id") is not None and not _is_chat_call(item)
    if not isinstance(item_type, str) or item_type in INERT or _is_chat_call(item):
        return False
    return is_call_or_output(item)


def _add_responses_call(parsed: ParsedResponse, call: CallItem, *, cut_short: bool) -> None:
    item_type = type_of(call.item)
    if has_run(call):
        parsed.already_run.append(call)
    elif item_type not in DISPATCHED:
        parsed.left_to_user.append(call.item)
        if item_type not in KNOWN_CALLS:  # it looks like a request, but may have run
            parsed.unknown_types.append(item_type)
    elif get_field(call.item, "status") in _STOPPED_STATUSES:
        parsed.stopped.append(responses_request(call.item))
    else:
        parsed.requests.append(responses_request(call.item, cut_short=cut_short))


def _add_other_item(parsed: ParsedResponse, item: Any, *, in_response: bool) -> None:
    item_type = get_field(item, "type")
    # In a whole response, an item of another type is not run just because it has a `function`.
    may_be_chat_call = not in_response or item_type in (None, "", "function", "custom")
    if may_be_chat_call and _is_chat_call(item):
        _reject_call_delta(item)
        _add_chat_call(parsed, item, parsed.requests)
    elif not item_type:
        _add_untyped_item(parsed, item, in_response=in_response)
    elif item_type == "message" and _has_assistant_role(item):
        _add_message(parsed, item, parsed.requests)
    elif isinstance(item_type, str) and item_type in INERT:
        if item_type == "message" and not (in_response or get_field(item, "id")):
            raise _unrecognised(item)  # the user's own message
    elif in_response or _may_be_output_item(item):
        parsed.unknown_types.append(str(item_type))
    else:
        raise _unrecognised(item)


def _may_be_output_item(item: Any) -> bool:
    """Tell an item of a new type from something else with a `type`, passed by mistake."""
    item_type = get_field(item, "type")
    if not isinstance(item_type, str) or item_type in ("custom", "error", "function", "text"):
        return False
    if has_field(item, "tool_calls"):  # another library's message
        return False
    is_bare_type = isinstance(item, Mapping) and len(item) == 1
    return not is_bare_type


def _add_untyped_item(parsed: ParsedResponse, item: Any, *, in_response: bool) -> None:
    if _is_choice(item):
        finish_reason = get_field(item, "finish_reason")
        requests = parsed.stopped if finish_reason == "error" else parsed.requests
        message = get_field(item, "message")
        _add_message(parsed, message, requests, cut_short=finish_reason == "length")
    elif get_field(item, "name") and get_field(item, "arguments") is not None:
        if in_response:
            parsed.requests.append(responses_request(item))
        else:
            parsed.requests.append(_legacy_request(item))
    elif _is_assistant_message(item):
        _reject_message_delta(item)
        _add_message(parsed, item, parsed.requests)
    elif in_response:
        parsed.unknown_types.append("(none)")
    else:
        raise _unrecognised(item)


def _unrecognised(item: Any) -> TypeError:
    return TypeError(f"Cannot dispatch this {type(item).__name__}. {_INPUT_HINT}")


def responses_request(item: Any, *, cut_short: bool = False) -> OpenAIRequest:
    """Read a function's or custom tool's call. Its own status overrules `cut_short`."""
    free_text = type_of(item) == "custom_tool_call"
    status = get_field(item, "status")
    if status:
        cut_short = status in ("incomplete", "in_progress")
    namespace = text_field(item, "namespace")
    name_parts = [namespace, text_field(item, "name")]
    return OpenAIRequest(
        "responses",
        ".".join(part for part in name_parts if part),
        get_field(item, "input" if free_text else "arguments"),
        call_id=get_field(item, "call_id"),
        free_text=free_text,
        cut_short=cut_short,
        caller=get_field(item, "caller"),
        namespace=namespace,
        takes_parts=get_field(item, "object") != "realtime.item",
    )


# Chat Completions messages


def _is_choice(item: Any) -> bool:
    message = get_field(item, "message")
    names = ("role", "content", "tool_calls", "function_call")
    return any(has_field(message, name) for name in names)


def _has_assistant_role(message: Any) -> bool:
    return _ASSISTANT_ROLE.fullmatch(text_field(message, "role")) is not None


def _is_assistant_message(item: Any) -> bool:
    if not _has_assistant_role(item) or has_field(item, "tool_call_id"):
        return False
    if any(has_field(item, name) for name in ("role", "tool_calls", "function_call")):
        return True
    return isinstance(get_field(item, "content"), str)


def _add_message(
    parsed: ParsedResponse, message: Any, requests: list[OpenAIRequest], *, cut_short: bool = False
) -> None:
    """Add a message's calls to `requests`, and the rest of what it holds to `parsed`."""
    calls = [call for call in get_field(message, "tool_calls") or () if not _is_blank_call(call)]
    for number, call in enumerate(calls, start=1):
        is_last = number == len(calls)  # the model had finished writing the earlier ones
        _add_chat_call(parsed, call, requests, cut_short=cut_short and is_last)
    legacy_call = get_field(message, "function_call")
    if not calls and not _is_blank(legacy_call):
        requests.append(_legacy_request(legacy_call, cut_short=cut_short))

    parsed.executed_tools += get_field(message, "executed_tools") or ()
    content = get_field(message, "content")
    if isinstance(content, list):
        for part in content:  # a gateway may pass on another API's blocks
            part_type = text_field(part, "type")
            if part_type.endswith(("tool_use", "tool_result", "_call")):
                parsed.unknown_types.append(part_type)


def _is_chat_call(item: Any) -> bool:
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


def _is_custom(call: Any) -> bool:
    if _is_blank(get_field(call, "custom")):
        return False
    return get_field(call, "type") == "custom" or _is_blank(get_field(call, "function"))


def _add_chat_call(
    parsed: ParsedResponse, call: Any, requests: list[OpenAIRequest], *, cut_short: bool = False
) -> None:
    free_text = _is_custom(call)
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
        parsed.unknown_types.append(call_type)


def _legacy_request(call: Any, *, cut_short: bool = False) -> OpenAIRequest:
    name = text_field(call, "name")
    return OpenAIRequest("legacy", name, get_field(call, "arguments"), cut_short=cut_short)

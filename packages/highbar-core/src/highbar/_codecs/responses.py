"""Reading a reply of the Responses API, or a message or calls taken from any OpenAI reply."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, cast

from . import chat
from .fields import get_field, has_field, text_field
from .openai_requests import OpenAIRequest
from .reply import FAILED, ModelReply
from .responses_builtins import builtin_request, read_lone_output, read_provider_call
from .responses_items import (
    DISPATCHED,
    INERT,
    KNOWN_CALLS,
    CallItem,
    has_run,
    is_call_or_output,
    join_outputs,
    type_of,
)
from .stream_parts import reject_call_delta, reject_message_delta, reject_stream

_INPUT_HINT = (
    "Pass a Chat Completions or Responses response, an assistant message, a call or a list of calls"
)
_STOPPED_STATUSES = ("cancelled", "canceled", "failed")


def read_openai(given: Any) -> ModelReply:
    """Read what an app holds of a Chat Completions or Responses reply.

    What is not recognised raises `TypeError` or `ValueError`: skipping it could hide a call.

    Args:
        given: A response, an assistant message, a call or a list of calls.
    """
    reject_stream(given)
    choices = get_field(given, "choices")
    if isinstance(choices, list):
        if len(choices) != 1:
            raise ValueError(
                f"The response has {len(choices)} choices. Pass one, as response.choices[i].message"
            )
        reject_stream(choices[0])
        return chat.read_reply(given)
    if _is_responses_response(given):
        return read_reply(given)

    reply = ModelReply()
    items = list(given) if isinstance(given, (list, tuple)) else [given]
    for item in items:
        reject_stream(item)
    _add_items(reply, items, in_response=False)
    return reply


def _is_responses_response(given: Any) -> bool:
    if get_field(given, "type") or get_field(given, "call_id"):
        return False  # a single item, which may have an `output` too
    if isinstance(get_field(given, "output"), list):
        return True
    # A response that was stopped early may have no output at all.
    is_response = get_field(given, "object") in ("response", "realtime.response")
    return is_response and get_field(given, "status") in _STOPPED_STATUSES


def read_reply(response: Any) -> ModelReply:
    status = get_field(response, "status")
    if status in ("queued", "in_progress"):
        raise ValueError(f"The response is still {status}. Pass it when it has ended")
    if not has_field(response, "output") and status not in _STOPPED_STATUSES:
        raise TypeError("The response has no output")
    items = get_field(response, "output") or []
    reply = ModelReply(chat.read_usage(response, "input_tokens", "output_tokens"))
    # An incomplete response was stopped in its last item.
    cut_item = items[-1] if items and status == "incomplete" else None
    _add_items(reply, items, in_response=True, cut_item=cut_item)
    if get_field(response, "object") == "realtime.response":
        for request in reply.requests:
            cast("OpenAIRequest", request).takes_parts = False

    # The Realtime API keeps its error in `status_details`.
    reply.error = get_field(response, "error") or get_field(response, "status_details", "error")
    if not reply.error and status == "failed":
        reply.error = FAILED
    if status in _STOPPED_STATUSES or (reply.error and not status):
        reply.stop()
    return reply


def _add_items(
    reply: ModelReply, items: list[Any], *, in_response: bool, cut_item: Any = None
) -> None:
    """Add the calls in choices, messages, calls and output items, keeping their order."""
    calls, lone_outputs = join_outputs([item for item in items if _is_responses_item(item)])
    for output in lone_outputs:
        is_reply = type_of(output).removesuffix("_output") in DISPATCHED
        if is_reply and not in_response and not get_field(output, "id"):
            raise _unrecognised(output)  # what `dispatch` returns, and not what a model sent
    for item in items:
        if calls and calls[0].item is item:
            _add_responses_call(reply, calls.pop(0), cut_short=item is cut_item)
        elif not _is_responses_item(item):
            _add_other_item(reply, item, in_response=in_response)
    reply.provider_calls += map(read_lone_output, lone_outputs)


def _is_responses_item(item: Any) -> bool:
    """Whether it is a call or an output in the shape of the Responses API."""
    item_type = get_field(item, "type")
    if not item_type:
        return get_field(item, "call_id") is not None and not chat.is_call(item)
    if not isinstance(item_type, str) or item_type in INERT or chat.is_call(item):
        return False
    return is_call_or_output(item)


def _add_responses_call(reply: ModelReply, call: CallItem, *, cut_short: bool) -> None:
    item_type = type_of(call.item)
    if has_run(call):
        is_function = item_type in DISPATCHED
        request = responses_request(call.item) if is_function else builtin_request(call.item)
        reply.provider_calls.append(read_provider_call(call, request))
    elif item_type not in DISPATCHED:
        reply.left_to_user.append(builtin_request(call.item))
        if item_type not in KNOWN_CALLS:  # it looks like a request, but may have run
            reply.unknown_types.append(item_type)
    elif get_field(call.item, "status") in _STOPPED_STATUSES:
        reply.stopped.append(responses_request(call.item))
    else:
        reply.requests.append(responses_request(call.item, cut_short=cut_short))


def _add_other_item(reply: ModelReply, item: Any, *, in_response: bool) -> None:
    item_type = get_field(item, "type")
    # In a whole response, an item of another type is not run just because it has a `function`.
    may_be_chat_call = not in_response or item_type in (None, "", "function", "custom")
    if may_be_chat_call and chat.is_call(item):
        reject_call_delta(item)
        chat.add_call(reply, item, reply.requests)
    elif not item_type:
        _add_untyped_item(reply, item, in_response=in_response)
    elif item_type == "message" and chat.has_assistant_role(item):
        chat.add_message(reply, item, reply.requests)
    elif isinstance(item_type, str) and item_type in INERT:
        if item_type == "message" and not (in_response or get_field(item, "id")):
            raise _unrecognised(item)  # the user's own message
        if item_type == "mcp_list_tools":
            listed = get_field(item, "tools") or ()
            reply.listed_tools += [text_field(tool, "name") for tool in listed]
    elif in_response or _may_be_output_item(item):
        reply.unknown_types.append(str(item_type))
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


def _add_untyped_item(reply: ModelReply, item: Any, *, in_response: bool) -> None:
    if chat.is_choice(item):
        chat.add_choice(reply, item)
    elif get_field(item, "name") and get_field(item, "arguments") is not None:
        if in_response:
            reply.requests.append(responses_request(item))
        else:
            reply.requests.append(chat.legacy_request(item))
    elif chat.is_assistant_message(item):
        reject_message_delta(item)
        chat.add_message(reply, item, reply.requests)
    elif in_response:
        reply.unknown_types.append("(none)")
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

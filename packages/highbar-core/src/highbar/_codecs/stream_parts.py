"""Rejecting a piece of an OpenAI stream, since a call in it may be half written."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .chat import is_custom
from .fields import get_field, text_field

_STREAM_HINT = "Pass the stream's get_final_completion() or get_final_response()"


def reject_stream(given: Any) -> None:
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


def reject_call_delta(call: Any) -> None:
    """After a streamed call's first piece, each has an index but neither a name nor a type."""
    if get_field(call, "function", "name") or get_field(call, "type"):
        return
    if get_field(call, "index") is not None:
        raise TypeError(f"This call is a part of a stream. {_STREAM_HINT}")


def reject_message_delta(message: Any) -> None:
    """As a dict, a delta differs from a message with no role only in its half-written calls."""
    if get_field(message, "role") or not isinstance(message, Mapping):
        return
    for call in get_field(message, "tool_calls") or ():
        is_whole = get_field(call, "function", "name") and get_field(call, "function", "arguments")
        if get_field(call, "index") is not None and not is_whole and not is_custom(call):
            raise TypeError(f"This message is a part of a stream. {_STREAM_HINT}")

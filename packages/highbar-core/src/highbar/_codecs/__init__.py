"""One codec for each model API. Whatever reads or writes model traffic goes through these."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from . import chat, chat_wire, converse, gemini, messages, messages_wire, responses, responses_wire
from .reply import Answer, Event, Json, ModelReply, OfferedTool
from .responses_items import INERT


@dataclass
class Codec:
    """How one API's requests and replies are read and written.

    Args:
        conversation_field: The field of a request that holds the conversation so far.
        read_tools: Returns the tools that a request's body offers.
        read_reply: Reads a whole reply, and raises if its shape is not the API's.
        join_stream: Makes a whole reply of a stream's events. One that is cut off has an error.
        ends_stream: Says whether nothing that matters can follow an event.
        write_reply: Returns the body of the reply that gives an answer.
        write_stream: Is given such a body and the request's, and returns the events.
        write_error: Is given an HTTP status and a message, and returns the body.
    """

    conversation_field: str
    read_tools: Callable[[Json], list[OfferedTool]]
    read_reply: Callable[[Any], ModelReply]
    join_stream: Callable[[list[Event]], Json]
    ends_stream: Callable[[Event], bool]
    write_reply: Callable[[Answer], Json]
    write_stream: Callable[[Json, Json], list[Event]]
    write_error: Callable[[int, str], Json]


def _codec(conversation_field: str, reading: Any, wire: Any) -> Codec:
    return Codec(
        conversation_field,
        *(wire.read_tools, reading.read_reply, wire.join_stream, wire.ends_stream),
        *(wire.write_reply, wire.write_stream, wire.write_error),
    )


CODECS: Mapping[str, Codec] = {
    "chat": _codec("messages", chat, chat_wire),
    "responses": _codec("input", responses, responses_wire),
    "messages": _codec("messages", messages, messages_wire),
    "gemini": _codec("contents", gemini, gemini),
    "converse": _codec("messages", converse, converse),
}

NO_TOOL_TYPES = INERT | messages.INERT

"""One codec for each model API. Whatever reads or writes model traffic goes through these."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from . import chat, chat_wire, converse, gemini, messages, messages_wire, responses, responses_wire
from .reply import Answer, Event, Json, ModelReply, OfferedTool
from .responses_items import INERT


@dataclass(frozen=True)
class Codec:
    """How one API's requests and replies are read and written.

    The readers take a client's objects or plain dicts, and raise if the shape is not the API's.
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

"""A request to a model and its reply, apart from any HTTP library."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Api(enum.Enum):
    CHAT = "chat"
    RESPONSES = "responses"
    MESSAGES = "messages"

    @property
    def conversation_field(self) -> str:
        """The field of a request that holds the conversation so far."""
        if self is Api.RESPONSES:
            return "input"
        return "messages"


@dataclass
class ModelRequest:
    api: Api
    body: dict[str, Any]
    #: The credentials in the headers, which must reach no recording and no message.
    api_keys: tuple[str, ...] = field(default=(), repr=False)
    #: How often the client has tried this request before, if it says so.
    retries: int | None = None

    @property
    def is_stream(self) -> bool:
        return bool(self.body.get("stream"))


class Event(NamedTuple):
    """A server-sent event. Its data is parsed JSON, or text such as "[DONE]"."""

    name: str | None
    data: Any


@dataclass
class Reply:
    status: int = 200
    #: Parsed JSON or text. A stream has none, unless it was cut off within an event.
    body: Any = None
    events: list[Event] | None = None
    headers: dict[str, str] = field(default_factory=dict)


def refusal(message: str) -> Reply:
    """Return an error that the clients of all three APIs can read, and do not retry."""
    error = {"type": "invalid_request_error", "message": f"highbar: {message}"}
    return Reply(400, {"type": "error", "error": error})

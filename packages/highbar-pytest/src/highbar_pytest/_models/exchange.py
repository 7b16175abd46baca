"""A request to a model and its reply, apart from any HTTP library."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from highbar.providers import CODECS, Codec, Event


class Api(enum.Enum):
    CHAT = "chat"
    RESPONSES = "responses"
    MESSAGES = "messages"
    GEMINI = "gemini"
    CONVERSE = "converse"
    #: Any other request to a provider, such as for embeddings.
    OTHER = "other"

    @property
    def codec(self) -> Codec:
        """The API's codec. `OTHER` gets the Responses codec, which can read a compaction."""
        return CODECS.get(self.value, CODECS["responses"])


@dataclass(frozen=True)
class HttpRequest:
    method: str
    url: str
    #: The names are in lower case.
    headers: Mapping[str, str]
    content: bytes = b""


class HttpReply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    chunks: list[bytes]


@dataclass
class ModelRequest:
    api: Api
    body: dict[str, Any]
    #: The credentials that it carries, which must reach no recording and no message.
    api_keys: tuple[str, ...] = field(default=(), repr=False)
    #: How often the client has tried this request before, if it says so.
    retries: int | None = None
    #: The URL's path, after the method unless that is POST. Empty if a recording lacks it.
    path: str = ""

    @property
    def is_stream(self) -> bool:
        by_path = self.path.endswith((":streamGenerateContent", "/converse-stream"))
        return by_path or bool(self.body.get("stream"))

    def describe(self) -> str:
        return f"POST {self.path}" if self.path.startswith("/") else self.path

    @property
    def tool_names(self) -> set[str]:
        return {tool.name for tool in self.api.codec.read_tools(self.body)}

    @property
    def model(self) -> str | None:
        if self.api in (Api.GEMINI, Api.CONVERSE):
            name = self.path.rpartition(":" if self.api is Api.GEMINI else "/")[0]
            return name.rpartition("/models/" if self.api is Api.GEMINI else "/model/")[2] or None
        return str(self.body["model"]) if self.body.get("model") else None


@dataclass
class Reply:
    status: int = 200
    #: Parsed JSON or text. A stream has none, unless it was cut off within an event.
    body: Any = None
    events: list[Event] | None = None
    #: Only the headers that change how a client treats the reply.
    headers: dict[str, str] = field(default_factory=dict)


def error_reply(api: Api, status: int, message: str) -> Reply:
    """Return an error as the provider would send it. No client retries one with status 400."""
    return Reply(status, api.codec.write_error(status, message))

"""One tool call that a model asks for, and the reply that its API expects."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any, Literal

from highbar.adapter import to_json

from ._arguments import parse_arguments

#: "legacy" is the `function_call` field that Chat Completions had before `tool_calls`.
Api = Literal["chat", "legacy", "responses"]

# The types of content part that a tool may return, each with the fields of which it needs one.
_PART_FIELDS = {
    "input_audio": ("audio_url", "file_id"),
    "input_file": ("file_data", "file_id", "file_url"),
    "input_image": ("file_id", "image_url"),
    "input_text": ("text",),
}


@dataclass
class ToolRequest:
    api: Api
    name: str
    #: The arguments as they came: JSON text, a dict, or a custom tool's plain text.
    sent_arguments: Any
    call_id: Any = None
    #: Whether it calls a custom tool, which takes plain text in place of JSON.
    free_text: bool = False
    #: Whether the model was stopped while it wrote this call.
    cut_short: bool = False
    #: The program that made the call, if the model did not make it directly.
    caller: Any = None
    #: The start of `name`, if the call came with a namespace.
    namespace: str = ""
    #: Whether the reply may be content parts. Only the Responses API takes them.
    takes_parts: bool = False

    #: The parsed arguments. If they cannot be parsed, this is None and the next two are set.
    args: dict[str, Any] | None = field(init=False, default=None)
    raw_args: Any = field(init=False, default=None)
    parse_error: str | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        try:
            self.args = self._parse()
        except ValueError as error:
            self.parse_error = str(error)
            self.raw_args = self.sent_arguments
            if self.raw_args is None:
                self.raw_args = ""  # with None, the record would look like a call without arguments

    def _parse(self) -> dict[str, Any]:
        # JSON that was cut short fails to parse, but plain or empty text would look complete.
        if self.cut_short and (self.free_text or not self.sent_arguments):
            raise ValueError("the arguments were cut short")
        if self.free_text:
            return {"input": self.sent_arguments or ""}
        return parse_arguments(self.sent_arguments)

    def reply(self, result: object) -> dict[str, Any]:
        """Return the message or item that gives this result to the model."""
        text = _as_text(result)
        if self.api == "legacy":
            return {"role": "function", "name": self.name, "content": text}

        call_id = self.call_id
        if call_id is None:
            call_id = ""
        if self.api == "chat":
            return {"role": "tool", "tool_call_id": call_id, "content": text}

        item = {"type": "function_call_output", "call_id": call_id, "output": text}
        if self.takes_parts and not isinstance(result, str):
            item["output"] = _as_parts(text) or text
        if self.free_text:
            item["type"] = "custom_tool_call_output"
        if self.caller is not None:
            item["caller"] = json.loads(to_json(self.caller))
        return item


def _as_parts(json_text: str) -> list[dict[str, Any]] | None:
    """Return a result that is a content part, or a list of nothing else, as a list of parts."""
    if '"input_' not in json_text:  # spares most results the parsing
        return None
    try:
        value = json.loads(json_text)
    except (ValueError, RecursionError):
        return None
    parts = value if isinstance(value, list) else [value]
    if not all(_is_part(part) for part in parts):
        return None
    # The client's objects have None in every field that was left out.
    return [{key: each for key, each in part.items() if each is not None} for part in parts]


def _is_part(value: object) -> bool:
    if not isinstance(value, dict):
        return False
    needed = _PART_FIELDS.get(str(value.get("type")), ())
    return any(value.get(name) is not None for name in needed)


def _as_text(result: object) -> str:
    """Return a string without quotes, and any other value as JSON."""
    text = to_json(result)
    if text.startswith('"'):
        # The round trip replaces lone surrogates, which the client could not send as UTF-8.
        return str(json.loads(text))
    return text

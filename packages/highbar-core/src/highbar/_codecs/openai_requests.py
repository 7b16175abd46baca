"""One tool call that a model asks for, and the reply that its API expects."""

from __future__ import annotations

import json
from typing import Any, Literal

from .._dispatch.request import ToolRequest
from .._encoding.json_text import to_json

#: "legacy" is the `function_call` field that Chat Completions had before `tool_calls`.
Api = Literal["chat", "legacy", "responses"]

# The types of content part that a tool may return, each with the fields of which it needs one.
_PART_FIELDS = {
    "input_audio": ("audio_url", "file_id"),
    "input_file": ("file_data", "file_id", "file_url"),
    "input_image": ("file_id", "image_url"),
    "input_text": ("text",),
}


class OpenAIRequest(ToolRequest):
    def __init__(
        self,
        api: Api,
        name: str,
        sent_arguments: Any,
        call_id: Any = None,
        *,
        free_text: bool = False,
        cut_short: bool = False,
        caller: Any = None,
        namespace: str = "",
        takes_parts: bool = False,
    ) -> None:
        super().__init__(name, sent_arguments, call_id, free_text=free_text, cut_short=cut_short)
        self.api = api
        #: The program that made the call, if the model did not make it directly.
        self.caller = caller
        #: The start of `name`, if the call came with a namespace.
        self.sent_namespace = namespace
        #: Whether the reply may be content parts. Only the Responses API takes them.
        self.takes_parts = takes_parts

    def as_requested(self) -> dict[str, Any]:
        requested = super().as_requested()
        name = self.name.removeprefix(f"{self.sent_namespace}.")
        if self.sent_namespace and name != self.name:
            requested |= {"fn": name, "namespace": self.sent_namespace}
        return requested

    def reply(self, result: object, failed: bool = False) -> dict[str, Any]:
        """Return the message or item that gives this result to the model."""
        text = super().reply(result)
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

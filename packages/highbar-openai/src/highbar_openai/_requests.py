"""One call that a model asks us to run, and the reply that its API expects."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any, Literal

from highbar.adapter import to_json

from ._arguments import parse

Api = Literal["chat", "legacy", "responses"]


@dataclass
class Request:
    api: Api
    name: str
    raw: Any
    call_id: Any = None
    free_text: bool = False
    cut_short: bool = False  # the model was stopped while it wrote this
    caller: Any = None  # the program that made the call, if the model did not
    args: dict[str, Any] | None = field(init=False, default=None)
    mistake: str | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        try:
            if self.cut_short and (self.free_text or not self.raw):
                raise ValueError("the arguments were cut short")
            self.args = {"input": self.raw or ""} if self.free_text else parse(self.raw)
        except ValueError as error:
            self.mistake = f"InvalidArguments: {error}"

    @property
    def raw_args(self) -> Any:
        """The arguments as they came, if they could not be read."""
        return None if self.args is not None else "" if self.raw is None else self.raw

    def reply(self, result: object) -> dict[str, Any]:
        text = to_json(result)
        text = json.loads(text) if text[0] == '"' else text  # now text that UTF-8 can hold
        if self.api == "legacy":
            return {"role": "function", "name": self.name, "content": text}
        call_id = "" if self.call_id is None else self.call_id
        if self.api == "chat":
            return {"role": "tool", "tool_call_id": call_id, "content": text}
        kind = "custom_tool_call_output" if self.free_text else "function_call_output"
        caller = {} if self.caller is None else {"caller": json.loads(to_json(self.caller))}
        return {"type": kind, "call_id": call_id, "output": text, **caller}

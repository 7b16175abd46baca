"""`ToolRequest`: one tool call that a model asks for."""

from __future__ import annotations

import json
from typing import Any

from .._encoding.json_text import to_json
from .arguments import parse_arguments


class ToolRequest:
    """One call that a model asks for. A subclass gives `reply` the shape that its API expects.

    Args:
        name: The tool's name.
        arguments: As they came: JSON text, a dict, or a free-text tool's text.
        call_id: The model's id for the request.
        namespace: The tool's namespace, if `name` does not begin with it.
        free_text: Whether the tool takes plain text in place of JSON.
        cut_short: Whether the model was stopped while it wrote this call.
    """

    def __init__(
        self,
        name: str,
        arguments: Any,
        call_id: Any = None,
        *,
        namespace: str | None = None,
        free_text: bool = False,
        cut_short: bool = False,
    ) -> None:
        self.name = name
        self.call_id = call_id
        self.namespace = namespace
        self.free_text = free_text
        #: The parsed arguments. If they cannot be parsed, this is None and the next two are set.
        self.args: dict[str, Any] | None = None
        self.raw_args: Any = None
        #: Why the arguments cannot be used. A request that has one is not run.
        self.problem: str | None = None
        try:
            self.args = _parse(arguments, free_text, cut_short)
        except ValueError as error:
            self.problem = str(error)
            self.raw_args = arguments
            if arguments is None:
                self.raw_args = ""  # with None, the record would look like a call without arguments

    def as_requested(self) -> dict[str, Any]:
        """Return an item for `hb.record_llm(requested=...)`."""
        arguments = {"raw_args": self.raw_args} if self.args is None else {"args": self.args}
        namespace = {"namespace": self.namespace} if self.namespace else {}
        return {"fn": self.name, "call_id": self.call_id or None, **arguments, **namespace}

    def reply(self, result: object, failed: bool = False) -> Any:
        """Return what the model is told: by default, a string as it is and anything else as JSON.

        Args:
            result: What the tool or `on_error` returned, or why the request was rejected.
            failed: Whether the tool raised or the request was rejected.
        """
        text = to_json(result)
        if text.startswith('"'):
            # The round trip replaces lone surrogates, which a client could not send as UTF-8.
            return str(json.loads(text))
        return text


def _parse(arguments: Any, free_text: bool, cut_short: bool) -> dict[str, Any]:
    # JSON that was cut short fails to parse, but plain or empty text would look complete.
    if cut_short and (free_text or not arguments):
        raise ValueError("the arguments were cut short")
    if free_text:
        return {"input": arguments or ""}
    return parse_arguments(arguments)

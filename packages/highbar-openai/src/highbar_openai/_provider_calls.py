"""Calls of built-in tools. The provider runs some, and leaves others to the user's own code."""

from __future__ import annotations

import json
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from highbar import Call, Highbar
from highbar.adapter import read_item, record_provider_call, structured, to_json

from ._fields import get_field, text_field
from ._items import RESULT_FIELDS, CallItem, in_container, kind_of, type_of
from ._requests import OpenAIRequest

# The tools that the provider runs, by the start of their type, as in "web_search_preview".
_PROVIDER_TOOLS = {
    "clock": "clock",
    "code_interpreter": "code_interpreter",
    "file_search": "file_search",
    "image_generation": "image_generation",
    "programmatic_tool_calling": "program",
    "tool_search": "tool_search",
    "video_read": "video_read",
    "web_search": "web_search",
}
_OUTPUT_RESULT_FIELDS = ("output", "result", "tools", "outputs", "results")
_MAX_AWAITED_OUTPUTS = 1000


def provider_tool_names(schema: Mapping[str, Any]) -> list[str]:
    """Return the names of the tools that this entry of `tools=` lets the provider run."""
    tool_type = str(schema.get("type"))
    if tool_type == "mcp":
        allowed = schema.get("allowed_tools")
        if isinstance(allowed, Mapping):
            allowed = allowed.get("tool_names")
        return list(allowed or ())
    if tool_type == "shell" and in_container(schema):
        return ["shell"]
    if schema.get("execution") == "client":
        return []
    return [name for start, name in _PROVIDER_TOOLS.items() if tool_type.startswith(start)]


def builtin_request(item: Any) -> OpenAIRequest:
    name, arguments, call_id = read_item(json.loads(to_json(item)))
    # An approved MCP call has an id of its own, but only the request's id pairs the two.
    call_id = get_field(item, "approval_request_id") or call_id
    return OpenAIRequest("responses", name, arguments, call_id=call_id)


@dataclass
class Outcome:
    #: False if the provider has not said that the call is over.
    ended: bool
    result: Any = None
    error: Any = None


class ProviderCalls:
    """Records the calls that ran elsewhere. An output may come in a later reply than its call."""

    def __init__(self, hb: Highbar) -> None:
        self._hb = hb
        self._lock = threading.Lock()
        #: The latest calls that came without their output, by kind and `call_id`. The value is
        #: None if the call has ended all the same.
        self._awaited: dict[tuple[str, str], Call | None] = {}

    def record(self, found: CallItem, request: OpenAIRequest, args: Any) -> None:
        """`args` are the request's arguments as they are to be recorded."""
        outcome = _outcome_of(found)
        call = self._record(request, args, outcome)
        if found.output is None and type_of(found.item) not in RESULT_FIELDS:
            with self._lock:
                self._awaited[_key(found.item)] = None if outcome.ended else call
                if len(self._awaited) > _MAX_AWAITED_OUTPUTS:
                    del self._awaited[next(iter(self._awaited))]

    def record_lone_output(self, output: Any) -> None:
        """End the call that an earlier reply began, such as a program that waited for a tool."""
        with self._lock:
            is_awaited = _key(output) in self._awaited
            call = self._awaited.pop(_key(output), None)
        outcome = _outcome_of_output(output)
        if call is not None:
            if outcome.ended:
                call.result = structured(outcome.result)
                call.end(error=outcome.error)
        elif not is_awaited or outcome.error:
            self._hb.record_gap(
                f"a reply has an item of type {type_of(output)!r} without its call, so a tool's "
                "run is not recorded. Pass the whole response to the dispatcher"
            )

    def record_executed_tool(self, entry: Any) -> None:
        """Record an entry of Groq's `executed_tools`."""
        name = text_field(entry, "name")
        arguments = get_field(entry, "arguments")
        # A stream sends the entry at its start and at its end, and the client joins the texts.
        if _is_doubled(arguments):
            arguments = arguments[: len(arguments) // 2]
            if _is_doubled(name):
                name = name[: len(name) // 2]
        request = OpenAIRequest("chat", name or text_field(entry, "type"), arguments)
        result = _first_field(entry, "output", "search_results", "code_results", "browser_results")
        error = _error_of(entry)
        self._record(
            request, request.args, Outcome(bool(error) or result is not None, result, error)
        )

    def _record(self, request: OpenAIRequest, args: Any, outcome: Outcome) -> Call | None:
        keywords: dict[str, Any] = {"status": "completed" if outcome.ended else None}
        if outcome.result is not None:
            keywords["result"] = outcome.result
        return record_provider_call(
            self._hb,
            request.name,
            args,
            call_id=request.call_id,
            raw_args=request.raw_args,
            error=outcome.error,
            **keywords,
        )


def _key(item: Any) -> tuple[str, str]:
    return kind_of(item), text_field(item, "call_id")


def _outcome_of(call: CallItem) -> Outcome:
    error = _error_of(call.item)
    if call.output is not None:
        outcome = _outcome_of_output(call.output)
        outcome.error = outcome.error or error
        return outcome

    item_type = type_of(call.item)
    status = get_field(call.item, "status")
    result = get_field(call.item, RESULT_FIELDS.get(item_type, "output"))
    if item_type == "shell_call":
        ended = False  # its status is about writing the commands, and says nothing of their exit
    elif status:
        ended = status == "completed"
    elif item_type in RESULT_FIELDS and item_type != "mcp_call":
        ended = True
    else:
        ended = result is not None
    return Outcome(ended or bool(error), result, error)


def _outcome_of_output(output: Any) -> Outcome:
    result = _first_field(output, *_OUTPUT_RESULT_FIELDS)
    error = _error_of(output)
    if not error and kind_of(output) == "shell" and isinstance(result, list):
        error = _command_error(result)
    ended = text_field(output, "status") in ("", "completed")
    return Outcome(ended or bool(error), result, error)


def _error_of(item: Any) -> Any:
    error = get_field(item, "error")
    if error:
        return error
    if get_field(item, "status") in ("failed", "error"):
        return "The provider reports a failure"
    return None


def _command_error(command_outputs: list[Any]) -> str | None:
    """A shell's output is "completed" even if a command has failed."""
    for command_output in command_outputs:
        if get_field(command_output, "outcome", "type") == "timeout":
            return "A command timed out"
        exit_code = get_field(command_output, "outcome", "exit_code")
        if exit_code:
            return f"A command exited with code {exit_code}"
    return None


def _first_field(item: Any, *names: str) -> Any:
    for name in names:
        if get_field(item, name) is not None:
            return get_field(item, name)
    return None


def _is_doubled(text: Any) -> bool:
    return isinstance(text, str) and text != "" and text == text[: len(text) // 2] * 2

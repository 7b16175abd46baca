"""`ProviderItems`: the calls that ran elsewhere, and the later items that say how they ended."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from typing import Any

from ._call import Call
from ._client import Highbar
from ._provider_calls import (
    FAILURE_WITHOUT_REASON,
    begin_provider_call,
    end_provider_call,
    record_provider_call,
)
from ._recording.call_state import NOT_GIVEN

Item = Mapping[str, Any]
#: A type of call, and a call's id.
_Key = tuple[str, str]

# The calls that hold their own result, each with its field.
_RESULT_FIELDS = {
    "code_interpreter_call": "outputs",
    "file_search_call": "results",
    "image_generation_call": "result",
    "mcp_call": "output",
    "web_search_call": "results",
}
_OUTPUT_RESULT_FIELDS = ("output", "result", "tools", "outputs", "results")
_MAX_AWAITED_OUTPUTS = 1000
#: In place of a Responses item's type, for a call from `begin`.
_OTHER_API = ""


class ProviderItems:
    """Records the calls that ran elsewhere. An output may come in a later reply than its call.

    `record` and `record_output` read Responses items. For another API, use `begin` and `end`.

    Args:
        hb: What records them.
    """

    def __init__(self, hb: Highbar) -> None:
        self._hb = hb
        self._lock = threading.Lock()
        #: The latest calls that came without their output. The value is None if the call has
        #: ended all the same.
        self._awaited: dict[_Key, Call | None] = {}

    def record(self, item: Item, output: Item | None, name: str, args: Any, **options: Any) -> None:
        """Record a call.

        Args:
            item: One item of a Responses `output`, as a dict.
            output: The item that holds its result, if the same reply has one.
            name: The tool's name.
            args: Its arguments, as they are to be recorded.
            options: `call_id` and `raw_args`, for `record_provider_call`.
        """
        error = _error_of(item)
        if output is None:
            result = item.get(_RESULT_FIELDS.get(item["type"], "output"))
            has_ended = _has_ended(item, result)
        else:
            has_ended, result, output_error = _read_output(output)
            error = output_error or error
        if result is not None:
            options["result"] = result
        status = "completed" if has_ended else None
        call = record_provider_call(self._hb, name, args, status=status, error=error, **options)
        if output is None and item["type"] not in _RESULT_FIELDS:
            self._await_output(_key(item), None if has_ended or error else call)

    def record_output(self, output: Item) -> None:
        """End the call that an earlier reply began, such as a program that waited for a tool.

        Args:
            output: An item whose call is not in the same reply.
        """
        has_ended, result, error = _read_output(output)
        with self._lock:
            is_awaited = _key(output) in self._awaited
            call = self._awaited.get(_key(output))
            if has_ended or error:
                self._awaited.pop(_key(output), None)
        if call is not None:
            if has_ended or error:
                end_provider_call(call, "completed", result, error)
        elif not is_awaited or error:
            self._hb.record_gap(
                f"a reply has an item of type {output['type']!r} without its call, so a tool's "
                "run is not recorded. Pass the whole response to the dispatcher"
            )

    def begin(
        self,
        name: str,
        args: Any,
        *,
        call_id: str,
        raw_args: Any = None,
        namespace: str | None = None,
    ) -> None:
        """Record that a call has begun.

        Args:
            name: The tool's name.
            args: An object, or the text that the model wrote.
            call_id: The provider's id for the call, by which `end` finds it.
            raw_args: Arguments that the adapter has found unreadable.
            namespace: The tool's namespace, such as an MCP server's name.
        """
        call = begin_provider_call(self._hb, name, args, call_id, raw_args, namespace)
        self._await_output((_OTHER_API, call_id), call)

    def end(
        self,
        call_id: str,
        *,
        status: str | None = "completed",
        result: Any = NOT_GIVEN,
        error: Any = None,
    ) -> bool:
        """Record how a call from `begin` stands. Return False if no such call is open.

        Args:
            call_id: As given to `begin`.
            status: As for `record_provider_call`. An unfinished call can still be ended later.
            result: What it returned.
            error: Its error, which makes it a failure whatever the status.
        """
        with self._lock:
            if error or status in ("completed", "failed"):
                call = self._awaited.pop((_OTHER_API, call_id), None)
            else:
                call = self._awaited.get((_OTHER_API, call_id))
        if call is None:
            return False
        end_provider_call(call, status, result, error)
        return True

    def _await_output(self, key: _Key, call: Call | None) -> None:
        with self._lock:
            self._awaited[key] = call
            if len(self._awaited) > _MAX_AWAITED_OUTPUTS:
                del self._awaited[next(iter(self._awaited))]


def command_error(outputs: Any) -> str | None:
    """Return why a shell's commands failed. Its output is "completed" even if one has.

    Args:
        outputs: The `output` of a `shell_call_output` item.
    """
    if not isinstance(outputs, list):
        return None
    for output in outputs:
        if not isinstance(output, Mapping) or not isinstance(output.get("outcome"), Mapping):
            continue
        outcome = output["outcome"]
        if outcome.get("type") == "timeout":
            return "A command timed out"
        if outcome.get("exit_code"):
            return f"A command exited with code {outcome['exit_code']}"
    return None


def _key(item: Item) -> _Key:
    """Return what a call and its output share."""
    kind = item["type"].removesuffix("_output").removesuffix("_call")
    return kind, str(item.get("call_id") or "")


def _has_ended(item: Item, result: Any) -> bool:
    if item["type"] == "shell_call":
        return False  # its status is about writing the commands, and says nothing of their exit
    if item.get("status"):
        return bool(item["status"] == "completed")
    if item["type"] in _RESULT_FIELDS and item["type"] != "mcp_call":
        return True
    return result is not None


def _read_output(output: Item) -> tuple[bool, Any, Any]:
    """Return whether it is complete, its result and its error."""
    results = [output[name] for name in _OUTPUT_RESULT_FIELDS if output.get(name) is not None]
    result = results[0] if results else None
    error = _error_of(output)
    if not error and output["type"] == "shell_call_output":
        error = command_error(result)
    return output.get("status") in (None, "", "completed"), result, error


def _error_of(item: Item) -> Any:
    if item.get("error"):
        return item["error"]
    if item.get("status") in ("failed", "error"):
        return FAILURE_WITHOUT_REASON
    return None

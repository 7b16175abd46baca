"""The types of Responses item: who runs each call, and which output belongs to it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .fields import get_field, text_field

#: Items that are neither a tool's run nor a request for one.
INERT = frozenset(
    {
        "additional_tools",
        "agent_message",
        "compaction",
        "compaction_trigger",
        "configuration_update",
        "current_time_reminder",
        "mcp_approval_response",
        "mcp_list_tools",
        "message",
        "reasoning",
        "reasoning_deadline",
    }
)

#: Calls that the dispatcher runs.
DISPATCHED = frozenset({"custom_tool_call", "function_call"})

#: Calls that the user's own code runs.
LEFT_TO_USER = frozenset(
    {"apply_patch_call", "computer_call", "local_shell_call", "mcp_approval_request", "shell_call"}
)

#: Calls that the provider runs and that hold their own result, each with its field.
WITH_RESULT = {
    "code_interpreter_call": "outputs",
    "file_search_call": "results",
    "image_generation_call": "result",
    "mcp_call": "output",
    "web_search_call": "results",
}

#: Calls that the provider runs, and whose result is an item of its own.
WITH_OUTPUT_ITEM = frozenset(
    {"clock_call", "program", "tool_search_call", "video_metadata_call", "video_read_call"}
)

KNOWN_CALLS = frozenset({*DISPATCHED, *LEFT_TO_USER, *WITH_RESULT, *WITH_OUTPUT_ITEM})


@dataclass
class CallItem:
    item: Any
    #: The item that holds its result, if the same reply has one.
    output: Any = None


def type_of(item: Any) -> str:
    """Return an item's type. Some servers leave it out of a function's or custom tool's call."""
    item_type = text_field(item, "type")
    if item_type:
        return item_type
    if get_field(item, "input") is not None:
        return "custom_tool_call"
    if get_field(item, "output") is not None and get_field(item, "arguments") is None:
        return "function_call_output"
    return "function_call"


def kind_of(item: Any) -> str:
    """Return what a call and its output share: "shell" for `shell_call` and `shell_call_output`."""
    return type_of(item).removesuffix("_output").removesuffix("_call")


def is_output(item: Any) -> bool:
    return type_of(item).endswith("_output")


def is_call_or_output(item: Any) -> bool:
    """Whether an item is a call or a call's output, even of a type newer than this code."""
    item_type = text_field(item, "type")
    if item_type in KNOWN_CALLS or item_type.endswith(("_call", "_request", "_output")):
        return True
    return get_field(item, "call_id") is not None or get_field(item, "arguments") is not None


def has_run(call: CallItem) -> bool:
    """Whether the call has run or is running already, so that nobody here is to run it."""
    if call.output is not None:
        return True
    execution = get_field(call.item, "execution")
    if execution in ("client", "server"):
        return bool(execution == "server")
    item_type = type_of(call.item)
    if item_type == "shell_call":
        return in_container(call.item)
    return item_type in WITH_RESULT or item_type in WITH_OUTPUT_ITEM


def in_container(shell: Any) -> bool:
    """Whether a shell's call or definition is for the provider's machine."""
    return text_field(shell, "environment", "type").startswith("container")


def join_outputs(items: list[Any]) -> tuple[list[CallItem], list[Any]]:
    """Return the calls with their outputs, and the outputs whose call is not among the items.

    Ids may repeat or be missing, so the surest pairs are made first, and no output is used twice.
    """
    calls = [CallItem(item) for item in items if not is_output(item)]
    outputs = [item for item in items if is_output(item)]
    for belongs in (_same_kind_and_id, _same_call_id, _same_kind_without_id):
        left_over = []
        for output in outputs:
            for call in calls:
                if call.output is None and belongs(call.item, output):
                    call.output = output
                    break
            else:
                left_over.append(output)
        outputs = left_over
    return calls, outputs


def _same_kind_and_id(call: Any, output: Any) -> bool:
    # A local shell's output has its call's `call_id` as `id`.
    output_id = get_field(output, "call_id") or get_field(output, "id")
    if not output_id or kind_of(call) != kind_of(output):
        return False
    return output_id in (get_field(call, "call_id"), get_field(call, "id"))


def _same_call_id(call: Any, output: Any) -> bool:
    call_id = get_field(call, "call_id")
    return bool(call_id) and call_id == get_field(output, "call_id")


def _same_kind_without_id(call: Any, output: Any) -> bool:
    if get_field(call, "call_id") and get_field(output, "call_id"):
        return False
    for name in ("name", "execution"):
        of_call, of_output = get_field(call, name), get_field(output, name)
        if of_call and of_output and of_call != of_output:
            return False
    return kind_of(call) == kind_of(output)

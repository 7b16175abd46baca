"""Sorting a message's content blocks into what the provider ran, and what it leaves to the user.

LangChain has standard blocks for some built-in tools, and passes on the provider's own item for
others. A block that is not known here may be a tool's run, so it is never passed over.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from highbar.providers import NO_TOOL_TYPES, read_item, structured

Block = dict[str, Any]

_IMAGE_CALL = "image_generation_call"
# The types that are neither a run nor a request.
_NO_TOOL = NO_TOOL_TYPES | {
    *("text-plain", "refusal", "citation", "citations_content", "json", "guard_content"),
    *("image", "image_url", "audio", "video", "media", "file", "document"),
    *("reasoning_content", "cache_point", "reference"),
}
# The types that the user's own code runs, unless their output is in the message too.
_REQUESTS = {
    *("function_call", "custom_tool_call", "computer_call", "local_shell_call"),
    *("apply_patch_call", "mcp_approval_request"),
}
# The types that stand for an entry of the message's `tool_calls` or `invalid_tool_calls`.
_TOOL_CALLS = {"tool_call", "tool_call_chunk", "invalid_tool_call", "tool_use"}


@dataclass
class SortedBlocks:
    #: Calls that are left to the user, such as a computer action or an approval.
    requests: list[dict[str, Any]] = field(default_factory=list)
    #: What the provider ran, in order: standard blocks, and items that hold their own outcome.
    runs: list[Block] = field(default_factory=list)
    #: LangChain's standard blocks for the results.
    results: list[Block] = field(default_factory=list)
    unknown_types: set[str] = field(default_factory=set)


def sort_blocks(blocks: list[Block], listed_ids: set[str | None]) -> SortedBlocks:
    """Sort the blocks, skipping requests in `listed_ids`, which LangChain also lists elsewhere."""
    found = SortedBlocks()
    for item in _with_outputs([_unwrapped(block) for block in blocks]):
        kind = _type_of(item)
        if kind in ("server_tool_call", "server_tool_call_chunk", _IMAGE_CALL):
            found.runs.append(item)
        elif kind == "server_tool_result":
            found.results.append(item)
        elif kind in _NO_TOOL:
            continue
        elif kind in _TOOL_CALLS:
            if item.get("id") not in listed_ids:
                args = item.get("args", item.get("input"))
                found.requests.append(as_request(item.get("name") or "", args, item.get("id")))
        elif "type" in item and "output" in item and kind.endswith("_call"):
            found.runs.append(item)
        else:
            if kind not in _REQUESTS and item.get("execution") != "client":
                found.unknown_types.add(kind)
            if "type" in item and kind.endswith(("_call", "_request")):
                name, args, call_id = read_item(item)
                if call_id not in listed_ids:  # a custom tool's call is in both places
                    found.requests.append(as_request(name, args, call_id))
    return found


def as_request(name: str, args: Any, call_id: str | None) -> dict[str, Any]:
    """Return an item for `hb.record_llm(requested=)`. `args` is an object or the model's text."""
    args = structured(args)
    if isinstance(args, dict):
        return {"fn": name, "args": args, "call_id": call_id}
    return {"fn": name, "raw_args": args, "call_id": call_id}


def _unwrapped(block: Block) -> Block:
    """Return a copy of the provider's own item, where LangChain has wrapped or replaced it."""
    if block.get("type") == "non_standard":
        item = dict(block["value"])
        item.pop("index", None)  # LangChain adds this in a stream
        return item
    if block.get("type") == "image" and str(block.get("id")).startswith("ig_"):
        call = {"type": _IMAGE_CALL, "id": block["id"], "result": block.get("base64")}
        return {**block.get("extras", {}), **call}
    return dict(block)


def _type_of(item: Block) -> str:
    if item.get("type"):
        return str(item["type"])
    # Bedrock gives the type as a key. A stream may leave a block that holds nothing.
    return next((key for key in item if key not in ("id", "index", "type")), "text")


def _with_outputs(items: list[Block]) -> list[Block]:
    """Move each output item, such as a `clock_call_output`, into its call as `output`."""
    merged = []
    waiting: dict[tuple[str, Any], list[Block]] = {}
    for item in items:
        kind = _type_of(item)
        tool = kind.removesuffix("_output").removesuffix("_call")
        calls = waiting.setdefault((tool, item.get("call_id")), [])
        if kind.endswith("_output") and calls:
            call = calls.pop(0)
            rest = {k: v for k, v in item.items() if k not in ("type", "id", "call_id", "status")}
            call["output"] = item.get("output", rest)
            call["status"] = item.get("status", "completed")
            continue
        if kind.endswith("_call"):
            calls.append(item)
        merged.append(item)
    return merged

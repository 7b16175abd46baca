"""Calls of built-in tools, which are in a message's content blocks.

The provider runs some, such as a web search, and leaves others to the user's own code.
"""

from __future__ import annotations

from typing import Any

from highbar import Highbar
from highbar.adapter import read_item, record_provider_call, structured

Block = dict[str, Any]

_IMAGE_CALL = "image_generation_call"


def builtin_requests(blocks: list[Block]) -> list[dict[str, Any]]:
    """Return the calls that are left to the user, such as a computer action or an approval."""
    requests = []
    for block in blocks:
        item = _provider_item(block)
        item_type = str(item.get("type"))
        if item_type == _IMAGE_CALL or not item_type.endswith(("_call", "_request")):
            continue
        name, args, call_id = read_item(item)
        args = structured(args)
        if isinstance(args, dict):
            requests.append({"fn": name, "args": args, "call_id": call_id})
        else:
            requests.append({"fn": name, "raw_args": args, "call_id": call_id})
    return requests


def record_provider_blocks(hb: Highbar, blocks: list[Block]) -> None:
    """Record the calls that the provider ran."""
    results_by_call_id = {}
    for block in blocks:
        if block["type"] == "server_tool_result":
            results_by_call_id[block.get("tool_call_id")] = block

    for block in blocks:
        if block["type"] in ("server_tool_call", "server_tool_call_chunk"):
            _record_server_tool(hb, block, results_by_call_id.get(block.get("id"), {}))
        elif block["type"] == "image" and str(block.get("id")).startswith("ig_"):
            _record_image_call(hb, _image_call_of(block))
        elif _provider_item(block).get("type") == _IMAGE_CALL:
            _record_image_call(hb, _provider_item(block))


def _record_server_tool(hb: Highbar, call: Block, result: Block) -> None:
    """`result` is the call's result block, or empty if there is none."""
    # An MCP call keeps its real name, its status and any unreadable arguments here.
    extras = call.get("extras", {})
    raw_args = None
    if call.get("args") is None:
        raw_args = extras.get("arguments")

    outcome: dict[str, Any] = {"status": None}
    if result.get("status") == "error":
        # The output of a failed call is its error message. There may be none.
        outcome["error"] = result.get("extras", {}).get("error") or result.get("output") or True
    elif result.get("status"):
        # LangChain says "success" for any MCP call without an error, even an incomplete one.
        outcome["status"] = extras.get("status", "completed")
        if "output" in result:
            outcome["result"] = result["output"]

    name: Any = extras.get("tool_name") or call.get("name")
    record_provider_call(
        hb, name, call.get("args"), call_id=call.get("id"), raw_args=raw_args, **outcome
    )


def _record_image_call(hb: Highbar, item: dict[str, Any]) -> None:
    name, args, call_id = read_item(item)
    outcome = {key: item[key] for key in ("status", "result") if key in item}
    record_provider_call(hb, name, args, call_id=call_id, **outcome)


def _image_call_of(image: Block) -> dict[str, Any]:
    """Rebuild the call that generated an image, which LangChain has replaced with the image."""
    return {
        **image.get("extras", {}),
        "type": _IMAGE_CALL,
        "id": image["id"],
        "result": image.get("base64"),
    }


def _provider_item(block: Block) -> dict[str, Any]:
    """Return the provider's own item, which LangChain passes on if it has no block type for it."""
    if block["type"] != "non_standard":
        return {}
    item: dict[str, Any] = block["value"]
    return item

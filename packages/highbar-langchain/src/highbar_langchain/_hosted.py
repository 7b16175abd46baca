"""Calls in a message's content blocks: the provider has run them, or the caller will."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from highbar import Call, Highbar
from highbar.adapter import read_item, structured

_IMAGE = "image_generation_call"


def requests(blocks: list[Any]) -> Iterator[dict[str, Any]]:
    """Return what LangChain has no standard form for, such as a computer action or an approval."""
    for item in map(_provider_item, blocks):
        kind = str(item.get("type"))
        if kind.endswith(("_call", "_request")) and kind != _IMAGE:
            name, args, call_id = read_item(item)
            key = "args" if isinstance(args := structured(args), dict) else "raw_args"
            yield {"fn": name, key: args, "call_id": call_id}


def record(hb: Highbar, blocks: list[Any]) -> None:
    """Record the calls that the provider ran."""
    results = {b.get("tool_call_id"): b for b in blocks if b["type"] == "server_tool_result"}
    for block in blocks:
        extras = block.get("extras", {})  # an MCP tool's name, status and unreadable arguments
        if block["type"] in ("server_tool_call", "server_tool_call_chunk"):
            name, args = extras.get("tool_name") or block.get("name"), structured(block.get("args"))
            raw = extras.get("arguments") if args is None else None
            call = hb.start_call(name, args, call_id=block.get("id"), raw_args=raw)
            result = results.get(block.get("id"), {})
            if "output" in result:
                call.result = structured(result["output"])
            if result.get("status") == "error":
                error = result.get("extras", {}).get("error") or result.get("output")
                call.end(result=None, error=error or True)
            else:
                _end(call, result.get("status") and extras.get("status", "completed"))
        elif image := _image_item(block):
            name, args, call_id = read_item(image)
            call = hb.start_call(name, args, call_id=call_id)
            if "result" in image:
                call.result = image["result"]
            _end(call, image.get("status", "completed"))


def _provider_item(block: Any) -> dict[str, Any]:
    """Return what LangChain has passed on in the provider's own form, if anything."""
    return block["value"] if block["type"] == "non_standard" else {}


def _image_item(block: Any) -> dict[str, Any] | None:
    """Return the call behind a generated image: LangChain keeps only the picture."""
    if block["type"] == "image" and str(block.get("id")).startswith("ig_"):
        picture = {"id": block["id"], "result": block.get("base64")}
        return {**block.get("extras", {}), **picture, "type": _IMAGE}
    item = _provider_item(block)
    return item if item.get("type") == _IMAGE else None


def _end(call: Call, status: object) -> None:
    if status == "failed":
        call.end(error="The provider reports a failure")
    elif status == "completed":
        call.end()
    else:
        call.abandon()

"""Recording the tools that the provider ran, such as a web search."""

from __future__ import annotations

from typing import Any

from highbar import Call, Highbar
from highbar.providers import read_item, record_provider_call, structured

from ._blocks import Block, SortedBlocks
from ._open_runs import remember

#: The calls whose result may come in a later message, by `hb.traces` and the provider's id.
_awaiting_result: dict[tuple[str | None, str | None], Call] = {}


def record_provider_blocks(hb: Highbar, blocks: SortedBlocks) -> None:
    for kind in sorted(blocks.unknown_types):
        hb.record_gap(
            f"The model's message has a block of the unknown type {kind!r}, which may be a"
            " tool's run. Upgrade highbar-langchain, or test without that tool"
        )
    results = blocks.results.copy()
    for block in blocks.runs:
        if block["type"] in ("server_tool_call", "server_tool_call_chunk"):
            result = _take_result(block, results)
            # LangChain presents the listing of an MCP server's tools as a call, but none has run.
            if block.get("name") != "mcp_list_tools":
                _record_server_tool(hb, block, result)
        else:
            name, args, call_id = read_item(block)
            outcome = {key: block[key] for key in ("status", "result", "error") if key in block}
            if "output" in block:
                outcome["result"] = block["output"]
            record_provider_call(hb, name, args, call_id=call_id, **outcome)
    for late_result in results:
        _end_earlier_call(hb, late_result)


def _take_result(call: Block, results: list[Block]) -> Block | None:
    """Remove a call's result from the list, and return it."""
    for number, result in enumerate(results):
        if result.get("tool_call_id") == call.get("id"):
            return results.pop(number)
    # A tool search's result has an id of its own, and names its tool instead.
    wanted = (call.get("name"), call.get("extras", {}).get("call_id"))
    for number, result in enumerate(results):
        extras = result.get("extras", {})
        if "name" in extras and (extras["name"], extras.get("call_id")) == wanted:
            return results.pop(number)
    return None


def _record_server_tool(hb: Highbar, call: Block, result: Block | None) -> None:
    # An MCP call keeps its real name, its status and any unreadable arguments here.
    extras = call.get("extras", {})
    name: Any = extras.get("tool_name") or call.get("name")
    # An approved call answers the request for its approval.
    call_id = extras.get("approval_request_id") or call.get("id")
    args = structured(call.get("args"))
    raw_args = None
    if args is None:
        raw_args = extras.get("arguments")
    elif not isinstance(args, dict):
        args, raw_args = None, args

    key = (hb.traces, call.get("id"))
    if result is None:
        # Record the call as unfinished. A later message may still bring its result.
        started = record_provider_call(
            hb, name, args, call_id=call_id, raw_args=raw_args, status=None
        )
        if started is not None:
            remember(_awaiting_result, key, started)
        return
    _awaiting_result.pop(key, None)

    outcome: dict[str, Any] = {"status": None}
    if result.get("status") == "error":
        outcome["error"] = _error_of(result)
    elif result.get("status"):
        # LangChain says "success" for any MCP call without an error, even an incomplete one.
        if "output" in result:
            outcome = {"status": extras.get("status", "completed"), "result": result["output"]}
        elif "tool_name" in extras and "server_label" in extras:
            outcome["status"] = extras.get("status")
        else:
            outcome["status"] = extras.get("status", "completed")
    record_provider_call(hb, name, args, call_id=call_id, raw_args=raw_args, **outcome)


def _end_earlier_call(hb: Highbar, result: Block) -> None:
    """End a call of an earlier message, as after Anthropic's `pause_turn`."""
    call = _awaiting_result.pop((hb.traces, result.get("tool_call_id")), None)
    if call is None:
        hb.record_gap(
            f"The model's message has the result of a call, {result.get('tool_call_id')!r}, whose"
            " start this process did not see. Run the whole conversation in the test"
        )
    elif result.get("status") == "error":
        call.end(error=_error_of(result))
    elif result.get("status"):
        if "output" in result:
            call.result = structured(result["output"])
        call.end()


def _error_of(result: Block) -> Any:
    """The output of a failed call is its error message. There may be none."""
    return result.get("extras", {}).get("error") or result.get("output") or True

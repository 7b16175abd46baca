"""Reading a reply of Anthropic's Messages API."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from .._dispatch.request import ToolRequest
from .._encoding.json_text import structured
from .fields import count_field, get_field, text_field
from .messages_requests import ToolUse
from .reply import RUNNING, ModelReply, ProviderCall

#: Blocks that are neither a tool's run nor a request for one.
INERT = frozenset(
    {"text", "thinking", "redacted_thinking", "compaction", "container_upload", "fallback"}
    | {"mcp_tool_listing"}
)
_CALLS = {"server_tool_use", "mcp_tool_use"}
_RESULTS = {
    *("advisor_tool_result", "mcp_tool_result", "tool_search_tool_result"),
    *("web_fetch_tool_result", "web_search_tool_result", "code_execution_tool_result"),
    *("bash_code_execution_tool_result", "text_editor_code_execution_tool_result"),
}
_PROVIDER_TOOLS = ("advisor", "code_execution", "tool_search_tool", "web_fetch", "web_search")
_CUT_SHORT = {"max_tokens", "model_context_window_exceeded", "server_timeout"}
#: With these stop reasons, the API says to send the message back as it is, or to discard it.
_NOT_TO_BE_RUN = {"pause_turn", "refusal", "schema_enforcement_failed"}
_INPUT_FIELDS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


def read_reply(message: Any) -> ModelReply:
    blocks = list(get_field(message, "content"))
    reply = ModelReply(read_usage(message), get_field(message, "error"))
    # With this field, the API has taken an unfinished block out of the content.
    has_only_whole_blocks = get_field(message, "incomplete_content") is not None
    for block in blocks:
        _add_block(reply, block)
        if get_field(block, "type") == "fallback" and has_only_whole_blocks:
            reply.stop()  # another model has taken over

    stop_reason = get_field(message, "stop_reason")
    ends_in_request = reply.requests and get_field(blocks[-1], "type") == "tool_use"
    if stop_reason in _NOT_TO_BE_RUN:
        reply.stop()
    elif stop_reason in _CUT_SHORT and ends_in_request and not has_only_whole_blocks:
        reply.requests[-1].problem = "the arguments were cut short"  # what is left looks whole
    for name in _calls_only_in_usage(get_field(message, "usage"), blocks):
        request = ToolRequest(name, None, cut_short=True)  # its arguments are not known
        reply.provider_calls.append(ProviderCall(request))
    return reply


def read_usage(message: Any) -> dict[str, Any]:
    usage = get_field(message, "usage")
    # The totals leave out a compaction, an advisor, and a reply that a fallback replaced.
    passes = get_field(usage, "iterations") or [usage]

    def total(name: str, *more: str) -> int | None:
        if None in [count_field(each, name) for each in passes]:
            return count_field(usage, name) if name == "cache_read_input_tokens" else None
        return sum(count_field(each, field) or 0 for each in passes for field in (name, *more))

    return {
        "model": get_field(message, "model") or None,
        "input_tokens": total(*_INPUT_FIELDS),  # Anthropic counts cached tokens apart
        "output_tokens": total("output_tokens"),
        "cache_tokens": total("cache_read_input_tokens"),
    }


def _calls_only_in_usage(usage: Any, blocks: Iterable[Any]) -> list[str]:
    """Return a name for each call that the provider counted, and left out of the content."""
    # After a pause, a result may be here without its call.
    ids = {"web_search": set[object](), "web_fetch": set[object]()}
    for block in blocks:
        kind = text_field(block, "type")
        name = get_field(block, "name") if kind in _CALLS else kind.removesuffix("_tool_result")
        if name in ids:
            ids[name].add(get_field(block, "tool_use_id") or get_field(block, "id"))
    counted = {name: count_field(usage, "server_tool_use", f"{name}_requests") for name in ids}
    return [name for name in ids for _ in range(min(counted[name] or 0, 1000) - len(ids[name]))]


def _add_block(reply: ModelReply, block: Any) -> None:
    kind = get_field(block, "type")
    if kind == "tool_use":
        reply.requests.append(ToolUse(block))
    elif kind in _CALLS:
        reply.provider_calls.append(_read_call(block))
    elif kind in _RESULTS:
        reply.provider_calls.append(_read_result(block))
    elif kind == "mcp_tool_listing":
        reply.listed_tools += [get_field(tool, "name") for tool in get_field(block, "tools")]
    elif kind is None:
        raise TypeError("A block of the message has no type")
    elif kind not in INERT:
        reply.unknown_types.append(kind)


def _read_call(block: Any) -> ProviderCall:
    arguments, call_id = get_field(block, "input"), get_field(block, "id")
    # Outside `client.beta`, a stream takes an MCP call for text and drops its arguments.
    is_lost = not arguments and type(block).__name__ == "ParsedTextBlock"
    request = ToolRequest(
        get_field(block, "name"),
        None if is_lost else arguments,
        call_id,
        namespace=get_field(block, "server_name"),
        cut_short=is_lost,
    )
    return ProviderCall(request, call_id, RUNNING)


def _read_result(block: Any) -> ProviderCall:
    if hasattr(block, "to_dict"):
        block = block.to_dict(warnings=False)
    content = get_field(block, "content")
    found = ProviderCall(
        None, get_field(block, "tool_use_id"), "completed", kind=get_field(block, "type")
    )
    if get_field(block, "is_error") or text_field(content, "type").endswith("_error"):
        found.status, found.error = "failed", read_content(content)
        return found
    found.result = read_content(content)
    if get_field(content, "return_code"):
        found.error = f"The code exited with {get_field(content, 'return_code')}"
    return found


def read_content(content: Any) -> Any:
    """Return a tool's result as it is recorded: a lone text block as text, JSON as structure.

    Args:
        content: That of a `tool_result` block of the Messages API.
    """
    if isinstance(content, list) and len(content) == 1:
        block = content[0]
        if isinstance(block, dict) and block.get("type") == "text" and "text" in block:
            return structured(block["text"])
    return structured(content)


def kind_of(definition: Any) -> str:
    """Return the type of an entry of `tools=`, without its date."""
    return re.sub(r"_\d{8}$", "", get_field(definition, "type") or "custom")


def anthropic_provider_tools(definition: Any) -> list[str]:
    """Return the names under which the provider runs this entry of `tools=`, if it does.

    Args:
        definition: One item of a request's `tools`.
    """
    kind = kind_of(definition)
    if kind == "mcp_toolset":
        listed = [get_field(tool, "name") for tool in get_field(definition, "tools") or ()]
        return [*listed, *(get_field(definition, "configs") or ())]
    if kind == "code_execution" and definition["type"] != "code_execution_20250522":
        # Its calls have these names. Were "code_execution" declared, a guardrail on that name would
        # pass while they run.
        return ["bash_code_execution", "text_editor_code_execution"]
    if kind.startswith(_PROVIDER_TOOLS):
        return [get_field(definition, "name") or kind]
    return []

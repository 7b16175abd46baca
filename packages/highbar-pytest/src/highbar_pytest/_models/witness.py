"""The second witness: what the model asked for, read from its reply whatever the framework."""

from __future__ import annotations

from highbar.testing import WatchedTrace

from .credentials import hide_keys
from .exchange import Api, ModelRequest, Reply
from .script_tools import offered_names
from .witness_chat import read_chat, read_chat_stream
from .witness_facts import Facts, Json, error_text, tool_request, unreadable_request
from .witness_messages import read_message, read_message_stream
from .witness_responses import read_response, read_response_stream

_BODY_READERS = {Api.CHAT: read_chat, Api.RESPONSES: read_response, Api.MESSAGES: read_message}
_STREAM_READERS = {
    Api.CHAT: read_chat_stream,
    Api.RESPONSES: read_response_stream,
    Api.MESSAGES: read_message_stream,
}


def witness(trace: WatchedTrace, request: ModelRequest, reply: Reply, *, scripted: bool) -> None:
    """Put one model call into the trace."""
    facts = _facts_of(request, reply)
    trace.witness(
        model=facts.model,
        input_tokens=facts.input_tokens,
        output_tokens=facts.output_tokens,
        cache_tokens=facts.cache_tokens,
        error=hide_keys(request.api_keys, facts.error),
        requested=hide_keys(request.api_keys, facts.requested),
        scripted=scripted,
    )


def requests_in(request: ModelRequest, reply: Reply) -> list[Json]:
    return _facts_of(request, reply).requested


def _facts_of(request: ModelRequest, reply: Reply) -> Facts:
    try:
        facts = read_reply(request.api, reply)
        facts.requested = _as_meant(facts.requested, request)
    except Exception:  # the readers trust a reply's shape, and the client must not see them fail
        return Facts(requested=[unreadable_request()])
    return facts


def _as_meant(requested: list[Json], request: ModelRequest) -> list[Json]:
    """Some models put `functions.` before a tool's name, or wrap calls in a tool they make up."""
    meant: list[Json] = []
    for each in requested:
        uses = each.get("args", {}).get("tool_uses")
        if each["fn"] == "multi_tool_use.parallel" and isinstance(uses, list):
            meant.append(each | {"args": {}})  # `omit` would not reach the arguments in there
            meant += [_wrapped_request(use) for use in uses]
        else:
            meant.append(each)
    for each in meant:
        if each["fn"].startswith("functions.") and each["fn"] not in offered_names(request):
            each["fn"] = each["fn"].removeprefix("functions.")
    return meant


def _wrapped_request(use: object) -> Json:
    if not isinstance(use, dict):
        return unreadable_request()
    return tool_request(use.get("recipient_name"), use.get("parameters"), None)


def read_reply(api: Api, reply: Reply) -> Facts:
    """Raise if the reply is not in the shape of its API."""
    body = reply.body
    error = body.get("error") if isinstance(body, dict) else None
    if reply.status >= 300:
        status = f"HTTP {reply.status}"
        if error:
            status += f": {error_text(error)}"
        return Facts(error=status)
    if reply.events is not None:
        return _STREAM_READERS[api](reply.events)
    # Some gateways send an error with status 200.
    if error and not any(key in body for key in ("choices", "output", "content")):
        return Facts(error=error_text(error))
    return _BODY_READERS[api](body)

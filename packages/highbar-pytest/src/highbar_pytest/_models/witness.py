"""The second witness: what the model asked for, read from its reply whatever the framework."""

from __future__ import annotations

from highbar.testing import WatchedTrace

from .exchange import Api, ModelRequest, Reply
from .witness_chat import read_chat, read_chat_stream
from .witness_facts import Facts, error_text, unreadable_request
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
    try:
        facts = read_reply(request.api, reply)
    except Exception:  # the readers trust a reply's shape, and the client must not see them fail
        facts = Facts(requested=[unreadable_request()])
    trace.witness(
        model=facts.model,
        input_tokens=facts.input_tokens,
        output_tokens=facts.output_tokens,
        cache_tokens=facts.cache_tokens,
        error=facts.error,
        requested=facts.requested,
        scripted=scripted,
    )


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

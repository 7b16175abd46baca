"""A scripted answer in the Chat Completions API."""

from __future__ import annotations

from typing import Any

from .exchange import Event, ModelRequest, Reply
from .script_steps import Answer, ScriptedCall, new_id


def chat_reply(answer: Answer, request: ModelRequest) -> Reply:
    header: dict[str, Any] = {
        "id": new_id("chatcmpl-"),
        "created": 1,
        "model": answer.model,
    }
    usage = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
    message: dict[str, Any] = {"role": "assistant", "content": answer.text}
    calls = [_tool_call(call) for call in answer.calls]
    finish_reason = "tool_calls" if calls else "stop"

    if not request.is_stream:
        if calls:
            message["tool_calls"] = calls
        choice = {"index": 0, "message": message, "finish_reason": finish_reason}
        body: dict[str, Any] = {
            **header,
            "object": "chat.completion",
            "choices": [choice],
            "usage": usage,
        }
        return Reply(body=body)

    deltas: list[dict[str, Any]] = [{"role": "assistant"}]
    if answer.text is not None:
        deltas.append({"content": answer.text})
    deltas += [{"tool_calls": [{"index": index, **call}]} for index, call in enumerate(calls)]
    choices: list[dict[str, Any]] = [
        {"index": 0, "delta": delta, "finish_reason": None} for delta in deltas
    ]
    choices.append({"index": 0, "delta": {}, "finish_reason": finish_reason})
    header["object"] = "chat.completion.chunk"
    events = [Event(None, {**header, "choices": [choice]}) for choice in choices]
    # Only on request, since a loop that reads `choices[0]` fails on this chunk.
    options = request.body.get("stream_options")
    if isinstance(options, dict) and options.get("include_usage"):
        events.append(Event(None, {**header, "choices": [], "usage": usage}))
    return Reply(events=[*events, Event(None, "[DONE]")])


def _tool_call(call: ScriptedCall) -> dict[str, Any]:
    if call.free_text:
        custom = {"name": call.name, "input": call.written_args()}
        return {"id": call.call_id, "type": "custom", "custom": custom}
    function = {"name": call.name, "arguments": call.written_args()}
    return {"id": call.call_id, "type": "function", "function": function}

"""Telling a structured answer from a tool request. The model answers by "calling" a schema.

`with_structured_output` names its schema when the model is called. An agent's `ToolStrategy` shows
only afterwards, when the model node replies to the call itself. By then the call is recorded as a
request, so it is withdrawn.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple
from uuid import UUID

from langchain_core.messages import AIMessage, ToolCall, ToolMessage

from highbar.providers import withdraw_request

from ._open_runs import ModelRun, remember

# How `ToolStrategy` begins its replies, unless it is given other words.
_STANDARD_REPLIES = (
    "Returning structured response:",
    "Error: Failed to parse structured output for tool",
    "Error: Model incorrectly returned multiple structured responses",
)


class _Request(NamedTuple):
    run: ModelRun
    call: ToolCall


#: The requests that were made in each running model node, by the node's run id.
_in_node: dict[UUID, list[_Request]] = {}
#: The requests that the node itself replied to with custom text, by the agent's run id. Each is
#: a failed attempt at an answer, or a request for a real tool that middleware refused.
_refused: dict[UUID, list[_Request]] = {}


def bound_schema(options: dict[str, Any]) -> str | None:
    """Return the name of the schema that `with_structured_output` bound as a tool, if it did."""
    output_format = options.get("ls_structured_output_format") or {}
    method = (output_format.get("kwargs") or {}).get("method")
    if method in ("json_schema", "json_mode"):
        return None  # the answer comes as text, so whatever is called is a real tool
    name: str | None = (output_format.get("schema") or {}).get("title")
    return name


def end_model(run: ModelRun, node_id: UUID | None, messages: list[AIMessage]) -> None:
    if node_id is None or run.metadata.get("langgraph_node") != "model":
        return
    requests = [_Request(run, call) for message in messages for call in message.tool_calls]
    if requests:  # middleware may call the model more than once
        remember(_in_node, node_id, [*_in_node.get(node_id, ()), *requests])


def end_chain(run_id: UUID, parent_id: UUID | None, outputs: Any) -> None:
    _refused.pop(run_id, None)
    requests = _in_node.pop(run_id, None)
    if not requests or parent_id is None:
        return

    answer = None
    replies: dict[tuple[str | None, str | None], ToolMessage] = {}
    for update in _state_updates(outputs):
        if update.get("structured_response") is not None:
            answer = update["structured_response"]
        messages = update.get("messages")
        for message in messages if isinstance(messages, list) else ():
            if isinstance(message, AIMessage):
                replies.clear()  # the replies so far belong to the history
            elif isinstance(message, ToolMessage):
                replies[message.name, message.tool_call_id] = message

    schemas = set()
    refused = _refused.pop(parent_id, [])
    for request in requests:
        reply = replies.get((request.call["name"], request.call["id"]))
        if reply is None:
            continue
        if str(reply.content).startswith(_STANDARD_REPLIES) or _is_answer(request.call, answer):
            schemas.add(request.call["name"])
        else:
            refused.append(request)

    _withdraw([*(each for each in refused if each not in requests), *requests], schemas)
    refused = [request for request in refused if request.call["name"] not in schemas]
    if refused:
        remember(_refused, parent_id, refused)


def fail_chain(run_id: UUID, error: BaseException) -> None:
    """With `handle_errors=False`, the node raises an error that names the schemas."""
    _refused.pop(run_id, None)
    requests = _in_node.pop(run_id, [])
    if type(error).__name__ == "StructuredOutputValidationError":
        _withdraw(requests, {getattr(error, "tool_name", "")})
    elif type(error).__name__ == "MultipleStructuredOutputsError":
        _withdraw(requests, set(getattr(error, "tool_names", ())))


def _state_updates(outputs: Any) -> Iterator[dict[str, Any]]:
    """A node returns an update, or a list of commands that hold one each."""
    for output in outputs if isinstance(outputs, list) else [outputs]:
        update = getattr(output, "update", None)
        if isinstance(output, dict):
            yield output
        elif isinstance(update, dict):
            yield update


def _is_answer(call: ToolCall, answer: Any) -> bool:
    if isinstance(answer, dict):
        return answer == call["args"]
    return type(answer).__name__ == call["name"]


def _withdraw(requests: list[_Request], schemas: set[str]) -> None:
    for run, call in requests:
        name = call["name"]
        # A request for `output_schema` was never recorded.
        if name not in schemas or name == run.output_schema:
            continue
        for registry in run.registries.values():
            if not registry.has_function(name):
                run.context.run(withdraw_request, registry.hb, name, call["id"])

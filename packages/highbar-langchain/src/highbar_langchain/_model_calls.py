"""Recording a model's response, and the calls in it for which no tool callback will come."""

from __future__ import annotations

from time import perf_counter
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.outputs import LLMResult

from highbar.adapter import ToolSpec, guard
from highbar.providers import ModelReply, ProviderCalls, withdraw_request

from ._blocks import SortedBlocks, as_request, sort_blocks
from ._namespaces import add_namespaces
from ._open_runs import ModelRun
from ._provider_calls import record_provider_blocks
from ._registry import ToolRegistry
from ._usage import is_cached, read_anthropics_usage, token_counts


def record_model_call(
    registry: ToolRegistry, run: ModelRun, response: LLMResult | None, error: BaseException | None
) -> None:
    hb = registry.hb
    messages = ai_messages(response)
    invalid_requests = _invalid_requests(messages)
    requested = _valid_requests(messages) + invalid_requests
    requested += _legacy_requests(messages)

    blocks = SortedBlocks()
    with guard("read a message's content blocks", on_failure=hb.record_gap):
        listed_ids = {request["call_id"] for request in requested}
        blocks = sort_blocks(_content_blocks(messages), listed_ids)
        requested += blocks.requests
        add_namespaces(registry, run, messages, requested)
    answers = []
    if run.output_schema is not None and not registry.has_function(run.output_schema):
        answers = [each for each in requested if each["fn"] == run.output_schema]
        requested = [each for each in requested if each["fn"] != run.output_schema]
        invalid_requests = [each for each in invalid_requests if each["fn"] != run.output_schema]

    anthropics = read_anthropics_usage(messages)
    hb.record_llm(
        model=_model_name(run, messages),
        provider=run.metadata.get("ls_provider"),
        latency_ms=round((perf_counter() - run.started) * 1000, 3),
        error=error,
        requested=requested,
        **token_counts(messages, response, run.stream, anthropics),
    )
    # A test runner that reads the model's traffic has recorded it as a request.
    for answer in answers:
        withdraw_request(hb, answer["fn"], answer["call_id"])
    if error is None:  # after an error, the arguments may just have been cut off
        for request in invalid_requests:
            _record_invalid_call(registry, request)
    if is_cached(messages, response):
        return  # the provider has run nothing
    with guard("record the tools that the provider ran", on_failure=hb.record_gap):
        record_provider_blocks(hb, blocks)
        counted = [call for call in anthropics.provider_calls if call.key is None]
        ProviderCalls(hb).record(ModelReply(provider_calls=counted))


def ai_messages(response: LLMResult | None) -> list[AIMessage]:
    if response is None:
        return []
    messages = []
    for generations in response.generations:
        for generation in generations:
            message = getattr(generation, "message", None)  # only a chat model gives one
            if isinstance(message, AIMessage):
                messages.append(message)
    return messages


def _valid_requests(messages: list[AIMessage]) -> list[dict[str, Any]]:
    calls = [call for message in messages for call in message.tool_calls]
    return [{"fn": call["name"], "args": call["args"], "call_id": call["id"]} for call in calls]


def _invalid_requests(messages: list[AIMessage]) -> list[dict[str, Any]]:
    """Return the calls whose arguments LangChain could not parse."""
    requests = []
    for message in messages:
        for call in message.invalid_tool_calls:
            requests.append(
                {"fn": call["name"] or "", "raw_args": call["args"] or "", "call_id": call["id"]}
            )
    return requests


def _record_invalid_call(registry: ToolRegistry, request: dict[str, Any]) -> None:
    spec = ToolSpec(request["fn"])
    call = registry.interceptor.expect(spec, request["raw_args"], call_id=request["call_id"])
    call.end(error="InvalidToolCall: LangChain could not read the arguments")


def _legacy_requests(messages: list[AIMessage]) -> list[dict[str, Any]]:
    """Return each `function_call`, which LangChain leaves out of `tool_calls`."""
    requests = []
    for message in messages:
        call = message.additional_kwargs.get("function_call")
        if not isinstance(call, dict) or not call.get("name"):
            continue  # some servers send a blank one
        name = call["name"]
        if any(each["name"] == name for each in (*message.tool_calls, *message.invalid_tool_calls)):
            continue  # some integrations repeat a tool call here
        requests.append(as_request(name, call.get("arguments") or {}, call_id=None))
    return requests


def _content_blocks(messages: list[AIMessage]) -> list[Any]:
    blocks = []
    for message in messages:
        # Beside plain text, a provider's tools may be in `additional_kwargs`, as Groq's are.
        if not isinstance(message.content, str) or message.additional_kwargs:
            blocks += message.content_blocks
    return blocks


def _model_name(run: ModelRun, messages: list[AIMessage]) -> Any:
    """Prefer the model that the server says it used to the one that was asked for."""
    if run.stream.model:
        return run.stream.model
    if messages and messages[0].response_metadata.get("model_name"):
        return messages[0].response_metadata["model_name"]
    return run.metadata.get("ls_model_name")

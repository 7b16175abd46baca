"""Recording a model call, as the model answered it and before the app's callbacks."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from time import perf_counter
from typing import Any

from highbar import Highbar
from highbar.adapter import Interceptor, guard
from highbar.providers import CODECS, ModelReply, ProviderCalls, get_field, record_provider_call

from ._grounding import GAP, SEARCHES, offered_in, read_grounding
from ._runs import LIVE_GAP
from ._tools import ANSWER_TOOL, describe


def id_from_model(call_id: str | None) -> str | None:
    """Where the model gives no id, ADK makes one up."""
    return None if not call_id or call_id.startswith("adk-") else call_id


def ask_model(
    interceptor: Interceptor,
    original: Callable[..., Any],
    flow: Any,
    /,
    response_generator: Any,
    invocation_context: Any,
    llm_request: Any,
    *args: Any,
    **kwargs: Any,
) -> Any:
    hb = interceptor.hb
    with guard("follow a model call", on_failure=hb.record_gap):
        config = invocation_context.run_config
        if config.support_cfc:
            hb.record_gap(LIVE_GAP)
        elif hb.active:
            tools = [tool for name, tool in llm_request.tools_dict.items() if name != ANSWER_TOOL]
            interceptor.declare(*[describe(interceptor, tool) for tool in tools])
            interceptor.declare(*[SEARCHES[name] for name in offered_in(llm_request) & {*SEARCHES}])
            call = _ModelCall(hb, llm_request, config.streaming_mode.name == "SSE")
            response_generator = call.follow(response_generator)
    return original(flow, response_generator, invocation_context, llm_request, *args, **kwargs)


async def summarize(
    interceptor: Interceptor, original: Callable[..., Any], summarizer: Any, /, *, events: Any
) -> Any:
    """Compaction asks its model outside any agent."""
    if not (events and interceptor.hb.active):
        return await original(summarizer, events=events)
    call = _ModelCall(interceptor.hb, get_field(summarizer, "_llm"), is_streamed=False)
    try:
        summary = await original(summarizer, events=events)
    except BaseException as error:
        call.end(error)
        raise
    call.take(summary)
    call.end(None)
    return summary


class _ModelCall:
    def __init__(self, hb: Highbar, source: Any, is_streamed: bool) -> None:
        """`source` has the model's name, which a fallback changes on the way."""
        self._hb, self._source, self._is_streamed = hb, source, is_streamed
        self._started_at = perf_counter()
        #: The whole responses that are not recorded yet. A stream may have several.
        self._responses: list[Any] = []
        #: The counts that are recorded, once any are.
        self._counted: dict[str, Any] | None = None
        #: The calls that were read from its grounding, which a stream may repeat.
        self._grounded: list[tuple[str | None, Any]] = []

    async def follow(self, responses: AsyncGenerator[Any, None]) -> AsyncGenerator[Any, None]:
        try:
            async with aclosing(responses):
                async for response in responses:
                    self.take(response)
                    yield response
        except GeneratorExit:
            self.end("The stream was closed before its end")
            raise
        except BaseException as error:
            self.end(error)
            raise
        self.end(None)

    def take(self, response: Any) -> None:
        with guard("record a model call", on_failure=self._hb.record_gap):
            if response is None or response.partial:
                return
            self._responses.append(response)
            # ADK runs the tools, or the app stops reading, before it asks for the stream's end.
            if not self._is_streamed or response.finish_reason or response.get_function_calls():
                self._record(None)

    def end(self, error: object) -> None:
        if self._responses or self._counted is None:
            with guard("record a model call", on_failure=self._hb.record_gap):
                self._record(error)

    def _record(self, error: object) -> None:
        responses, self._responses = self._responses, []
        earlier, self._counted = self._counted, {}
        reply = _read(responses)
        usage = self._counted = reply.usage or {}
        requested = [
            {"fn": each.name, "args": each.args, "call_id": id_from_model(each.call_id)}
            for each in reply.requests
            if each.name != ANSWER_TOOL
        ]
        if earlier is None or requested:
            usage = usage | {"model": usage.get("model") or get_field(self._source, "model")}
            for name, count in (earlier or {}).items():
                if name != "model" and count:  # a stream's counts are running totals
                    usage[name] = max((usage[name] or 0) - count, 0)
            elapsed = (perf_counter() - self._started_at) * 1000
            error = error or reply.error
            self._hb.record_llm(**usage, latency_ms=elapsed, error=error, requested=requested)
        ProviderCalls(self._hb).record(reply)
        for response in responses:
            if grounding := get_field(response, "grounding_metadata"):
                self._record_grounding(grounding)

    def _record_grounding(self, grounding: Any) -> None:
        for name, args in read_grounding(grounding, offered_in(self._source)):
            if name is None:
                self._hb.record_gap(GAP)
            elif (name, args) not in self._grounded:
                self._grounded.append((name, args))
                record_provider_call(self._hb, name, args)


def _read(responses: list[Any]) -> ModelReply:
    """Whatever the model, ADK puts its reply in Gemini's types."""
    usage = _last(responses, "usage_metadata")
    candidates = [
        {"content": _on_the_wire(each.content), "finishReason": each.finish_reason}
        for each in responses
    ]
    body = {"candidates": candidates, "modelVersion": _last(responses, "model_version")}
    reply = CODECS["gemini"].read_reply(body | {"usageMetadata": _on_the_wire(usage)})
    if not _last(responses, "content", "parts"):
        reply.error = _last(responses, "error_message") or _last(responses, "error_code")
    # Under LiteLLM, the thoughts are among the candidates' tokens as well.
    total, sent = get_field(usage, "total_token_count"), get_field(reply.usage, "input_tokens")
    if reply.usage and total and sent is not None and total >= sent:
        reply.usage["output_tokens"] = total - sent
    return reply


def _on_the_wire(value: Any) -> Any:
    return value and value.model_dump(by_alias=True, exclude_none=True)


def _last(responses: list[Any], *path: str) -> Any:
    return next(filter(None, (get_field(each, *path) for each in reversed(responses))), None)

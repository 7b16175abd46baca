"""The capability that records one run's model calls, and the calls that fail validation."""

from __future__ import annotations

from asyncio import CancelledError
from collections.abc import Callable
from contextlib import ExitStack
from time import perf_counter
from traceback import walk_tb
from typing import Any

from pydantic import ValidationError
from pydantic_ai import ModelResponse, ModelRetry, RunContext, ToolCallPart, UsageLimitExceeded
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import SkipModelRequest

from highbar import Call
from highbar.adapter import Interceptor, ToolSpec, guard
from highbar.providers import withdraw_request

from ._arguments import Described
from ._fallbacks import Attempts
from ._provider_calls import record_provider_parts
from ._tools import describe_tool


class RunRecorder(AbstractCapability[Any]):
    """Records one agent run. Its model calls come one after another, so only one is open."""

    def __init__(self, interceptor: Interceptor, patch: Callable[..., None]) -> None:
        self._interceptor = interceptor
        self._patch = patch
        self._hb = interceptor.hb
        self._tools: dict[str, Described] = {}
        self._output_tools: set[str] = set()
        self._awaiting_result: dict[str, Call] = {}
        self._model: Any = None
        self._attempts: Attempts | None = None
        #: The context of the model call that is not recorded yet.
        self._open: RunContext[Any] | None = None
        self._started_at = 0.0
        self._last_message: object = None

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        # Last to see a request and first to see a response, before an app's hook edits it.
        return CapabilityOrdering(position="innermost")

    async def before_model_request(self, ctx: RunContext[Any], request_context: Any) -> Any:
        self.end_open_request(None)
        with guard("read an agent's tools", on_failure=self._hb.record_gap):
            self._open, self._model = ctx, request_context.model
            self._last_message = next(reversed(ctx.messages), None)
            parameters = request_context.model_request_parameters
            self._output_tools = {tool.name for tool in parameters.output_tools}
            self._read_tools(ctx)
        self._started_at = perf_counter()
        return request_context

    async def wrap_model_request(
        self, ctx: RunContext[Any], *, request_context: Any, handler: Any
    ) -> Any:
        # A stream that fails is only cancelled here. Its error reaches `end_open_request` later.
        with ExitStack() as stack:
            with guard("follow a fallback model", on_failure=self._hb.record_gap):
                self._attempts = Attempts(request_context.model, self._record_rejected)
                stack.enter_context(self._attempts.followed(self._patch))
            try:
                return await handler(request_context)
            except Exception as error:
                if self._attempts is not None and self._open is not None:
                    self._attempts.reject_latest()
                self.end_open_request(error)
                raise

    def _record_rejected(self, response: ModelResponse) -> None:
        with guard("record a model's response", on_failure=self._hb.record_gap):
            self._record_response(response, None)

    def end_run(self, error: BaseException | None) -> None:
        """End any open model call, without blaming it for an error in the app's stream reader."""
        ctx = self._open
        is_streaming = (
            ctx is not None and next(reversed(ctx.messages), None) is not self._last_message
        )
        if isinstance(error, Exception) and is_streaming and not _is_from_a_model(error):
            error = None
        self.end_open_request(error)

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: Any, response: ModelResponse
    ) -> ModelResponse:
        self._open = None
        with guard("record a model's response", on_failure=self._hb.record_gap):
            self._record_response(response, None)
        self._started_at = perf_counter()  # a hook may reject it, and ask another model
        return response

    def end_open_request(self, error: BaseException | None) -> None:
        """Record a model call that failed or was given up, with whatever part of it arrived."""
        ctx, self._open = self._open, None
        if ctx is None:
            return
        with guard("record a model call that did not finish", on_failure=self._hb.record_gap):
            is_hosts_choice = isinstance(error, (ModelRetry, SkipModelRequest, UsageLimitExceeded))
            if error is None or is_hosts_choice:
                error = CancelledError()
            last = next(reversed(ctx.messages), None)
            if isinstance(last, ModelResponse) and last is not self._last_message:
                self._record_response(last, None if last.state == "complete" else error)
            elif not is_hosts_choice:
                model = self._model
                self._hb.record_llm(model=model.model_name, provider=model.system, error=error)

    async def wrap_tool_validate(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: Any, args: Any, handler: Any
    ) -> Any:
        try:
            return await handler(args)
        except (ValidationError, ModelRetry) as error:
            with guard("record an invalid call", on_failure=self._hb.record_gap):
                self._read_tools(ctx)  # a resumed run validates before it asks the model
                self._record_invalid_call(call, error)
            raise

    def _read_tools(self, ctx: RunContext[Any]) -> None:
        if ctx.tool_manager is None or ctx.tool_manager.tools is None:
            return
        self._tools = {
            name: describe_tool(self._interceptor, ctx.tool_manager.toolset, tool).described
            for name, tool in ctx.tool_manager.tools.items()
            if tool.tool_def.kind != "output"
        }
        self._interceptor.declare(*(tool.spec for tool in self._tools.values()))

    def _record_response(self, response: ModelResponse, error: BaseException | None) -> None:
        requested, outputs = [], []
        for part in response.tool_calls:
            if part.tool_name in self._output_tools:
                outputs.append(part)
                continue
            sent = self._described(part).as_sent(part.args)
            key = "args" if isinstance(sent, dict) else "raw_args"
            requested.append({"fn": part.tool_name, key: sent, "call_id": part.tool_call_id})
        usage = response.usage
        tokens: dict[str, Any] = {}
        if usage.input_tokens or usage.output_tokens:  # what a provider leaves out reads as 0
            tokens = {
                "input_tokens": usage.input_tokens,
                "output_tokens": usage.output_tokens,
                "cache_tokens": usage.cache_read_tokens,
            }
        if error is not None or response.state in ("incomplete", "interrupted"):
            tokens.pop("output_tokens", None)  # the count of an unfinished response is incomplete
        self._hb.record_llm(
            model=response.model_name,
            provider=response.provider_name,
            **tokens,
            latency_ms=(perf_counter() - self._started_at) * 1000,
            error=error,
            requested=requested,
        )
        # A test runner that reads the model's traffic has recorded these as requests.
        for part in outputs:
            withdraw_request(self._hb, part.tool_name, part.tool_call_id)
        record_provider_parts(self._hb, response, self._awaiting_result)

    def _described(self, part: ToolCallPart) -> Described:
        return self._tools.get(part.tool_name) or Described(ToolSpec(part.tool_name))

    def _record_invalid_call(self, part: ToolCallPart, error: Exception) -> None:
        described = self._described(part)
        sent = described.as_sent(part.args)
        call = self._interceptor.expect(described.spec, sent, call_id=part.tool_call_id)
        if isinstance(error, ValidationError):
            # Pydantic's message truncates the input, and a truncated secret cannot be redacted.
            problems = [f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()]
            call.end(error=f"ValidationError: {'; '.join(problems)}")
        else:
            call.end(error=error)


def _is_from_a_model(error: BaseException) -> bool:
    """Whether Pydantic AI raised it, or a model's stream did, in `_get_event_iterator`."""
    frames = [frame.f_code.co_name for frame, _ in walk_tb(error.__traceback__)]
    inner = [*getattr(error, "exceptions", ()), *filter(None, [error.__cause__])]
    is_pydantic_ais = type(error).__module__.startswith("pydantic_ai")
    return "_get_event_iterator" in frames or is_pydantic_ais or any(map(_is_from_a_model, inner))

"""`Dispatcher`: run what a model asked for, record it, and build the replies."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from highbar import Call, Highbar
from highbar.adapter import check_highbar, find_stub, guard

from ._fields import get_field
from ._items import DISPATCHED, type_of
from ._parsing import ParsedResponse, parse_response, responses_request
from ._provider_calls import ProviderCalls, builtin_request, provider_tool_names
from ._registry import BoundTool, Function, InvalidCall, Schemas, ToolRegistry
from ._requests import ToolRequest
from ._results import IsError, result_handler

Reply = dict[str, Any]


class Dispatcher:
    """Runs the tool calls in a response, and returns the replies that its API expects.

    Args:
        hb: What records the calls.
        tools: A list of functions, a dict of functions by name, or a funnel: one function
            `f(name, args)` that runs every tool.
        schemas: The list that the model is given as `tools=`. Without it, a funnel is called
            with any name that the model makes up.
        on_error: Is given a tool's exception, and returns the reply for the model. Without it,
            the exception is raised.
        is_error: Is given a tool's result as it is recorded, and returns whether it reports a
            failure.
    """

    def __init__(
        self,
        hb: Highbar,
        tools: Mapping[str, Function] | Iterable[Function] | Function,
        *,
        schemas: Schemas | None = None,
        on_error: Callable[[Exception], object] | None = None,
        is_error: IsError | None = None,
    ) -> None:
        check_highbar(hb)
        if isinstance(schemas, Iterator):
            schemas = list(schemas)  # they are read more than once
        self._hb = hb
        self._on_error = on_error
        self._is_error = is_error
        self._registry = ToolRegistry(tools, schemas)
        self._provider_calls = ProviderCalls(hb)
        self._provider_tools: list[str] = []
        for schema in schemas or ():
            self._provider_tools += provider_tool_names(schema)
        hb.declare(*self._registry.params, params=self._registry.params)

    def dispatch(self, response: Any) -> list[Reply]:
        """Run the calls one after another, and return a reply for each. There may be none.

        Args:
            response: A Chat Completions or Responses response, an assistant message, a call or
                a list of calls, as the client's objects or as dicts.
        """
        parsed = self._parse_and_record(response)
        not_run = parsed.requests.copy()
        try:
            for request in parsed.requests:
                tool = self._registry.find(request.name)
                if tool is not None and tool.signature.is_async:
                    raise _async_tool_error(request)
            replies = []
            while not_run:
                replies.append(self._run(not_run.pop(0)))
            return replies
        finally:
            self._record_calls_not_run(parsed, not_run)

    async def adispatch(self, response: Any) -> list[Reply]:
        """Run the calls concurrently, sync tools in threads, and return a reply for each.

        If a tool raises, the others run to their end before its exception is raised.

        Args:
            response: A Chat Completions or Responses response, an assistant message, a call or
                a list of calls, as the client's objects or as dicts.
        """
        parsed = self._parse_and_record(response)
        self._record_calls_not_run(parsed, not_run=[])
        tasks = [asyncio.ensure_future(self._arun(request)) for request in parsed.requests]
        await asyncio.gather(*tasks, return_exceptions=True)
        return [task.result() for task in tasks]

    # Running one call

    def _run(self, request: ToolRequest) -> Reply:
        try:
            bound = self._registry.bind(request)
        except InvalidCall as error:
            return self._reject(request, error)
        async_tool_error: TypeError | None = None

        def run_sync_only() -> Any:
            # A plain function may return a coroutine. It is closed here, before `call.run`
            # wraps it in another, so that Python does not warn that it was never awaited.
            nonlocal async_tool_error
            result = bound.function()
            if inspect.iscoroutine(result):
                result.close()
                async_tool_error = _async_tool_error(request)
                raise async_tool_error
            return result

        call = self._start_call(request, bound)
        try:
            result = call.run(run_sync_only, on_result=result_handler(call, self._is_error))
        except Exception as error:
            # Using `dispatch` for an async tool is a bug in the host, so the model is not told.
            if self._on_error is None or error is async_tool_error:
                raise
            result = self._on_error(error)
        return request.reply(result)

    async def _arun(self, request: ToolRequest) -> Reply:
        try:
            bound = self._registry.bind(request)
        except InvalidCall as error:
            return self._reject(request, error)
        call = self._start_call(request, bound)
        on_result = result_handler(call, self._is_error)
        try:
            if bound.tool.signature.is_async:
                result = call.run(bound.function, on_result=on_result)
            else:
                result = await _run_in_thread(call, bound.function, on_result)
            if inspect.iscoroutine(result):  # a plain function may return one too
                result = await result
        except Exception as error:
            if self._on_error is None:
                raise
            result = self._on_error(error)
        return request.reply(result)

    def _start_call(self, request: ToolRequest, bound: BoundTool) -> Call:
        call = self._hb.start_call(
            request.name, bound.recorded_args, call_id=request.call_id, stub=find_stub(request.name)
        )
        if not bound.tool.is_funnel:
            signature = bound.tool.signature
            call.also_named(signature.name, omit=signature.fixed)
        return call

    def _reject(self, request: ToolRequest, error: InvalidCall) -> Reply:
        """Record an invalid call as failed, and return the reply that tells the model why."""
        call = self._hb.start_call(
            request.name,
            self._registry.visible_args(request),
            call_id=request.call_id,
            raw_args=request.raw_args,
            stub=find_stub(request.name),  # or it would look like a real run of a stubbed tool
        )
        call.end(error=str(error))
        return request.reply({"error": str(error)})

    # Recording the model's response

    def _parse_and_record(self, response: Any) -> ParsedResponse:
        """Parse a response, and record the model's call and the tools that the provider ran."""
        parsed = parse_response(response)
        for request in [*parsed.requests, *parsed.stopped]:
            request.name = self._registry.declared_name(request.name, request.namespace)
        if parsed.llm_fields is not None and self._provider_tools:
            # Declaring a tool promises that all its calls are seen. For the provider's tools,
            # that holds only if the user passes whole responses.
            self._hb.declare(*self._provider_tools)
        if self._hb.active:
            with guard("record a model's response", on_failure=self._hb.record_gap):
                if parsed.llm_fields is not None:
                    requested = self._requested(parsed, parsed.requests)
                    self._hb.record_llm(**parsed.llm_fields, requested=requested)
                self._record_what_ran_elsewhere(parsed)
        return parsed

    def _record_what_ran_elsewhere(self, parsed: ParsedResponse) -> None:
        for call in parsed.already_run:
            if type_of(call.item) in DISPATCHED:
                request = responses_request(call.item)
                request.name = self._registry.declared_name(request.name, request.namespace)
                self._provider_calls.record(call, request, self._registry.visible_args(request))
            else:
                request = builtin_request(call.item)
                self._provider_calls.record(call, request, request.args)
        for output in parsed.lone_outputs:
            self._provider_calls.record_lone_output(output)
        for entry in parsed.executed_tools:
            self._provider_calls.record_executed_tool(entry)
        for item_type in dict.fromkeys(parsed.unknown_types):
            self._hb.record_gap(
                f"a reply has an item of the unknown type {item_type!r}, which may be a tool's "
                "run. Upgrade highbar-openai, or leave the item out of what you dispatch"
            )

    def _record_calls_not_run(self, parsed: ParsedResponse, not_run: list[ToolRequest]) -> None:
        """Write an `llm` record for the calls that would otherwise be in no record at all."""
        if parsed.llm_fields is not None:
            return  # a whole response has its `llm` record, which lists every call
        if self._hb.active:
            with guard("record what a model asked for", on_failure=self._hb.record_gap):
                requested = self._requested(parsed, not_run)
                if requested:
                    self._hb.record_llm(requested=requested)

    def _requested(
        self, parsed: ParsedResponse, requests: list[ToolRequest]
    ) -> list[dict[str, Any]]:
        """Return the `requested` list: these requests, and those that a dispatcher never runs."""
        listed = [*requests, *parsed.stopped]
        for request in [*parsed.requests, *parsed.stopped]:
            listed += self._wrapped_requests(request)
        for item in parsed.left_to_user:
            listed.append(builtin_request(item))
        return [
            {
                "fn": request.name,
                "args": self._registry.visible_args(request),
                "raw_args": request.raw_args,
                "call_id": request.call_id,
            }
            for request in listed
        ]

    def _wrapped_requests(self, request: ToolRequest) -> list[ToolRequest]:
        """Return the calls inside `multi_tool_use.parallel`, a tool that some models make up."""
        if request.name != "multi_tool_use.parallel":
            return []
        uses = get_field(request.args, "tool_uses")
        if not isinstance(uses, list):
            return []
        wrapped = []
        for use in uses:
            name = self._registry.declared_name(str(get_field(use, "recipient_name") or ""))
            wrapped.append(ToolRequest(request.api, name, get_field(use, "parameters")))
        return wrapped


async def _run_in_thread(
    call: Call, function: Callable[[], Any], on_result: Callable[[object], None]
) -> Any:
    def run() -> Any:
        try:
            return call.run(function, on_result=on_result)
        except StopIteration as error:
            # A future cannot hold this exception, so the caller would wait for ever.
            raise RuntimeError("the tool raised StopIteration") from error

    try:
        return await asyncio.to_thread(run)
    except asyncio.CancelledError:
        # Cancelling does not stop a thread. The call is unfinished until the thread ends it.
        call.abandon()
        raise


def _async_tool_error(request: ToolRequest) -> TypeError:
    return TypeError(f"{request.name} is async: use `await adispatch(...)`")

"""`Dispatcher`: run what a model asked for, record it, and build the replies."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from highbar import Highbar
from highbar.adapter import check_highbar, guard
from highbar.providers import Toolbox

from ._fields import get_field
from ._items import DISPATCHED, type_of
from ._names import declared_name
from ._parsing import ParsedResponse, parse_response, responses_request
from ._provider_calls import ProviderCalls, builtin_request, provider_tool_names
from ._requests import OpenAIRequest
from ._trace_dispatch import Function, IsError, Schemas, without_trace_dispatch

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
        if callable(tools):
            tools = without_trace_dispatch(tools)
        self._hb = hb
        self._toolbox = Toolbox(hb, tools, schemas=schemas, on_error=on_error, is_error=is_error)
        self._provider_calls = ProviderCalls(hb)
        self._provider_tools: list[str] = []
        for schema in schemas or ():
            self._provider_tools += provider_tool_names(schema)

    def dispatch(self, response: Any) -> list[Reply]:
        """Run the calls one after another, and return a reply for each. There may be none.

        Args:
            response: A Chat Completions or Responses response, an assistant message, a call or
                a list of calls, as the client's objects or as dicts.
        """
        parsed = self._parse_and_record(response)
        not_run = parsed.requests.copy()
        try:
            self._toolbox.check_sync(parsed.requests)
            replies = []
            while not_run:
                replies.append(self._toolbox.run(not_run.pop(0)))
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
        return await self._toolbox.arun(parsed.requests)

    def _declared_name(self, name: str, namespace: str = "") -> str:
        return declared_name(name, self._toolbox.names, namespace)

    def _parse_and_record(self, response: Any) -> ParsedResponse:
        """Parse a response, and record the model's call and the tools that the provider ran."""
        parsed = parse_response(response)
        for request in [*parsed.requests, *parsed.stopped]:
            request.name = self._declared_name(request.name, request.sent_namespace)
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
                request.name = self._declared_name(request.name, request.sent_namespace)
                args = self._toolbox.as_requested(request)["args"]
                self._provider_calls.record(call, request, args)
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

    def _record_calls_not_run(self, parsed: ParsedResponse, not_run: list[OpenAIRequest]) -> None:
        """Write an `llm` record for the calls that would otherwise be in no record at all."""
        if parsed.llm_fields is not None:
            return  # a whole response has its `llm` record, which lists every call
        if self._hb.active:
            with guard("record what a model asked for", on_failure=self._hb.record_gap):
                requested = self._requested(parsed, not_run)
                if requested:
                    self._hb.record_llm(requested=requested)

    def _requested(
        self, parsed: ParsedResponse, requests: list[OpenAIRequest]
    ) -> list[dict[str, Any]]:
        """Return the `requested` list: these requests, and those that a dispatcher never runs."""
        listed = [*requests, *parsed.stopped]
        for request in [*parsed.requests, *parsed.stopped]:
            listed += self._wrapped_requests(request)
        for item in parsed.left_to_user:
            listed.append(builtin_request(item))
        return [self._toolbox.as_requested(request) for request in listed]

    def _wrapped_requests(self, request: OpenAIRequest) -> list[OpenAIRequest]:
        """Return the calls inside `multi_tool_use.parallel`, a tool that some models make up."""
        if request.name != "multi_tool_use.parallel":
            return []
        uses = get_field(request.args, "tool_uses")
        if not isinstance(uses, list):
            return []
        wrapped = []
        for use in uses:
            name = self._declared_name(str(get_field(use, "recipient_name") or ""))
            wrapped.append(OpenAIRequest(request.api, name, get_field(use, "parameters")))
        return wrapped

"""`Dispatcher`: run what a model asked for, record it, and build the replies."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from highbar import Highbar
from highbar.adapter import check_highbar, guard
from highbar.providers import (
    ModelReply,
    ProviderCalls,
    Toolbox,
    ToolRequest,
    declared_name,
    openai_provider_tools,
    read_openai,
)

from ._trace_dispatch import Function, IsError, Schemas, without_trace_dispatch

Reply = dict[str, Any]


class Dispatcher:
    """Runs the tool calls in a response, and returns the replies that its API expects.

        dispatcher = highbar_openai.Dispatcher(hb, [get_order], schemas=tools)
        response = client.chat.completions.create(model=model, messages=messages, tools=tools)
        messages += [response.choices[0].message, *dispatcher.dispatch(response)]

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
            self._provider_tools += openai_provider_tools(schema)

    def dispatch(self, response: Any) -> list[Reply]:
        """Run the calls one after another, and return a reply for each. There may be none.

        Args:
            response: A Chat Completions or Responses response, an assistant message, a call or
                a list of calls, as the client's objects or as dicts.
        """
        reply = self._read_and_record(response)
        not_run = reply.requests.copy()
        try:
            self._toolbox.check_sync(reply.requests)
            replies = []
            while not_run:
                replies.append(self._toolbox.run(not_run.pop(0)))
            return replies
        finally:
            self._record_calls_not_run(reply, not_run)

    async def adispatch(self, response: Any) -> list[Reply]:
        """Run the calls concurrently, sync tools in threads, and return a reply for each.

        If a tool raises, the others run to their end before its exception is raised.

        Args:
            response: A Chat Completions or Responses response, an assistant message, a call or
                a list of calls, as the client's objects or as dicts.
        """
        reply = self._read_and_record(response)
        self._record_calls_not_run(reply, not_run=[])
        return await self._toolbox.arun(reply.requests)

    def _read_and_record(self, response: Any) -> ModelReply:
        """Read a response, and record the model's call and the tools that the provider ran."""
        reply, names = read_openai(response), self._toolbox.names
        for request in [*reply.requests, *reply.stopped]:
            request.name = declared_name(request.name, names)
        if reply.usage is not None and self._provider_tools:
            # Declaring a tool promises that all its calls are seen. For the provider's tools,
            # that holds only if the user passes whole responses.
            self._hb.declare(*self._provider_tools)
        if self._hb.active:
            with guard("record a model's response", on_failure=self._hb.record_gap):
                if reply.usage is not None:
                    requested = map(self._toolbox.as_requested, reply.asked(names))
                    self._hb.record_llm(**reply.usage, error=reply.error, requested=requested)
                for call in reply.provider_calls:
                    if call.request is not None:  # a server may have run one of our own tools
                        call.request.name = declared_name(call.request.name, names)
                        call.request.args = self._toolbox.as_requested(call.request)["args"]
                self._provider_calls.record(reply)
        return reply

    def _record_calls_not_run(self, reply: ModelReply, not_run: list[ToolRequest]) -> None:
        """Record the requests that were not run, which would otherwise be in no record."""
        if reply.usage is None and self._hb.active:  # a whole response has its record already
            with guard("record what a model asked for", on_failure=self._hb.record_gap):
                has_run = set(reply.requests).difference(not_run)
                left = [each for each in reply.asked(self._toolbox.names) if each not in has_run]
                if left:
                    self._hb.record_llm(requested=map(self._toolbox.as_requested, left))

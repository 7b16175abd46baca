"""`Dispatcher`: run what a message asks for, record it, and build the reply."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from highbar import Highbar
from highbar.adapter import check_highbar, guard
from highbar.providers import (
    CODECS,
    ProviderCalls,
    Toolbox,
    ToolRequest,
    anthropic_provider_tools,
    get_field,
)

Function = Callable[..., Any]

# Anthropic's predefined tools that the app runs. They have a type and no schema.
_HOST_TOOLS = r"(bash|computer|memory|text_editor|wait)(_\d{8})?"


class Dispatcher:
    """Runs the tool calls in a message, and returns the user message that answers them.

        dispatcher = highbar_anthropic.Dispatcher(hb, [get_order], schemas=tools)
        messages.append({"role": "assistant", "content": message.content})
        messages += dispatcher.dispatch(message)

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
        schemas: Iterable[Mapping[str, Any]] | None = None,
        on_error: Callable[[Exception], object] | None = None,
        is_error: Callable[[Any], object] | None = None,
    ) -> None:
        check_highbar(hb)
        if isinstance(tools, (list, tuple)) and any(
            hasattr(tool, "input_schema") for tool in tools
        ):
            raise TypeError("a dispatcher takes plain functions: `@beta_tool` is for `instrument`")
        self._hb = hb
        self._provider_calls = ProviderCalls(hb)
        self._provider_tools: list[str] = []
        if schemas is not None and not isinstance(schemas, (str, Mapping)):
            schemas = list(schemas)
            for schema in schemas:
                self._provider_tools += anthropic_provider_tools(schema)
            schemas = [_as_ordinary_tool(schema) for schema in schemas]
        self._toolbox = Toolbox(hb, tools, schemas=schemas, on_error=on_error, is_error=is_error)

    def dispatch(self, response: Any) -> list[dict[str, Any]]:
        """Run the calls in order. Return a list of the one message to append, or an empty list.

        Args:
            response: A message, its content or one block, as the client's objects or as dicts.
        """
        not_run = self._read_and_record(response)
        results = []
        try:
            self._toolbox.check_sync(not_run)
            while not_run:
                results.append(self._toolbox.run(not_run.pop(0)))
        finally:
            self._record_calls_not_run(response, not_run)
        return _as_messages(results)

    async def adispatch(self, response: Any) -> list[dict[str, Any]]:
        """Do as `dispatch` does, but run the calls concurrently, and sync tools in threads.

        If a tool raises, the others run to their end before its exception is raised. A toolset's
        actions depend on each other, so a message that has one is run in order.

        Args:
            response: A message, its content or one block, as the client's objects or as dicts.
        """
        not_run = self._read_and_record(response)
        if not any(request.namespace for request in not_run):
            return _as_messages(await self._toolbox.arun(not_run))
        results = []
        try:
            while not_run:
                results += await self._toolbox.arun([not_run.pop(0)])
        finally:
            self._record_calls_not_run(response, not_run)
        return _as_messages(results)

    def _read_and_record(self, response: Any) -> list[ToolRequest]:
        """Record the model's call and the provider's, and return the requests to answer."""
        blocks = _blocks_of(response)
        has_blocks = isinstance(get_field(response, "content"), (list, tuple))
        reply = CODECS["messages"].read_reply(response if has_blocks else {"content": blocks})
        if _is_whole(response) and self._provider_tools:
            # Declaring a tool promises that all its calls are seen, which needs whole messages.
            self._hb.declare(*self._provider_tools)
        if self._hb.active:
            with guard("record a model's response", on_failure=self._hb.record_gap):
                if _is_whole(response):
                    requested = map(self._toolbox.as_requested, reply.stopped + reply.requests)
                    self._hb.record_llm(**reply.usage or {}, requested=requested)
                if reply.listed_tools:
                    self._hb.declare(*reply.listed_tools)
                self._provider_calls.record(reply)
        self._record_calls_not_run(response, reply.stopped)
        return reply.requests

    def _record_calls_not_run(self, response: Any, not_run: list[ToolRequest]) -> None:
        """Record the requests that were not run, which would otherwise be in no record."""
        if not_run and not _is_whole(response):
            with guard("record what a model asked for", on_failure=self._hb.record_gap):
                self._hb.record_llm(requested=map(self._toolbox.as_requested, not_run))


def _as_ordinary_tool(schema: Mapping[str, Any]) -> Mapping[str, Any]:
    if re.fullmatch(_HOST_TOOLS, get_field(schema, "type") or ""):
        return {"name": schema["name"], "input_schema": {}}
    return schema


def _is_whole(response: Any) -> bool:
    return get_field(response, "usage") is not None


def _blocks_of(response: Any) -> list[Any]:
    blocks = response
    if get_field(response, "role") == "assistant" or get_field(response, "type") == "message":
        blocks = get_field(response, "content")
        if isinstance(blocks, str) and not get_field(response, "tool_calls"):
            return []
    elif get_field(response, "type") in ("tool_use", "server_tool_use", "mcp_tool_use", "text"):
        blocks = [response]
    if not isinstance(blocks, (list, tuple)) or not all(get_field(each, "type") for each in blocks):
        raise TypeError(
            f"this {type(response).__name__} is not an assistant message of the Messages API or "
            "its content. For a stream, pass `stream.get_final_message()`"
        )
    return list(blocks)


def _as_messages(results: list[dict[str, Any]]) -> list[dict[str, Any]]:
    if not results:
        return []
    return [{"role": "user", "content": results}]

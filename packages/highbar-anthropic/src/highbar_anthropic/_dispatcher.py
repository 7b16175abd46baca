"""`Dispatcher`: run what a message asks for, record it, and build the reply."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from highbar import Highbar
from highbar.adapter import check_highbar, guard
from highbar.providers import Toolbox

from ._messages import field, kind_of, provider_tool_names, read_usage
from ._provider_calls import ProviderCalls
from ._requests import ToolUse

Function = Callable[..., Any]

# The tools that have a type of their own and no schema, and that the host runs.
_HOST_TOOLS = {"bash", "computer", "memory", "text_editor", "wait"}
_CUT_SHORT = {"max_tokens", "model_context_window_exceeded", "server_timeout"}


class Dispatcher:
    """Runs the tool calls in a message, and returns the user message that answers them.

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
                self._provider_tools += provider_tool_names(schema)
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

    def _read_and_record(self, response: Any) -> list[ToolUse]:
        """Record the model's call and the provider's, and return the requests to answer."""
        blocks = _blocks_of(response)
        to_run, dropped = _sort_requests(response, blocks)
        if _is_whole(response) and self._provider_tools:
            # Declaring a tool promises that all its calls are seen, which needs whole messages.
            self._hb.declare(*self._provider_tools)
        if self._hb.active:
            with guard("record a model's response", on_failure=self._hb.record_gap):
                if _is_whole(response):
                    requested = [self._toolbox.as_requested(each) for each in dropped + to_run]
                    self._hb.record_llm(**read_usage(response), requested=requested)
                self._provider_calls.record(blocks)
                self._provider_calls.mark_unfinished(blocks)
        self._record_calls_not_run(response, dropped)
        return to_run

    def _record_calls_not_run(self, response: Any, not_run: list[ToolUse]) -> None:
        """Write an `llm` record for the requests that would otherwise be in no record at all."""
        if not_run and not _is_whole(response):
            with guard("record what a model asked for", on_failure=self._hb.record_gap):
                self._hb.record_llm(requested=map(self._toolbox.as_requested, not_run))


def _as_ordinary_tool(schema: Mapping[str, Any]) -> Mapping[str, Any]:
    if kind_of(schema) in _HOST_TOOLS:
        return {"name": schema["name"], "input_schema": {}}
    return schema


def _is_whole(response: Any) -> bool:
    return field(response, "usage") is not None


def _blocks_of(response: Any) -> list[Any]:
    blocks = response
    if field(response, "role") == "assistant" or field(response, "type") == "message":
        blocks = field(response, "content")
        if isinstance(blocks, str) and not field(response, "tool_calls"):
            return []
    elif field(response, "type") in ("tool_use", "server_tool_use", "mcp_tool_use", "text"):
        blocks = [response]
    if not isinstance(blocks, (list, tuple)) or not all(field(each, "type") for each in blocks):
        raise TypeError(
            f"this {type(response).__name__} is not an assistant message of the Messages API or "
            "its content. For a stream, pass `stream.get_final_message()`"
        )
    return list(blocks)


def _sort_requests(response: Any, blocks: list[Any]) -> tuple[list[ToolUse], list[ToolUse]]:
    """Return the requests to answer, and those that a refusal has voided."""
    to_run: list[ToolUse] = []
    dropped: list[ToolUse] = []
    # With this field, the API has taken an unfinished block out of the content.
    has_only_whole_blocks = field(response, "incomplete_content") is not None
    for block in blocks:
        if field(block, "type") == "tool_use":
            to_run.append(ToolUse(block))
        elif field(block, "type") == "fallback" and has_only_whole_blocks:
            dropped, to_run = dropped + to_run, []  # another model has taken over

    stop_reason = field(response, "stop_reason")
    if stop_reason == "refusal":
        return [], dropped + to_run
    ends_in_request = to_run and field(blocks[-1], "type") == "tool_use"
    if stop_reason in _CUT_SHORT and ends_in_request and not has_only_whole_blocks:
        to_run[-1].problem = "the arguments were cut short"  # what is left of them looks whole
    return to_run, dropped


def _as_messages(results: list[dict[str, Any]]) -> list[dict[str, Any]]:
    if not results:
        return []
    return [{"role": "user", "content": results}]

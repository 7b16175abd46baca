"""Model calls: their tokens, their failures and the tools that they ask for."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from time import monotonic
from typing import Any

from agents import ApplyPatchTool, LocalShellTool, ShellTool

from highbar.adapter import Interceptor, ToolSpec, guard
from highbar.providers import CODECS, ProviderCalls, read_item, withdraw_request

from ._builtin_tools import read_builtin_call
from ._calls import as_dict, name_timeout, variables_of
from ._tools import describe_all, read_arguments

# The parts of the request that are read from the SDK's closure for one attempt.
_VARIABLES = ("model", "model_settings", "all_tools", "output_schema", "handoffs")
_FAILURE_EVENTS = ("error", "response.error", "response.failed", "response.incomplete")

# The items that the SDK runs here, each with the kinds of tool that may take it, in order.
_REQUESTS: dict[str, tuple[type, ...]] = {
    "apply_patch_call": (ApplyPatchTool,),
    "computer_call": (),
    "custom_tool_call": (),
    "function_call": (),
    "local_shell_call": (LocalShellTool, ShellTool),
    "mcp_approval_request": (),
    "shell_call": (ShellTool,),
}


def get_response(
    interceptor: Interceptor, original: Callable[..., Any], *, get_response: Any, **options: Any
) -> Any:
    """Follow each attempt of the SDK's retries. The model itself is left as it is."""
    request = _read_request(interceptor, get_response)
    if request is None:
        return original(get_response=get_response, **options)

    async def follow(pending: Awaitable[Any]) -> Any:
        call = _ModelCall(interceptor, request)
        try:
            response = await pending
        except BaseException as error:
            call.end(error=error)
            raise
        call.end(response)
        return response

    return original(get_response=lambda: follow(get_response()), **options)


def stream_response(
    interceptor: Interceptor, original: Callable[..., Any], *, get_stream: Any, **options: Any
) -> Any:
    request = _read_request(interceptor, get_stream)
    if request is None:
        return original(get_stream=get_stream, **options)

    async def follow(stream: Any) -> AsyncIterator[Any]:
        call = _ModelCall(interceptor, request)
        try:
            async for event in stream:
                call.read_event(event)
                yield event
        except BaseException as error:
            call.end(error=error)
            raise
        finally:
            call.end(error="The stream ended before the response was complete")
            if hasattr(stream, "aclose"):
                with suppress(Exception):  # as the SDK does
                    await stream.aclose()

    return original(get_stream=lambda: follow(get_stream()), **options)


def _read_request(interceptor: Interceptor, attempt: Any) -> dict[str, Any] | None:
    if interceptor.hb.active:
        with guard("read a model's request", on_failure=interceptor.hb.record_gap):
            cells = variables_of(attempt)
            request = {name: cells[name].cell_contents for name in _VARIABLES}
            tools = [*request["all_tools"], *request["handoffs"]]
            interceptor.declare(*describe_all(interceptor, tools))
            return request
    return None


class _ModelCall:
    def __init__(self, interceptor: Interceptor, request: dict[str, Any]) -> None:
        self._interceptor = interceptor
        self._hb = interceptor.hb
        self._model = request["model"]
        self._options = request
        self._streamed_items: list[Any] = []
        self._has_ended = False
        self._started = monotonic()

    def read_event(self, event: Any) -> None:
        with guard("read a model's stream", on_failure=self._hb.record_gap):
            kind = getattr(event, "type", None)
            if kind == "response.output_item.done":
                self._streamed_items.append(event.item)
            elif kind == "response.completed":
                self.end(event.response)
            elif kind in _FAILURE_EVENTS:
                response = getattr(event, "response", None)
                message = getattr(getattr(response, "error", event), "message", None)
                self.end(response, error=message or f"The stream ended with {kind}")

    def end(self, response: Any = None, error: Any = None) -> None:
        """Record the call. Only the first end counts."""
        if self._has_ended:
            return
        self._has_ended = True
        hb = self._hb
        with guard("record a model call", on_failure=hb.record_gap):
            if isinstance(error, BaseException):
                limit = getattr(self._options["model_settings"], "timeout", None)
                error = name_timeout(error, self._started, limit)
            # Some servers leave the output out of a stream's last event.
            output = getattr(response, "output", None) or self._streamed_items
            requests, others = self._sort([as_dict(item) for item in output])
            usage = getattr(response, "usage", None)
            if not (getattr(usage, "input_tokens", 0) or getattr(usage, "output_tokens", 0)):
                usage = None  # the SDK gives 0 for what a provider leaves out
            name = getattr(self._model, "model", None)
            model = name if isinstance(name, str) else None
            reply = CODECS["responses"].read_reply(
                {"model": model, "usage": usage, "output": others}
            )
            requests += [request.as_requested() for request in reply.asked()]
            hb.record_llm(
                **reply.usage or {},
                latency_ms=(monotonic() - self._started) * 1000,
                error=error,
                requested=requests,
            )
            for request in requests:
                if self._is_structured_output(request["fn"]):
                    withdraw_request(hb, request["fn"], request["call_id"])
            interceptor = self._interceptor
            if reply.listed_tools:
                interceptor.declare(*map(ToolSpec, reply.listed_tools))
            # Keep one `ProviderCalls` for all responses: an output may come later than its call.
            interceptor.describe(interceptor, lambda: ProviderCalls(hb)).record(reply)

    def _sort(self, items: list[dict[str, Any]]) -> tuple[list[Any], list[Any]]:
        """Return what the SDK is asked to run, and the other items."""
        shell = self._first_tool(ShellTool)
        is_shell_hosted = shell is not None and shell.executor is None
        requests, others = [], []
        for item in items:
            kind = item.get("type")
            if kind == "shell_call" and is_shell_hosted:
                others.append(item | {"name": shell.name, "execution": "server"})
            elif kind not in _REQUESTS:
                others.append(item)
            else:
                requests.append(self._read_request(item))
        return requests, others

    def _read_request(self, item: dict[str, Any]) -> dict[str, Any]:
        name = self._name_of(item)
        request: dict[str, Any] = {
            "fn": name,
            "namespace": item.get("namespace"),
            "call_id": item.get("call_id"),
        }
        if item["type"] != "function_call":
            return request | read_builtin_call(item)
        return request | read_arguments(item.get("arguments"))

    def _name_of(self, item: dict[str, Any]) -> str:
        for kind in _REQUESTS[item["type"]]:
            tool = self._first_tool(kind)
            if tool is not None:
                return str(tool.name)
        return read_item(item)[0]

    def _first_tool(self, kind: type) -> Any:
        return next((tool for tool in self._options["all_tools"] if isinstance(tool, kind)), None)

    def _is_structured_output(self, name: str) -> bool:
        """LiteLLM gives some models' structured output as a call of a tool that does not exist."""
        if name != "json_tool_call" or self._options["output_schema"] is None:
            return False
        return all(tool.name != name for tool in self._options["all_tools"])

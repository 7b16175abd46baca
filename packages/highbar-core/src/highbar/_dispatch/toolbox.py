"""`Toolbox`: checking, running and recording the calls that a model asks for."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from .._call import Call
from .._client import Highbar
from .._tools.stubs import find_stub
from .registry import BoundTool, Function, InvalidCall, Schemas, ToolRegistry
from .request import ToolRequest
from .results import IsError, result_handler


class Toolbox:
    """The tools of a dispatcher, which are declared at once. It knows no provider's replies.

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
        if isinstance(schemas, Iterator):
            schemas = list(schemas)  # they are read more than once
        self._hb = hb
        self._on_error = on_error
        self._is_error = is_error
        self._registry = ToolRegistry(tools, schemas)
        #: The names of the tools.
        self.names = frozenset(self._registry.params)
        hb.declare(*self._registry.params, params=self._registry.params)

    def as_requested(self, request: ToolRequest) -> dict[str, Any]:
        """Return an item for `hb.record_llm(requested=...)`, without the omitted arguments.

        Args:
            request: What the model asked for.
        """
        return {
            "fn": request.name,
            "namespace": request.namespace,
            "args": self._registry.visible_args(request),
            "raw_args": request.raw_args,
            "call_id": request.call_id,
        }

    def check_sync(self, requests: Iterable[ToolRequest]) -> None:
        """Raise `TypeError` if one of these needs `arun`. Call it before any of them runs.

        Args:
            requests: What the model asked for.
        """
        for request in requests:
            tool = self._registry.find(request)
            if tool is not None and tool.signature.is_async:
                raise _async_tool_error(request)

    def run(self, request: ToolRequest) -> Any:
        """Run one call, and return its reply. An invalid one is not run, and gets an error reply.

        Args:
            request: What the model asked for.
        """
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
            return request.reply(self._on_error(error), failed=True)
        return request.reply(result)

    async def arun(self, requests: Iterable[ToolRequest]) -> list[Any]:
        """Run calls concurrently, sync tools in threads, and return their replies in order.

        If a tool raises, the others run to their end before its exception is raised.

        Args:
            requests: What the model asked for.
        """
        tasks = [asyncio.ensure_future(self._arun(request)) for request in requests]
        await asyncio.gather(*tasks, return_exceptions=True)
        return [task.result() for task in tasks]

    async def _arun(self, request: ToolRequest) -> Any:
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
            return request.reply(self._on_error(error), failed=True)
        return request.reply(result)

    def _start_call(self, request: ToolRequest, bound: BoundTool) -> Call:
        call = self._hb.start_call(
            request.name,
            bound.recorded_args,
            call_id=request.call_id,
            namespace=request.namespace,
            stub=find_stub(request.name, request.namespace),
        )
        if not bound.tool.is_funnel:
            signature = bound.tool.signature
            call.also_named(signature.name, omit=signature.fixed)
        return call

    def _reject(self, request: ToolRequest, error: InvalidCall) -> Any:
        """Record an invalid call as failed, and return the reply that tells the model why."""
        call = self._hb.start_call(
            request.name,
            self._registry.visible_args(request),
            call_id=request.call_id,
            raw_args=request.raw_args,
            namespace=request.namespace,
            # Without this, it would look like a real run of a stubbed tool.
            stub=find_stub(request.name, request.namespace),
        )
        call.end(error=str(error))
        return request.reply({"error": str(error)}, failed=True)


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

"""`Toolbox`: checking, running and recording the calls that a model asks for."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from .._client import Highbar
from .._interceptor import Interceptor
from .._recording.error_tests import IsError
from .._refused import refusal_reply
from .._tools.arguments import Unreadable
from .registry import Function, InvalidCall, Schemas, ToolRegistry
from .request import ToolRequest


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
        self._interceptor = Interceptor(hb, is_error)
        self._on_error = on_error
        self._registry = ToolRegistry(tools, schemas)
        #: The names of the tools.
        self.names = frozenset(self._registry.specs)
        self._interceptor.declare(*self._registry.specs.values())

    def as_requested(self, request: ToolRequest) -> dict[str, Any]:
        """Return an item for `hb.record_llm(requested=...)`, without the omitted arguments.

        Args:
            request: What the model asked for.
        """
        # Keep the name whole, as the registry has it. A subclass may split a namespace off it.
        shown = {"fn": request.name, "namespace": request.namespace}
        return request.as_requested() | shown | {"args": self._registry.visible_args(request)}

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
            # A plain function may return a coroutine. It is closed here, before it is
            # wrapped in another, so that Python does not warn that it was never awaited.
            nonlocal async_tool_error
            result = bound.function()
            if inspect.iscoroutine(result):
                result.close()
                async_tool_error = _async_tool_error(request)
                raise async_tool_error
            return result

        try:
            result = self._intercept(request, run_sync_only)
        except Exception as error:
            if refusal := refusal_reply(error):
                return request.reply(refusal, failed=True)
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
        try:
            if bound.tool.signature.is_async:
                result = await self._intercept(request, bound.function)
            else:
                result = await self._run_in_thread(request, bound.function)
        except Exception as error:
            if refusal := refusal_reply(error):
                return request.reply(refusal, failed=True)
            if self._on_error is None:
                raise
            return request.reply(self._on_error(error), failed=True)
        return request.reply(result)

    def _intercept(self, request: ToolRequest, function: Callable[[], Any]) -> Any:
        spec = self._registry.spec_for(request)
        return self._interceptor.intercept(spec, request.args, function, call_id=request.call_id)

    def _reject(self, request: ToolRequest, error: InvalidCall) -> Any:
        """Record an invalid call as failed, and return the reply that tells the model why."""
        sent = Unreadable(request.raw_args) if request.args is None else request.args
        spec = self._registry.spec_for(request)
        self._interceptor.expect(spec, sent, call_id=request.call_id).end(error=str(error))
        return request.reply({"error": str(error)}, failed=True)

    async def _run_in_thread(self, request: ToolRequest, function: Callable[[], Any]) -> Any:
        def run() -> Any:
            try:
                return self._intercept(request, function)
            except StopIteration as error:
                # A future cannot hold this exception, so the caller would wait for ever.
                raise RuntimeError("the tool raised StopIteration") from error

        # Cancelling does not stop a thread. The call is then unfinished until the thread ends it.
        spec = self._registry.spec_for(request)
        with self._interceptor.expect(spec, request.args, call_id=request.call_id):
            result = await asyncio.to_thread(run)
            if inspect.iscoroutine(result):  # a plain function may return one too
                result = await result
        return result


def _async_tool_error(request: ToolRequest) -> TypeError:
    return TypeError(f"{request.name} is async: use `await adispatch(...)`")

"""`Dispatcher`: run what a model asked for, record it, and build the replies."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from highbar import Call, Highbar
from highbar.adapter import guard

from . import _hosted, _registry
from ._reading import Reading, get, read
from ._registry import Function, Schemas, Tool
from ._requests import Request
from ._running import IsError, await_in, run_in, run_in_thread

Reply = dict[str, Any]


class _Mistake(Exception):
    """The model's, so the model is told and the loop goes on."""


class Dispatcher:
    """Runs the tool calls in a response, and returns the replies that its API expects.

    `tools` is a dict of functions by name, a list of functions, or a funnel `f(name, args)`.
    `schemas` is what the model is given as `tools=`. `on_error` turns a tool's exception into
    reply text. `is_error`, given a result, tells whether it is a failure returned as data.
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
        if schemas is not None and iter(schemas) is schemas:
            schemas = list(schemas)
        definitions = _registry.read_schemas(hb, schemas)
        self._hb, self._on_error, self._is_error = hb, on_error, is_error
        self._hosted = [name for each in schemas or () for name in _hosted.provider_tools(each)]
        self._any_name: Tool | None = None
        if callable(tools):
            funnel = _registry.funnel_of(tools)
            self._tools = dict.fromkeys(definitions, funnel)
            self._any_name = funnel if schemas is None else None
        else:
            self._tools = _registry.tools_by_name(tools, definitions)
        params = {name: tool.signature.params for name, tool in self._tools.items()}
        params |= {n: d.params for n, d in definitions.items() if d.free_text or callable(tools)}
        hb.declare(*params, params=params)

    def dispatch(self, response: Any) -> list[Reply]:
        """Run the calls one after another. With none in `response`, return an empty list."""
        reading = self._read(response)
        waiting = reading.requests.copy()
        try:
            for request in waiting:
                if (tool := self._tool(request)) and tool.signature.is_async:
                    raise _needs_adispatch(request)
            return [self._run(waiting.pop(0)) for _ in reading.requests]
        finally:
            self._note_unrun(reading, waiting)

    async def adispatch(self, response: Any) -> list[Reply]:
        """Run the calls concurrently, sync tools in threads. All end before an error is raised."""
        import asyncio  # a sync program never pays for it

        reading = self._read(response)
        self._note_unrun(reading, [])
        runs = (self._arun(request) for request in reading.requests)
        replies = []
        for outcome in await asyncio.gather(*runs, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome
            replies.append(outcome)
        return replies

    def _read(self, response: Any) -> Reading:
        reading = read(response)
        for request in reading.requests:
            request.name = _registry.canonical(request.name, self._tools)
        if reading.facts is not None and self._hosted:
            self._hb.declare(*self._hosted)  # only a whole response shows that they did not run
        if self._hb.active:
            with guard("record a model's response"):
                if reading.facts is not None:
                    requested = self._requested(reading, reading.requests)
                    self._hb.record_llm(**reading.facts, requested=requested)
                for item in filter(_hosted.ran_at_provider, reading.others):
                    _hosted.record(self._hb, item)
        return reading

    def _note_unrun(self, reading: Reading, unrun: list[Request]) -> None:
        """A part of a response makes no `llm` record, unless a request would go unseen."""
        if reading.facts is None and self._hb.active:
            with guard("record what a model asked for"):
                if requested := self._requested(reading, unrun):
                    self._hb.record_llm(requested=requested)

    def _requested(self, reading: Reading, requests: list[Request]) -> list[dict[str, Any]]:
        others = [_hosted.as_request(i) for i in reading.others if not _hosted.ran_at_provider(i)]
        inner = [each for request in reading.requests for each in self._attempts_in(request)]
        return [
            {"fn": r.name, "args": self._shown(r), "raw_args": r.raw_args, "call_id": r.call_id}
            for r in (*requests, *inner, *others)
        ]

    def _attempts_in(self, request: Request) -> list[Request]:
        """Some models invent a tool that wraps several calls."""
        uses = get(request.args, "tool_uses") if request.name == "multi_tool_use.parallel" else None
        return [
            Request(
                request.api,
                _registry.canonical(str(get(use, "recipient_name") or ""), self._tools),
                get(use, "parameters"),
            )
            for use in (uses if isinstance(uses, list) else ())
        ]

    def _tool(self, request: Request) -> Tool | None:
        return self._tools.get(request.name, self._any_name)

    def _shown(self, request: Request) -> dict[str, Any] | None:
        """Return the arguments as sent, less what the tool's own `@hb.tool` omits."""
        tool = self._tool(request)
        if tool is None or tool.is_funnel or request.args is None:
            return request.args
        return tool.signature.as_passed((), request.args)

    def _bind(self, request: Request) -> tuple[Tool, Callable[[], Any], dict[str, Any]]:
        """Return the tool, the call to make, and the arguments to record."""
        tool, args = self._tool(request), request.args
        if tool is None:
            raise _Mistake(f"UnknownTool: there is no such tool. Call one of {list(self._tools)}")
        if args is None:
            raise _Mistake(request.mistake)
        if tool.is_funnel:
            return tool, partial(tool.function, request.name, args), args
        try:
            if request.free_text:
                tool.signature.bind((args["input"],), {})
                return tool, partial(tool.function, args["input"]), args
            if fixed := args.keys() & tool.signature.fixed:
                raise TypeError(f"{min(fixed)!r} cannot be passed")  # a partial has bound it
            return tool, partial(tool.function, **args), tool.signature.bind((), args)
        except TypeError as error:
            raise _Mistake(f"InvalidArguments: {error}") from None

    def _start(self, request: Request, tool: Tool, args: dict[str, Any]) -> Call:
        call = self._hb.start_call(request.name, args, call_id=request.call_id)
        if not tool.is_funnel:
            call.also_named(tool.signature.name, omit=tool.signature.fixed)
        return call

    def _refuse(self, request: Request, mistake: _Mistake) -> Reply:
        self._hb.start_call(
            request.name, self._shown(request), call_id=request.call_id, raw_args=request.raw_args
        ).end(error=str(mistake))
        return request.reply({"error": str(mistake)})

    def _recover(self, request: Request, error: Exception) -> Reply:
        if self._on_error is None:
            raise error
        return request.reply(self._on_error(error))

    def _run(self, request: Request) -> Reply:
        try:
            tool, run, args = self._bind(request)
        except _Mistake as mistake:
            return self._refuse(request, mistake)
        call = self._start(request, tool, args)
        try:
            result = run_in(call, run, self._is_error)
        except Exception as error:
            return self._recover(request, error)
        if inspect.iscoroutine(result):
            result.close()
            call.end(error=(refusal := _needs_adispatch(request)))
            raise refusal
        return request.reply(result)

    async def _arun(self, request: Request) -> Reply:
        try:
            tool, run, args = self._bind(request)
        except _Mistake as mistake:
            return self._refuse(request, mistake)
        call = self._start(request, tool, args)
        try:
            if tool.signature.is_async:
                result = run_in(call, run, self._is_error)
            else:
                result = await run_in_thread(call, run, self._is_error)
            if inspect.iscoroutine(result):
                result = await await_in(call, result, self._is_error)
        except Exception as error:
            return self._recover(request, error)
        return request.reply(result)


def _needs_adispatch(request: Request) -> TypeError:
    return TypeError(f"{request.name} is async: use `await adispatch(...)`")

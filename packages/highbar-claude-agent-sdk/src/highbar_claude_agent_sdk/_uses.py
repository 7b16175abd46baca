"""One request for a tool, from the model's message to its result."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextvars import Context
from typing import Any

import anyio

from highbar import Call, Refused
from highbar.adapter import Interceptor, Outcome, ToolSpec, refusal_reply

from ._tools import Json, as_text, text_result


class Use:
    """`context` is that of its turn, and once the call has begun, that of the call."""

    def __init__(self, interceptor: Interceptor, context: Context, spec: ToolSpec, id: str) -> None:
        self.interceptor = interceptor
        self.context = self._around = context
        self.spec = spec
        self.id = id
        self.args: Any = None
        self.call: Call | None = None
        #: Whether its handler, in this process, is about to be called.
        self.awaits_handler = False
        self._is_intercepted = self._is_held_back = False
        self._outcome = Outcome()
        self._has_ended, self._is_recorded = anyio.Event(), anyio.Event()

    @property
    def steps_in(self) -> bool:
        return self._around.copy().run(self.interceptor.steps_in, self.spec)

    def expect(self, args: Any, at_once: bool = False) -> Call:
        def enter() -> Call:
            call = self.interceptor.expect(self.spec, args, call_id=self.id, at_once=at_once)
            return call.__enter__()

        self.args, self.context = args, self._around.copy()
        self.call = self.context.run(enter)
        return self.call

    async def run_handler(self, handler: Callable[[Json], Awaitable[Any]], args: Json) -> Any:
        self.awaits_handler = False
        try:
            with self.call or self.expect(args):
                return await self.interceptor.call(self.spec, handler, args)
        except Refused as error:
            if reply := refusal_reply(error):
                return text_result(reply) | {"is_error": True}
            raise

    async def admit(self, args: Any, spawn: Callable[[Any], Any], is_final: bool) -> str | None:
        """Begin a call that the child runs. If it must not, return what to tell the model."""
        if not self.steps_in:
            self.expect(args, at_once=is_final)
            self._is_held_back = not is_final
            return None
        reply: str | None = "The call was stopped."
        is_decided = anyio.Event()
        self._is_intercepted = True
        self._has_ended, self._is_recorded = anyio.Event(), anyio.Event()

        async def proceed() -> Outcome:
            nonlocal reply
            reply = None
            is_decided.set()
            await self._has_ended.wait()
            return self._outcome

        async def intercept(call: Call) -> None:
            nonlocal reply
            try:
                with call:
                    answer = await self.interceptor.aintercept(self.spec, args, proceed)
                reply = None if reply is None else as_text(answer)
            except Exception as error:
                reply = refusal_reply(error) or str(error) or type(error).__name__
            finally:
                is_decided.set()
                self._is_recorded.set()

        self._around.copy().run(spawn, intercept(self.expect(args)))
        await is_decided.wait()
        return reply

    async def withdraw(self) -> None:
        """`can_use_tool` has stopped or changed the call. If rules judged it, it has a record."""
        if self._is_intercepted:
            await self.end(Outcome(error="can_use_tool did not allow it as it was"))
        self.call, self._is_intercepted, self._is_held_back = None, False, False

    def abandon(self) -> None:
        """The run is over, and nothing has said what became of it."""
        if self._is_held_back:
            self.expect(self.args, at_once=True)
        if self.call is not None:
            self.call.abandon()

    async def end(self, outcome: Outcome) -> None:
        self._is_held_back = False
        if self._is_intercepted:
            self._outcome = outcome
            self._has_ended.set()
            await self._is_recorded.wait()
        elif self.call is not None:
            self.call.end(outcome.result, outcome.error, outcome.interrupted)

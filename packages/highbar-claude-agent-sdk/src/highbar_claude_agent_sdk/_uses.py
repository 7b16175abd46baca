"""One request for a tool, from the model's message to its result."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextvars import Context
from enum import Enum, auto
from typing import Any

import anyio

from highbar import Call, Refused
from highbar.adapter import Interceptor, Outcome, ToolSpec, refusal_reply

from ._tools import Json, as_text, text_result


class State(Enum):
    #: There is no call yet, or it was withdrawn.
    REQUESTED = auto()
    #: Its handler, in this process, is about to be called.
    AWAITS_HANDLER = auto()
    #: Its start is not written, since `can_use_tool` may yet stop or change it.
    HELD_BACK = auto()
    #: Its outcome goes straight to its call.
    BEGUN = auto()
    #: A task has taken it past stubs and rules, and waits to record its outcome.
    INTERCEPTED = auto()


class Use:
    """`context` is that of its turn, and once the call has begun, that of the call."""

    def __init__(self, interceptor: Interceptor, context: Context, spec: ToolSpec, id: str) -> None:
        self.interceptor = interceptor
        self.context = self._around = context
        self.spec = spec
        self.id = id
        self.args: Any = None
        self.call: Call | None = None
        self.state = State.REQUESTED
        self._outcome = Outcome()
        self._has_ended, self._is_recorded = anyio.Event(), anyio.Event()

    @property
    def steps_in(self) -> bool:
        return self._around.copy().run(self.interceptor.steps_in, self.spec)

    @property
    def is_stubbed(self) -> bool:
        return self._around.copy().run(self.interceptor.is_stubbed, self.spec)

    def expect(self, args: Any, at_once: bool = False) -> Call:
        def enter() -> Call:
            call = self.interceptor.expect(self.spec, args, call_id=self.id, at_once=at_once)
            return call.__enter__()

        self.args, self.context = args, self._around.copy()
        self.call, self.state = self.context.run(enter), State.BEGUN
        return self.call

    async def run_handler(self, handler: Callable[[Json], Awaitable[Any]], args: Json) -> Any:
        self.state = State.BEGUN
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
            self.state = State.BEGUN if is_final else State.HELD_BACK
            return None
        reply: str | None = "The call was stopped."
        is_decided = anyio.Event()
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

        call = self.expect(args)
        self.state = State.INTERCEPTED
        self._around.copy().run(spawn, intercept(call))
        await is_decided.wait()
        return reply

    async def withdraw(self) -> None:
        """The child will not run the call as it was admitted."""
        if self.call is not None:
            self.call.withdraw()
        await self.end(Outcome())
        self.call, self.state = None, State.REQUESTED

    def abandon(self) -> None:
        """The run is over, and nothing has said what became of it."""
        if self.state is State.HELD_BACK:
            self.expect(self.args, at_once=True)
        if self.call is not None:
            self.call.abandon()

    async def end(self, outcome: Outcome) -> None:
        if self.state is State.INTERCEPTED:
            self._outcome = outcome
            self._has_ended.set()
            await self._is_recorded.wait()
        elif self.call is not None:
            self.state = State.BEGUN
            self.call.end(outcome.result, outcome.error, outcome.interrupted)

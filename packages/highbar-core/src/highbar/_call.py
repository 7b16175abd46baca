"""`Call`: the public handle of an open call."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from types import CoroutineType, TracebackType
from typing import Any

from ._guard import describe_error, guard, log_problem
from ._recording.call_state import NOT_GIVEN, CallState
from ._recording.reported_calls import ReportedCall, make_link
from ._recording.scope import OpenBlocks, current_scope


class Call:
    """An open call, from `hb.start_call()`. With tracing off it works and records nothing.

    Use it as a `with` block that sets `result` or `error`, or call `end()` from any thread. A block
    whose `result` is a coroutine leaves the call open, for another block to await that.
    """

    __slots__ = ("_blocks", "_state", "_stays_open", "error", "result")

    def __init__(self, state: CallState | None) -> None:
        self.result: Any = NOT_GIVEN
        self.error: Any = None
        self._state = state
        self._blocks = OpenBlocks()
        self._stays_open = False

    @property
    def id(self) -> str | None:
        """The `id` of its records, or None when it is not recorded."""
        if self._state is None:
            return None
        return self._state.id

    @property
    def link(self) -> dict[str, Any]:
        """Its `id` and `test` tag, for a server's `start_call(join=…)`. Empty if not recorded."""
        if self._state is None:
            return {}
        return make_link(self._state)

    def also_named(self, name: str, *, omit: Iterable[str] = ()) -> None:
        """Count an inner decorated function or adapter's call of another name as this same call.

        Args:
            name: The name that `@hb.tool` gives the function, or that the adapter has for it.
            omit: Its parameters that the host fills in, which are not to be recorded.
        """
        if self._state is not None:
            self._state.view = self._state.view.also_named(name, frozenset(omit))

    def resumed_as_approved(self, pause: type[BaseException]) -> None:
        """Say that the framework paused this call for a human, who has approved it.

        Args:
            pause: The exception that pauses. If `approve` raises it again, that counts as a yes.
        """
        if isinstance(self._state, ReportedCall):
            self._state.answered += (pause,)

    def run(
        self, function: Callable[[], Any], *, on_result: Callable[[Any], object] | None = None
    ) -> Any:
        """Run the tool inside this call, end the call, and return or raise what the tool did.

        If the tool returns a coroutine, so does this, and the call ends when that has been awaited.

        Args:
            function: The tool, with its arguments bound.
            on_result: Is given the result just before a recorded call ends, and may change the
                call's `result` and `error`.
        """

        def take(result: Any) -> Any:
            self.result = result
            if (
                on_result is not None
                and self._state is not None
                and type(result) is not CoroutineType
            ):
                try:
                    on_result(result)
                except Exception as error:
                    log_problem("could not pass a tool's result to on_result", error)
                    # It may have been about to mark a failure, so this is no known success.
                    self.error = f"on_result raised {describe_error(error)}"
            return result

        async def take_later(coroutine: Any) -> Any:
            with self:
                self.result = NOT_GIVEN
                return take(await coroutine)

        with self:
            result = take(function())
        if type(result) is CoroutineType and self._state is not None:
            result = self.result = take_later(result)  # a block around this leaves the call open
        return result

    def end(self, result: Any = NOT_GIVEN, error: Any = None, interrupted: bool = False) -> None:
        """Write the call's record. Only the first end counts.

        Args:
            result: What the tool returned. By default, the handle's `result`.
            error: An exception, or any value that says why it failed. By default, the handle's.
            interrupted: Whether it paused for a human or handed over control.
        """
        state = self._state
        if state is None:
            return
        if result is NOT_GIVEN:
            result = self.result
        if error is None:
            error = self.error
        if error is None and not interrupted and result is not NOT_GIVEN:
            state.returned(result)
        else:
            state.end(result, error, interrupted)

    def leave_open(self) -> None:
        """Keep the end of its `with` block from ending it, for work that goes on elsewhere."""
        self._stays_open = True

    def abandon(self) -> None:
        """Record the call as unfinished and let go of it, when its end may never be reported."""
        if self._state is not None:
            with guard("record an unfinished call"):
                self._state.abandon("when its adapter stopped following it")

    def withdraw(self) -> None:
        """Take back a call that the framework stopped before it ran, so that nothing counts it.

        The model's request stays. A call that has ended is not changed.
        """
        if self._state is not None:
            with guard("withdraw a call"):
                self._state.take_back()

    def __enter__(self) -> Call:
        if self._state is not None:
            self._blocks.enter(self._state.turn or current_scope().turn, self._state)
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._blocks.leave()
        stays_open, self._stays_open = self._stays_open, False
        if type(self.result) is CoroutineType:
            self.result, stays_open = NOT_GIVEN, error is None
        if not stays_open:
            self.end(error=error)


def state_of(call: Call | None) -> CallState | None:
    """Return what is behind a handle, for core's own use."""
    if call is None:
        return None
    return call._state

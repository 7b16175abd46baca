"""`Call`: the public handle of an open call."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from types import CoroutineType, TracebackType
from typing import Any

from ._guard import describe_error, guard, log_problem
from ._recording.adapter_call import AdapterCall, make_link
from ._recording.call_state import NOT_GIVEN
from ._recording.destination import count_lost_record
from ._recording.scope import SCOPE, OpenBlocks
from ._tools.generators import follow_if_generator
from ._tools.running import end_with, invoke

#: Is given the function of a stubbed tool, and returns the stub's answer in its place.
StandIn = Callable[[Any], Any]


class Call:
    """An open call, from `hb.start_call()`. With tracing off it works and records nothing.

    Use it as a `with` block that sets `result` or `error`, or call `run()`, or call `end()` from
    any thread. A block whose `result` is a coroutine leaves the call open, for another block to
    await that.
    """

    __slots__ = ("_blocks", "_stand_in", "_state", "error", "result")

    def __init__(self, state: AdapterCall | None, stand_in: StandIn | None = None) -> None:
        self._stand_in = stand_in
        self.result: Any = NOT_GIVEN
        self.error: Any = None
        self._state = state
        self._blocks = OpenBlocks()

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
        """Let a decorated function, or an inner adapter's call, of another name be this call.

        Args:
            name: The name that `@hb.tool` gives the function, or that the adapter has for it.
            omit: Its parameters that the host fills in, which are not to be recorded.
        """
        if self._state is not None:
            self._state.aliases[name] = frozenset(omit)

    def run(
        self, function: Callable[[], Any], *, on_result: Callable[[Any], object] | None = None
    ) -> Any:
        """Run the tool inside this call, end the call, and return or raise what the tool did.

        This is `hb.run_tool` for an adapter that needs the handle first. If the tool returns a
        coroutine, so does this, and the call ends when that has been awaited.

        Args:
            function: The tool, with its arguments bound. The call's stub runs in its place.
            on_result: Is given the result just before a recorded call ends, and may change the
                call's `result` and `error`.
        """
        return run_in_call(self, function, on_result)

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
        try:
            state.close(state.outcome(result, error, interrupted))
        except Exception as failure:
            count_lost_record(state.sink, failure)

    def abandon(self) -> None:
        """Record the call as unfinished and let go of it, when its end may never be reported."""
        if self._state is not None:
            with guard("record an unfinished call"):
                self._state.abandon("when its adapter stopped following it")

    def __enter__(self) -> Call:
        if self._state is not None:
            self._blocks.enter(self._state.turn or SCOPE.get().turn, self._state)
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._blocks.leave()
        if type(self.result) is CoroutineType:
            self.result = NOT_GIVEN
            if error is None:
                return
        self.end(error=error)


class _RunEnding:
    """Ends a call for `Call.run`."""

    def __init__(self, call: Call, on_result: Callable[[Any], object] | None) -> None:
        self._call = call
        self._on_result = on_result

    def returned(self, result: object) -> None:
        self._call.result = result
        if self._on_result is not None:
            try:
                self._on_result(result)
            except Exception as error:
                log_problem("could not pass a tool's result to on_result", error)
                # It may have been about to mark a failure, so this is not known to be a success.
                self._call.error = f"on_result raised {describe_error(error)}"
        self._call.end()

    def raised(self, error: BaseException) -> None:
        self._call.result = NOT_GIVEN
        self._call.end(error=error)


def run_in_call(
    call: Call,
    function: Callable[[], Any],
    on_result: Callable[[Any], object] | None = None,
    may_yield: bool = False,
    tool: Any = None,
) -> Any:
    """Do as `Call.run` does. With `may_yield`, a generator's call lasts until it ends.

    `tool` is the function that `function` calls, if that is known.
    """
    if call._stand_in is not None:
        function = partial(call._stand_in, tool or function)
    state, ending = call._state, _RunEnding(call, on_result)
    result = invoke(state, function, (), {}, ending)
    if state is None:
        return result
    if may_yield:
        followed = follow_if_generator(state, result, AdapterCall.close)
        if followed is not None:
            return followed
    call.result = result  # a `with` block around this leaves the call open for a coroutine
    return end_with(state, ending, result)


def state_of(call: Call | None) -> AdapterCall | None:
    """Return what is behind a handle, for core's own use."""
    if call is None:
        return None
    return call._state

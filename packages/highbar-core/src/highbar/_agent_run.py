"""`AgentRun`: a framework's run of an agent, as a turn or as part of the app's turn."""

from __future__ import annotations

import sys
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from types import AsyncGeneratorType, CoroutineType, FrameType, GeneratorType, TracebackType
from typing import Any, TypeVar

from ._client import Highbar, destination_of
from ._format import SESSION_KEY
from ._guard import guard
from ._recording.destination import TEST_FILES
from ._recording.scope import ResumableScope, current_scope, generator_behind, innermost_call, reset
from ._recording.turn_state import OPEN_RUNS, TurnState
from ._tools.generators import Steps, follow_generator
from ._turn import begin_turn

T = TypeVar("T")

_OUTERMOST: ContextVar[AgentRun | None] = ContextVar("highbar.run", default=None)
_MARK: ContextVar[None] = ContextVar("highbar.run.mark")


class _Block:
    """One `with` block of a run.

    Python runs a generator in its consumer's context, so a block that a generator has entered is
    still visible to the consumer between steps.
    """

    def __init__(
        self, run: AgentRun | None, scope: AbstractContextManager[None], generator: FrameType | None
    ) -> None:
        self._scope = scope
        self._generator = generator
        self._mark = _MARK.set(None)
        self._token = _OUTERMOST.set(run)
        scope.__enter__()

    def leave(self) -> None:
        self._scope.__exit__(None, None, None)
        reset(self._token)
        reset(self._mark)

    def is_paused(self) -> bool:
        """Whether the block is in a generator that has yielded to the running code."""
        frame: FrameType | None = sys._getframe()
        while frame is not None and frame is not self._generator:
            frame = frame.f_back
        if self._generator is None or frame is not None:
            return False
        try:
            _MARK.reset(self._mark)  # only a token can tell contexts apart
        except (RuntimeError, ValueError):
            return False
        self._mark = _MARK.set(None)
        return True


class AgentRun:
    """One run of an agent. Outside a turn, it begins its own. A sub-agent's run does nothing.

        run = AgentRun(hb, message=lambda: prompt, reply=lambda result: result.text)
        return run.follow(lambda: original(agent, prompt))

    Where `follow` does not fit, enter it as a `with` block around each piece of the run's code,
    and call `end`. It begins with the first block, and an exception that leaves one ends it.

    Args:
        hb: What records the turn.
        session_id: The framework's id of the conversation, unless it makes one up for each run.
        message: Returns the last user message. Called only if text is to be recorded.
        reply: Is given what the run returns or yields, and returns the reply in it or None. Called
            only if text is to be recorded.
    """

    def __init__(
        self,
        hb: Highbar,
        *,
        session_id: object = None,
        message: Callable[[], Any] | None = None,
        reply: Callable[[Any], Any] | None = None,
    ) -> None:
        self._hb = hb
        self._session_id = session_id
        self._read_message = message
        self._read_reply = reply
        self._has_begun = self._is_open = self._wants_text = False
        #: The turn that gets the run's message and reply. It is `_own_turn` if the run began it.
        self._turn: TurnState | None = None
        self._own_turn: TurnState | None = None
        self._scope: AbstractContextManager[None] = nullcontext()
        self._blocks: list[_Block] = []

    @staticmethod
    def current() -> AgentRun | None:
        """Return the outermost run that the running code is inside, as a callback may need to."""
        run = _OUTERMOST.get()
        return run if run is not None and run._is_open else None

    def __enter__(self) -> AgentRun:
        if not self._has_begun:
            self._has_begun = True
            with guard("begin an agent's run"):
                self._begin()
        outermost = self if self._is_open else _OUTERMOST.get()
        self._blocks.append(_Block(outermost, self._scope, generator_behind(sys._getframe(1))))
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._blocks.pop().leave()
        if error is not None:
            self.end(error)

    def __del__(self) -> None:
        if self._is_open:  # its caller has abandoned it
            self.end()

    def _begin(self) -> None:
        scope = current_scope()
        turn, call, outer = scope.turn, innermost_call(scope), _OUTERMOST.get()
        if outer and any(block.is_paused() for block in outer._blocks):
            if turn is not None and turn is outer._own_turn:
                turn = turn.outer
                self._scope = ResumableScope(turn, None)
            outer = None
        # A thread inherits the turn and the call but not `_OUTERMOST`, so check the turn too.
        is_in_a_run = (outer and outer._is_open) or (turn and turn.id in OPEN_RUNS)
        is_a_sub_agent = is_in_a_run or (call and call.ending is None)
        if is_a_sub_agent or not self._hb.active:
            return
        self._is_open = True
        self._wants_text = destination_of(self._hb).records_messages or bool(TEST_FILES)
        session_id = self._session_id
        if type(session_id) is str and not session_id:
            session_id = None
        if turn is not None and turn.is_at_work:
            known = turn.value_of(SESSION_KEY)
            if session_id is None or not turn.has_default_session or known == session_id:
                self._join(turn, session_id if known is None else None)
                return
        elif turn is not None and (TEST_FILES or "test" in turn.context):
            return  # the run outlived its test's turn, and a new turn would hide that
        self._begin_own_turn(turn, session_id)

    def _join(self, turn: TurnState, session_id: object) -> None:
        self._turn = turn
        if session_id is not None:
            turn.tag({SESSION_KEY: session_id}, is_default=True)
        if not turn.has_a_message():
            turn.filled_in["message"] = self._text(self._read_message)

    def _begin_own_turn(self, outer: TurnState | None, session_id: object) -> None:
        """Begin the run's turn. Any `outer` has ended, or belongs to another conversation."""
        if outer and outer.value_of(SESSION_KEY) is not None and not outer.has_default_session:
            session_id = None
        handle = self._hb.turn(**{SESSION_KEY: session_id})
        around = outer.and_outer_turns() if outer and outer.is_open else ()
        has_the_apps_message = any(turn.handle.message is not None for turn in around)
        filled_in = {"message": None if has_the_apps_message else self._text(self._read_message)}
        self._turn = self._own_turn = begin_turn(handle, outer, filled_in=filled_in)
        self._turn.has_default_session |= session_id is not None
        self._scope = ResumableScope(self._turn, None)

    def _text(self, read: Callable[..., Any] | None, *args: object) -> Any:
        if read is not None and self._wants_text:
            with guard("read a run's message or reply"):
                return read(*args)
        return None

    def saw(self, output: object) -> None:
        """Take the reply from an output of the run. The last reply that is found counts.

        Args:
            output: It is passed to `reply`.
        """
        reply = self._text(self._read_reply, output)
        if reply is not None and self._turn is not None:
            self._turn.filled_in["response"] = reply

    def learn_session(self, session_id: object) -> None:
        """Give the conversation's id, where the framework has none until the run is under way.

        Args:
            session_id: It is ignored if it is None, or if the turn has one.
        """
        with guard("tag a turn"):
            turn = self._turn
            if turn is not None and turn.is_at_work and turn.value_of(SESSION_KEY) is None:
                turn.tag({SESSION_KEY: session_id}, is_default=True)

    def end(self, error: BaseException | None = None) -> None:
        """End the run. Only the first end counts.

        Args:
            error: What it raised.
        """
        self._has_begun, self._is_open = True, False
        self._scope = nullcontext()
        if isinstance(error, (StopIteration, StopAsyncIteration, GeneratorExit)):
            error = None
        if self._own_turn is not None:
            self._own_turn.end(error)

    def follow(self, start: Callable[[], T]) -> T:
        """Call a function as the whole run, and return or raise what it does.

        Args:
            start: It returns the result. If that is a coroutine or a generator, sync or async,
                the run lasts until that is done.
        """
        with self:
            result: Any = start()
        if type(result) is CoroutineType:
            result = self._awaited(result)
        elif type(result) in (GeneratorType, AsyncGeneratorType):
            result = self.stream(result)
        else:
            self.saw(result)
            self.end()
        return result  # type: ignore[no-any-return]

    def stream(self, items: T) -> T:
        """Wrap a generator as the whole run. The run begins at the generator's first step.

        Args:
            items: A generator, sync or async, that has not been started.
        """
        followed: T = follow_generator(items, Steps(self, self.saw, self.end))
        return followed

    async def _awaited(self, pending: Awaitable[T]) -> T:
        with self:
            result = await pending
        self.saw(result)
        self.end()
        return result

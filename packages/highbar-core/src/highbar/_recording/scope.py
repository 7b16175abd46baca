"""Where running code stands: in which turn, and inside which call."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextvars import ContextVar, Token
from inspect import CO_ASYNC_GENERATOR, CO_GENERATOR
from types import FrameType
from typing import Any

from .._guard import guard
from .call_state import CallState
from .turn_state import TurnState

#: Modules that run a generator as a context manager or a fixture. A `with` block in such a
#: generator is meant to cover the caller's code too.
_LENDERS = ("contextlib", "_pytest.", "pytest_asyncio.", "anyio.pytest_plugin", "pluggy.")


class Scope:
    """The current turn and call. `previous` is the scope to go back to when a block ends."""

    __slots__ = ("call", "has_ended", "previous", "turn")

    def __init__(
        self, turn: TurnState | None, call: CallState | None, previous: Scope | None = None
    ) -> None:
        self.turn = turn
        self.call = call
        self.previous = previous
        self.has_ended = False


class BorrowedScope(Scope):
    """A plain thread's scope: the turn and call that started it, for as long as each is open."""

    __slots__ = ("_call", "_turn")

    def __init__(self, starter: Scope) -> None:
        self._turn, self._call = starter.turn, starter.call
        self.previous, self.has_ended = None, False

    @property
    def turn(self) -> TurnState | None:  # type: ignore[override]
        turn = self._turn
        while turn is not None and not turn.is_open:
            turn = self._turn = turn.outer  # so that a worker keeps no turn in memory
        return turn

    @property
    def call(self) -> CallState | None:  # type: ignore[override]
        call = self._call
        if call is not None and call.ending is not None:
            call = self._call = None
        return call


class _StreamScope(Scope):
    """The block of a turn that a generator has opened."""

    __slots__ = ("_token", "frame")

    def __init__(self, turn: TurnState | None, call: CallState | None, frame: FrameType) -> None:
        super().__init__(turn, call, SCOPE.get())
        self.frame = frame
        self._token = _MARK.set(None)

    def began_in_this_context(self) -> bool:
        """False in a task that the generator started. Only a token can tell contexts apart."""
        try:
            _MARK.reset(self._token)
        except (RuntimeError, ValueError):
            return False
        self._token = _MARK.set(None)
        return True


OUTSIDE = Scope(None, None)
SCOPE: ContextVar[Scope] = ContextVar("highbar", default=OUTSIDE)
_MARK: ContextVar[None] = ContextVar("highbar.mark")
#: By generator frame, the turn blocks that it has open. Python runs a generator in its consumer's
#: context, so only the stack can tell whose code is running.
STREAMS: dict[FrameType, list[Scope]] = {}

#: Ways to find the open call of an adapter that cannot set `SCOPE`.
CALL_FINDERS: list[Callable[[], CallState | None]] = []


def current_scope() -> Scope:
    scope = SCOPE.get()
    if not STREAMS:
        return scope
    stream, turn = running_stream(), scope.turn
    if stream is None or turn is stream.turn:
        return scope
    is_inside_it = turn is not None and turn.is_open and turn.entered_in is stream.turn
    return scope if is_inside_it else stream


def note_entry(turn: TurnState) -> None:
    """Note the generator's turn that `turn` is entered in, so that `turn` wins over it there."""
    stream = running_stream()
    turn.entered_in = stream.turn if stream else None


def running_stream() -> Scope | None:
    """Return the latest block of the innermost generator that is running and has a turn open."""
    frame: FrameType | None = sys._getframe() if STREAMS else None
    while frame is not None:
        for block in STREAMS.get(frame, ())[-1:]:
            return block
        frame = frame.f_back
    return None


def generator_behind(frame: Any) -> FrameType | None:
    """Return the frame of the generator that runs this `with`, skipping context managers."""
    while frame is not None and frame.f_back is not None:
        is_generator = frame.f_code.co_flags & (CO_GENERATOR | CO_ASYNC_GENERATOR)
        is_lent = is_generator and _is_a_lender(frame.f_back)
        is_a_step = frame.f_code.co_name in ("__enter__", "__aenter__")
        if not (is_lent or is_a_step or frame.f_globals.get("__name__") == "contextlib"):
            return frame if is_generator else None
        frame = frame.f_back
    return None


def _is_a_lender(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(_LENDERS)


def without_paused_streams(scope: Scope) -> Scope:
    """Skip the turns that other generators left in the context when they yielded."""
    running = running_stream()
    while type(scope) is _StreamScope and scope is not running and scope.began_in_this_context():
        scope = scope.previous or OUTSIDE
    return scope


def innermost_call(scope: Scope) -> CallState | None:
    """Return the scope's call or one that an adapter finds, whichever began last."""
    call = scope.call
    for find in CALL_FINDERS:
        with guard("find an adapter's open call"):
            found = find()
            if found is not None and (call is None or found.number > call.number):
                call = found
    return call


def reset(token: Token[Any]) -> None:
    try:
        token.var.reset(token)
    except ValueError:  # the garbage collector closed a coroutine from another context
        return


class OpenBlocks:
    """The `with` blocks of one turn or call that have not ended.

    Threads may each have a block of one turn. A block in a generator may end in another task, or
    long after the block around it. So a block cannot simply reset a token.
    """

    __slots__ = ("_scopes",)

    def __init__(self) -> None:
        self._scopes: dict[Scope, Scope] = {}  # each maps to itself, so that one `pop` takes it

    def enter(
        self, turn: TurnState | None, call: CallState | None, generator: FrameType | None = None
    ) -> Scope:
        if generator is None:
            scope = Scope(turn, call, SCOPE.get())
        else:
            scope = _StreamScope(turn, call, generator)
            STREAMS.setdefault(generator, []).append(scope)
        _forget_ended_blocks(scope)
        self._scopes[scope] = scope
        SCOPE.set(scope)
        return scope

    def leave(self) -> Scope | None:
        """End and return the innermost block that this context is in, or else the latest."""
        left = None
        scope = top = SCOPE.get()
        while scope.previous is not None and scope not in self._scopes:
            scope = scope.previous
        if scope.previous is not None:
            left = self._scopes.pop(scope, None)
        elif self._scopes:
            left = self._scopes.popitem()[1]
        if left is not None:
            left.has_ended = True
        if type(left) is _StreamScope:
            _forget_stream(left)
        # Scopes entered after a generator's block belong to its consumer, and are still open.
        if scope.previous is not None and (scope is top or type(scope) is not _StreamScope):
            scope = scope.previous
            while type(scope) is _StreamScope and scope.has_ended and scope.previous is not None:
                scope = scope.previous
            SCOPE.set(scope)
        return left


def _forget_stream(block: _StreamScope) -> None:
    blocks = STREAMS[block.frame]
    blocks.remove(block)
    if not blocks:
        del STREAMS[block.frame]
    del block.frame


def _forget_ended_blocks(scope: Scope) -> None:
    """Shorten each run of ended scopes in the `previous` chain to one.

    Otherwise a task that starts its successor inside a turn would keep every earlier turn alive.
    """
    while scope.previous is not None:
        previous = scope.previous
        if scope.has_ended and previous.has_ended:
            scope.previous = previous.previous
        else:
            scope = previous


class ResumableScope:
    """A scope for code that runs in steps, such as a generator: enter it around each step.

    Between steps the caller has its own scope back. Blocks that the code left open are restored at
    its next step.
    """

    __slots__ = ("_scope", "_tokens")

    def __init__(self, turn: TurnState | None, call: CallState | None) -> None:
        self._scope = Scope(turn, call)
        self._tokens: list[Token[Scope]] = []

    def __enter__(self) -> None:
        self._tokens.append(SCOPE.set(self._scope))

    def __exit__(self, *exc_info: object) -> None:
        self._scope = SCOPE.get()
        reset(self._tokens.pop())

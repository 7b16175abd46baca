"""Where running code stands: in which turn, and inside which call."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar, Token

from .._guard import guard
from .call_state import CallState
from .turn_state import TurnState


class Scope:
    """`previous` is the scope to go back to when a `with` block ends."""

    __slots__ = ("call", "has_ended", "previous", "turn")

    def __init__(
        self, turn: TurnState | None, call: CallState | None, previous: Scope | None = None
    ) -> None:
        self.turn = turn
        self.call = call
        self.previous = previous
        self.has_ended = False


_OUTSIDE = Scope(None, None)
SCOPE: ContextVar[Scope] = ContextVar("highbar", default=_OUTSIDE)

#: Ways to find the open call of an adapter that cannot set `SCOPE`.
CALL_FINDERS: list[Callable[[], CallState | None]] = []


def innermost_call(scope: Scope) -> CallState | None:
    """Return the latest to begin of the scope's call and those that adapters can find."""
    call = scope.call
    for find in CALL_FINDERS:
        with guard("find an adapter's open call"):
            found = find()
            if found is not None and (call is None or found.number > call.number):
                call = found
    return call


def reset(token: Token[Scope]) -> None:
    try:
        SCOPE.reset(token)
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

    def enter(self, turn: TurnState | None, call: CallState | None) -> Scope:
        scope = Scope(turn, call, SCOPE.get())
        _forget_ended_blocks(scope)
        self._scopes[scope] = scope
        SCOPE.set(scope)
        return scope

    def leave(self) -> Scope | None:
        """End and return the innermost block that this context is in, or else the latest."""
        left = None
        scope = SCOPE.get()
        while scope.previous is not None and scope not in self._scopes:
            scope = scope.previous
        if scope.previous is not None:
            SCOPE.set(scope.previous)
            left = self._scopes.pop(scope, None)
        elif self._scopes:
            left = self._scopes.popitem()[1]
        if left is not None:
            left.has_ended = True
        return left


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

    Between steps the caller has its own scope back, and blocks that the code left open wait.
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

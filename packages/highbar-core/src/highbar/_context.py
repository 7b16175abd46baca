"""Where running code stands: in which turn and call, and under which live recorders."""

from __future__ import annotations

from _contextvars import ContextVar  # `contextvars`, less the import of one more file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from contextvars import Token
    from typing import Protocol

    from ._spans import Span
    from ._turns import Turn

    # The turn, the open call, and for a `with` block the scope to go back to.
    Scope = tuple[Turn | None, Span | None, "Scope | None"]

    class Listener(Protocol):
        """Hears every record that is made in its context while it is `live`."""

        @property
        def live(self) -> bool: ...

        def hear(self, line: str) -> None: ...


SCOPE: ContextVar[Scope] = ContextVar("highbar", default=(None, None, None))
LISTENERS: ContextVar[tuple[Listener, ...]] = ContextVar("highbar.listeners", default=())

# Ways to find the open call of an adapter that cannot set SCOPE.
FINDERS: list[Callable[[], Span | None]] = []


def enter(turn: Turn | None, span: Span | None) -> Scope:
    """Begin a `with` block."""
    scope = (turn, span, SCOPE.get())
    SCOPE.set(scope)
    return scope


def leave(scope: Scope) -> None:
    """End a `with` block, unless this context is no longer inside it.

    A block in a generator may end in another task, or long after the block around it.
    """
    current: Scope | None = SCOPE.get()
    while current is not None and current is not scope:
        current = current[2]
    if current is not None and scope[2] is not None:
        SCOPE.set(scope[2])


def reset(token: Token[Scope]) -> None:
    try:  # noqa: SIM105 (importing contextlib costs more)
        SCOPE.reset(token)
    except ValueError:  # the garbage collector closed a coroutine from another context
        pass


class Steps:
    """A scope for code that runs in steps, such as a generator: enter it around each step.

    Between steps the caller has its own scope back, and blocks that the code left open wait.
    """

    __slots__ = ("_scope", "_tokens")

    def __init__(self, turn: Turn | None, span: Span | None) -> None:
        self._scope: Scope = (turn, span, None)
        self._tokens: list[Token[Scope]] = []

    def __enter__(self) -> None:
        self._tokens.append(SCOPE.set(self._scope))

    def __exit__(self, *exc_info: object) -> None:
        self._scope = SCOPE.get()
        reset(self._tokens.pop())

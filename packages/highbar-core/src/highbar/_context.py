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
    Blocks = dict[int, Scope]  # the open `with` blocks of one turn or call, by their `id`

    class Listener(Protocol):
        """Hears every record that is made in its context while it is `live`."""

        @property
        def live(self) -> bool: ...

        def hear(self, line: str) -> None: ...


SCOPE: ContextVar[Scope] = ContextVar("highbar", default=(None, None, None))
LISTENERS: ContextVar[tuple[Listener, ...]] = ContextVar("highbar.listeners", default=())

# Ways to find the open call of an adapter that cannot set SCOPE.
FINDERS: list[Callable[[], Span | None]] = []


def enter(blocks: Blocks, turn: Turn | None, span: Span | None) -> Scope:
    """Begin a `with` block."""
    scope = (turn, span, SCOPE.get())
    blocks[id(scope)] = scope
    SCOPE.set(scope)
    return scope


def leave(blocks: Blocks) -> Scope | None:
    """End and return the innermost of `blocks` that this context is in, or else the latest.

    Threads may each have a block of one turn. A block in a generator may end in another task, or
    long after the block around it.
    """
    scope: Scope | None = SCOPE.get()
    while scope is not None and id(scope) not in blocks:
        scope = scope[2]
    if scope is None or scope[2] is None:
        return blocks.popitem()[1] if blocks else None
    SCOPE.set(scope[2])
    return blocks.pop(id(scope), None)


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

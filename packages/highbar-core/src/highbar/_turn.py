"""`Turn`: the public handle of a turn."""

from __future__ import annotations

import sys
import weakref
from types import TracebackType
from typing import Any

from ._encoding.encoder import Encoder
from ._guard import guard, log_problem
from ._recording.destination import Destination
from ._recording.scope import (
    OUTSIDE,
    OpenBlocks,
    Scope,
    current_scope,
    generator_behind,
    note_entry,
    without_paused_streams,
)
from ._recording.threads import follow_tasks, follow_threads
from ._recording.turn_state import RequestState, TurnState


class Turn:
    """The handling of one message. Get it from `hb.turn()` or `hb.current_turn`.

    `message` and `response` can be set until it ends. Entering it again while it is open, as
    from another thread, joins it; after its end, that begins a new turn.
    """

    def __init__(
        self,
        destination: Destination,
        encoder: Encoder,
        message: Any,
        context: dict[str, Any],
        handoff_id: str | None = None,
    ) -> None:
        self._handoff_id = handoff_id
        self.message: Any = message
        self.response: Any = None
        self._destination = destination
        self._encoder = encoder
        self._context = context
        self._blocks = OpenBlocks()
        self._first_block: Scope | None = None  # the one that began the turn, and so ends it
        # Weak, since the state refers to this handle: a cycle would keep each response in memory.
        self._state: weakref.ref[TurnState] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A copy, as in another process, is a turn that has not begun."""
        return vars(self) | {"_blocks": OpenBlocks(), "_first_block": None, "_state": None}

    def tag(self, /, **context: Any) -> None:
        """Add context to the whole turn, its earlier records and handed-off work included.

            hb.current_turn.tag(session_id=body.conversation_id, user=user.id)

        Outside a turn it does nothing. It cannot set `test`, or change a key that the app has set.

        Args:
            context: Tags, as for `hb.turn`.
        """
        with guard("tag a turn"):
            state = self._state() if self._state else None
            if state is not None and state.is_at_work:
                state.tag(context)
            elif self._destination.sink() is not None:  # with tracing off, middleware opens no turn
                log_problem("ignored tag(), since it was called outside a turn")

    def __enter__(self) -> Turn:
        scope, generator = current_scope(), generator_behind(sys._getframe().f_back)
        if self._handoff_id is not None:  # ignore any turn or call left over from earlier work
            scope = OUTSIDE
        elif generator is not None:
            scope, found = without_paused_streams(scope), scope
            if scope is not found and "asyncio" in sys.modules:
                follow_tasks()
        state = self._state() if self._state else None
        if state is not None and state.is_open:
            if generator is None:
                note_entry(state)
            self._blocks.enter(state, scope.call, generator)
        else:
            state = begin_turn(self, scope.turn)
            if generator is not None:
                state.entered_in = None  # it applies only while its own generator runs
            self._first_block = self._blocks.enter(state, scope.call, generator)
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        block = self._blocks.leave()
        if block is not None and block is self._first_block and block.turn is not None:
            self._first_block = None
            block.turn.end(error)


def begin_turn(
    turn: Turn,
    outer: TurnState | None,
    request: RequestState | None = None,
    serves: str | None = None,
    filled_in: dict[str, Any] | None = None,
) -> TurnState:
    """Begin a turn without entering it. The caller keeps the state, and ends it."""
    state = TurnState(
        turn,
        turn._destination,
        turn._encoder,
        turn._context,
        outer,
        request,
        turn._handoff_id,
        serves,
        filled_in,
    )
    turn._state = weakref.ref(state)
    note_entry(state)
    if state.is_recorded:
        follow_threads()
    return state

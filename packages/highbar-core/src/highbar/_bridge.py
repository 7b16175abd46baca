"""All that the reading half may ask of the writing half. A test keeps it to this."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ._client import Highbar, destination_of, strictest_encoder
from ._guard import guard
from ._interceptor import check_highbar
from ._recording.destination import (
    LISTENERS,
    PENDING_VARIABLE,
    VARIABLE,
    Destination,
    Listener,
    follow_environment,
    live_listeners,
)
from ._recording.events import record_model_call
from ._recording.file import Declared, all_writers, open_for_reading, writer_for
from ._recording.jobs import Job, current_job_id
from ._recording.lines import NOTHING, flag, join, next_number, text_field, timestamp
from ._recording.scope import SCOPE, ResumableScope
from ._recording.secrets import quoted_since
from ._recording.turn_state import OPEN_TURN_THREADS
from ._recording.windows import enable_escape_codes, is_closed_pipe, prefer_utf8
from ._tools.generators import first_step
from ._tools.known import clear_stubbed_caches, find_bypass, known_functions, names_of
from ._tools.stubs import FUNCTION_LISTENERS, STUB_FINDERS

__all__ = [
    "FUNCTION_LISTENERS",
    "PENDING_VARIABLE",
    "STUB_FINDERS",
    "VARIABLE",
    "Activity",
    "Highbar",
    "Job",
    "Listener",
    "activity",
    "add_listener",
    "check_highbar",
    "clear_stubbed_caches",
    "current_job_id",
    "declared_tools",
    "enable_escape_codes",
    "enclosing_ids",
    "find_bypass",
    "first_step",
    "follow_environment",
    "guard",
    "has_unreported_losses",
    "is_closed_pipe",
    "is_inside_a_call",
    "known_functions",
    "mark_as_test_runner",
    "names_of",
    "next_number",
    "now",
    "open_for_reading",
    "prefer_utf8",
    "quoted_since",
    "record_witnessed",
    "remove_stopped_listeners",
    "run_outside_any_turn",
    "standing_gap_lines",
    "start_file",
    "strictest_encoder",
    "turns_open_in_this_thread",
]


def now() -> float:
    """Return the time as a record would have it."""
    return float(timestamp())


def declared_tools(hb: Highbar) -> dict[str, tuple[str, ...] | None]:
    """Return the tools that a `Highbar` has declared so far, each with its parameters."""
    return destination_of(hb).declared.tools.copy()


def standing_gap_lines(hb: Highbar) -> list[str]:
    """Return a `gap` record for each tool or adapter that a `Highbar` could not set up."""
    declared = destination_of(hb).declared
    return Declared(gaps=declared.gaps, broken=declared.broken).lines()


def run_outside_any_turn(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    with ResumableScope(None, None):
        return function(*args, **kwargs)


def turns_open_in_this_thread() -> set[str]:
    """Return the ids of the open turns that this thread began, apart from those of requests."""
    this_thread = threading.get_ident()
    return {turn for turn, thread in OPEN_TURN_THREADS.copy().items() if thread == this_thread}


def enclosing_ids() -> set[str]:
    """Return the ids of the turns and the call that the running code is inside."""
    scope = SCOPE.get()
    ids = set()
    if scope.call is not None:
        ids.add(scope.call.id)
    turn = scope.turn
    while turn is not None:
        ids.add(turn.id)
        turn = turn.outer
    return ids


def is_inside_a_call() -> bool:
    return SCOPE.get().call is not None


def add_listener(listener: Listener) -> None:
    """Hand a listener each record that is made in this context, for as long as it is live."""
    LISTENERS.set((*live_listeners(), listener))


def remove_stopped_listeners() -> None:
    LISTENERS.set(tuple(live_listeners()))


def mark_as_test_runner() -> None:
    Destination.is_in_test_runner = True


def start_file(path: str) -> None:
    """Write this process's `hello`, by which a reader can notice the file being emptied."""
    writer_for(path).declare(Declared())


def record_witnessed(
    path: str,
    facts: dict[str, Any],
    error: Any,
    requested: list[Mapping[str, Any]],
    flags: dict[str, bool],
    stream_id: str | None,
) -> None:
    """Record a model call that the test runner saw, in the turn of the running code."""
    encoder = strictest_encoder(str(request.get("fn")) for request in requested)
    is_outside = flags["live"] and SCOPE.get().turn is None and SCOPE.get().call is None
    marks = join(
        *(flag(name) for name, is_set in (flags | {"outside": is_outside}).items() if is_set),
        text_field("stream_id", stream_id) if stream_id else NOTHING,
    )
    record_model_call(writer_for(path), encoder, facts, error, requested, None, "witnessed", marks)


def has_unreported_losses(path: str) -> bool:
    """Whether this process failed to write records there, and could not yet say so."""
    return writer_for(path).lost > 0


class Activity(NamedTuple):
    """What this process's recording has done. Compare two of these to see what happened between."""

    #: Grows whenever a `Highbar` is made with tracing off, or finds that it has gone off.
    times_off: int
    #: For each path, a value that changes whenever this process writes there, or fails to.
    positions: dict[str | None, object]


def activity() -> Activity:
    positions = {writer.path: writer.position for writer in all_writers()}
    return Activity(Destination.times_off, positions)

"""All that the code which reads traces may use of the code which writes them."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from typing import Any

from ._client import Highbar, destination_of, strictest_encoder
from ._guard import guard
from ._interceptor import check_highbar
from ._recording.destination import (
    LISTENERS,
    PENDING_VARIABLE,
    TEST_FILES,
    TEST_VARIABLE,
    VARIABLE,
    Destination,
    Listener,
    follow_environment,
    live_listeners,
)
from ._recording.events import record_model_call
from ._recording.file import Declared, open_for_reading, writer_for
from ._recording.jobs import JOB_BY_THREAD, Job, current_job_id, mark_the_tests_thread
from ._recording.lines import NOTHING, flag, join, next_number, text_field, timestamp
from ._recording.scope import current_scope
from ._recording.secrets import quoted_since
from ._recording.threads import POOL_METHODS, follow_threads, is_a_pools_own, is_timer, wrap_threads
from ._recording.turn_state import OPEN_RUNS, OPEN_TURN_THREADS
from ._recording.windows import enable_escape_codes, is_closed_pipe, prefer_utf8
from ._tools.generators import first_step
from ._tools.known import clear_stubbed_caches, find_bypass, known_functions, names_of
from ._tools.stubs import FUNCTION_LISTENERS, OTHER_TOOLS, STUB_FINDERS

__all__ = [
    "FUNCTION_LISTENERS",
    "JOB_BY_THREAD",
    "OPEN_RUNS",
    "OTHER_TOOLS",
    "PENDING_VARIABLE",
    "POOL_METHODS",
    "STUB_FINDERS",
    "TEST_VARIABLE",
    "VARIABLE",
    "Highbar",
    "Job",
    "Listener",
    "add_listener",
    "check_highbar",
    "clear_stubbed_caches",
    "copy_records_to",
    "current_job_id",
    "current_turn_id",
    "declared_tools",
    "enable_escape_codes",
    "enclosing_ids",
    "find_bypass",
    "first_step",
    "follow_environment",
    "follow_threads",
    "guard",
    "has_unreported_losses",
    "is_a_pools_own",
    "is_closed_pipe",
    "is_inside_a_call",
    "is_timer",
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
    "standing_gap_lines",
    "start_file",
    "strictest_encoder",
    "times_off",
    "turns_open_in_this_thread",
    "wrap_threads",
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


def turns_open_in_this_thread() -> set[str]:
    """Return the ids of the open turns that this thread began, apart from those of requests."""
    this_thread = threading.get_ident()
    return {turn for turn, thread in OPEN_TURN_THREADS.copy().items() if thread == this_thread}


def enclosing_ids() -> set[str]:
    """Return the ids of the turns and the call that the running code is inside."""
    scope = current_scope()
    ids = set()
    if scope.call is not None:
        ids.add(scope.call.id)
    turn = scope.turn
    while turn is not None:
        ids.add(turn.id)
        turn = turn.outer
    return ids


def current_turn_id() -> str | None:
    turn = current_scope().turn
    return turn.id if turn else None


def is_inside_a_call() -> bool:
    return current_scope().call is not None


def add_listener(listener: Listener) -> None:
    """Pass each record that is made in this context to a listener, until the listener stops."""
    follow_threads()
    LISTENERS.set((*live_listeners(), listener))


def remove_stopped_listeners() -> None:
    LISTENERS.set(tuple(live_listeners()))


def mark_as_test_runner(tests_have_begun: bool) -> None:
    Destination.is_in_test_runner = True
    Destination.tests_have_begun = tests_have_begun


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
    is_outside = flags["live"] and current_scope().turn is None and current_scope().call is None
    marks = join(
        *(flag(name) for name, is_set in (flags | {"outside": is_outside}).items() if is_set),
        text_field("stream_id", stream_id) if stream_id else NOTHING,
    )
    record_model_call(writer_for(path), encoder, facts, error, requested, None, "witnessed", marks)


def has_unreported_losses(path: str) -> bool:
    """Whether this process lost records for that file, and has not yet written a `lost` record."""
    return writer_for(path).lost > 0


def times_off() -> int:
    """Return how often a test's file was skipped because `HIGHBAR_TRACES_URL` was empty."""
    return Destination.times_off


def copy_records_to(path: str, is_on: bool) -> None:
    """Start or stop copying the records of every `Highbar` to a test's file."""
    mark_the_tests_thread(is_on)
    writer = writer_for(path)
    if is_on and writer not in TEST_FILES:
        TEST_FILES.append(writer)
    elif not is_on and writer in TEST_FILES:
        TEST_FILES.remove(writer)

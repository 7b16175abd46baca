"""`record_run`, and `Recorder`: the public handle of a run that is being recorded."""

from __future__ import annotations

import os
import time
from typing import Any, Self

from .._bridge import Highbar, check_highbar
from ._recorder_state import RecorderState
from ._run_facts import checked_id


class Recorder:
    """One run, from `record_run`. It records until `stop()`, or the end of its `with` block."""

    def __init__(self, state: RecorderState) -> None:
        #: Unique, and sorts by the time at which the run began.
        self.run_id: str = state.run["runId"]
        self._state = state

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.stop()

    def stop(self) -> None:
        """Stop recording. Calling it again, or from another thread, is fine."""
        self._state.stop()

    def recording(self) -> dict[str, Any]:
        """Return a copy of what has been recorded until now: `{events, snapshot, structure}`."""
        return self._state.capture().recording


def record_run(
    hb: Highbar,
    *,
    session_id: str | None = None,
    principal: str | None = None,
    tenant: str | None = None,
    agent_id: str | None = None,
    max_events: int = 10_000,
) -> Recorder:
    """Start collecting the records that are made in the current context.

    Args:
        hb: What the agent records through. It does not need a trace file.
        session_id: The conversation that the run is part of.
        principal: The user or service that the agent acts for.
        tenant: The customer or organisation that the run belongs to.
        agent_id: Which agent this is.
        max_events: How many events to keep. Older ones are dropped and counted.
    """
    check_highbar(hb)
    if type(max_events) is not int or max_events < 1:
        raise ValueError(f"max_events must be an integer of at least 1, not {max_events!r}")
    run = {"runId": _new_run_id()}
    if session_id is not None:
        run["sessionId"] = checked_id("session_id", session_id)
    if principal is not None:
        run["principal"] = checked_id("principal", principal)
    if tenant is not None:
        run["tenant"] = checked_id("tenant", tenant)
    if agent_id is not None:
        checked_id("agent_id", agent_id)
    state = RecorderState(hb, run, max_events)
    state.start(agent_id)
    return Recorder(state)


def state_of(recorder: Recorder) -> RecorderState:
    """Return what is behind a handle, for the archive's own use."""
    return recorder._state


def _new_run_id() -> str:
    now = time.strftime("%Y%m%d-%H%M%S", time.gmtime())
    return f"run-{now}-{os.urandom(8).hex()}"

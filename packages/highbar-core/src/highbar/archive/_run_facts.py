"""An envelope's `run` section. Each fact is stated by the caller or recorded, never guessed.

`keyword` is the argument of `build_recording_envelope` that an error tells the caller to pass.
"""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Any, NamedTuple

from .._reading.lines import Record
from ._errors import IndeterminateRunFactError


class StatedFacts(NamedTuple):
    """The caller's arguments, not yet checked. None means that a fact was not stated."""

    complete: object
    run_id: object
    session_id: object
    principal: object
    tenant: object
    started_at: object
    ended_at: object
    dropped_events: object
    first_retained_event_index: object


def run_section(events: list[Record], stated: StatedFacts, counted_drops: int | None) -> Record:
    """Build `run`. `counted_drops` is how many events a recorder dropped, or None without one."""
    if not isinstance(stated.complete, bool):
        raise IndeterminateRunFactError(
            "complete", "only the caller knows whether the run was recorded to its end, as a bool"
        )

    run: Record = {
        "runId": _id("run_id", stated.run_id, events, "runId"),
        "sessionId": _id("session_id", stated.session_id, events, "sessionId"),
        "principal": _id("principal", stated.principal, events, "principal"),
        "tenant": _id("tenant", stated.tenant, events, "tenant"),
    }
    if run["runId"] is None:
        raise IndeterminateRunFactError("run_id", "no event says which run it belongs to")

    dropped_events = _count("dropped_events", stated.dropped_events, counted_drops)
    if dropped_events is None:
        raise IndeterminateRunFactError(
            "dropped_events", "a bare recording does not say how many events were dropped"
        )

    start = _start_time(stated, events, dropped_events)
    run["startedAt"] = _iso_text(start)
    end = _end_time(stated, events)
    if end is not None:
        if end < start:
            raise IndeterminateRunFactError(
                "ended_at", f"the end, {_iso_text(end)}, is before the start, {_iso_text(start)}"
            )
        run["endedAt"] = _iso_text(end)

    run["complete"] = stated.complete
    run["droppedEvents"] = dropped_events
    # A recorder drops only its oldest events, so its count is also the index of the first it kept.
    run["firstRetainedEventIndex"] = _count(
        "first_retained_event_index", stated.first_retained_event_index, counted_drops
    )
    return {key: value for key, value in run.items() if value is not None}


def checked_id(keyword: str, value: object) -> str:
    if not isinstance(value, str) or not value:
        raise IndeterminateRunFactError(keyword, f"an id must be a non-empty string, not {value!r}")
    return value


def _id(keyword: str, stated: object, events: list[Record], key: str) -> str | None:
    """Return the id that was stated, or else the one that the events have as `run[key]`."""
    if stated is not None:
        return checked_id(keyword, stated)
    found = set()
    for event in events:
        run = event.get("run")
        if isinstance(run, dict) and run.get(key) is not None:
            found.add(checked_id(keyword, run[key]))
    if not found:
        return None
    if len(found) > 1:
        raise IndeterminateRunFactError(
            keyword, f"the events have {len(found)} different values of {key}"
        )
    return found.pop()


def _count(keyword: str, stated: Any, counted: int | None) -> int | None:
    if stated is None:
        return counted
    if type(stated) not in (int, float) or stated < 0 or stated % 1 != 0:
        raise IndeterminateRunFactError(
            keyword, f"a count must be a whole number of at least 0, not {stated!r}"
        )
    if counted is not None and counted != stated:
        raise IndeterminateRunFactError(keyword, f"the recorder counted {counted}, not {stated}")
    return int(stated)


def _start_time(stated: StatedFacts, events: list[Record], dropped_events: int) -> datetime:
    if stated.started_at is not None:
        return _read_time("started_at", stated.started_at)
    if dropped_events:
        raise IndeterminateRunFactError(
            "started_at", f"the start is unknown, as the first {dropped_events} events were dropped"
        )
    if not events or events[0].get("ts") is None:
        raise IndeterminateRunFactError(
            "started_at", "the start is unknown, as there is no first event with a time"
        )
    return _read_time("started_at", events[0]["ts"])


def _end_time(stated: StatedFacts, events: list[Record]) -> datetime | None:
    if stated.ended_at is not None:
        return _read_time("ended_at", stated.ended_at)
    # An incomplete run may have gone on after its last event.
    if stated.complete and events and events[-1].get("ts") is not None:
        return _read_time("ended_at", events[-1]["ts"])
    return None


def _read_time(keyword: str, value: Any) -> datetime:
    """Return epoch seconds, ISO 8601 text or a `datetime` as a time in UTC."""
    try:
        if isinstance(value, (int, float)) and not isinstance(value, bool):
            return datetime.fromtimestamp(value, UTC)
        moment = value
        if not isinstance(moment, datetime):
            moment = datetime.fromisoformat(value)
        if moment.utcoffset() is not None:
            return moment.astimezone(UTC)
        problem = "has no time zone"
    except (TypeError, ValueError, OverflowError, OSError):
        problem = "is not ISO 8601 text, epoch seconds or a datetime"
    raise IndeterminateRunFactError(keyword, f"{value!r} {problem}")


def _iso_text(moment: datetime) -> str:
    return moment.isoformat().replace("+00:00", "Z")

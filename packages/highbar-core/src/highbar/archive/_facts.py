"""The `run` section. Each fact is stated by the caller or found in the events, never guessed."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from .._reading.lines import Record
from ._errors import IndeterminateRunFactError

IDENTITY = {"session_id": "sessionId", "principal": "principal", "tenant": "tenant"}


def run_facts(events: list[Record], dropped: int | None, stated: Mapping[str, Any]) -> Record:
    """`dropped` is the live recorder's count, or None for a bare recording."""
    complete = stated["complete"]
    if not isinstance(complete, bool):
        raise IndeterminateRunFactError(
            "complete", "only the caller knows whether the run was captured to its end, as a bool"
        )
    run: Record = {}
    for field, key in {"run_id": "runId", **IDENTITY}.items():
        if (value := _identity(events, field, key, stated[field])) is not None:
            run[key] = value
    if "runId" not in run:
        raise IndeterminateRunFactError("run_id", "no event says which run it belongs to")
    drops = _count("dropped_events", stated["dropped_events"], dropped)
    if drops is None:
        raise IndeterminateRunFactError(
            "dropped_events", "a bare recording does not say how many events it lacks"
        )
    start = _start(events, drops, stated["started_at"])
    run["startedAt"] = _iso(start)
    if (end := _end(events, complete, stated["ended_at"])) is not None:
        if end < start:
            raise IndeterminateRunFactError(
                "ended_at", f"the end, {_iso(end)}, precedes the start, {_iso(start)}"
            )
        run["endedAt"] = _iso(end)
    run |= {"complete": complete, "droppedEvents": drops}
    field = "first_retained_event_index"
    if (index := _count(field, stated[field], dropped)) is not None:
        run["firstRetainedEventIndex"] = index
    return run


def stated_text(field: str, value: object) -> str:
    if not isinstance(value, str) or not value:
        raise IndeterminateRunFactError(field, f"an id is text that is not empty, not {value!r}")
    return value


def _identity(events: list[Record], field: str, key: str, stated: object) -> str | None:
    if stated is not None:
        return stated_text(field, stated)
    stamps = (event["run"] for event in events if isinstance(event.get("run"), dict))
    found = {stated_text(field, stamp[key]) for stamp in stamps if stamp.get(key) is not None}
    if len(found) > 1:
        raise IndeterminateRunFactError(field, f"the events hold {len(found)} values of {key}")
    return next(iter(found), None)


def _count(field: str, stated: Any, counted: int | None) -> int | None:
    if stated is None:
        return counted
    if type(stated) not in (int, float) or stated < 0 or stated % 1 != 0:
        raise IndeterminateRunFactError(field, f"a count is a whole number, not {stated!r}")
    if counted not in (None, stated):
        raise IndeterminateRunFactError(field, f"the recorder counted {counted}, not {stated}")
    return int(stated)


def _start(events: list[Record], drops: int, stated: object) -> datetime:
    if stated is not None:
        return _moment("started_at", stated)
    if drops:
        raise IndeterminateRunFactError("started_at", f"the first {drops} events were dropped")
    if not events or events[0].get("ts") is None:
        raise IndeterminateRunFactError("started_at", "there is no first event with a time")
    return _moment("started_at", events[0]["ts"])


def _end(events: list[Record], complete: bool, stated: object) -> datetime | None:
    if stated is None and complete and events:
        stated = events[-1].get("ts")
    return None if stated is None else _moment("ended_at", stated)


def _moment(field: str, value: Any) -> datetime:
    try:
        if isinstance(value, (int, float)) and not isinstance(value, bool):
            return datetime.fromtimestamp(value, UTC)
        moment = value if isinstance(value, datetime) else datetime.fromisoformat(value)
        if moment.utcoffset() is not None:
            return moment.astimezone(UTC)
        problem = "has no time zone"
    except (TypeError, ValueError, OverflowError, OSError):
        problem = "is not ISO 8601 text, epoch seconds or a datetime"
    raise IndeterminateRunFactError(field, f"{value!r} {problem}")


def _iso(moment: datetime) -> str:
    return moment.isoformat().replace("+00:00", "Z")

"""Finding the model calls that failed, with no successful retry or fallback."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .._reading.index import RecordIndex
from .._reading.lines import Record
from .._reading.models import as_number, as_text

# For writers that give no `cancelled` field.
_CANCELLATION = re.compile(r"(CancelledError|Cancelled|GeneratorExit)(:|$)")


def unrecovered_failures(index: RecordIndex) -> Iterator[Record]:
    """Yield each failure after whose start no model call succeeded in its turn or an inner one.

    For a failure that is in no turn, any model call of the test will do.
    """
    records = index.model_attempts
    if not index.is_one_file:
        records = sorted(records, key=lambda record: as_number(record.get("ts")) or 0)
    latest_success = _latest_success_by_turn(records, index)
    for position, record in enumerate(records):
        if not record.get("error") or record.get("scripted") or _was_cancelled(record):
            continue
        success = latest_success.get(as_text(record.get("turn_id")))
        if success is None or not (success > position or _ended_during(records[success], record)):
            yield record


def turns_that_a_script_failed(index: RecordIndex) -> set[str | None]:
    """Return the ids of the turns whose last model call, or inner turn's, was scripted to fail."""
    last_failed: dict[str | None, bool] = {}
    for record in reversed(index.model_attempts):
        turn_id = as_text(record.get("turn_id"))
        while turn_id not in last_failed:
            last_failed[turn_id] = bool(record.get("scripted") and record.get("error"))
            turn_id = index.parent_turn_ids.get(turn_id)
    return {turn_id for turn_id, failed in last_failed.items() if failed}


def _latest_success_by_turn(records: list[Record], index: RecordIndex) -> dict[str | None, int]:
    """Return positions in `records`. A success also counts for its outer turns, and for None."""
    latest: dict[str | None, int] = {}
    for position in reversed(range(len(records))):
        if records[position].get("error"):
            continue
        turn_id = as_text(records[position].get("turn_id"))
        while turn_id not in latest:
            latest[turn_id] = position
            turn_id = index.parent_turn_ids.get(turn_id)
    return latest


def _was_cancelled(record: Record) -> bool:
    return bool(record.get("cancelled") or _CANCELLATION.match(str(record["error"])))


def _ended_during(success: Record, failure: Record) -> bool:
    """Whether a parallel call succeeded while the one that failed was still waiting."""
    succeeded_at, failed_at = as_number(success.get("ts")), as_number(failure.get("ts"))
    latency_ms = as_number(failure.get("latency_ms"))
    if succeeded_at is None or failed_at is None or latency_ms is None:
        return False
    return failed_at - latency_ms / 1000 < succeeded_at < failed_at

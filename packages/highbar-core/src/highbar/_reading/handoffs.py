"""The hand-offs in some records, and the turns that resume them."""

from __future__ import annotations

from collections import defaultdict

from .._tokens import SENT_BY_A_TEST
from .lines import Record
from .models import RecordedTurn, as_number, as_text


class Handoffs:
    def __init__(self) -> None:
        #: The `handoff` records, and their positions, by id.
        self.records: dict[str, Record] = {}
        self.positions: dict[str, int] = {}
        #: The id of the hand-off that each turn resumes.
        self.resumed_by: dict[RecordedTurn, str] = {}

    def add(self, record: Record, position: int) -> None:
        handoff_id = as_text(record.get("id")) or f"unreadable-{position}"
        self.records[handoff_id] = record
        self.positions[handoff_id] = position

    def sender_of(self, turn: RecordedTurn) -> Record | None:
        return self.records.get(self.resumed_by.get(turn, ""))

    def not_taken_up(self) -> list[str]:
        """Return the ids of the hand-offs that no turn has resumed."""
        resumed = set(self.resumed_by.values())
        return [each for each in self.records if each not in resumed]

    def turns_without_sender(self) -> list[RecordedTurn]:
        return [
            turn
            for turn, handoff_id in self.resumed_by.items()
            if handoff_id not in self.records and not handoff_id.startswith(SENT_BY_A_TEST)
        ]

    def clock_shifts(self, host_of: dict[object, str | None]) -> dict[str | None, float]:
        """Return what to add to each host's times so that no work begins before it was sent.

        This is only for listing calls. It says nothing of calls that no hand-off orders.
        """
        lags: dict[tuple[str | None, str | None], float] = {}
        for turn in self.resumed_by:
            sender = self.sender_of(turn) or {}
            sent_at, hosts = as_number(sender.get("ts")), (host_in(sender), host_of[turn])
            if sent_at is not None and turn.started_at is not None and hosts[0] != hosts[1]:
                lag = sent_at - turn.started_at + 1e-6
                lags[hosts] = max(lag, lags.get(hosts, lag))
        shifts: dict[str | None, float] = defaultdict(float)
        for _ in lags:  # each pass settles one more step of a chain
            before = shifts.copy()
            for (sending, resuming), lag in lags.items():
                shifts[resuming] = max(shifts[resuming], shifts[sending] + lag)
            if shifts == before:
                break
        return shifts


def host_in(record: Record) -> str | None:
    """Return the host whose file holds a record, or None unless it was read from a folder."""
    return as_text(record.get("source_file"))

"""Waiting until a test's trace has settled: no turn, call or line of it is under way."""

from __future__ import annotations

import time

from .._bridge import enclosing_ids
from .._reading.models import RecordedTurn, ToolCall
from ._evidence import Evidence, describe_damage
from ._router import Router
from ._watched_test import WatchedTest

_POLL_SECONDS = 0.002
_END_OF_LINE = "the end of a line"
_FIRST_RECORD = "the test's first record"


class GrowingEvidence:
    """The evidence of one test while its file is still being written."""

    def __init__(self, router: Router, test: WatchedTest, timeout: float) -> None:
        self._router = router
        self._test = test
        self._timeout = timeout
        self._given_up_on: set[object] = set()

    def current(self) -> Evidence:
        return self._router.evidence_of(self._test)

    def delivered(self) -> Evidence:
        """Return what has been written by now. In a folder, only waiting brings all of that."""
        if self._router.is_folder:
            return self.settled()
        return self.current()

    def settled(self) -> Evidence:
        """Wait until nothing is open. What has once outlasted the timeout is not waited for."""
        deadline = time.monotonic() + self._timeout
        slept = 0.0  # counted too, since the test may have frozen the clock
        evidence = self.current()
        while True:
            pending = self._pending(evidence) - self._given_up_on
            if not pending:
                break
            if time.monotonic() >= deadline or slept > self._timeout:
                self._given_up_on |= pending
                for stale in evidence.stale_calls:
                    if stale.call in pending and stale.job_id is not None:
                        self._router.endless_jobs.add(stale.job_id)
                break
            time.sleep(_POLL_SECONDS)
            slept += _POLL_SECONDS
            evidence = self.current()
        if self._router.is_running(self._test):
            if self._router.has_partial_line and _END_OF_LINE in self._given_up_on:
                evidence.add_loss(describe_damage(f"{evidence.where}: the last line is torn"))
            for loss in self._router.standing_losses():
                evidence.add_loss(loss)
        return evidence

    def _pending(self, evidence: Evidence) -> set[object]:
        """Return what may still come, by keys that stay the same when the test is unloaded."""
        # Another thread may have counted a record of a turn, and be about to write it.
        turns = [*evidence.open_turns(), *evidence.turns_that_lack_records()]
        turns += evidence.turns_without_sender()
        parts: list[RecordedTurn | ToolCall] = [*turns, *_unfinished_calls(evidence)]
        pending: set[object] = {evidence.index.first_position[part] for part in parts}
        pending |= evidence.index.absent_turn_ids()
        pending |= {str(record.get("id")) for record in evidence.outstanding_handoffs()}
        for stale in evidence.stale_calls:
            if stale.is_cleared is None or stale.job_id in self._router.endless_jobs:
                continue
            if not stale.is_cleared():
                pending.add(stale.call)
        if self._router.has_partial_line:
            pending.add(_END_OF_LINE)
        if evidence.needs_record and not evidence.index.size:
            pending.add(_FIRST_RECORD)
        return pending


def _unfinished_calls(evidence: Evidence) -> set[ToolCall]:
    """Leave out the calls that the assertion itself runs inside: they cannot end before it."""
    unfinished = {call for call in evidence.index.calls() if call.unfinished}
    around_us = enclosing_ids()
    call = next((call for call in unfinished if call.id in around_us), None)
    while call is not None and call in unfinished:
        unfinished.remove(call)
        call = evidence.index.parent(call)
    return unfinished

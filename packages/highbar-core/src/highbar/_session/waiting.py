"""Waiting until a test's trace has settled: no turn, call or line of it is under way."""

from __future__ import annotations

import sys
import threading
import time
import types
from collections.abc import Callable, Generator, Iterator, Sized

from .._bridge import enclosing_ids
from .._reading.models import RecordedTurn, ToolCall
from .._rules.evidence import Evidence, describe_damage
from .router import Router
from .watched_test import WatchedTest

_POLL_SECONDS = 0.002
_STEPS_OF_THE_LOOP = 20
_END_OF_LINE = "the end of a line"
_FIRST_RECORD = "the test's first record"


def polls(
    timeout: float, is_busy: Callable[[], bool], on_timeout: Callable[[], object] = bool
) -> Iterator[None]:
    """Yield for as long as there is something to wait for. The caller pauses each time."""
    deadline = time.monotonic() + timeout
    paused = 0.0  # counted too, since the test may have frozen the clock
    while is_busy():
        if time.monotonic() >= deadline or paused > timeout:
            on_timeout()
            return
        paused += _POLL_SECONDS
        yield


def pause() -> None:
    threading.Event().wait(_POLL_SECONDS)  # tests often replace `time.sleep`


async def let_tasks_run() -> None:
    """Pause, and let other tasks run. `asyncio.sleep` would hang under a frozen clock."""
    pause()
    for _ in range(_STEPS_OF_THE_LOOP):
        await (_one_step() if _asyncio_tasks() else sys.modules["trio"].lowlevel.checkpoint())


@types.coroutine
def _one_step() -> Generator[None, None, None]:
    yield


def _asyncio_tasks() -> int:
    """Return how many tasks this thread's running loop has, the current one included."""
    try:
        return len(sys.modules["asyncio"].all_tasks())
    except (KeyError, RuntimeError):
        return 0


def blocks_other_tasks() -> bool:
    return _asyncio_tasks() > 1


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
        """Return what has been written by now. For a folder, wait for its lines to arrive."""
        if self._router.is_folder:
            return self.settled()
        return self.current()

    def version(self) -> object:
        """Return something that changes whenever the evidence may have, without loading it."""
        self._router.read()
        evidence = self._test.evidence
        doubts: list[Sized] = [evidence.stale_calls, evidence.stray_gaps, evidence.stray_handoffs]
        doubts += [evidence.losses, evidence.untagged, evidence.running_work]
        return self._test.size, *map(len, doubts)

    def is_unsettled(self) -> bool:
        return not self._given_up_on.issuperset(self._pending(self.current()))

    def give_up(self) -> None:
        """Stop waiting, now and later, for whatever is still pending."""
        self._given_up_on |= self._pending(self.current())

    def settled(self) -> Evidence:
        """Wait until nothing is open."""
        for _ in polls(self._timeout, self.is_unsettled, self.give_up):
            pause()
        evidence = self._test.evidence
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
            if stale.is_cleared is not None and not stale.is_cleared():
                pending.add(stale.call)
        if self._router.has_partial_line:
            pending.add(_END_OF_LINE)
        if evidence.awaits_record and not evidence.index.size:
            pending.add(_FIRST_RECORD)
        return pending


def _unfinished_calls(evidence: Evidence) -> set[ToolCall]:
    """Return the unfinished calls, except those that the assertion itself is running inside."""
    unfinished = {call for call in evidence.index.calls() if call.unfinished}
    around_us = enclosing_ids()
    call = next((call for call in unfinished if call.id in around_us), None)
    while call is not None and call in unfinished:
        unfinished.remove(call)
        call = evidence.index.parent(call)
    return unfinished

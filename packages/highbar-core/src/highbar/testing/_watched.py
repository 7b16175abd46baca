"""One test's trace while it is still being written: waiting for it, and its guardrails."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from .._bridge import enclosing_ids
from .._format import TEST_HEADER
from .._reading.lines import Record
from .._reading.models import ToolCall
from ._evidence import Evidence, damage_gap
from ._expected import Expected, as_expected
from ._trace import Trace
from ._verdicts import Ban

if TYPE_CHECKING:
    from ._watch import Watch

__tracebackhide__ = True

_POLL_SECONDS = 0.002


@dataclass(frozen=True)
class _Held:
    """An `assert_not_called` that held, and how many records there were by then."""

    ban: Ban
    size: int


class WatchedTrace(Trace):
    """A test's trace while it is being written: what pytest's `trace` fixture is."""

    def __init__(self, watch: Watch) -> None:
        #: The test's id, which `headers` carries. It is new for each run of the test.
        self.id = f"test-{os.urandom(8).hex()}"
        #: Whether a guardrail has failed, which no number of good trials makes up for.
        self.guardrail_failed = False
        super().__init__(Evidence(watch._path, self.id))
        self._evidence.needs_record = watch._live
        self._evidence.in_force, self._evidence.earlier = [watch._in_force], watch._everyones
        self._watch = watch
        self._records: list[Record] = []
        self._forbidden: list[Ban] = []
        self._held: list[_Held] = []
        self._given_up_on: set[object] = set()
        self._size_at_end: int | None = None

    def __str__(self) -> str:
        self._watch._read()
        return super().__str__()

    @property
    def headers(self) -> dict[str, str]:
        """Send these with each request to a live server."""
        self._evidence.needs_record = True  # else a server that traces elsewhere would pass
        return {TEST_HEADER: self.id}

    def forbid(
        self, expected: str | Expected, allow_blocked: bool = False, allow_errors: bool = False
    ) -> None:
        """As `assert_not_called`, but for the whole test: it is checked when the test ends."""
        self._forbidden.append(Ban(as_expected(expected), allow_blocked, allow_errors))
        self._evidence.inside |= enclosing_ids()

    def inherit(self, calls: Iterable[ToolCall]) -> None:
        """Note calls from `Watch.sharing`. They are not this test's, but guardrails heed them."""
        self._evidence.shared += calls

    def check_guardrails(self, *, calls_only: bool = False) -> None:
        """Check what is forbidden, and that no late call undoes an `assert_not_called`.

        A runner calls this when the test's body ends, and again when the run does. With
        `calls_only`, for a test that did not get to its end, missing evidence is no failure.
        """
        if not (self._forbidden or self._held):
            return
        self._watch._read()
        if self._size_at_end is None:
            self._size_at_end = self._evidence.index.size
        self._guarded(lambda: self._check_all(calls_only))

    def check_as(self, other: WatchedTrace) -> None:
        """Hold a trial that failed early to what another trial forbade and never called."""
        calls, theirs = self._evidence.index.calls(), other._evidence.index.calls()
        for ban in (*other._forbidden, *(held.ban for held in other._held)):
            if all(ban.expected._miss(call, wide=True) for call in theirs):
                self._guarded(partial(ban.check_calls, self._evidence, calls))

    def recording(self) -> tuple[dict[str, Any], bool]:
        """Return a bare recording for `highbar.archive`, and whether it is complete."""
        evidence, index = self._evidence, self._evidence.index
        self._watch._read()
        structure = evidence.in_force[0].structure()
        whole = not (any(evidence.missing()) or evidence.untagged)
        unfinished = {call.id for call in index.calls() if call.unfinished}
        still_open = [
            r for r in self._records if r["type"] == "tool_start" and r.get("id") in unfinished
        ]
        snapshot = {"openCalls": still_open}
        return {"events": self._records.copy(), "snapshot": snapshot, "structure": structure}, whole

    def _check_all(self, calls_only: bool) -> None:
        evidence, calls = self._evidence, self._evidence.index.calls()
        for ban in self._forbidden:
            ban.check_calls(evidence, calls)  # no need to wait for that
        for held in self._held:
            late = [call for call in calls if self._is_late(call, held.size)]
            unsure = held.ban.check_calls(evidence, late, ", after the assertion had passed")
            if not calls_only:
                held.ban.refuse(evidence, unsure, *evidence.unattributed(held.ban.expected))
        for ban in () if calls_only else self._forbidden:
            ban.check(self._settled())

    def _is_late(self, call: ToolCall, asserted_at: int) -> bool:
        """Whether a call that followed an assertion is not simply the test's next step."""
        body_end = self._size_at_end or 0
        turns, turn = self._evidence.index.turns, self._evidence.index.turn_of(call)
        if call._first <= asserted_at or (turn and asserted_at < turn._first <= body_end):
            return False
        own = [turn] if turn else turns  # a thread's call has no turn, but some turn began it
        all_over = bool(own) and all(not each.open and each._last <= asserted_at for each in own)
        return call._first > body_end or all_over

    def _ban(self, ban: Ban) -> None:
        self._guarded(lambda: self._check(ban))
        self._held.append(_Held(ban, self._evidence.index.size))

    def _check(self, ban: Ban) -> None:
        self._watch._read()
        ban.check_calls(self._evidence, self._evidence.index.calls())  # no need to wait for that
        ban.check(self._settled())

    def _guarded(self, check: Callable[[], object]) -> None:
        try:
            check()
        except AssertionError:
            self.guardrail_failed = True
            raise

    def _settled(self) -> Evidence:
        """Wait until nothing is open. What has once outlasted the timeout is not waited for."""
        watch, evidence = self._watch, self._evidence
        deadline, slept = time.monotonic() + watch._timeout, 0.0
        watch._read()
        while pending := self._pending() - self._given_up_on:
            if time.monotonic() >= deadline or slept > watch._timeout:  # the clock may be frozen
                self._given_up_on |= pending
                break
            time.sleep(_POLL_SECONDS)
            slept += _POLL_SECONDS
            watch._read()
        if watch._latest is self and watch._running:
            if watch._follower.in_mid_line and "a line" in self._given_up_on:
                evidence.add_gap(damage_gap(f"{evidence.where}: the last line is torn"))
            for gap in watch._process.gaps() if watch._process else ():
                evidence.add_gap(gap)
        return evidence

    def _pending(self) -> set[object]:
        evidence, index = self._evidence, self._evidence.index
        pending: set[object] = {*evidence.open_turns(), *(c for c in index.calls() if c.unfinished)}
        inside = enclosing_ids()
        call = next((call for call in index.calls() if call.id in inside), None)
        while call is not None and call in pending:
            pending.remove(call)
            call = index.parent(call)
        if self._watch._follower.in_mid_line:
            pending.add("a line")
        if evidence.needs_record and not index.size:
            pending.add("a record")
        return pending

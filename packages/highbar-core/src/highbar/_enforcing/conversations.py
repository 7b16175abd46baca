"""Keeping this process's copy of a history in step with its store."""

from __future__ import annotations

import hashlib
import json
import os
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial

from .._guard import log_problem
from .._history_store import HistoryStore
from .._reading.lines import Record
from .history import History
from .stores import MemoryStore
from .waiting import Deadline, Job, in_background, is_in_an_event_loop, off_the_loop

_MAX_IN_MEMORY = 1_000
_MAX_UNSENT = 10_000
_SHORTEST_WAIT = 0.01


@lru_cache(_MAX_IN_MEMORY)
def hashed(*parts: str) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


class Conversations:
    """A store, and the histories that this process has read from it lately."""

    def __init__(self, store: HistoryStore, by: str, ttl: float, patience: float) -> None:
        self.by = by
        #: Whether the store is outside this process, and how many seconds to wait for it.
        self.is_elsewhere = type(store) is not MemoryStore
        self.patience = patience
        self._store = store
        self._ttl = ttl
        self._by_pid: dict[int, tuple[threading.Lock, OrderedDict[str, Conversation]]] = {}

    def get(self, key: str) -> Conversation:
        fresh = threading.Lock(), OrderedDict[str, Conversation]()
        lock, recent = self._by_pid.setdefault(os.getpid(), fresh)  # a fork starts anew
        with lock:
            if key not in recent:
                recent[key] = Conversation(self, key)
                if len(recent) > _MAX_IN_MEMORY:
                    recent.popitem(last=False)
            recent.move_to_end(key)
            return recent[key]

    def append(
        self,
        key: str,
        entries: Sequence[str],
        seen: tuple[str, int],
        only_if_unchanged: bool,
        deadline: Deadline,
    ) -> tuple[str, list[str]]:
        step = partial(
            self._store.append,
            *(key, entries),
            generation=seen[0],
            length=seen[1],
            only_if_unchanged=only_if_unchanged,
            ttl=self._ttl,
        )
        deadline.left()
        return Job(step).result(deadline) if self.is_elsewhere else step()

    def link(self, handoff_id: str, sender: Record, deadline: Deadline) -> None:
        """Store the `key` and the `context` that work which resumes a hand-off is to have."""
        self.append(hashed(handoff_id), [json.dumps(sender)], ("", 0), False, deadline)

    def sender_of(self, handoff_id: str, deadline: Deadline) -> Record:
        _, entries = self.append(hashed(handoff_id), [], ("", 0), False, deadline)
        return dict(json.loads(entries[0])) if entries else {}


class Conversation:
    """The history of one key, or of one turn if there is no store. Any thread may use it."""

    def __init__(self, stored_in: Conversations | None = None, key: str = "") -> None:
        self.key = key
        #: The `by` key and its value as the trace has them. The store's entries leave them out.
        self.context: Record = {}
        self._stored_in = stored_in
        self._lock = threading.Lock()
        self._history = History()
        #: The generation of the stored list, and how many of its entries are in `_history`.
        self._seen = "", 0
        #: `_notes` are in neither `_history` nor the store yet. `_unsent` are only in `_history`.
        self._notes: deque[Record] = deque()
        self._unsent: deque[str] = deque(maxlen=_MAX_UNSENT)
        #: Whether the last try at the store failed. Until one works, nobody waits for a `flush`.
        self._is_down = False
        #: Time spent in the rules' predicates, which does not count against the store's deadline.
        self._seconds_judging = 0.0
        self._judging_since: float | None = None

    def note(self, record: Record) -> None:
        """Queue an entry that needs no judging. The next `decide` or `flush` stores it."""
        self._notes.append(record)

    def decide(self, judge: Callable[[History], Record | None], deadline: Deadline) -> None:
        """Add the record that `judge` returns, unless the stored history changed meanwhile.

        If it did change, `judge` is asked again. Raise if the store fails or does not answer in
        time.
        """
        with self._locked(deadline):
            is_up_to_date = False
            while True:
                self._judging_since = since = time.monotonic()
                try:
                    entry = judge(self._history)
                finally:
                    self._seconds_judging += time.monotonic() - since
                    self._judging_since = None
                deadline.extend(time.monotonic() - since)
                if self._stored_in is None or (entry is None and is_up_to_date):
                    break
                if self._send(self._stored_in, entry, True, deadline):
                    break
                is_up_to_date = True
            if entry is not None:
                self._add(entry)

    def flush(self, may_wait: bool = False) -> None:
        """Store the notes, if possible. Inside an event loop, that goes on in the background."""
        store = self._stored_in
        if store is None or not (self._notes or self._unsent):
            return

        def flush() -> None:
            deadline, was_down = Deadline(store.patience), self._is_down
            try:
                with self._locked(deadline):
                    if self._unsent:
                        self._send(store, None, False, deadline)
            except Exception as error:
                if not was_down:
                    log_problem("could not write to the history, and will try again", error)

        if store.is_elsewhere and (self._is_down or (is_in_an_event_loop() and not may_wait)):
            in_background(flush)
        else:
            flush()

    async def flushed(self) -> None:
        """Flush and wait, so that the next call sees this call's end, in whichever process."""
        if not self._is_down:
            await off_the_loop(self.flush)

    def _time_in_predicates(self) -> float:
        since = self._judging_since
        return self._seconds_judging + (0 if since is None else time.monotonic() - since)

    @contextmanager
    def _locked(self, deadline: Deadline) -> Iterator[None]:
        is_locked = self._lock.acquire(blocking=False)
        while not is_locked:
            before = self._time_in_predicates()
            is_locked = self._lock.acquire(timeout=max(deadline.left(), _SHORTEST_WAIT))
            deadline.extend(self._time_in_predicates() - before)
        try:
            while self._notes:
                record = self._notes.popleft()
                if self._stored_in is not None:
                    self._unsent.append(json.dumps(record))
                self._add(record)
            yield
        finally:
            self._lock.release()

    def _send(
        self,
        store: Conversations,
        entry: Record | None,
        only_if_unchanged: bool,
        deadline: Deadline,
    ) -> bool:
        """Read others' new entries and try to store ours, with `entry`. Return whether we did."""
        entries = [*self._unsent, *([json.dumps(entry)] if entry else ())]
        known, length = self._seen
        try:
            generation, unseen = store.append(
                self.key, entries, self._seen, only_if_unchanged, deadline
            )
        except BaseException:
            self._is_down = True
            raise
        self._is_down = False
        records = list(map(json.loads, unseen))
        has_expired = bool(known) and generation != known
        if has_expired:
            self._history, length = History(), 0
            records += map(json.loads, self._unsent)
        for record in records:
            self._add(record)
        is_stored = not (only_if_unchanged and (unseen or has_expired))
        self._seen = generation, length + len(unseen) + len(entries) * is_stored
        if is_stored:
            self._unsent.clear()
        return is_stored

    def _add(self, record: Record) -> None:
        if self.context and "context" in record:
            record = record | {"context": self.context | record["context"]}
        self._history.add(record)

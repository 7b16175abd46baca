"""The histories that need no server: in this process's memory, and in an SQLite file."""

from __future__ import annotations

import os
import sqlite3
import threading
import time
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress

from .._history_store import HistoryStore

_EXPIRED_AT_ONCE = 20
_BUSY_SECONDS = 5
_TABLES = """
    CREATE TABLE IF NOT EXISTS histories (key TEXT PRIMARY KEY, generation TEXT, expires_at REAL);
    CREATE INDEX IF NOT EXISTS by_expiry ON histories (expires_at);
    CREATE TABLE IF NOT EXISTS entries (
        generation TEXT, position INTEGER, entry TEXT, PRIMARY KEY (generation, position)
    )
"""


def open_store(history: object) -> HistoryStore:
    if history == "memory":
        return MemoryStore()
    if isinstance(history, (str, os.PathLike)):
        path = os.fsdecode(history)
        if "://" in path or path in ("", ":memory:"):
            raise ValueError('history is "memory", a path, or highbar_redis.History(url)')
        return SqliteStore(os.path.abspath(os.path.expanduser(path)))
    if isinstance(history, list) or not hasattr(history, "append"):
        raise TypeError(f"history is a path or a store, not a {type(history).__name__}")
    return history


def _new_generation() -> str:
    return os.urandom(8).hex()


class MemoryStore:
    def __init__(self) -> None:
        #: By key, the generation, expiry time and entries. The earliest to expire comes first.
        self._lists: OrderedDict[str, tuple[str, float, list[str]]] = OrderedDict()
        self._lock_by_pid: dict[int, threading.Lock] = {}  # a fork may inherit a held lock

    def append(
        self,
        key: str,
        entries: Sequence[str],
        *,
        generation: str,
        length: int,
        only_if_unchanged: bool,
        ttl: float,
    ) -> tuple[str, list[str]]:
        with self._lock_by_pid.setdefault(os.getpid(), threading.Lock()):
            now = time.time()
            while self._lists and next(iter(self._lists.values()))[1] <= now:
                self._lists.popitem(last=False)
            ours, _, stored = self._lists.get(key) or ("", 0, [])
            unseen = stored[length if ours == generation else 0 :]
            if entries and not (only_if_unchanged and (unseen or ours != generation)):
                ours = ours or _new_generation()
                stored += entries
                self._lists[key] = ours, now + ttl, stored
                self._lists.move_to_end(key)
            return ours, unseen


class SqliteStore:
    """It connects anew each time, since a connection must not be carried over a fork."""

    def __init__(self, path: str) -> None:
        self._path = path
        #: Threads queue here, since SQLite's own waiting is slow and unfair.
        self._lock_by_pid: dict[int, threading.Lock] = {}

    def append(
        self,
        key: str,
        entries: Sequence[str],
        *,
        generation: str,
        length: int,
        only_if_unchanged: bool,
        ttl: float,
    ) -> tuple[str, list[str]]:
        with self._connected() as database:
            database.executescript(f"BEGIN IMMEDIATE; {_TABLES}")
            now = time.time()
            query = "SELECT generation FROM histories WHERE key = ? AND expires_at > ?"
            (ours,) = database.execute(query, (key, now)).fetchone() or ("",)
            start = length if ours == generation else 0
            query = (
                "SELECT entry FROM entries WHERE generation = ? AND position >= ? ORDER BY position"
            )
            unseen = [entry for (entry,) in database.execute(query, (ours, start))]
            if entries and not (only_if_unchanged and (unseen or ours != generation)):
                _delete_expired(database, key, now)
                ours = ours or _new_generation()
                database.execute("REPLACE INTO histories VALUES (?, ?, ?)", (key, ours, now + ttl))
                rows = ((ours, *row) for row in enumerate(entries, start + len(unseen)))
                database.executemany("INSERT INTO entries VALUES (?, ?, ?)", rows)
            database.execute("COMMIT")
        return ours, unseen

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        lock = self._lock_by_pid.setdefault(os.getpid(), threading.Lock())
        if not lock.acquire(timeout=_BUSY_SECONDS):
            raise TimeoutError(f"{self._path} is busy")
        try:
            self._create_file()
            with closing(
                sqlite3.connect(self._path, timeout=_BUSY_SECONDS, isolation_level=None)
            ) as opened:
                yield opened
        finally:
            lock.release()

    def _create_file(self) -> None:
        """Create the file if it is missing. Opening and closing it would drop SQLite's locks."""
        if not os.path.exists(self._path):
            os.makedirs(os.path.dirname(self._path), exist_ok=True)
            with suppress(FileExistsError):
                os.close(os.open(self._path, os.O_CREAT | os.O_EXCL, 0o600))


def _delete_expired(database: sqlite3.Connection, key: str, now: float) -> None:
    """Delete this key's old history, and a few of other keys."""
    query = "SELECT key, generation FROM histories WHERE expires_at <= ?"
    expired = database.execute(f"{query} LIMIT {_EXPIRED_AT_ONCE}", (now,)).fetchall()
    expired += database.execute(f"{query} AND key = ?", (now, key)).fetchall()
    for old_key, generation in expired:
        database.execute("DELETE FROM entries WHERE generation = ?", (generation,))
        database.execute("DELETE FROM histories WHERE key = ?", (old_key,))

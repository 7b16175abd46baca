"""The store: every file's chunks, linked into families.

A *family* is an outermost turn with its inner turns, the work that it handed off and the servers
that it called, in whichever files they are. Memory holds a few numbers for each chunk. The rest is
in a temporary folder, about as large as the traces.
"""

from __future__ import annotations

import marshal
import os
import sqlite3
import tempfile
from array import array
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import groupby
from operator import itemgetter

from .._format import SESSION_KEY
from .._reading.files import STANDARD_INPUT, Progress
from .._reading.hosts import TraceFile, trace_files
from .._tokens import SENT_BY_A_TEST
from .chunks import Chunks
from .first_step import FileFacts, Head, store_file
from .keys import Keys, KeysSeen, Where
from .workers import Workers

Family = list[Head]


class NoRoomError(Exception):
    """The temporary files could not be written. The message is one line."""


@contextmanager
def open_store(
    paths: list[str],
    by: str | None,
    workers: Workers,
    on_progress: Progress | None = None,
    where: Where = (),
) -> Iterator[Store]:
    """Read the files. Chunks are kept apart by the context keys of `by` and `where`."""
    files = trace_files(paths)
    parent = None
    if workers.are_remote:  # the traces' folder is the only one that they must share
        parent = os.path.abspath(
            files[0].folder or os.path.dirname(paths[0]) if files else paths[0]
        )
    with ExitStack() as stack:
        try:
            folder = stack.enter_context(
                tempfile.TemporaryDirectory("", ".highbar-", parent, ignore_cleanup_errors=True)
            )
            store = Store(folder, by, where)
            stack.callback(store.close)
            store.read(files, workers, on_progress)
        except OSError as error:
            raise _no_room(parent, error.strerror) from None
        except sqlite3.Error as error:
            raise _no_room(parent, error) from None
        try:
            yield store
        except sqlite3.Error as error:
            raise _no_room(parent, error) from None


def _no_room(folder: str | None, cause: object) -> NoRoomError:
    advice = "" if folder else ". Free some space, or set TMPDIR"
    where = folder or tempfile.gettempdir()
    return NoRoomError(f"temporary files could not be written in {where}: {cause}{advice}")


class Store:
    def __init__(self, folder: str, by: str | None, where: Where) -> None:
        self.where = where
        self.asked_keys: Keys = (by, *(key for key, _ in where))
        self.folder = folder
        self.files: list[FileFacts] = []
        self.keys = KeysSeen()
        self.chunks = Chunks([])
        #: For each file, the number of the first file that is shown under the same heading.
        self.sections: list[int] = []
        self.database = sqlite3.connect("")  # on disk, and deleted when it is closed
        self.database.executescript(
            "PRAGMA journal_mode = OFF;"
            " CREATE TABLE heads (head BLOB); CREATE TABLE names (name BLOB, chunk INT);"
        )
        #: A union-find: each chunk points to an earlier one of its family, and the first to itself.
        self._leaders = array("q")

    def close(self) -> None:
        self.chunks.close()
        self.database.close()

    def read(self, files: list[TraceFile], workers: Workers, on_progress: Progress | None) -> None:
        steps, keys = [], (self.asked_keys[0] or SESSION_KEY, *self.asked_keys[1:])
        for number, place in enumerate(files):
            step = partial(
                store_file, place, os.path.abspath(place.path), number, self.folder, keys
            )
            is_a_pipe = place.path == STANDARD_INPUT or not os.path.isfile(place.path)
            is_here = is_a_pipe or not workers.are_elsewhere
            steps.append((partial(step, on_progress) if is_here else step, is_here))
        first_of_folder: dict[str | None, int] = {}
        for number, facts in enumerate(workers.run_some_here(steps)):
            self.files.append(facts)
            self.keys.merge(facts.keys)
            is_apart = facts.place.folder is None or facts.envelope is not None
            first = number if is_apart else first_of_folder.setdefault(facts.place.folder, number)
            self.sections.append(first)
            self._add_heads(facts)
        self.chunks = Chunks([facts.part for facts in self.files])
        self._link()
        self._place_families()

    def _add_heads(self, facts: FileFacts) -> None:
        if not facts.heads:
            return
        with open(facts.heads, "rb") as file:
            while file.peek(1):
                batch, first = marshal.load(file), len(self._leaders)
                self._leaders.extend(range(first, first + len(batch)))
                self.database.executemany("INSERT INTO heads VALUES (?)", ((h,) for h, _ in batch))
                self._add_names((each for _, each in batch), first)
        os.remove(facts.heads)

    def _add_names(self, by_chunk: Iterator[list[str]], first: int) -> None:
        rows = (
            (as_bytes(name), chunk) for chunk, names in enumerate(by_chunk, first) for name in names
        )
        self.database.executemany("INSERT INTO names VALUES (?, ?)", rows)

    def _heads(self) -> Iterator[Head]:
        for (data,) in self.database.execute("SELECT head FROM heads ORDER BY rowid"):
            yield Head._make(marshal.loads(data))

    def _link(self) -> None:
        if any(facts.has_servers for facts in self.files):
            self._add_names((list(head.calls) for head in self._heads()), 0)
        shared = "SELECT group_concat(chunk) FROM names GROUP BY name HAVING count(*) > 1"
        for (chunks,) in self.database.execute(shared):
            leaders = {self._leader_of(int(chunk)) for chunk in chunks.split(",")}
            first = min(leaders)
            for leader in leaders:
                self._leaders[leader] = first
        self.database.execute("DROP TABLE names")

    def _leader_of(self, chunk: int) -> int:
        leaders = self._leaders
        while leaders[chunk] != chunk:
            leaders[chunk] = leaders[leaders[chunk]]  # so that the next look is quicker
            chunk = leaders[chunk]
        return chunk

    def _place_families(self) -> None:
        count = len(self._leaders)
        sections, places = array("q", [0]) * count, array("d", [0]) * count
        # Each family is sorted by its highest-ranking chunk. This is the highest rank so far.
        ranks = bytearray(count)
        for chunk, head in enumerate(self._heads()):
            leader = self._leader_of(chunk)
            is_outermost = head.origin is None or head.origin.startswith(SENT_BY_A_TEST)
            is_by_time = self.files[head.file].place.folder is not None
            is_telling = head.has_start if is_by_time else head.has_end
            is_a_turn = head.has_start or head.has_end
            rank = 1 + is_a_turn + 2 * is_telling + 4 * is_outermost
            if rank > ranks[leader]:
                ranks[leader], sections[leader] = rank, self.sections[head.file]
                places[leader] = head.start if is_by_time else chunk
        leaders = map(self._leader_of, range(count))
        self.database.execute("CREATE TABLE places (section, place, leader)")
        rows = ((sections[leader], places[leader], leader) for leader in leaders)
        self.database.executemany("INSERT INTO places VALUES (?, ?, ?)", rows)

    def families(self) -> Iterator[tuple[int, Family]]:
        """Yield each family with its section: by end for a file, and by start for a folder."""
        rows = self.database.execute(
            "SELECT section, leader, head FROM places JOIN heads ON heads.rowid = places.rowid"
            " ORDER BY section, place, leader, heads.rowid"
        )
        for (section, _), family in groupby(rows, itemgetter(0, 1)):
            yield section, [Head._make(marshal.loads(row[2])) for row in family]


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")  # JSON can spell half a surrogate pair

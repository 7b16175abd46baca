"""Reading many hosts' files as one trace. A log shipper delivers late, and at least once."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from .._bridge import open_for_reading
from .._format import TURN_TYPES
from .blocks import read_blocks, split_lines
from .clients import Clients
from .declarations import is_declaration
from .lines import Record, parse_line
from .senders import Senders


class TraceFile(NamedTuple):
    path: str
    #: The folder that was named in its place, if any.
    folder: str | None = None


def files_in(folder: str) -> list[str]:
    """Hidden files are not traces: they are a system's own, or copies that are under way."""
    return [os.path.join(folder, name) for name in sorted(os.listdir(folder)) if name[0] != "."]


def trace_files(paths: Iterable[str]) -> list[TraceFile]:
    """Return each file once, with the files of each folder in its place."""
    files: dict[str, TraceFile] = {}
    for path in paths:
        if os.path.isdir(path):
            files |= {each: TraceFile(each, path) for each in files_in(path)}
        else:
            files.setdefault(path, TraceFile(path))
    return list(files.values())


class Merger:
    """All records of one reading go through one of these."""

    def __init__(self) -> None:
        self._senders = Senders()
        self.clients = Clients()
        #: The files in which `look_ahead` found a server's records.
        self.server_paths: set[str] = set()
        self._seen: set[bytes] = set()
        self._paths_by_name: dict[str, str] = {}

    def look_ahead(self, files: list[TraceFile]) -> None:
        """Find hand-offs and clients first, since a worker's or server's file may come first."""
        if len(files) == 1 and files[0].folder is None:
            return  # in one writer's order, a sender always comes first
        for path, _ in files:
            for record in _records_where(_may_link_turns, path):
                self._senders.learn(record, in_any_order=True)
                if "serves" in record:
                    self.clients.expect(record)
                    self.server_paths.add(path)
        if self.server_paths:
            for path, _ in files:
                for record in _records_where(lambda text: b'"tool_start"' in text, path):
                    self._senders.fill_in(record)
                    self.clients.fill_in(record)

    def admit(self, record: Record, file: TraceFile) -> bool:
        """Complete a record, and return whether it is new."""
        if file.folder is not None:
            identity = _identity(record)
            if identity is not None:
                if identity in self._seen:
                    return False
                self._seen.add(identity)
            record["source_file"] = self._host_name(file.path)
        self._senders.fill_in(record)
        self.clients.fill_in(record)
        return True

    def _host_name(self, path: str) -> str:
        """Return a file's name, or its path if a file in another folder has that name."""
        name = os.path.basename(path)
        if self._paths_by_name.setdefault(name, path) == path:
            return name
        return path


def _records_where(may_matter: Callable[[bytes], bool], path: str) -> Iterator[Record]:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return  # a pipe can be read only once, and an error is reported later
    with open_for_reading(path) as file:
        for block in filter(may_matter, read_blocks(file)):
            for line in filter(may_matter, split_lines(block)):
                record = parse_line(line, path, 0)
                if isinstance(record, dict):
                    yield record


def _may_link_turns(text: bytes) -> bool:
    return b'"handoff' in text or b'"parent_turn_id"' in text or b'"same_as"' in text


def _identity(record: Record) -> bytes | None:
    """Return None for a record with no id of its own: an equal one may be another."""
    own_id = record.get("turn_id" if record["type"] in TURN_TYPES else "id")
    if own_id is not None:
        key: object = (record["type"], own_id, record.get("ts"), "unfinished" in record)
    elif is_declaration(record):
        key = record
    else:
        return None
    return hashlib.blake2b(ascii(key).encode(), digest_size=12).digest()

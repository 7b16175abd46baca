"""What writers have declared: the tools that they trace, and those that they cannot."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from .._format import DECLARATION_TYPES
from .lines import Record
from .models import as_text, as_texts


def is_declaration(record: Record) -> bool:
    """Whether a record holds for all that its writer does, and so belongs to no test."""
    if record["type"] != "gap":
        return record["type"] in DECLARATION_TYPES
    has_tags = any(key in record for key in ("context", "turn_id", "parent_id", "job"))
    # A gap with an id reports a single event, and not a lasting state.
    return ("tool" in record or "adapter" in record) and not has_tags and "id" not in record


class Declarations:
    def __init__(self) -> None:
        #: The parameters of each tool, or None where they are unknown.
        self.params: dict[str, set[str] | None] = {}
        #: The `gap` record of each tool or adapter that could not be set up.
        self.gaps: dict[str | None, Record] = {}
        self._writers: dict[str, set[str | None]] = {}

    @classmethod
    def merged(cls, several: Iterable[Declarations]) -> Declarations:
        merged = cls()
        for declarations in several:
            merged.gaps |= declarations.gaps
            for name, params in declarations.params.items():
                merged._add_tool(name, params)
        return merged

    def add(self, record: Record) -> None:
        """Take in a record for which `is_declaration` holds."""
        if record["type"] == "gap":
            self.gaps[as_text(record.get("tool")) or _adapter_key(record)] = record
            return
        if record["type"] == "undeclared":
            return
        params = record.get("params")
        for name in as_texts(record.get("tools" if record["type"] == "hello" else "names")):
            self._writers.setdefault(name, set()).add(as_text(record.get("writer")))
            if type(params) is dict and name in params:
                self._add_tool(name, as_texts(params[name]))
            else:
                self._add_tool(name, None)

    def without(self, record: Record) -> Declarations:
        """Return a copy without what an `undeclared` record ends."""
        rest = Declarations.merged([self])
        rest._writers = {name: writers.copy() for name, writers in self._writers.items()}
        rest.gaps.pop(_adapter_key(record), None)
        for name in as_texts(record.get("names")):
            rest._writers.get(name, set()).discard(as_text(record.get("writer")))
            if not rest._writers.get(name):
                rest.params.pop(name, None)
        return rest

    def _add_tool(self, name: str, params: Iterable[str] | None) -> None:
        known = self.params.setdefault(name, None)
        if params is not None:
            self.params[name] = {*(known or ()), *params}

    def structure(self) -> dict[str, Any]:
        """Return the tools in the form of an envelope's `structure`."""
        params = {name: sorted(known) for name, known in self.params.items() if known is not None}
        return {"tools": list(self.params), "params": params}


def _adapter_key(record: Record) -> str:
    return f"adapter {record.get('adapter')} in {record.get('writer')}"


class DeclarationLog:
    """The declarations of one file, and which of them hold for a test.

    A `hello` may be a new release of a server, which no longer traces what the old one did. So a
    declaration holds if no `hello` has come since, or if its own writer recorded for the test.
    """

    def __init__(self) -> None:
        self.ever = Declarations()
        self.not_ended = Declarations()
        self.since_last_hello = Declarations()
        #: How many `undeclared` records there were. Keys include this count, so that a test keeps
        #: the declarations that ended while it ran.
        self.endings = 0
        self._by_writer: dict[str, Declarations] = {}

    def add(self, record: Record) -> None:
        if record["type"] == "hello":
            self.since_last_hello = Declarations()
        writer = as_text(record.get("writer"))
        if record["type"] == "undeclared":
            self.endings += 1
            self.not_ended = self.not_ended.without(record)
            self.since_last_hello = self.since_last_hello.without(record)
            if writer in self._by_writer:
                self._by_writer[writer] = self._by_writer[writer].without(record)
        for declarations in (self.ever, self.not_ended, self.since_last_hello):
            declarations.add(record)
        if writer is not None:
            self._by_writer.setdefault(writer, Declarations()).add(record)

    def in_force_for(self, record: Record) -> dict[object, Declarations]:
        """Return the declarations that hold for this record's test, for `Evidence.in_force`."""
        some_id = as_text(record.get("id")) or as_text(record.get("turn_id")) or ""
        return {(self, self.endings): self.since_last_hello} | self.of_writer(some_id)

    def of_writer(self, some_id: str) -> dict[object, Declarations]:
        writer = some_id.partition("-")[0]
        if writer not in self._by_writer:
            return {}
        return {(self, self.endings, writer): self._by_writer[writer]}


class InForce:
    """A view of several `Declarations`. It does not copy them: there may be thousands of tools."""

    def __init__(self, several: Iterable[Declarations]) -> None:
        self._all = list({id(each): each for each in several}.values())
        self.gaps = {name: gap for each in self._all for name, gap in each.gaps.items()}

    def __bool__(self) -> bool:
        return any(each.params for each in self._all)

    def __contains__(self, tool: str) -> bool:
        return any(tool in each.params for each in self._all)

    def __iter__(self) -> Iterator[str]:
        return iter({tool: None for each in self._all for tool in each.params})

    def params_of(self, tool: str) -> set[str] | None:
        """Return the names of a tool's parameters, or None if they are not known."""
        known = [params for each in self._all if (params := each.params.get(tool)) is not None]
        return set().union(*known) if known else None

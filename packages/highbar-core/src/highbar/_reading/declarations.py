"""What writers have announced: their tools, and those that they cannot watch."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from .._format import DECLARATION_TYPES
from .lines import Record
from .models import as_text, as_texts


def is_declaration(record: Record) -> bool:
    """Whether a record holds for all that its writer does, and so belongs to no test."""
    if record["type"] != "gap":
        return record["type"] in DECLARATION_TYPES
    has_tags = any(key in record for key in ("context", "turn_id", "parent_id", "job"))
    return "tool" in record and not has_tags


class Declarations:
    def __init__(self) -> None:
        #: The parameters of each tool, or None where they are unknown.
        self.params: dict[str, set[str] | None] = {}
        #: The `gap` record of each tool that could not be set up.
        self.gaps: dict[str | None, Record] = {}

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
            self.gaps[as_text(record.get("tool"))] = record
            return
        params = record.get("params")
        for name in as_texts(record.get("tools" if record["type"] == "hello" else "names")):
            if type(params) is dict and name in params:
                self._add_tool(name, as_texts(params[name]))
            else:
                self._add_tool(name, None)

    def _add_tool(self, name: str, params: Iterable[str] | None) -> None:
        known = self.params.setdefault(name, None)
        if params is not None:
            self.params[name] = {*(known or ()), *params}

    def structure(self) -> dict[str, Any]:
        """Return the tools as a recording holds them."""
        params = {name: sorted(known) for name, known in self.params.items() if known is not None}
        return {"tools": list(self.params), "params": params}


class DeclarationLog:
    """The declarations of one file, and which of them hold for a test.

    A `hello` may be a new release of a server, which no longer traces what the old one did. So a
    declaration holds if no `hello` has come since, or if its own writer recorded for the test.
    """

    def __init__(self) -> None:
        self.ever = Declarations()
        self.since_last_hello = Declarations()
        self._by_writer: dict[str, Declarations] = {}

    def add(self, record: Record) -> None:
        if record["type"] == "hello":
            self.since_last_hello = Declarations()
        self.since_last_hello.add(record)
        self.ever.add(record)
        writer = as_text(record.get("writer"))
        if writer is not None:
            self._by_writer.setdefault(writer, Declarations()).add(record)

    def in_force_for(self, record: Record) -> dict[object, Declarations]:
        """Return what holds for a test that has this record, to `update` what held before it."""
        in_force: dict[object, Declarations] = {self: self.since_last_hello}
        some_id = as_text(record.get("id")) or as_text(record.get("turn_id")) or ""
        writer = some_id.partition("-")[0]
        if writer in self._by_writer:
            in_force[self, writer] = self._by_writer[writer]
        return in_force

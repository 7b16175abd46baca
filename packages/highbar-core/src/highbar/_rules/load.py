"""`load`: one test's part of finished files."""

from __future__ import annotations

import os
import warnings
from typing import Any

from .._reading.counts import RecordCounts
from .._reading.declarations import DeclarationLog, is_declaration
from .._reading.files import Source, open_source
from .._reading.hosts import trace_files
from .._reading.lines import Damage, Record, tag_of
from .._reading.models import as_text
from .._reading.repeats import Repeats
from .._reading.search import tag_of_damage
from .assertions import Assertion, Guardrail
from .evidence import (
    MAY_BE_UNTAGGED,
    SIGNS_OF_A_RUN,
    Evidence,
    describe_damage,
    describe_envelope_losses,
    describe_lost,
)
from .trace import Trace

__tracebackhide__ = True


def load(*paths: str | os.PathLike[str], test: str | int | None = None) -> Trace:
    """Read finished traces, to assert on them.

        trace = load("trace.jsonl", test="lookup")
        trace.assert_called("get_order")

    A damaged line does not raise here: it makes the assertions that it could affect fail. A file
    that is not empty and yet has no record gives a warning.

    Args:
        paths: Trace files, an envelope, or a folder with a file for each host.
        test: Read only the records whose context has this `test`.
    """
    if not paths or not all(paths):
        raise TypeError("load() needs the path of a trace file or an envelope. Is tracing on?")
    names = list(dict.fromkeys(os.fspath(path) for path in paths))
    tag = None if test is None else str(test)
    # Skipping may call for a second read, which a pipe does not allow.
    can_skip = tag is not None and all(os.path.isfile(n) or os.path.isdir(n) for n in names)
    evidence, complaints = read_evidence(names, tag, can_skip)
    if can_skip and (
        complaints or evidence.turns_that_lack_records() or evidence.outstanding_handoffs()
    ):
        # What seems to be missing may be among the lines that were skipped as other tests'.
        evidence, complaints = read_evidence(names, tag, can_skip=False)
    for complaint in complaints:
        warnings.warn(complaint, stacklevel=2)
    return Trace(Loaded(evidence))


def read_evidence(names: list[str], test: str | None, can_skip: bool) -> tuple[Evidence, list[str]]:
    """Return the evidence, and a sentence about each file that yields no record."""
    files, repeats, complaints = trace_files(names), Repeats(), []
    evidence = Evidence(" ".join(names), test, RecordCounts())
    evidence.index.is_one_file = len({file.host for file in files}) <= 1
    for place in files:
        with open_source(place) as source:
            loader = _FileLoader(evidence, source, repeats)
            loader.read(can_skip)
        if source.is_in_folder and loader.has_record:
            # A host's tools count as traced even if it got no work. Its newest file lists them.
            evidence.in_force[place.host] = loader.declarations.since_last_hello
        if source.envelope is not None:
            for loss in describe_envelope_losses(source.envelope):
                evidence.add_loss(loss)
        elif not loader.has_record and (loader.first_damage or not source.is_empty):
            complaints.append(source.why_no_record(loader.first_damage))
    return evidence, complaints


class Loaded:
    """Evidence that no longer changes."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence

    def current(self) -> Evidence:
        return self._evidence

    def settled(self) -> Evidence:
        return self._evidence

    def check(self, assertion: Assertion) -> Any:
        return assertion.check(assertion.select(self._evidence))

    def forbid(self, guardrail: Guardrail) -> None:
        self.check(guardrail)


class _FileLoader:
    """Adds what one file tells of the test to its evidence."""

    def __init__(self, evidence: Evidence, source: Source, repeats: Repeats) -> None:
        self._repeats = repeats
        self.has_record = False
        self._evidence = evidence
        self._source = source
        self._test = evidence.test
        self.declarations = DeclarationLog()
        self._has_own_record = False
        self.first_damage: Damage | None = None
        #: A loss before the test's first record. It is dropped if that record is a turn's start.
        self._early_loss: str | None = None
        #: Untagged calls and gaps, which fall within the test's time if a record of it follows.
        self._untagged: dict[str, Record] = {}
        evidence.ever_declared.append(self.declarations.ever)

    def read(self, can_skip: bool) -> None:
        for item in self._source.items(self._test if can_skip else None):
            if isinstance(item, Damage):
                self._add_damage(item)
            elif self._repeats.is_new(item):
                self._add_record(item)
            else:
                self.has_record = True
        if self._early_loss is not None:
            self._evidence.add_loss(self._early_loss)

    def _add_damage(self, damage: Damage) -> None:
        self.first_damage = self.first_damage or damage
        if self._test is not None and self._test.encode(errors="replace") in damage.text:
            self._evidence.add_loss(describe_damage(damage))
        elif self._test is None or tag_of_damage(damage) in (None, self._test):
            self._add_loss(describe_damage(damage))

    def _add_loss(self, description: str) -> None:
        if self._has_own_record or self._test is None:
            self._evidence.add_loss(description)
        else:
            self._early_loss = self._early_loss or description

    def _add_record(self, record: Record) -> None:
        self.has_record = True
        is_envelope = self._source.envelope is not None
        if not is_envelope:  # an envelope states what it dropped, and may begin in mid-turn
            self._evidence.counts.add(record)
        kind = record["type"]
        if kind == "lost":
            self._add_loss(describe_lost(record))
        elif is_declaration(record):
            self.declarations.add(record)
        elif kind in SIGNS_OF_A_RUN and self._is_own(record):
            self._add_own_record(record)
        elif kind in (*MAY_BE_UNTAGGED, "handoff") and tag_of(record) is None:
            if is_envelope:  # an envelope is one run, so it has any hand-off's calls
                if kind != "handoff":
                    self._evidence.add_untagged(record)
            elif record.get("started_by") == self._test:  # by a thread that outlived its turn
                self._evidence.add_untagged(record)
            elif self._has_own_record:
                # One of each kind is enough, however long the file is.
                names = [
                    record.get(key)
                    for key in ("type", "fn", "alias", "aliases", "tool", "degraded")
                ]
                self._untagged.setdefault(str(names), record)

    def _is_own(self, record: Record) -> bool:
        """Whether a record is this test's, by its tag or else by the hand-off that it resumes.

        A tag that is too long for a hand-off's token is only in the sender's records.
        """
        tag, index = tag_of(record), self._evidence.index
        if tag is not None or self._test is None:
            return self._test in (None, tag)
        turn_ids = (as_text(record.get(name)) for name in ("turn_id", "parent_turn_id"))
        resumes_ours = as_text(record.get("handoff_id")) in index.handoffs.records
        return resumes_ours or any(map(index.handoff_behind, turn_ids))

    def _add_own_record(self, record: Record) -> None:
        if not self._has_own_record and record["type"] == "turn_start":
            self._early_loss = None  # before this, there was nothing of the test to lose
        self._has_own_record = True
        self._evidence.in_force.update(self.declarations.in_force_for(record))
        self._evidence.index.add(record)
        while self._untagged:
            self._evidence.add_untagged(self._untagged.popitem()[1])

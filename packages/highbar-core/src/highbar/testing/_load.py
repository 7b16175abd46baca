"""`load`: one test's part of finished files."""

from __future__ import annotations

import os

from .._format import ACTIVITY_TYPES, CALL_TYPES, DECLARATION_TYPES
from .._reading.envelopes import Envelope
from .._reading.files import Source
from .._reading.index import Declarations
from .._reading.lines import Damage, Record, tag_of
from .._reading.search import tag_of_damage
from ._assertions import Guardrail
from ._evidence import Evidence, describe_damage, describe_lost, tools_named_in
from ._trace import Trace

__tracebackhide__ = True

_SIGNS_OF_A_RUN = (*ACTIVITY_TYPES, "run_configured")


def load(*paths: str | os.PathLike[str], test: str | int | None = None) -> Trace:
    """Read finished traces, to assert on them.

    A damaged line does not raise here: it makes the assertions that it could affect fail.

    Args:
        paths: Trace files, or an envelope.
        test: Read only the records whose context has this `test`.
    """
    if not paths or not all(paths):
        raise TypeError("load() needs the path of a trace file or an envelope. Is tracing on?")
    names = list(dict.fromkeys(os.fspath(path) for path in paths))
    evidence = Evidence(" ".join(names), None if test is None else str(test))
    evidence.index.is_one_file = len(names) == 1
    for name in names:
        with open(name, "rb") as file:
            source = Source(file, name)
            _FileLoader(evidence, is_envelope=source.envelope is not None).read(source)
        if source.envelope is not None:
            _add_envelope_losses(source.envelope, evidence)
    return Trace(_Loaded(evidence))


class _Loaded:
    """Evidence that no longer changes."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence

    def current(self) -> Evidence:
        return self._evidence

    def settled(self) -> Evidence:
        return self._evidence

    def check(self, guardrail: Guardrail) -> None:
        guardrail.check(self._evidence)


class _FileLoader:
    """Adds what one file tells of the test to its evidence."""

    def __init__(self, evidence: Evidence, is_envelope: bool) -> None:
        self._evidence = evidence
        self._test = evidence.test
        self._is_envelope = is_envelope
        self._since_last_hello = Declarations()
        #: The declarations at the test's latest record; None before its first.
        self._in_force: Declarations | None = None
        #: Losses before the test's first record, which may turn out to be none of its own.
        self._early_losses: list[str] = []
        #: Untagged calls, which fall within the test's time if a record of it follows.
        self._untagged: set[str | None] = set()

    def read(self, source: Source) -> None:
        for item in source.items(self._test):
            if isinstance(item, Damage):
                self._add_damage(item)
            else:
                self._add_record(item)
        if self._in_force is not None:
            self._evidence.in_force.append(self._in_force)
        for loss in self._early_losses:
            self._evidence.add_loss(loss)

    def _add_damage(self, damage: Damage) -> None:
        if self._test is not None and self._test.encode(errors="replace") in damage.text:
            self._evidence.add_loss(describe_damage(damage))
        elif self._test is None or tag_of_damage(damage) in (None, self._test):
            self._add_loss(describe_damage(damage))

    def _add_loss(self, description: str) -> None:
        if self._in_force is not None or self._test is None:
            self._evidence.add_loss(description)
        elif not self._early_losses:  # one is enough to refuse a pass
            self._early_losses.append(description)

    def _add_record(self, record: Record) -> None:
        kind = record["type"]
        if kind == "lost":
            self._add_loss(describe_lost(record))
        elif kind in DECLARATION_TYPES:
            if kind == "hello":
                self._since_last_hello = Declarations()
            self._since_last_hello.add(record)
            self._evidence.ever_declared.add(record)
        elif kind in _SIGNS_OF_A_RUN and self._test in (None, tag_of(record)):
            self._add_own_record(record)
        elif kind in CALL_TYPES and tag_of(record) is None:
            if self._is_envelope:  # all of it is one run
                self._evidence.untagged |= tools_named_in(record)
            elif self._in_force is not None:
                self._untagged |= tools_named_in(record)

    def _add_own_record(self, record: Record) -> None:
        if self._in_force is None and record["type"] == "turn_start":
            self._early_losses.clear()  # before this, there was nothing of the test to lose
        self._in_force = self._since_last_hello
        self._evidence.index.add(record)
        self._evidence.untagged |= self._untagged


def _add_envelope_losses(envelope: Envelope, evidence: Evidence) -> None:
    run = envelope["run"]
    if not run["complete"]:
        evidence.add_loss("The envelope is incomplete. Record the run to its end")
    if run["droppedEvents"]:
        evidence.add_loss(f"The envelope dropped {run['droppedEvents']} event(s). Raise max_events")

"""`load`: one test's part of finished files."""

from __future__ import annotations

import os

from .._format import ACTIVITY_TYPES, CALL_TYPES
from .._reading.envelopes import Envelope
from .._reading.files import Source
from .._reading.index import Declarations
from .._reading.lines import Damage, tag_of
from .._reading.search import tag_of_damage
from ._evidence import Evidence, damage_gap, lost_gap, tools_named_in
from ._trace import Trace

_OF_A_RUN = (*ACTIVITY_TYPES, "run_configured")


def load(*paths: str | os.PathLike[str], test: str | int | None = None) -> Trace:
    """Read trace files or an envelope; with `test`, only the records that are tagged with it.

    A damaged line does not raise here: it makes the assertions that it could affect fail.
    """
    if not paths or not all(paths):
        raise TypeError("load() needs the path of a trace file or an envelope. Is tracing on?")
    names = list(dict.fromkeys(os.fspath(path) for path in paths))
    evidence = Evidence(" ".join(names), None if test is None else str(test))
    evidence.index.is_one_file = len(names) == 1
    for name in names:
        with open(name, "rb") as file:
            source = Source(file, name)
            _gather(source, evidence)
        if source.envelope is not None:
            _doubt(source.envelope, evidence)
    return Trace(evidence)


def _gather(source: Source, evidence: Evidence) -> None:
    test = evidence.test
    current, in_force = Declarations(), None
    earlier_gaps = Evidence("")
    untagged: set[str | None] = set()
    for item in source.items(test):
        gaps = evidence if in_force or test is None else earlier_gaps
        if isinstance(item, Damage):
            if test is not None and test.encode(errors="replace") in item.text:
                evidence.add_gap(damage_gap(item))
            elif test is None or tag_of_damage(item) in (None, test):
                gaps.add_gap(damage_gap(item))
        elif (kind := item["type"]) == "lost":
            gaps.add_gap(lost_gap(item))
        elif kind in ("hello", "tools"):
            current = Declarations() if kind == "hello" else current
            current.add(item)
            evidence.earlier.add(item)
        elif kind in _OF_A_RUN and test in (None, tag_of(item)):
            # Before a test's first `turn_start` there is nothing of it that could be lost.
            if in_force is None and kind == "turn_start":
                earlier_gaps.gaps.clear()
            in_force = current
            evidence.index.add(item)
            evidence.untagged |= untagged
        elif kind in CALL_TYPES and tag_of(item) is None and (in_force or source.envelope):
            (evidence.untagged if source.envelope else untagged).update(tools_named_in(item))
    evidence.in_force += [in_force] if in_force else []
    for gap in earlier_gaps.gaps:
        evidence.add_gap(gap)


def _doubt(envelope: Envelope, evidence: Evidence) -> None:
    if not envelope["run"]["complete"]:
        evidence.add_gap("The envelope is incomplete. Record the run to its end")
    if dropped := envelope["run"]["droppedEvents"]:
        evidence.add_gap(f"The envelope dropped {dropped} event(s). Raise max_events")

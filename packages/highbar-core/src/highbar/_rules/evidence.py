"""What is known of one test. `proofs.py` decides whether that is enough."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from .._bridge import OPEN_RUNS, enclosing_ids
from .._format import ACTIVITY_TYPES, CALL_TYPES
from .._reading.counts import RecordCounts
from .._reading.declarations import Declarations, InForce
from .._reading.envelopes import Envelope
from .._reading.index import RecordIndex
from .._reading.lines import Record
from .._reading.models import RecordedTurn, ToolCall, as_text, as_texts, set_surroundings
from .._reading.text import short_json, short_text
from .._reading.timeline import Timeline

SIGNS_OF_A_RUN = (*ACTIVITY_TYPES, "gap", "run_configured")
#: The records that matter to a test if they lack a tag, and fall within its time.
MAY_BE_UNTAGGED = (*CALL_TYPES, "refused", "gap", "llm")
MODEL = "\0model"
_MAX_LOSSES = 20


class StaleCall(NamedTuple):
    """A call that began during this test, under the tag of a test that had ended."""

    call: ToolCall
    #: Whether it has turned out to be another test's work. None if nothing could show that.
    is_cleared: Callable[[], bool] | None = None
    #: The thread, timer or job that made it, in words, if that is known.
    work: str | None = None


class Evidence:
    def __init__(self, where: str, test: str | None, counts: RecordCounts) -> None:
        self.where = where
        self.test = test
        self.index = RecordIndex()
        self.counts = counts
        #: The declarations that hold for this test, each under a key of its own.
        self.in_force: dict[object, Declarations] = {}
        #: All declarations, including those of writers that did not run the test.
        self.ever_declared: list[Declarations] = []
        #: Signs that records are lost. Each could hide any call.
        self.losses: list[str] = []
        #: The tools of untagged calls that could be this test's. None stands for any tool.
        self.untagged: set[str | None] = set()
        #: Under `check --by`: tells whether a turn that lacks the key called a given tool within
        #: this group's time. None stands for any tool, and `MODEL` for a model call.
        self.lacks_the_key: Callable[[str | None], bool] | None = None
        self.has_untagged_model_call = False
        self.stale_calls: list[StaleCall] = []
        #: The `gap` records that could be this test's, being untagged or tagged with an ended test.
        self.stray_gaps: list[Record] = []
        #: The same for `handoff` records, and the turn that first ran each hand-off to its end.
        self.stray_handoffs: list[Record] = []
        self.ended_runs: dict[str | None, str | None] = {}
        #: Under `check --by`: the ids of the hand-offs that were read, but are in other groups.
        self.other_handoff_ids: set[str] = set()
        #: The calls of shared fixtures that were set up for an earlier test.
        self.fixture_calls: list[ToolCall] = []
        #: Turns that cannot end before a guardrail is checked, since it was set inside them.
        self.surrounding_turns: set[str] = set()
        #: The work that a test started and that outlasted its wait: its name, by its id.
        self.running_work: dict[str, str] = {}
        #: Whether another process is to write the test's first record, which may take a while.
        self.awaits_record = True
        #: Under `check`, the rule that is running. Refused and approved calls are no breach there.
        self.rule: str | None = None
        #: Under `check --where`, tells whether a call's context has another value than is wanted.
        self.is_left_out: Callable[[ToolCall], bool] | None = None
        self._timeline: Timeline | None = None

    def timeline(self) -> Timeline:
        """Return the timeline as of now, which also gives each call its `turn` and `earlier`."""
        if self._timeline is None or self._timeline.size != self.index.size:
            self._timeline = Timeline(self.index)
            for call in (*self._timeline.calls, *self.index.refusals):
                set_surroundings(call, self._timeline)
        return self._timeline

    def release_timeline(self) -> None:
        """Undo the circle of references, so that large values are freed without a collection."""
        if self._timeline is not None:
            for call in (*self._timeline.calls, *self.index.refusals):
                set_surroundings(call, None)
        self._timeline = None

    def can_offend(self, call: ToolCall) -> bool:
        return self.rule not in call.approved and not (self.is_left_out and self.is_left_out(call))

    def add_loss(self, description: str) -> None:
        if len(self.losses) < _MAX_LOSSES and description not in self.losses:
            self.losses.append(description)

    def add_untagged(self, record: Record) -> None:
        """Note a record of `MAY_BE_UNTAGGED`, or a hand-off, that has no test's tag."""
        if record["type"] == "handoff":  # its calls may be at any later time, and in any file
            self.add_loss(
                "Work was handed off with no tag within this test's time. Hand it off inside a turn"
            )
            return
        if record["type"] == "llm":
            self.has_untagged_model_call = True
            return
        if record["type"] == "gap":
            self.stray_gaps.append(record)
            return
        self.untagged |= {record["fn"], as_text(record.get("alias")) or record["fn"]}
        self.untagged.update(as_texts(record.get("aliases")))
        if "/fn" in as_texts(record.get("degraded")):
            self.untagged.add(None)

    def declared(self) -> InForce:
        return InForce(self.in_force.values())

    def open_turns(self) -> list[RecordedTurn]:
        # The test may have abandoned a run, such as a stream, which then ends at no known time.
        around_us = enclosing_ids() | self.surrounding_turns | OPEN_RUNS.copy().keys()
        turns = self.index.turns + self.index.served.turns
        return [turn for turn in turns if turn.open and turn.id not in around_us]

    def outstanding_handoffs(self) -> list[Record]:
        """Return the test's hand-offs that no turn has resumed, and unfinished `stray_handoffs`."""
        handoffs = self.index.handoffs
        outstanding = [handoffs.records[each] for each in handoffs.not_taken_up()]
        for record in self.stray_handoffs:
            turn_id = self.ended_runs.get(as_text(record.get("id")))
            if turn_id is None or self.counts.missing(turn_id):
                outstanding.append(record)
        return outstanding

    def turns_without_sender(self) -> list[RecordedTurn]:
        """Return the turns whose hand-off is missing. With one file, it may be in another trace."""
        if self.index.is_one_file and not self.index.is_from_folder:
            return []
        handoffs = self.index.handoffs
        turns = handoffs.turns_without_sender()
        return [each for each in turns if handoffs.resumed_by[each] not in self.other_handoff_ids]

    def turns_that_lack_records(self) -> list[RecordedTurn]:
        turns = self.index.turns + self.index.served.turns
        return [turn for turn in turns if self.counts.missing(turn.id)]


def describe_lost(record: Record) -> str:
    count = short_json(record.get("count"), 20)
    return f"A writer lost {count} record(s). Its log has the cause, such as a full disk"


def describe_damage(damage: object) -> str:
    where = short_text(str(damage), 400)
    return f"A damaged line may have been a call ({where}). Run the test again"


def describe_envelope_losses(envelope: Envelope) -> Iterator[str]:
    run = envelope["run"]
    if not run["complete"]:
        yield "The envelope is incomplete. Record the run to its end"
    if run["droppedEvents"]:
        yield f"The envelope dropped {run['droppedEvents']} event(s). Raise max_events"

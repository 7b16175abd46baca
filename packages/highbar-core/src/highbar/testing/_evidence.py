"""What is known of one test, and each way in which that may fall short."""

from __future__ import annotations

from collections.abc import Iterator
from difflib import get_close_matches

from .._bridge import enclosing_ids
from .._reading.index import Declarations, RecordIndex
from .._reading.lines import Record
from .._reading.models import RecordedTurn, ToolCall, as_text, as_texts
from .._reading.render import turn_problem
from .._reading.text import short_json, short_text
from ._matcher import CallMatcher

_MAX_LOSSES = 20


class Evidence:
    """Methods that yield text say why a call may have gone unseen, and what to do about it."""

    def __init__(self, where: str, test: str | None = None) -> None:
        self.where = where
        self.test = test
        self.index = RecordIndex()
        #: The declarations of the writers that ran the test.
        self.in_force: list[Declarations] = []
        self.ever_declared = Declarations()
        #: Signs that records are lost. Each could hide any call.
        self.losses: list[str] = []
        #: The tools of untagged calls that could be this test's. None stands for any tool.
        self.untagged: set[str | None] = set()
        #: The calls of shared fixtures that were set up for an earlier test.
        self.fixture_calls: list[ToolCall] = []
        #: Turns that a guardrail was set in. They cannot end before it is checked.
        self.surrounding_turns: set[str] = set()
        #: Whether having no record at all is a reason for doubt.
        self.needs_record = True

    def add_loss(self, description: str) -> None:
        if len(self.losses) < _MAX_LOSSES and description not in self.losses:
            self.losses.append(description)

    def declared(self) -> dict[str, set[str] | None]:
        """Return the parameters of each declared tool, or None where they are unknown."""
        merged: dict[str, set[str] | None] = {}
        for declarations in self.in_force:
            for name, params in declarations.params.items():
                known = merged.setdefault(name, None)
                if params is not None:
                    merged[name] = params.union(known or ())
        return merged

    def open_turns(self) -> list[RecordedTurn]:
        around_us = enclosing_ids() | self.surrounding_turns
        return [turn for turn in self.index.turns if turn.open and turn.id not in around_us]

    def missing_records(self) -> Iterator[str]:
        if self.needs_record and not self.index.size:
            whose = "anything" if self.test is None else f"test {self.test!r}"
            yield (
                f"There is no record of {whose}. Check that tracing is on and writes to this file,"
                " that the middleware is installed, and that requests carry trace.headers"
            )
        yield from self.losses
        for turn in self.open_turns():
            yield f"{_name_turn(turn)} is still open. Read a streamed response to its end first"

    def failed_turns(self) -> Iterator[str]:
        for turn in self.index.turns:
            if turn.failed:
                yield (
                    f"{_name_turn(turn)} {turn_problem(turn)}, so the agent may never have run."
                    " Fix the request, or accept that with allow_errors=True"
                )

    def unknown_names(self, matcher: CallMatcher, calls: list[ToolCall]) -> Iterator[str]:
        """Say what in an expectation is not known to exist, as a misspelt name is not."""
        declared, name = self.declared(), matcher.name
        own_calls = [call for call in calls if name in (call.fn, call.alias)]
        if name not in declared and not own_calls:
            if name in self.ever_declared.params:
                yield (
                    f"Only an earlier server declared {name!r}, not the one that ran this test."
                    " Check that it still traces that tool"
                )
            else:
                hint = _did_you_mean(name, {*declared, *(call.fn for call in calls)})
                yield (
                    f"No tool {name!r} was declared or seen, so a call of it would leave no record."
                    f" {hint or 'Check that tracing is on, and decorate or declare the tool'}"
                )
            return
        params = declared.get(name)
        known = {key for call in own_calls for key in call.args}.union(params or ())
        for key in matcher.args:
            if key in known:
                continue
            hint = _did_you_mean(key, known)
            if params is not None or hint:
                listed = f"Its recorded arguments are {sorted(params or ())}"
                yield f"{name} has no recorded argument {key!r}. {hint or listed}"

    def untagged_calls(self, matcher: CallMatcher | None) -> Iterator[str]:
        """Say which untagged calls, of this tool or with None of any, may be the test's."""
        names = [name for name in self.untagged if not matcher or name in (matcher.name, None)]
        for name in sorted(name or "a tool" for name in names):
            yield (
                f"An untagged call of {short_text(name, 80)} was made within this test's time."
                " If the agent starts threads, run them through contextvars.copy_context().run"
            )

    def calls_of_shared_fixtures(self, matcher: CallMatcher | None) -> Iterator[str]:
        """Say which of those calls, that match or with None any, the test may mean."""
        for call in self.fixture_calls:
            if matcher is None or matcher.may_match(call):
                yield (
                    f"A fixture that this test shares called {short_text(call.fn, 80)} for an"
                    " earlier test. Run the agent in the test, or in a function-scoped fixture"
                )

    def unanswered_requests(self, matcher: CallMatcher | None) -> Iterator[str]:
        """Say which requests, that match or with None any, have no call."""
        for request in self.index.requests():
            if request.call is None and (matcher is None or matcher.may_match(request)):
                yield (
                    f"The model requested {short_text(request.fn, 80)} with"
                    f" {short_json(request.args, 120)} and no call was recorded: it was blocked,"
                    " or it ran untraced. Trace the tool, or accept that with allow_blocked=True"
                )


def tools_named_in(record: Record) -> set[str | None]:
    """Return the names that a call's record goes by. None stands for any."""
    names: set[str | None] = {record["fn"], as_text(record.get("alias")) or record["fn"]}
    if "/fn" in as_texts(record.get("degraded")):
        names.add(None)
    return names


def describe_lost(record: Record) -> str:
    count = short_json(record.get("count"), 20)
    return f"A writer lost {count} record(s). Its log has the cause, such as a full disk"


def describe_damage(damage: object) -> str:
    where = short_text(str(damage), 400)
    return f"A damaged line may have been a call ({where}). Run the test again"


def _name_turn(turn: RecordedTurn) -> str:
    if turn.message is None:
        return "A turn"
    return f"The turn {short_json(turn.message, 60)}"


def _did_you_mean(name: str, known: set[str]) -> str:
    by_folded_name = {each.casefold(): each for each in sorted(known)}
    close = get_close_matches(name.casefold(), by_folded_name, 1)
    if not close:
        return ""
    return f"Did you mean {by_folded_name[close[0]]!r}?"

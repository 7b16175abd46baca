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
from ._expected import Expected

_MAX_GAPS = 20


class Evidence:
    def __init__(self, where: str, test: str | None = None) -> None:
        self.where = where
        self.test = test
        self.index = RecordIndex()
        self.in_force: list[Declarations] = []  # of the writers that ran the test
        self.earlier = Declarations()  # of any writer
        self.gaps: list[str] = []  # each could hide any record
        self.untagged: set[str | None] = set()  # the tools of calls that could be this test's
        self.shared: list[ToolCall] = []  # of fixtures that were set up for an earlier test
        self.inside: set[str] = set()  # the turns that a guardrail was set in
        self.needs_record = True

    def add_gap(self, gap: str) -> None:
        if len(self.gaps) < _MAX_GAPS and gap not in self.gaps:
            self.gaps.append(gap)

    def declared(self) -> dict[str, set[str] | None]:
        params: dict[str, set[str] | None] = {}
        for declarations in self.in_force:
            for name, known in declarations.params.items():
                params[name] = (
                    known | (params.get(name) or set()) if known is not None else params.get(name)
                )
        return params

    def open_turns(self) -> list[RecordedTurn]:
        inside = enclosing_ids() | self.inside
        return [turn for turn in self.index.turns if turn.open and turn.id not in inside]

    def missing(self) -> Iterator[str]:
        """Say why a call of any tool may have gone unseen."""
        if self.needs_record and not self.index.size:
            whose = "anything" if self.test is None else f"test {self.test!r}"
            yield (
                f"There is no record of {whose}. Check that tracing is on and writes to this file,"
                " that the middleware is installed, and that requests carry trace.headers"
            )
        yield from self.gaps
        for turn in self.open_turns():
            yield f"{_turn(turn)} is still open. Read a streamed response to its end first"

    def failed_turns(self) -> Iterator[str]:
        for turn in self.index.turns:
            if turn.failed:
                yield (
                    f"{_turn(turn)} {turn_problem(turn)}, so the agent may never have run."
                    " Mend the request, or accept that with allow_errors=True"
                )

    def unknown(self, expected: Expected, calls: list[ToolCall]) -> Iterator[str]:
        """Say what in an expectation is not known to exist, as a misspelt name is not."""
        declared, name = self.declared(), expected.fn
        own = [call for call in calls if name in (call.fn, call.alias)]
        if name not in declared and not own:
            if name in self.earlier.params:
                yield (
                    f"Only an earlier server declared {name!r}, not the one that ran this test."
                    " Check that it still traces that tool"
                )
            else:
                hint = _nearest(name, {*declared, *(call.fn for call in calls)})
                yield (
                    f"No tool {name!r} was declared or seen, so a call of it would leave no record."
                    f" {hint or 'Check that tracing is on, and decorate or declare the tool'}"
                )
            return
        params, passed = declared.get(name), {key for call in own for key in call.args}
        for key in expected.args:
            if key not in passed and key not in (params or ()):
                hint = _nearest(key, passed | (params or set()))
                if params is not None or hint:
                    listed = f"Its recorded arguments are {sorted(params or ())}"
                    yield f"{name} has no recorded argument {key!r}. {hint or listed}"

    def unattributed(self, expected: Expected | None) -> Iterator[str]:
        """Say which untagged calls, of this tool or with None of any, may be the test's."""
        names = {
            name or "a tool"
            for name in self.untagged
            if not expected or name in (expected.fn, None)
        }
        for name in sorted(names):
            yield (
                f"An untagged call of {short_text(name, 80)} was made within this test's time. If the"
                " agent starts threads, run them through contextvars.copy_context().run"
            )

    def inherited(self, expected: Expected | None) -> Iterator[str]:
        """Say which calls of shared fixtures, that match or with None any, may be what is meant."""
        for call in self.shared:
            if expected is None or expected._may_match(call):
                yield (
                    f"A fixture that this test shares called {short_text(call.fn, 80)} for an earlier"
                    " test. Run the agent in the test, or in a function-scoped fixture"
                )

    def unanswered(self, expected: Expected | None) -> Iterator[str]:
        """Say which requests, that match or with None any, have no call."""
        for request in self.index.requests():
            if request.call is None and (expected is None or expected._may_match(request)):
                yield (
                    f"The model requested {short_text(request.fn, 80)} with {short_json(request.args, 120)}"
                    " and no call was recorded: it was blocked, or it ran untraced."
                    " Trace the tool, or accept that with allow_blocked=True"
                )


def tools_named_in(record: Record) -> set[str | None]:
    """Return the names that a call's record goes by. None stands for any."""
    names: set[str | None] = {record["fn"], as_text(record.get("alias")) or record["fn"]}
    return names | {None} if "/fn" in as_texts(record.get("degraded")) else names


def lost_gap(record: Record) -> str:
    count = short_json(record.get("count"), 20)
    return f"A writer lost {count} record(s). Its log has the cause, such as a full disk"


def damage_gap(damage: object) -> str:
    return (
        f"A damaged line may have been a call ({short_text(str(damage), 400)}). Run the test again"
    )


def _turn(turn: RecordedTurn) -> str:
    return "A turn" if turn.message is None else f"The turn {short_json(turn.message, 60)}"


def _nearest(name: str, known: set[str]) -> str:
    by_fold = {each.casefold(): each for each in sorted(known)}
    close = get_close_matches(name.casefold(), by_fold, 1)
    return f"Did you mean {by_fold[close[0]]!r}?" if close else ""

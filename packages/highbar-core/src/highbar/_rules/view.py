"""What `Trace.only` narrows a trace to, and which calls that leaves."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from .._reading.index import RecordIndex
from .._reading.lines import Record
from .._reading.models import (
    RecordedTurn,
    RefusedCall,
    RequestedCall,
    SupposedCall,
    ToolCall,
    as_text,
)
from .._tokens import SENT_BY_A_TEST
from .compare import Mismatch, deciding_mismatch
from .evidence import Evidence
from .matcher import CallMatcher, unjudged_mismatch
from .matching import Matching
from .order import NO_ORDER
from .proofs import Claim, Undecided, missing_proofs
from .report import raise_if_in_doubt

__tracebackhide__ = True

LEFT_OUT = Mismatch("", certain=True, problem="it is not in this view")


@dataclass(frozen=True)
class View:
    """The filters that calls of `only` have added. With none, the view is the whole trace."""

    matchers: tuple[CallMatcher, ...] = ()
    outcomes: tuple[bool, ...] = ()
    turn_indexes: tuple[int, ...] = ()

    def __str__(self) -> str:
        """Return words to put after a statement, or nothing for the whole trace."""
        parts = [str(matcher) for matcher in self.matchers]
        parts += [f"succeeded={outcome}" for outcome in self.outcomes]
        parts += [f"turn={index}" for index in self.turn_indexes]
        if not parts:
            return ""
        return f" in only({', '.join(parts)})"

    @property
    def counts_from_the_end(self) -> bool:
        return min(self.turn_indexes, default=0) < 0

    def check_tools(self, matcher: CallMatcher) -> None:
        """Refuse an assertion on a tool that is left out: it would pass whatever happened."""
        for own in self.matchers:
            for name in matcher.names:
                if not any(_may_be_one_tool(name, each) for each in own.names):
                    raise ValueError(f"this view leaves {name!r} out: it has only {own}")

    def pinned(self, index: RecordIndex) -> View:
        """Return a view in which "the last turn" stays the one that is last now."""
        count = len(_outermost_turns(index))
        if self.turn_indexes and -count <= self.turn_indexes[0] < 0:
            return replace(
                self, turn_indexes=(self.turn_indexes[0] + count, *self.turn_indexes[1:])
            )
        return self


def _may_be_one_tool(name: str, other: str) -> bool:
    return name == other or name.endswith(f".{other}") or other.endswith(f".{name}")


def _outermost_turns(index: RecordIndex) -> list[RecordedTurn]:
    """Return the outermost turns in order, or `[]` if several hosts leave their order unknown."""
    turns = [turn for turn in index.turns if index.outermost(turn) is turn]
    if not index.is_from_folder:
        return turns
    handoff_ids = {turn: index.handoffs.resumed_by.get(turn, "") for turn in turns}
    if len({index.host_of[turn] for turn in turns}) <= 1:
        return sorted(turns, key=lambda turn: turn.started_at or 0)
    tests = {each.rpartition("_")[0] for each in handoff_ids.values()}
    # A test numbers its requests, so their hand-off ids give the order.
    if len(tests) == 1 and tests.pop().startswith(SENT_BY_A_TEST):
        return sorted(turns, key=handoff_ids.__getitem__)
    return []


class Selection:
    """A view of some evidence. Assertions see calls through this."""

    #: Added to a failure's message, to say when the assertion broke.
    when = ""

    def __init__(
        self,
        evidence: Evidence,
        view: View,
        allow_blocked: bool = False,
        matching: Matching | None = None,
    ) -> None:
        self.evidence = evidence
        self.view = view
        self.is_whole = not (view.matchers or view.outcomes or view.turn_indexes)
        self.matching = matching or Matching(evidence, allow_blocked)

    @cached_property
    def _turn(self) -> RecordedTurn | None:
        """The outermost turn that the view names, or None if there is no such turn."""
        turns = _outermost_turns(self.evidence.index)
        for index in self.view.turn_indexes:
            if not -len(turns) <= index < len(turns):
                return None
            turns = [turns[index]]
        return turns[0]

    def require_turn(self) -> None:
        if self.view.turn_indexes and self._turn is None:
            count = len(_outermost_turns(self.evidence.index))
            doubt = (
                f"There is no such turn: the trace has {count} outermost turn(s), counted from 0."
                " Check the index, and that a middleware or hb.turn() opens a turn"
            )
            if not count and self.evidence.index.turns:
                doubt = f"The order of the turns is not known: {NO_ORDER}"
            raise_if_in_doubt(self.evidence, f"anything{self.view}", [doubt])

    def mismatch(
        self, matcher: CallMatcher, call: ToolCall, coerce: bool = False, must_succeed: bool = False
    ) -> Mismatch | None:
        """Return None if the call is in the view, and matches."""
        if not matcher.is_same_tool(call):
            return LEFT_OUT
        exclusion = self.exclusion(call, coerce)
        if exclusion is not None and exclusion.certain:
            return exclusion
        mismatch = self.matching.mismatch(matcher, call, coerce, must_succeed)
        return deciding_mismatch([mismatch, exclusion])

    def exclusion(self, call: ToolCall, coerce: bool = False) -> Mismatch | None:
        """Return None if the call is in the view, or else why it is not, or may not be."""
        found = [self._other_turn(call)] if self.view.turn_indexes else []
        for outcome in () if self.matching.may_yet_succeed(call) else self.view.outcomes:
            if call.unfinished:
                found.append(Mismatch("", False, problem="it had not finished"))
            elif call.unjudged:
                found.append(unjudged_mismatch(call))
            elif (call.succeeded or isinstance(call, SupposedCall)) != outcome:
                return LEFT_OUT
        mismatch = deciding_mismatch(found)
        for matcher in self.view.matchers:
            if mismatch is None or not mismatch.certain:
                mismatch = deciding_mismatch([mismatch, self._other_call(matcher, call, coerce)])
        if mismatch is None:
            return None
        if mismatch.certain:
            return LEFT_OUT
        return Mismatch("", False, problem=f"it may or may not be{self.view}: {mismatch}")

    def _other_call(self, matcher: CallMatcher, call: ToolCall, coerce: bool) -> Mismatch | None:
        mismatch = self.matching.mismatch(matcher, call, coerce)
        if coerce or mismatch is None or not mismatch.certain:
            return mismatch
        # An exact `assert_calls` must not pass because the view took 42 for other than "42".
        loosely = self.matching.mismatch(matcher, call, coerce=True)
        if loosely is None or not loosely.certain:
            return replace(mismatch, certain=False)
        return mismatch

    def _other_turn(self, call: ToolCall) -> Mismatch | None:
        timeline = self.matching.timeline
        if self._turn is None:
            return LEFT_OUT
        if timeline.turn_of(call) is not None:
            return None if self._is_in_turn(call.turn_id) else LEFT_OUT
        if timeline.is_before(timeline.span(call).start, timeline.start_of_turn(self._turn)):
            return LEFT_OUT
        problem = "it has no turn. A daemon thread needs hb.hand_off() and hb.resume()"
        return Mismatch("", certain=False, problem=problem)

    def _is_in_turn(self, turn_id: str | None) -> bool:
        turn = self.evidence.index.turn(turn_id)
        return turn is not None and self.evidence.index.outermost(turn) is self._turn

    def calls(self) -> tuple[list[ToolCall], Undecided]:
        """Return the calls that are in the view, and those that may be."""
        calls = self.matching.timeline.calls
        if self.is_whole:
            return calls.copy(), {}
        exclusions = {call: self.exclusion(call) for call in calls}
        undecided = {call: why for call, why in exclusions.items() if why and not why.certain}
        return [call for call in calls if exclusions[call] is None], undecided

    def attempts(self, allow_blocked: bool) -> list[ToolCall]:
        """Return what a guardrail judges: every call, and with them those that were refused."""
        if allow_blocked or self.evidence.rule is not None or not self.evidence.index.refusals:
            return self.matching.timeline.calls
        return self.evidence.index.calls_and_refusals()

    def refusals(self) -> list[RefusedCall]:
        return [call for call in self.evidence.index.refusals if self.exclusion(call) is None]

    def turns(self) -> list[RecordedTurn]:
        index = self.evidence.index
        if not self.view.turn_indexes:
            return index.turns.copy()
        return [turn for turn in index.turns if index.outermost(turn) is self._turn]

    def requests(self) -> list[RequestedCall]:
        requests = self.evidence.index.requests()
        if self.is_whole:
            return requests
        return [request for request in requests if self.request_exclusion(request) is None]

    def request_exclusion(self, request: RequestedCall) -> Mismatch | None:
        """A request is in the turn that it was made in, though its call may be in a later one."""
        call = self.matching.timeline.as_call(request)
        if not self.view.turn_indexes or self.evidence.index.turn(request.turn_id) is None:
            return self.exclusion(call)
        if not self._is_in_turn(request.turn_id):
            return LEFT_OUT
        return self._in_any_turn.exclusion(call)

    @cached_property
    def _in_any_turn(self) -> Selection:
        return Selection(self.evidence, replace(self.view, turn_indexes=()))

    def model_calls(self) -> list[Record]:
        records = self.evidence.index.model_calls
        if not self.view.turn_indexes:
            return records
        return [each for each in records if self._is_in_turn(as_text(each.get("turn_id")))]

    def doubts(self, claim: Claim) -> list[str]:
        """Say what is missing for a proof of a claim about this view."""
        return missing_proofs(self.evidence, self.complete(claim))

    def complete(self, claim: Claim) -> Claim:
        """Add to a claim what its relations, and the view, depend on."""
        own = list(self.view.matchers)
        if not own and not any(matcher.conditions for matcher in claim.matchers):
            return claim
        others = [other for matcher in (*claim.matchers, *own) for other in matcher.others()]
        if claim.is_about_every_tool and own:
            return replace(claim, matchers=claim.matchers + own + others, is_about_every_tool=False)
        return replace(claim, matchers=claim.matchers + others, also_named=own)

"""One record for a call that two adapters see, one inside the other."""

from __future__ import annotations

from . import fields, lines
from .adapter_call import AdapterCall
from .call_state import CallState, Outcome
from .lines import NOTHING, JsonFragment


class JoinedCall(AdapterCall):
    """An inner adapter's call. Once it has joined the call around it, that one writes for both.

    It stays a call of its own in the scope, so that a decorator or a third adapter can join it in
    turn, while a second call beside it cannot.
    """

    __slots__ = ("_outcome", "_outer", "_outer_is_decorated", "_outer_outcome")

    def join(self, outer: CallState) -> bool:
        """Become `outer`, if that is the same call. Otherwise this call is of no further use."""
        if outer.sink.path != self.sink.path or not outer.is_open():
            return False
        if outer.joined is not None and not outer.joined.was_interrupted():
            return False
        if not self._is_same_call(outer):
            return False
        self._outer = outer
        self._outer_is_decorated = not isinstance(outer, AdapterCall) or outer.is_claimed()
        self._outcome: Outcome | None = None
        #: The outer call's outcome, if that came first.
        self._outer_outcome: Outcome | None = None
        self.encoder = outer.encoder = outer.encoder.combined_with(self.encoder)
        self.withheld = outer.withheld = outer.withheld + self.withheld
        outer.joined = self
        return True

    def _is_same_call(self, outer: CallState) -> bool:
        ours, theirs = lines.parse(self.head), lines.parse(outer.head)
        name = ours["fn"]
        if name != theirs["fn"]:
            if not (isinstance(outer, AdapterCall) and name in outer.aliases):
                return False
            if theirs.get("alias", name) != name:  # a record has room for only two names
                return False
        # One record could hold only one of two values, and a guardrail may be about either.
        return all(theirs["args"].get(key, value) == value for key, value in ours["args"].items())

    @property
    def id(self) -> str:
        return self._outer.id

    def is_open(self) -> bool:
        return self._outcome is None and self._outer.is_open()

    def was_interrupted(self) -> bool:
        return self._outcome is not None and self._outcome.interrupted

    def write_outcome(self, outcome: Outcome, ended_at: str | None) -> None:
        self._outcome = outcome
        if self._outer_outcome is not None:
            self._outer.write_outcome(self._combined(outcome, self._outer_outcome), ended_at)

    def end_outer(self, outcome: Outcome, ended_at: str | None) -> None:
        """Take the outer call's outcome. A success has to wait for this call's."""
        if self._outcome is not None:
            self._outer.write_outcome(self._combined(self._outcome, outcome), ended_at)
        elif outcome.error is not NOTHING:
            self._outer.write_outcome(outcome, ended_at)
        else:
            self._outer_outcome = outcome
            CallState.abandon(self._outer, "when its caller stopped waiting")

    def _combined(self, inner: Outcome, outer: Outcome) -> Outcome:
        """A failure wins, then a pause, then a decorated function's result, then the inner one."""
        for outcome in (inner, outer):
            if outcome.error is not NOTHING:
                return outcome
        if inner.interrupted or outer.interrupted:
            return Outcome(interrupted=True)
        if self._outer_is_decorated or inner.result is NOTHING:
            return outer
        return inner

    def merge_into_head(self, head: JsonFragment) -> JsonFragment:
        """Return the outer call's name and arguments, with what only this call knows of them."""
        own_head = self.head
        if self.joined is not None:
            own_head = self.joined.merge_into_head(own_head)
        ours, theirs = lines.parse(own_head), lines.parse(head)
        left_out: frozenset[str] = frozenset()
        if isinstance(self._outer, AdapterCall):
            left_out = self._outer.aliases.get(ours["fn"], left_out)
        args = {key: value for key, value in ours["args"].items() if key not in left_out}
        merged = ours | theirs | {"args": theirs["args"] | args}
        if ours["fn"] != theirs["fn"]:
            merged["alias"] = ours["fn"]
        pointers = head.degraded + own_head.degraded
        pointers += fields.argument_pointers(left_out.intersection(ours["args"]))
        return lines.from_parsed(merged, tuple(dict.fromkeys(pointers)))

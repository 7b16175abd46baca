"""One record for a call that both an adapter and the tool's own decorator see."""

from __future__ import annotations

from json import loads

from . import _records
from ._frameworks import is_command
from ._plain import quote
from ._records import NOTHING, PROCESS
from ._spans import MISSING, Span, lose, outcome_of
from ._values import Values, pointers_to

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection
    from typing import Any

    from ._destination import Sink
    from ._records import Fields
    from ._spans import Outcome


class AdapterSpan(Span):
    """A call that an adapter began, and that the tool's own decorator may see as well.

    The record waits for both, so that it has the exact values and the adapter's verdict.
    """

    __slots__ = ("_claimant", "_exact", "_given", "_name", "_named", "_reported", "aliases")

    def describe(self, name: str, named: Fields, arguments: Fields) -> None:
        """Keep the head in two parts, since a claim corrects the arguments."""
        self.head = _records.join(named, arguments)
        self._name = name
        self._named = named
        self._given = arguments
        self._claimant: str | None = None
        self._exact: tuple[Outcome, str | None] | None = None
        self._reported: Outcome | None = None
        self.aliases: dict[str, frozenset[str]] = {name: frozenset()}  # and what each omits

    def claim(self, name: str, sink: Sink, values: Values) -> bool:
        """Whether a decorated function or `hb.record` that runs directly inside is this call."""
        if name not in self.aliases or sink.path != self.sink.path:
            return False
        if self._reported is not None or self._prefix is not PROCESS.prefix:
            return False
        if self._claimant is not None:
            return False
        self._claimant = name
        if values is not self.values:
            limit = min(values.limit, self.values.limit)
            self.values = Values(values.redact | self.values.redact, limit)
        if name != self._name:
            self._named = _records.join(self._named, (f',"alias":{quote(name)}', ()))
        return True

    def correct(self, args: Any, hidden: Collection[str], unsure: tuple[str, ...] = ()) -> None:
        """Take the claimant's arguments, and keep the adapter's that it has no name for.

        A test may ask about either name.
        """
        if isinstance(args, dict):
            text, degraded = self._given
            withheld = self.aliases[self._claimant or self._name].union(hidden)
            given = {} if "/args" in unsure else loads(f"{{{text[1:]}}}")["args"]
            kept = {k: v for k, v in given.items() if k not in args and k not in hidden}
            places = tuple(f"{pointer}/" for pointer in pointers_to(kept))
            unsure += tuple(pointer for pointer in degraded if f"{pointer}/".startswith(places))
            unsure += pointers_to(withheld & args.keys())
            args = {k: v for k, v in args.items() if k not in withheld} | kept
        text, degraded = _records.arguments(self.values, self._name, args)
        self.head = _records.join(self._named, (text, tuple(dict.fromkeys(degraded + unsure))))

    def returned(self, result: object) -> None:
        try:
            if is_command(type(result)):
                result = MISSING  # the adapter finds the tool's reply in it
            self.finish(outcome_of(self.values, result, None))
        except Exception as error:
            lose(self.sink, error)

    def finish(self, outcome: Outcome, ended: str | None = None) -> None:
        """Take the claimant's outcome. If the adapter gave up waiting, it is the last word."""
        self._exact = (outcome, ended)
        if self._reported is not None:
            super().finish(outcome, ended)

    def close(self, outcome: Outcome) -> None:
        """Take the adapter's outcome."""
        if self._reported is not None:
            return
        self._reported = outcome
        if self._claimant is None:
            super().finish(outcome)
        elif self._exact is None:
            super().abandon("when its caller stopped waiting")
        else:
            (result, error, interrupted), ended = self._exact
            if result is NOTHING and error is NOTHING:
                result = outcome[0]
            error = outcome[1] if error is NOTHING else error
            super().finish((result, error, interrupted or outcome[2]), ended)

    def abandon(self, when: str) -> None:
        if self._exact is None:
            super().abandon(when)
        else:
            super().finish(*self._exact)

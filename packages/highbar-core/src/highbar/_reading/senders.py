"""The context that records inherit, from their turns' tags and from hand-offs."""

from __future__ import annotations

from typing import Any, NamedTuple

from .._format import TURN_TYPES
from .lines import Record
from .models import as_text, as_texts


class Inherited(NamedTuple):
    context: dict[str, Any]
    degraded: tuple[str, ...]
    #: Context values that a framework set and the app replaced. Earlier records still have them.
    replaced: dict[str, Any]

    @classmethod
    def of(cls, record: Record) -> Inherited:
        pointers = tuple(p for p in as_texts(record.get("degraded")) if p.startswith("/context"))
        replaced = record.get("replaces")
        return cls(record.get("context", {}), pointers, replaced if type(replaced) is dict else {})

    def fill(self, context: dict[str, Any], degraded: tuple[str, ...]) -> tuple[Any, Any]:
        """Return a record's context and `degraded` pointers, with the inherited ones added."""
        if self.replaced:
            context = {k: v for k, v in context.items() if self.replaced.get(k) != v}
        more = [each for each in self.degraded if _key_of(each) not in context]
        return self.context | context, tuple(dict.fromkeys([*degraded, *more]))

    def over(self, outer: Inherited | None) -> Inherited:
        if outer is None:
            return self
        context, degraded = outer.fill(self.context, self.degraded)
        return Inherited(context, degraded, outer.replaced | self.replaced)


def _key_of(pointer: str) -> str:
    return pointer.removeprefix("/context/").partition("/")[0]


class Senders:
    """Where each turn comes from, and what it inherits. It learns from records in any order."""

    def __init__(self) -> None:
        #: By hand-off's id: its context, and the turn that sent it.
        self._handoffs: dict[str | None, tuple[Inherited, str | None]] = {}
        self._handoff_of_turn: dict[str | None, str] = {}
        self._parent_of_turn: dict[str | None, str] = {}
        self._tags: dict[str | None, Inherited] = {}
        #: A cache for `inherited`, since a chain of retries may be long. `learn` clears it.
        self._found: dict[str | None, Inherited | None] = {}

    @property
    def has_any(self) -> bool:
        return bool(self._tags or self._handoff_of_turn)

    def learn(self, record: Record) -> None:
        kind, turn_id = record["type"], as_text(record.get("turn_id"))
        if kind == "handoff":
            self._handoffs.setdefault(as_text(record.get("id")), (Inherited.of(record), turn_id))
        elif kind == "tag" and turn_id is not None:
            known, new = self._tags.get(turn_id), Inherited.of(record)
            self._tags[turn_id] = new.over(known)
        elif kind in TURN_TYPES and turn_id is not None:
            if (handoff_id := as_text(record.get("handoff_id"))) is not None:
                self._handoff_of_turn[turn_id] = handoff_id
            elif "parent_turn_id" in record:
                self._parent_of_turn[turn_id] = str(record["parent_turn_id"])
        else:
            return
        self._found.clear()

    def handoff_of(self, turn_id: str | None) -> str | None:
        """Return the id of the hand-off that a turn, or one around it, resumes."""
        seen = set()
        while turn_id in self._parent_of_turn and turn_id not in seen:
            seen.add(turn_id)
            turn_id = self._parent_of_turn[turn_id]
        return self._handoff_of_turn.get(turn_id)

    def inherited(self, turn_id: str | None) -> Inherited | None:
        chain: dict[str | None, Inherited | None] = {}
        while turn_id is not None and turn_id not in self._found and turn_id not in chain:
            sent = self._handoffs.get(self._handoff_of_turn.get(turn_id, ""))
            chain[turn_id], turn_id = sent or (None, self._parent_of_turn.get(turn_id))
        found = self._found.get(turn_id)
        for turn_id, sender in reversed(chain.items()):
            for own in filter(None, (sender, self._tags.get(turn_id))):
                found = own.over(found)
            self._found[turn_id] = found
        return found

"""Giving a resumed turn, and all that is in it, the context of whoever handed the work off."""

from __future__ import annotations

import marshal
from typing import Any, NamedTuple

from .._format import TURN_TYPES
from .lines import Record
from .models import as_text, as_texts


class Inherited(NamedTuple):
    context: dict[str, Any]
    degraded: tuple[str, ...]

    def under(self, context: dict[str, Any], degraded: tuple[str, ...]) -> Inherited:
        """Return a record's own context and pointers, with these filled in."""
        more = [each for each in self.degraded if _key_of(each) not in context]
        return Inherited(self.context | context, tuple(dict.fromkeys([*degraded, *more])))


def _key_of(pointer: str) -> str:
    return pointer.removeprefix("/context/").partition("/")[0]


class _Sender(NamedTuple):
    #: Its `Inherited`, packed, since a day's trace may have very many.
    packed: bytes
    #: The sending turn. Kept until its context is complete.
    turn_id: str | None


class Senders:
    """Who handed off the work of each resumed turn. It learns from records in any order."""

    def __init__(self) -> None:
        self._by_handoff: dict[str | None, _Sender] = {}
        self._handoff_of_turn: dict[str | None, str] = {}
        self._parent_of_turn: dict[str | None, str] = {}

    def learn(self, record: Record) -> None:
        if record["type"] == "handoff":
            pointers = [p for p in as_texts(record.get("degraded")) if p.startswith("/context")]
            packed = marshal.dumps((record.get("context", {}), tuple(pointers)))
            sender = _Sender(packed, as_text(record.get("turn_id")))
            self._by_handoff.setdefault(as_text(record.get("id")), sender)
        elif record["type"] in TURN_TYPES and (
            "handoff_id" in record or "parent_turn_id" in record
        ):
            turn_id = as_text(record.get("turn_id"))
            handoff_id, parent_id = as_text(record.get("handoff_id")), record.get("parent_turn_id")
            handoff_id = handoff_id or self._handoff_of_turn.get(as_text(parent_id))
            if turn_id is not None and handoff_id is not None:
                self._handoff_of_turn[turn_id] = handoff_id
            elif turn_id is not None:  # its parent may turn out to be resumed
                self._parent_of_turn[turn_id] = str(parent_id)

    def handoff_of(self, turn_id: str | None) -> str | None:
        """Return the id of the hand-off that a turn, or one around it, resumes."""
        seen = set()
        while turn_id in self._parent_of_turn and turn_id not in seen:
            seen.add(turn_id)
            turn_id = self._parent_of_turn[turn_id]
        return self._handoff_of_turn.get(turn_id)

    def inherited(self, turn_id: str | None) -> Inherited | None:
        if not self._handoff_of_turn:
            return None
        chain: dict[str, _Sender] = {}
        handoff_id = self.handoff_of(turn_id)
        while handoff_id is not None and handoff_id in self._by_handoff and handoff_id not in chain:
            chain[handoff_id] = self._by_handoff[handoff_id]
            turn_id = chain[handoff_id].turn_id
            handoff_id = self.handoff_of(turn_id)
        found = None
        for handoff_id, sender in reversed(chain.items()):
            own = Inherited(*marshal.loads(sender.packed))
            found = own if found is None else found.under(*own)
            # A long chain of retries is then not walked again.
            self._by_handoff[handoff_id] = _Sender(marshal.dumps(tuple(found)), turn_id)
        return found

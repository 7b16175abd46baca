"""Which history a turn has, and what the turn adds to it besides its calls."""

from __future__ import annotations

import json
from collections import deque
from typing import Any

from .._encoding.encoder import MAX_FIELD_BYTES, Encoder
from .._encoding.text import pointer_step
from .._format import SESSION_KEY
from .._reading.lines import Record
from .._reading.models import ToolCall
from .._reading.senders import Inherited
from .._recording.turn_state import TurnState
from .._store.keys import value_of
from .._tokens import SENT_BY_A_TEST
from .conversations import Conversation, Conversations, hashed
from .requests import OpenRequests
from .waiting import Deadline

#: For values as they are: it redacts nothing, and cuts as late as a record allows.
WHOLE_VALUES = Encoder(max_bytes=MAX_FIELD_BYTES)
_MAX_WAITING = 10_000
_ONLY_FOR_TRACES = frozenset(
    {"remote", "serves", "same_as", "job", "parent_turn_id", "handoff_id", "records", "stubbed"}
)


class NoHistoryError(Exception):
    """Its message completes "The call could not be verified, since"."""


class TurnNotes:
    """What enforced rules keep about an outermost turn."""

    def __init__(self) -> None:
        #: The turn's own history, used when `enforce` has no `by`.
        self.conversation: Conversation | None = None
        #: What the store has for the hand-off that it resumes, once that has been looked up.
        self.sender: Record | None = None
        self.requests = OpenRequests()
        #: Entries that are in no history yet, each with its turn, whose key may not be known.
        self.waiting: deque[tuple[TurnState, Record]] = deque(maxlen=_MAX_WAITING)
        #: By a history's key and a turn's id, the message that was last added to that history.
        self.entered: dict[tuple[str, str], object] = {}


class Turns:
    """Finds each turn's history. With no `stored`, each outermost turn has its own."""

    def __init__(self, stored: Conversations | None, reads_turns: bool) -> None:
        self._stored = stored
        self._reads_turns = reads_turns

    def notes_of(self, turn: TurnState) -> TurnNotes:
        kept = turn.outermost().notes
        if self not in kept:
            notes = TurnNotes()
            notes.conversation = None if self._stored else Conversation()
            kept.setdefault(self, notes)
        found: TurnNotes = kept[self]
        return found

    def must_ask_the_store(self, turn: TurnState) -> bool:
        """Whether the turn resumes a hand-off whose conversation is yet to be looked up."""
        return _handoff_of(turn) is not None and self.notes_of(turn).sender is None

    def conversation_of(
        self, turn: TurnState | None, call: ToolCall | None, deadline: Deadline
    ) -> Conversation:
        """Return the history or raise `NoHistoryError`. A call's own `by` key beats its turn's."""
        stored, handoff_id = self._stored, turn and _handoff_of(turn)
        if stored is None:
            if turn is None:
                raise NoHistoryError("it is in no turn")
            if handoff_id or not turn.outermost().is_of_this_process:
                raise NoHistoryError("its work was handed off, and the history was not")
            return self.notes_of(turn).conversation or Conversation()
        value = self._value_of(turn)
        own = call and value_of(stored.by, call.context, call.degraded)
        if own and not (turn and own == _as_key(stored.by, turn.context.get(stored.by))):
            value = own
        elif turn is not None and handoff_id:
            has_none = value is None or (stored.by == SESSION_KEY and turn.has_default_session)
            if has_none and (sender := self._sender_of(turn, deadline)):
                return stored.get(sender["key"])
        if value is None:
            raise NoHistoryError(f"it has no {stored.by}" if turn else "it is in no turn")
        conversation = stored.get(hashed(stored.by, value))
        if call is not None and stored.by in call.context:
            conversation.context = {stored.by: call.context[stored.by]}
        return conversation

    def _sender_of(self, turn: TurnState, deadline: Deadline) -> Record:
        """Return what the store has for the hand-off that the turn resumes, or an empty dict."""
        handoff_id, notes = _handoff_of(turn), self.notes_of(turn)
        if notes.sender is None and handoff_id and self._stored:
            notes.sender = self._stored.sender_of(handoff_id, deadline)
        return notes.sender or {}

    def senders_context(self, turn: TurnState, deadline: Deadline) -> Inherited | None:
        sender = self._sender_of(turn, deadline) if self._reads_turns else None
        return Inherited.of(sender) if sender else None

    def context_to_hand_on(self, turn: TurnState, deadline: Deadline) -> Record:
        """Return the context for predicates in handed-off work, with the `by` key as unknown."""
        if not (self._reads_turns and self._stored):
            return {}
        own = Inherited({}, (f"/context/{pointer_step(self._stored.by)}",), {})
        for each in reversed([*turn.and_outer_turns()]):
            own = Inherited.of(self.as_entry(json.loads(each.describe(each)))).over(own)
        own = own.over(self.senders_context(turn, deadline))
        return {"context": own.context, "degraded": list(own.degraded)}

    def keep_for_later(self, turn: TurnState, entry: Record) -> bool:
        """Keep an entry until its turn is tagged with the key. Return whether that can help."""
        if self._stored is not None:
            self.notes_of(turn).waiting.append((turn, entry))
        return self._stored is not None

    def _value_of(self, turn: TurnState | None) -> str | None:
        if turn is None or self._stored is None:
            return None
        return _as_key(self._stored.by, turn.value_of(self._stored.by))

    def as_entry(self, record: Record) -> Record:
        """Return a record without the `by` key, and without what only a trace's reader needs."""
        entry = {name: record[name] for name in record if name not in _ONLY_FOR_TRACES}
        context = record.get("context", {})
        by = self._stored.by if self._stored else None
        return entry | {"context": {key: context[key] for key in context if key != by}}

    def has_news(self, turn: TurnState) -> bool:
        """Whether a turn that ends could add anything to a history."""
        notes = turn.outermost().notes.get(self)
        if self._reads_turns:
            return notes is not None or turn.has_a_message()
        return notes is not None and bool(notes.waiting)

    def enter(self, turn: TurnState, conversation: Conversation, end: Record | None = None) -> None:
        """Add the entries and messages that the history lacks. `end` is the turn's last record."""
        notes = self.notes_of(turn)
        for _ in range(len(notes.waiting)):
            try:
                made_in, record = each = notes.waiting.popleft()
            except IndexError:  # another thread has taken it
                break
            if self._value_of(made_in) in (None, self._value_of(turn)):
                conversation.note(record)
            else:
                notes.waiting.append(each)
        for outer in {*turn.and_outer_turns(), turn.outermost()} if self._reads_turns else ():
            speaker = next((x for x in outer.and_outer_turns() if x.message is not None), outer)
            name, message = (conversation.key, outer.id), speaker.message
            is_new = name not in notes.entered or notes.entered[name] is not message
            if is_new or (end and outer is turn):
                notes.entered[name] = message
                own_end = end if outer is turn else None
                record = json.loads(outer.describe(speaker)) | (own_end or {})
                record["type"] = "turn" if own_end else "turn_start"
                record["from_user"] = is_new and _has_users_message(outer)
                conversation.note(self.as_entry(record))


def _handoff_of(turn: TurnState) -> str | None:
    """Return the id of the hand-off that a turn resumes, unless a test made the token."""
    handoff_id = turn.outermost().handoff_id
    return None if handoff_id is None or handoff_id.startswith(SENT_BY_A_TEST) else handoff_id


def _has_users_message(turn: TurnState) -> bool:
    is_outermost = turn.outermost() is turn and _handoff_of(turn) is None
    return is_outermost and turn.handle.message is not None


def _as_key(by: str, value: Any) -> str | None:
    """Return a context value as `check --by` compares it, but before any redaction."""
    if type(value) in (str, int) or value is None:
        return value_of(by, {by: value}, ())
    encoded = WHOLE_VALUES.encode(value, "")
    return None if encoded.degraded else value_of(by, {by: json.loads(encoded.text)}, ())

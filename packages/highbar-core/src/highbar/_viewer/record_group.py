"""The records that are buffered for one `TurnView`."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any, NamedTuple

from .._format import CALL_TYPES
from .._reading.index import RecordIndex
from .._reading.lines import Record
from .._reading.models import RequestedCall, ToolCall, as_number, as_text
from .._reading.text import short_json
from .turn_view import TurnView

#: Added to the size of each record's line, because even a short record takes memory once parsed.
RECORD_OVERHEAD = 200

_MAX_REQUEST_SIZE = 3_000_000  # measuring a request stops here, as that would fill the buffer
_TURN_KEY = None  # in `_open`, the key of the turn itself


class _SizedRecord(NamedTuple):
    record: Record
    size: int


class Split(NamedTuple):
    view: TurnView
    #: What is still in progress, or None if the view holds everything.
    remainder: RecordGroup | None


class RecordGroup:
    """The records of one turn, or of calls that are in no turn and have the same context."""

    def __init__(self, turn_id: str | None, turn_end: Record | None) -> None:
        self.turn_id = turn_id
        #: The turn's end, if that came before these records. They are then late.
        self.turn_end = turn_end
        #: Roughly how many bytes of the file the records took.
        self.size = 0
        #: Whether it is the remainder of a group that was split.
        self.continued = False
        self.has_call_ids = False
        self._records: list[Record] = []
        #: The start records of the turn and of calls that have not ended, by id.
        self._open: dict[str | None, _SizedRecord] = {}
        self._unanswered_requests = 0

    def add(self, record: Record, size: int) -> None:
        self._records.append(record)
        self.size += size
        record_type = record["type"]
        call_id = as_text(record.get("id"))
        if record_type == "turn_start":
            self._open[_TURN_KEY] = _SizedRecord(record, size)
        elif record_type in ("llm", "witnessed") and type(record.get("requested")) is list:
            self._unanswered_requests += len(record["requested"])
        elif record_type == "withdrawn":
            self._unanswered_requests = max(self._unanswered_requests - 1, 0)
        elif record_type in CALL_TYPES and call_id is not None:
            self.has_call_ids = True
            if record_type == "tool_start":
                self._open[call_id] = _SizedRecord(record, size)
            elif not record.get("unfinished"):
                self._open.pop(call_id, None)
                self._unanswered_requests = max(self._unanswered_requests - 1, 0)

    def is_idle(self) -> bool:
        """Whether no turn or call is open, and no requested call is still to come."""
        return not self._open and self._unanswered_requests == 0

    def _is_open(self, call: ToolCall) -> bool:
        return call.id is not None and call.id in self._open

    def has_open_turn(self) -> bool:
        return _TURN_KEY in self._open

    def has_ended_calls(self) -> bool:
        return any(record["type"] == "tool" for record in self._records)

    def to_view(self) -> TurnView:
        return self._make_view(self._make_index(), continues=False)

    def split(self) -> Split:
        """Separate what has ended, as a view, from what is still in progress."""
        index = self._make_index()
        view = self._make_view(index, continues=True)

        remainder = RecordGroup(self.turn_id, self.turn_end)
        remainder.continued = True
        remainder.has_call_ids = self.has_call_ids
        pending_requests = [
            request
            for request in index.requests()
            if request.call is None or self._is_open(request.call)
        ]
        if pending_requests:
            model_call = _model_call_requesting(pending_requests, view)
            remainder.add(model_call.record, model_call.size)
        for start in self._open.values():
            remainder.add(start.record, start.size)

        # A large remainder would free too little memory, so then everything is shown as it is.
        if remainder.size == 0 or remainder.size > self.size // 2:
            return Split(view, None)
        view.calls = [call for call in view.calls if not self._is_open(call)]
        view.not_run = []
        return Split(view, remainder)

    def _make_index(self) -> RecordIndex:
        index = RecordIndex()
        if self.turn_end is not None:
            index.add(self.turn_end)  # first, so that the index marks the calls as late
        for record in self._records:
            index.add(record)
        return index

    def _make_view(self, index: RecordIndex, *, continues: bool) -> TurnView:
        first = self._records[0]
        late = self.turn_end is not None

        turn = None
        context = first.get("context", {})
        usage: dict[str, Any] = {}
        if index.turns:
            turn = index.turns[-1]
            usage = turn.usage
            if not late:  # `turn_end` is an abridged record, without the context
                context = turn.context

        is_partial = continues or self.continued  # a total for one part would mislead
        if not usage and index.model_calls and not is_partial:
            totals = asdict(index.usage())
            usage = {name: total for name, total in totals.items() if total is not None}

        degraded: tuple[str, ...] = ()
        if turn is not None:
            degraded = tuple(dict.fromkeys(turn.degraded))

        return TurnView(
            turn=turn,
            turn_id=self.turn_id,
            context=context,
            started_at=as_number(first.get("started_at")) or as_number(first.get("ts")),
            calls=index.calls(),
            not_run=[request for request in index.requests() if request.call is None],
            requests=index.requests(),
            model_calls=index.model_calls,
            usage=usage,
            degraded=degraded,
            late=late,
            continued=self.continued,
            continues=continues,
            parent_turn_id=index.parent_turn_ids.get(self.turn_id),
            handoffs=list(index.handoffs.records.values()),
            handoff_id=index.handoffs.resumed_by.get(turn) if turn else None,
        )


def _model_call_requesting(requests: list[RequestedCall], view: TurnView) -> _SizedRecord:
    """Make up an `llm` record, to carry requests over to the next part of a turn."""
    requested = [
        {"fn": request.fn, "args": request.args, "call_id": request.call_id} for request in requests
    ]
    record = {"type": "llm", "requested": requested, "context": view.context, "ts": view.started_at}
    record["turn_id"] = view.turn_id
    size = sum(len(short_json(item, _MAX_REQUEST_SIZE)) + RECORD_OVERHEAD for item in requested)
    return _SizedRecord(record, size)

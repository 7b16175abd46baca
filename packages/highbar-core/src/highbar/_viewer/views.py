"""Making the views of an index's turns, each followed by its inner turns and handed-off work."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import asdict

from .._reading.index import RecordIndex, total_usage
from .._reading.lines import Record
from .._reading.models import RecordedTurn, as_number, as_text
from .._store.units import context_key
from .turn_view import TurnView


def views_of(index: RecordIndex) -> list[TurnView]:
    """Return the views depth first. The outermost are in the order in which they ended."""
    return _Views(index).in_order()


class _Views:
    def __init__(self, index: RecordIndex) -> None:
        self._index = index
        index.inherit_contexts()
        calls = index.calls_and_refusals()
        self._served = {turn.id for turn in index.served.turns}
        #: Where each view's last record is.
        self._ends: dict[TurnView, int] = {}
        self._by_name: dict[str, TurnView] = {}
        #: The turns of writers that give no ids: by context, each with the position of its end.
        self._without_ids: dict[str, list[tuple[int, TurnView]]] = defaultdict(list)
        for turn in index.turns:
            self._add_turn(turn)
        for call in calls:
            position = index.first_position[call]
            view = self._view_for(call.turn_id, call.context, position, call.started_at)
            view.calls.append(call)
            if view.turn is not None and view.turn.ended_at is not None and call.id is not None:
                call.late |= (call.ended_at or 0) > view.turn.ended_at
        for record in index.model_calls:
            self._view_of(record, index.position_of(record)).model_calls.append(record)
        for request in index.requests():
            view = self._view_of(index.asked_in[request], index.first_position[request])
            view.requests.append(request)
        self._senders: dict[str, TurnView] = {}
        for name, record in index.handoffs.records.items():
            self._senders[name] = self._view_of(record, index.handoffs.positions[name])
            self._senders[name].handoffs.append(record)

    def _add_turn(self, turn: RecordedTurn) -> None:
        index = self._index
        view = TurnView(turn, turn.id, turn.context, turn.started_at or turn.ended_at)
        view.host, view.handoff_id = index.host_of[turn], index.handoffs.resumed_by.get(turn)
        self._ends[view] = index.size + 1 if turn.open else index.last_position[turn]
        if turn.id is not None:
            self._by_name[turn.id] = view
        else:
            key = context_key({"type": "turn", "context": turn.context})
            self._without_ids[key].append((index.last_position[turn], view))

    def _view_of(self, record: Record, position: int) -> TurnView:
        turn_id, time = as_text(record.get("turn_id")), as_number(record.get("ts"))
        return self._view_for(turn_id, record.get("context", {}), position, time)

    def _shown_in(self, turn_id: str | None) -> str | None:
        """Return the turn to show a record in. A server's turn is shown as part of its client's."""
        for _ in self._served:
            if turn_id not in self._served:
                break
            turn_id = self._index.parent_turn_ids.get(turn_id)
        return turn_id

    def _view_for(
        self, turn_id: str | None, context: Record, position: int, time: float | None
    ) -> TurnView:
        name = turn_id = self._shown_in(turn_id) if self._served else turn_id
        if name is None:
            name = context_key({"type": "tool", "context": context})
            for end, view in self._without_ids.get(name, ()):
                if end > position:
                    view.started_at = min(filter(None, [view.started_at, time]), default=None)
                    return view
        if name not in self._by_name:
            self._by_name[name] = TurnView(None, turn_id, context, time)
        view = self._by_name[name]
        if view.turn is None:
            self._ends[view] = max(position, self._ends.get(view, 0))
        return view

    def _parent_of(self, view: TurnView) -> TurnView | None:
        if view.handoff_id in self._senders:
            view.sender = self._index.handoffs.records[view.handoff_id]
            return self._senders[view.handoff_id]
        return self._by_name.get(
            self._shown_in(self._index.parent_turn_ids.get(view.turn_id)) or ""
        )

    def in_order(self) -> list[TurnView]:
        children: dict[TurnView | None, list[TurnView]] = defaultdict(list)
        resumed = set(self._index.handoffs.resumed_by.values())
        for view in self._ends:
            view.parent = self._parent_of(view)
            children[view.parent].append(view)
            view.not_resumed = {str(each.get("id")) for each in view.handoffs} - resumed
            view.usage = view.turn.usage if view.turn else {}
            if view.model_calls and not view.usage:
                totals = asdict(total_usage(view.model_calls, []))
                view.usage = {name: total for name, total in totals.items() if total is not None}
        ordered: dict[TurnView, None] = {}
        roots = sorted(children[None], key=self._ends.__getitem__)
        for root in (*roots, *self._ends):  # in a damaged trace, turns may form a circle
            if root not in ordered:
                root.parent, waiting = None, [root]
                while waiting:
                    view = waiting.pop()
                    ordered[view] = None
                    own = [each for each in children.get(view, ()) if each not in ordered]
                    waiting += sorted(own, key=lambda each: each.started_at or 0)[::-1]
        return list(ordered)

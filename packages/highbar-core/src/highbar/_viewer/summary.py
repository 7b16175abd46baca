"""Totals over everything that was shown, and the declared tools that were never called."""

from __future__ import annotations

from collections import deque

from .._reading.declarations import Declarations
from .._reading.lines import Record
from .._reading.models import names_of
from .describe import pluralize
from .filters import Filters
from .turn_view import TurnView, failed_or_unfinished


class Summary:
    def __init__(self, filters: Filters) -> None:
        self._filters = filters
        self._declarations = Declarations()
        self._called_tools: set[str | None] = set()
        self._turn_count = 0
        self._call_count = 0
        self._failed_call_count = 0
        self._hidden_turn_count = 0
        #: The latest turns that were shown in part, so that their next part is not counted again.
        self._split_turn_ids: deque[str | None] = deque(maxlen=100)

    def add_declaration(self, record: Record) -> None:
        self._declarations.add(record)

    def add_called_tools(self, view: TurnView) -> None:
        for call in view.calls:
            self._called_tools.update(names_of(call))

    def count_hidden(self, view: TurnView) -> None:
        """Count a view that was hidden because it is empty."""
        if view.turn is not None:
            self._hidden_turn_count += 1

    def count_shown(self, view: TurnView) -> None:
        if view.turn is not None and not view.late:
            already_counted = view.continued and view.turn_id in self._split_turn_ids
            if not already_counted:
                self._turn_count += 1
            if view.continues:
                self._split_turn_ids.append(view.turn_id)
        for call in view.new_calls():
            self._call_count += 1
            if failed_or_unfinished(call):
                self._failed_call_count += 1

    def never_called(self) -> list[str]:
        return sorted(self._declarations.params.keys() - self._called_tools)

    def text(self) -> str:
        parts = [pluralize(self._turn_count, "turn"), pluralize(self._call_count, "call")]
        if self._failed_call_count:
            parts.append(f"{self._failed_call_count:,} failed or unfinished")
        if self._hidden_turn_count:
            parts.append(f"{pluralize(self._hidden_turn_count, 'empty turn')} hidden")
        options = self._filters.as_options()
        if options:
            parts.append(f"with {options}")
        return " · ".join(parts)

"""Filtering the views of related turns, and passing those that are left to an output."""

from __future__ import annotations

from .filters import Filters
from .output import Output
from .summary import Summary
from .turn_view import TurnView


class Showing:
    def __init__(self, output: Output, filters: Filters, summary: Summary) -> None:
        self._output = output
        self._filters = filters
        self._summary = summary

    def show(self, views: list[TurnView]) -> None:
        """Show each view that matches, with the turns that led to it and those that it led to."""
        for view in views:
            self._summary.add_called_tools(view)  # even if the view is filtered out
        matches = {view for view in views if self._filters.narrow(view)}
        wanted = set(matches)
        for view in views:
            if view.parent in wanted and not self._filters.rules_out(view):
                wanted.add(view)
        above: set[TurnView | None] = set()
        for view in reversed(views):
            if view in matches or view in above:
                above.add(view.parent)
        #: For each view, the depth at which its children are shown.
        depths: dict[TurnView | None, int] = {}
        for view in views:
            depths[view] = view.depth = depths.get(view.parent, 0)
            if view not in wanted and view not in above:
                continue
            # The page has a filter of its own for failures, so it needs them all.
            is_asked_for = view in matches and self._filters.asks_for_empty_turns()
            is_needed = is_asked_for or (self._summary.is_for_page and view.has_failure())
            if view.is_empty() and not is_needed:
                self._summary.count_hidden(view)
                continue
            depths[view] += 1
            self._summary.count_shown(view)
            self._output.show(view)

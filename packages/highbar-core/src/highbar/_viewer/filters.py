"""The `--test`, `--tool` and `--failed` options."""

from __future__ import annotations

from dataclasses import dataclass, replace

from .._reading.lines import Record, tag_of
from .._reading.models import ToolCall, names_of
from .._reading.text import short_text
from .turn_view import TurnView, failed_or_unfinished


@dataclass(frozen=True)
class Filters:
    """`test` applies to records, before they are grouped. `tool` and `failed` apply to views."""

    test: str | None
    tool: str | None
    failed: bool

    def matches_record(self, record: Record) -> bool:
        return self.test is None or tag_of(record) == self.test

    def applies_to_views(self) -> bool:
        return self.tool is not None or self.failed

    def filter_view(self, view: TurnView) -> TurnView | None:
        """Return what is to be shown of a view, or None if nothing is.

        A turn is shown whole or not at all. Calls that are in no turn are filtered one by one.
        """
        calls = [call for call in view.calls if self._matches_call(call)]
        not_run = []
        if not self.failed:  # a call that was not run did not fail
            not_run = [request for request in view.not_run if request.fn == self.tool]

        # Without `--tool`, a failure of the turn itself or of a model call matches too.
        matches = calls or not_run or (self.tool is None and view.has_failure())
        if not matches:
            return None
        if view.turn is None:
            return replace(view, calls=calls, not_run=not_run)
        return view

    def _matches_call(self, call: ToolCall) -> bool:
        if self.tool is not None and self.tool not in names_of(call):
            return False
        if self.failed:
            return failed_or_unfinished(call)
        return True

    def as_options(self) -> str:
        """Return the filters as on a command line, or "" if there are none."""
        options = []
        if self.test is not None:
            options.append(f"--test {short_text(self.test, 60)}")
        if self.tool is not None:
            options.append(f"--tool {short_text(self.tool, 60)}")
        if self.failed:
            options.append("--failed")
        return " ".join(options)

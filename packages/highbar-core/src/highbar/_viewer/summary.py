"""Totals over everything that was shown, and the declared tools that were never called."""

from __future__ import annotations

from collections import deque

from .._reading.declarations import Declarations
from .._reading.lines import Record, tag_of
from .._reading.models import names_of
from .._reading.text import short_text
from .describe import pluralize
from .filters import Filters
from .turn_view import TurnView, failed_or_unfinished

_MAX_LISTED = 20


class Summary:
    def __init__(self, filters: Filters, is_for_page: bool) -> None:
        self.is_for_page = is_for_page
        #: Whether some calls may be missing from what was read.
        self.may_lack_calls = bool(filters.as_options())
        self._filters = filters
        self._declarations = Declarations()
        self._called_tools: set[str] = set()
        self._tests: dict[str, None] = {}
        self._has_shown_any = False
        self._turn_count = 0
        self._call_count = 0
        self._failed_call_count = 0
        self._hidden_turn_count = 0
        #: The latest turns that were shown in part, so that their next part is not counted again.
        self._split_turn_ids: deque[str | None] = deque(maxlen=100)
        self._failed_turns: set[object] = set()

    def add_declaration(self, record: Record) -> None:
        self._declarations.add(record)

    def add_other_test(self, record: Record) -> None:
        test = tag_of(record)
        if test is not None and len(self._tests) <= _MAX_LISTED:
            self._tests[test] = None

    def add_called_tools(self, view: TurnView) -> None:
        for call in view.calls:
            self._called_tools.update(names_of(call))
            self.may_lack_calls |= "/fn" in call.degraded
        self.may_lack_calls |= bool(view.not_resumed) or view.never_ended()

    def count_hidden(self, view: TurnView) -> None:
        """Count a view that was hidden because it is empty."""
        if view.turn is not None:
            self._hidden_turn_count += 1

    def count_shown(self, view: TurnView) -> None:
        self._has_shown_any = True
        if view.turn is not None and not view.late:
            already_counted = view.continued and view.turn_id in self._split_turn_ids
            if not already_counted:
                self._turn_count += 1
            if view.continues:
                self._split_turn_ids.append(view.turn_id)
        new_calls = view.new_calls()
        self._call_count += len(new_calls)
        self._failed_call_count += sum(map(failed_or_unfinished, new_calls))
        for call in set(view.calls).difference(new_calls):  # it was counted as unfinished
            if not failed_or_unfinished(call) and self._failed_call_count:
                self._failed_call_count -= 1
        if self.is_for_page and view.turn is not None and view.has_failure():
            self._failed_turns.add(view.turn_id or self._turn_count)

    def never_called(self) -> list[str]:
        """Return none where that cannot be backed."""
        if self.may_lack_calls:
            return []
        return sorted(self._declarations.params.keys() - self._called_tools)

    def why_nothing_matched(self, has_test: bool) -> str | None:
        """If there are filters and they left nothing, say what they could have been."""
        if self._has_shown_any or not self._filters.as_options():
            return None
        text = f"nothing matches {self._filters.as_options()}"
        if self._filters.test is not None and not has_test:
            return f"{text}. {_listing('tests', list(self._tests))}"
        if self._filters.tool is not None and self._filters.tool not in self._called_tools:
            return f"{text}. {_listing('called tools', sorted(self._called_tools))}"
        return text

    def text(self) -> str:
        parts = [pluralize(self._turn_count, "turn"), pluralize(self._call_count, "call")]
        if self._failed_turns:
            parts[0] += f", {len(self._failed_turns):,} failed"
        if self._failed_call_count and self.is_for_page:
            parts[1] += f", {self._failed_call_count:,} failed or unfinished"
        elif self._failed_call_count:
            parts.append(f"{self._failed_call_count:,} failed or unfinished")
        if self._hidden_turn_count:
            parts.append(f"{pluralize(self._hidden_turn_count, 'empty turn')} hidden")
        options = self._filters.as_options()
        if options:
            parts.append(f"with {options}")
        return " · ".join(parts)


def _listing(noun: str, names: list[str]) -> str:
    if not names:
        return f"There are no {noun}"
    listed = [short_text(name, 40) for name in names[:_MAX_LISTED]]
    if len(names) > _MAX_LISTED:
        listed.append("…")
    return f"The {noun} are: {', '.join(listed)}"

"""Totals over everything that was shown, and the declared tools that were never called."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from .._reading.declarations import Declarations
from .._reading.models import RefusedCall, names_of
from .._reading.text import pluralize, short_text
from .filters import Filters
from .turn_view import TurnView, failed_or_unfinished

_MAX_LISTED = 20
_MAX_REMEMBERED = 10_000


class Summary:
    def __init__(self, filters: Filters, is_for_page: bool) -> None:
        self.is_for_page = is_for_page
        #: Whether some calls may be missing from what was read.
        self.may_lack_calls = bool(filters.as_options())
        self._filters = filters
        self._declared: set[str] = set()
        self._called_tools: set[str] = set()
        self._tests: dict[str, None] = {}
        self._has_shown_any = False
        self._turn_count = 0
        self._call_count = 0
        self._failed_call_count = 0
        self._marked: Counter[str] = Counter()
        self._hidden_turn_count = 0
        self._failed_turn_count = 0
        #: Under `--follow`, whether the next views repeat a turn in order to show its late calls.
        self.is_repeating = False
        self._unfinished: set[str | None] = set()

    def add_file(self, declared: Declarations, called: Iterable[str]) -> None:
        self._declared.update(declared.params)
        self._called_tools.update(called)

    def add_tests(self, tests: Iterable[str]) -> None:
        if len(self._tests) <= _MAX_LISTED:
            self._tests |= dict.fromkeys(tests)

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
        if view.turn is not None and not self.is_repeating:
            self._turn_count += 1
            self._failed_turn_count += self.is_for_page and view.has_failure()
        for call in view.calls:
            was_counted = self.is_repeating and call.id in self._unfinished
            is_refused = isinstance(call, RefusedCall)
            self._call_count += (not is_refused) - was_counted
            self._marked["refused"] += is_refused
            self._marked["flagged"] += bool(call.flagged) and not was_counted
            self._marked["approved"] += bool(call.approved) and not was_counted
            self._marked["unjudged"] += bool(call.unjudged)
            self._failed_call_count += failed_or_unfinished(call) - was_counted
            if call.unfinished and len(self._unfinished) < _MAX_REMEMBERED:
                self._unfinished.add(call.id)

    def never_called(self) -> list[str]:
        """Return the declared tools that were never called, or `[]` if calls may be missing."""
        if self.may_lack_calls:
            return []
        return sorted(self._declared - self._called_tools)

    def why_nothing_matched(self, has_test: bool) -> str | None:
        """If the filters matched nothing, say so, and list the tests or tools that there are."""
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
        if self._failed_turn_count:
            parts[0] += f", {self._failed_turn_count:,} failed"
        if self._failed_call_count and self.is_for_page:
            parts[1] += f", {self._failed_call_count:,} failed or unfinished"
        elif self._failed_call_count:
            parts.append(f"{self._failed_call_count:,} failed or unfinished")
        parts += [f"{count:,} {mark}" for mark, count in self._marked.items() if count]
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

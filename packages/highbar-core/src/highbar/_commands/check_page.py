"""`check --html`: the page of the groups that did not hold, or had refused or approved calls."""

from __future__ import annotations

from collections import Counter

from .._reading.text import pluralize
from .._rules.verdict import BROKEN, HELD, UNVERIFIED
from .._store.evidence import StoreFacts
from .._store.groups import Group
from .._store.store import Store
from .._viewer.filters import Filters
from .._viewer.page import PageOutput
from .._viewer.showing import Showing
from .._viewer.status import Status
from .._viewer.summary import Summary
from .._viewer.views import views_of
from .rules import Outcome, worst_of


class CheckPage:
    def __init__(self, path: str, facts: StoreFacts, store: Store, status: Status) -> None:
        summary = Summary(Filters(), is_for_page=True)
        summary.may_lack_calls = True  # most groups that held are left out
        self._page = PageOutput(path, status, summary)
        self._showing = Showing(self._page, Filters(), summary)
        self._facts = facts
        self._store = store
        self._groups: Counter[str] = Counter()
        #: The groups that held. They come last, so that they do not crowd a breach off the page.
        self._held: list[tuple[str, Group]] = []

    def add(self, name: str, group: Group, outcomes: dict[str, Outcome]) -> None:
        failures = {rule: each for rule, each in outcomes.items() if each.status != HELD}
        if not failures:
            self._held.append((name, group))
            return
        worst = worst_of(failures.values())
        self._groups[worst.status] += 1
        messages = [f"{rule} is {each.status}\n{each.message}" for rule, each in failures.items()]
        self._show(name, group, worst._replace(message="\n\n".join(messages)))

    def _show(self, name: str, group: Group, outcome: Outcome) -> None:
        entry = {"name": name or "all turns", "outcome": outcome.status, "cautions": []}
        self._page.begin_test(entry | {"message": outcome.message}, set(outcome.offenders))
        index = self._facts.evidence_of(group, self._store.chunks).index
        self._showing.show(views_of(index))

    def finish(self, counts: dict[str, Counter[str]]) -> None:
        for name, group in self._held:
            self._show(name, group, Outcome(HELD))
        total = max((each.total() for each in counts.values()), default=0)
        numbers = self._groups + Counter({HELD: total - self._groups.total()})
        parts = [
            f"{numbers[word]:,} {word}" for word in (BROKEN, UNVERIFIED, HELD) if numbers[word]
        ]
        self._page.headline = f"{pluralize(total, 'group')}: {', '.join(parts)}"
        self._page.passed = not self._groups
        self._page.finish()

"""What the commands say of the files that they have read."""

from __future__ import annotations

from .._reading.text import short_text
from .._store.keys import Where
from .._store.store import Store
from .._viewer.status import Status, UsageError


def report_files(store: Store, status: Status) -> None:
    for facts in store.files:
        if facts.error is not None:
            raise UsageError(facts.error)
    empty = status.report_damage(store.files)
    if empty and any(store.asked_keys) and all(facts.is_empty for facts in store.files):
        raise UsageError(empty)
    require_keys(store)
    if empty:
        status.print_message(empty)


def require_keys(store: Store) -> None:
    for key in store.asked_keys:
        if key is not None and key not in store.keys.found:
            raise UsageError(store.keys.why_not_found(key))


def nothing_matches(where: Where) -> str:
    return "nothing matches " + " ".join(f"--where {short_text('='.join(x), 80)}" for x in where)

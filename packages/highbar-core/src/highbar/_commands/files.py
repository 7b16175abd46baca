"""What `check` and `stats` say of the files that they have read."""

from __future__ import annotations

from .._store.store import Store
from .._viewer.status import Status, UsageError


def report_files(store: Store, key: str | None, status: Status) -> None:
    for facts in store.files:
        if facts.error is not None:
            raise UsageError(facts.error)
    empty = status.report_damage(store.files)
    if key is not None and not store.keys.was_found:
        is_all_empty = all(facts.is_empty for facts in store.files)
        raise UsageError(empty if empty and is_all_empty else store.keys.why_not_found(key))
    if empty:
        status.print_message(empty)

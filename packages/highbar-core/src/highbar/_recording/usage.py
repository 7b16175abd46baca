"""A turn's totals of its model calls."""

from __future__ import annotations

from functools import reduce
from threading import get_ident
from typing import Any

from .._encoding.encoder import Encoder
from . import fields
from .lines import NOTHING, JsonFragment

#: The counts of an `llm` record, and what their totals are called.
TOKEN_COUNTS = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cache_tokens": "cached_input_tokens",
}
LABELS = ("model", "provider")
#: For counts and labels, which the user's `redact` and `max_value_bytes` do not apply to.
FACT_ENCODER = Encoder()


class UsageTotals:
    """Each thread adds to totals of its own, so that none needs a lock."""

    __slots__ = ("_by_thread",)

    def __init__(self) -> None:
        self._by_thread: dict[int, dict[str, Any]] = {}

    def add(self, facts: dict[str, Any]) -> None:
        """Count one model call."""
        usage = {total: facts.get(name) for name, total in TOKEN_COUNTS.items()}
        usage |= {name: facts.get(name) for name in LABELS}
        usage["llm_calls"] = 1
        thread = get_ident()
        if thread in self._by_thread:
            usage = _sum(self._by_thread[thread], usage)
        self._by_thread[thread] = usage

    def field(self) -> JsonFragment:
        """Return the `usage` field, or nothing if there was no model call."""
        if not self._by_thread:
            return NOTHING
        usage = reduce(_sum, self._by_thread.copy().values())
        known = {name: value for name, value in usage.items() if value is not None}
        return fields.value(FACT_ENCODER, "usage", known)


def _sum(one: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
    """A count with an unknown part becomes None, and so does a label that differs."""
    total: dict[str, Any] = dict.fromkeys(one)
    for name, value in one.items():
        if name in LABELS:
            if value == other[name]:
                total[name] = value
        elif value is not None and other[name] is not None:
            total[name] = value + other[name]
    return total

"""A turn's totals of its model calls."""

from __future__ import annotations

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
    """A total with an unknown part becomes None, and so does a label that differs between calls."""

    __slots__ = ("_calls", "_totals")

    def __init__(self) -> None:
        self._calls = 0
        self._totals: dict[str, Any] = {}

    def add(self, facts: dict[str, Any]) -> None:
        """Count one model call."""
        totals = self._totals
        self._calls += 1
        for key, total in TOKEN_COUNTS.items():
            count = facts.get(key)
            totals.setdefault(total, 0)
            # No function is called between the read and the write, so no thread can cut in.
            if count is None or totals[total] is None:
                totals[total] = None
            else:
                totals[total] += count
        for key in LABELS:
            if totals.setdefault(key, facts.get(key)) != facts.get(key):
                totals[key] = None

    def field(self) -> JsonFragment:
        """Return the `usage` field, or nothing if there was no model call."""
        if not self._calls:
            return NOTHING
        usage = {key: value for key, value in self._totals.copy().items() if value is not None}
        return fields.value(FACT_ENCODER, "usage", {**usage, "llm_calls": self._calls})

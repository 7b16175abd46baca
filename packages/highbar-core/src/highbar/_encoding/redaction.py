"""The keys whose values are withheld."""

from __future__ import annotations

from collections.abc import Iterable

from .._format import REDACTED
from .text import quote, replace_surrogates

REDACTED_JSON = quote(REDACTED)


class RedactedKeys:
    """A set of keys, in any letter case."""

    __slots__ = ("_as_json", "keys")

    def __init__(self, keys: Iterable[str]) -> None:
        self.keys = frozenset(replace_surrogates(key).casefold() for key in keys)
        # Without the opening quote, so that `kwargs.card` is found too.
        self._as_json = tuple(f"{quote(key)[1:]}:".casefold() for key in self.keys)

    def __contains__(self, key: str) -> bool:
        """`kwargs.card` matches `card` too: a keyword that clashes with a parameter is named so."""
        if not self.keys:
            return False
        folded = key.casefold()
        return folded in self.keys or folded.rpartition(".")[2] in self.keys

    def may_be_in(self, json_text: str) -> bool:
        """A quick test of text that we encoded. False is certain; True is not."""
        if not self.keys:
            return False
        folded = json_text.casefold()
        return any(key in folded for key in self._as_json)

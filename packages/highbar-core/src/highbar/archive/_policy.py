"""`RedactionPolicy`: what the `redacted` mode is to remove."""

from __future__ import annotations

import re
from collections.abc import Iterable


class RedactionPolicy:
    """What `privacy="redacted"` removes from an envelope.

    Args:
        id: The policy's name, which the envelope gives as `privacy.policyId`.
        keys: Keys whose values are removed, at any depth and in any spelling. Such a value is
            also removed from every text that quotes it.
        patterns: Regular expressions. Any text that one of them matches is removed.
    """

    def __init__(
        self, id: str, keys: Iterable[str] = (), patterns: Iterable[str | re.Pattern[str]] = ()
    ) -> None:
        if not isinstance(id, str) or not id:
            raise ValueError(f"a policy's id must be a non-empty string, not {id!r}")
        self.id = id

        if isinstance(keys, str):
            keys = [keys]
        self.keys: tuple[str, ...] = tuple(keys)
        if not all(isinstance(key, str) and key for key in self.keys):
            raise ValueError(f"a policy's keys must be non-empty strings, not {self.keys!r}")

        if isinstance(patterns, (str, re.Pattern)):
            patterns = [patterns]
        self.patterns: tuple[re.Pattern[str], ...] = tuple(map(re.compile, patterns))

"""Kinds of value that may differ between a recording and today's run."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import pytest

from .canonical import canonical

_DATE = r"(?<!\d)\d{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01])(?!\d)"
_TIME = r"[T ]\d\d:\d\d"
_KINDS = {
    # With dashes, or a random one as `uuid4().hex` writes it.
    "uuid": r"(?i:[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}"
    r"|(?<![\da-f])[\da-f]{12}4[\da-f]{3}[89ab][\da-f]{15}(?![\da-f]))",
    "datetime": rf"{_DATE}{_TIME}(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?",
    "date": rf"{_DATE}(?!{_TIME})",
}


def kinds_of(marker: pytest.Mark) -> Sequence[str]:
    kinds = marker.kwargs.get("vary", ())
    if marker.args or marker.kwargs.keys() - {"vary"}:
        pytest.fail("The `replay` marker takes only `vary=[...]`.", pytrace=False)
    is_list = isinstance(kinds, list | tuple | set | frozenset)
    if not is_list or not all(isinstance(kind, str) and kind in _KINDS for kind in kinds):
        pytest.fail(f"`vary` is a list of names from {list(_KINDS)}, not {kinds!r}.", pytrace=False)
    return sorted(set(kinds))


class Variation:
    """Pairs recorded values with today's, one to one, for the whole of a test."""

    def __init__(self, kinds: Sequence[str]) -> None:
        self.is_on = bool(kinds)
        groups = [f"(?P<{kind}>{_KINDS[kind]})" for kind in kinds]
        matches_nothing = "(?!)"
        self._pattern = re.compile("|".join(groups) or matches_nothing, re.ASCII)
        self._today: dict[str, str] = {}  # by recorded value

    def split(self, body: Any) -> tuple[str, list[str]]:
        """Return the text that must be equal, and the values that may differ."""
        values: list[str] = []
        if self.is_on:
            body = self.mask_body(body, values)
        return canonical(body), values

    def mask_body(self, body: dict[str, Any], found: list[str]) -> dict[str, Any]:
        """Mask all but the model's name: with another date in it, that is another model."""
        rest = dict(body)
        model = {}
        if "model" in rest:
            model["model"] = rest.pop("model")
        return {**model, **self._mask(rest, found)}

    def _mask(self, value: Any, found: list[str]) -> Any:
        """Return the value with a placeholder for each part that may differ, and collect those."""
        if isinstance(value, str):
            found += [match[0] for match in self._pattern.finditer(value)]
            return self._mask_text(value)
        if isinstance(value, list):
            return [self._mask(item, found) for item in value]
        if isinstance(value, dict):
            masked = {}
            for key in sorted(value, key=self._mask_text):
                name = self._mask(key, found)
                while name in masked:  # several keys are ids
                    name += "'"
                masked[name] = self._mask(value[key], found)
            return masked
        return value

    def _mask_text(self, text: str) -> str:
        return self._pattern.sub(lambda match: f"<any {match.lastgroup}>", text)

    def conflict(self, recorded: list[str], today: list[str]) -> str | None:
        """Say why these values cannot be paired, if they cannot."""
        forward = dict(self._today)
        backward = {new: old for old, new in forward.items()}
        if len(recorded) != len(today):
            return "the number of values differs"
        for old, new in zip(recorded, today, strict=True):
            if forward.setdefault(old, new) != new:
                return f"the recorded {old} is both {forward[old]} and {new} today"
            if backward.setdefault(new, old) != old:
                return f"today's {new} was recorded as both {backward[new]} and {old}"
        return None

    def pair(self, recorded: list[str], today: list[str]) -> None:
        self._today.update(zip(recorded, today, strict=True))

    def update(self, value: Any) -> Any:
        """Return part of a reply with today's values. One that the model made up stays as it is."""
        if isinstance(value, str):
            return self._pattern.sub(
                lambda match: self._today.setdefault(match[0], match[0]), value
            )
        if isinstance(value, list):
            return [self.update(item) for item in value]
        if isinstance(value, dict):
            return {self.update(key): self.update(item) for key, item in value.items()}
        return value

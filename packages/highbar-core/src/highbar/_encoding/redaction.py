"""The keys whose values are withheld, and taking those values out of plain data."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from typing import Any

from .converters import NON_TEXT_SCALARS
from .text import looks_like_json, parse_json_text, pointer_step, quote, replace_surrogates

#: What stands in the place of a value that is withheld.
REDACTED = "[redacted]"
REDACTED_JSON = quote(REDACTED)


class RedactedKeys:
    """A set of keys, in any letter case."""

    __slots__ = ("_endings", "keys")

    def __init__(self, keys: Iterable[str]) -> None:
        self.keys = frozenset(replace_surrogates(key).casefold() for key in keys)
        # A key ends in `":`, or in JSON text within a string, in an escaped quote. There it may
        # also be spelt with `\\u` escapes. With no opening quote, `kwargs.card` is found too.
        spellings = [quote(key)[1:-1].casefold() for key in self.keys]
        self._endings = (*(f'{s}":' for s in spellings), *(f"{s}\\" for s in spellings), "\\\\u")

    def __contains__(self, key: str) -> bool:
        """`kwargs.card` matches `card` too: a keyword that clashes with a parameter is named so."""
        if not self.keys:
            return False
        folded = key.casefold()
        return folded in self.keys or folded.rpartition(".")[2] in self.keys

    def may_be_in(self, encoded: str) -> bool:
        """A quick test of JSON that we encoded. False is certain; True is not."""
        if not self.keys:
            return False
        folded = encoded.casefold()
        if "\\" not in folded:
            return any(ending in folded for ending in self._endings[: len(self.keys)])
        return any(ending in folded for ending in self._endings)

    def redact_json_text(self, text: str) -> str | None:
        """Return a text with its redacted keys' values replaced, or None if it needs no change.

        Text that begins as JSON does, names such a key and cannot be parsed is withheld whole.
        """
        if not self.keys or not looks_like_json(text):
            return None
        folded = text.casefold()
        if "\\u" not in folded and not any(key in folded for key in self.keys):
            return None
        parsed = parse_json_text(text)
        if parsed is None:
            names = "|".join(map(re.escape, self.keys))
            if re.search(rf'"(?:{names})\\*"\s*:', folded):
                return REDACTED
            return None
        redaction = Redaction(self)
        try:
            redacted = redaction.apply(parsed, "")
            if redaction.pointers:
                return json.dumps(redacted, ensure_ascii=False)
        except RecursionError:
            return REDACTED
        return None


class Redaction:
    """Makes a redacted copy of plain data, and lists the places that it changed."""

    __slots__ = ("_keys", "_steps", "pointers")

    def __init__(self, keys: RedactedKeys) -> None:
        self.pointers: list[str] = []
        self._keys = keys
        #: Rows repeat their keys. For each: its step in a pointer if it is redacted, or else "".
        self._steps: dict[str, str] = {}

    def apply(self, value: Any, pointer: str) -> Any:
        kind = type(value)
        if kind is dict:
            return self._apply_to_dict(value, pointer)
        if kind is list or kind is tuple:
            return [
                item if type(item) in NON_TEXT_SCALARS else self.apply(item, f"{pointer}/{number}")
                for number, item in enumerate(value)
            ]
        if kind is str:
            redacted = self._keys.redact_json_text(value)
            if redacted is not None:
                self.pointers.append(pointer)
                return redacted
        return value

    def _apply_to_dict(self, value: dict[str, Any], pointer: str) -> dict[str, Any]:
        copy, steps = value.copy(), self._steps
        for key, item in copy.items():
            if key not in steps:
                steps[key] = f"/{pointer_step(key)}" if key in self._keys else ""
            if steps[key]:
                copy[key] = REDACTED
                self.pointers.append(pointer + steps[key])
            elif type(item) not in NON_TEXT_SCALARS and (type(item) is not str or '"' in item):
                copy[key] = self.apply(item, f"{pointer}/{pointer_step(key)}")
        return copy

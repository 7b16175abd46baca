"""Covered keys inside a text, such as a tool's JSON or the repr of a dict in an error."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator

_TOKEN = re.compile(
    r"""(?P<quote>["'])(?P<text>(?:\\.|(?!(?P=quote)).)*+)(?P=quote)?(?P<key>\s*:)?"""
    r"|(?P<number>-?\d[\d.]*)|(?P<open>[\[{(])|(?P<close>[]})])|,"
)


class KeysInText:
    """Goes by tokens, since the text may be Python's, be cut short, or stand in a sentence."""

    def __init__(self, keys: Iterable[str]) -> None:
        spellings = {form for key in keys for form in (key, json.dumps(key)[1:-1])}
        names = "|".join(map(re.escape, spellings)) or "(?!)"
        self._key = re.compile(rf"""["'](?:{names})["']\s*:""", re.IGNORECASE)

    def values(self, text: str) -> Iterator[str]:
        """Yield each text and number under such a key."""
        done = 0
        while key := self._key.search(text, done):
            depth, done = 0, key.end()
            for token in _TOKEN.finditer(text, done):
                depth += bool(token["open"]) - bool(token["close"])
                leaf = token["text"] or token["number"]
                if leaf and not (token["key"] and leaf.isidentifier()):
                    yield from (leaf, _unescaped(leaf))
                done = token.end()
                if depth <= 0:
                    break
        if '\\"' in text:  # JSON text inside JSON text
            for token in _TOKEN.finditer(text):
                if (leaf := token["text"]) and (inner := _unescaped(leaf)) != leaf:
                    yield from self.values(inner)


def _unescaped(text: str) -> str:
    try:
        return str(json.loads(f'"{text}"'))
    except ValueError:
        return text

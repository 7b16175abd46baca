"""Finding a key's value inside a text, such as a tool's JSON or a dict's repr in an error."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator

_TOKEN = re.compile(
    r"""
      (?P<quote>["'])
      (?P<string>(?:\\.|(?!(?P=quote)).)*+)
      (?P=quote)?                # missing if the text was cut short
      (?P<colon>\s*:)?           # present if the string is a key
    | (?P<number>-?\d[\d.]*)
    | (?P<open>[\[{(])
    | (?P<close>[]})])
    | ,                          # ends a value that is no token, such as null
    """,
    re.VERBOSE,
)
_MATCHES_NOTHING = "(?!)"


class KeysInText:
    """Finds the values of some keys, in any letter case.

    It reads tokens instead of parsing JSON, because the text may be Python's, be cut short, or
    stand in the middle of a sentence.
    """

    def __init__(self, keys: Iterable[str]) -> None:
        spellings = set()
        for key in keys:
            spellings.add(key)
            spellings.add(json.dumps(key)[1:-1])
        any_key = "|".join(map(re.escape, spellings)) or _MATCHES_NOTHING
        self._key_and_colon = re.compile(rf"""["'](?:{any_key})["']\s*:""", re.IGNORECASE)

    def values(self, text: str) -> Iterator[str]:
        """Yield each string and number under one of the keys, both as written and unescaped."""
        key = self._key_and_colon.search(text)
        while key is not None:
            end = key.end()
            for token in _tokens_of_value(text, key.end()):
                end = token.end()
                value = token["string"] or token["number"]
                if not value:
                    continue
                # An inner key like "street" is only a label. One like "ann@x.example" is data.
                if token["colon"] and value.isidentifier():
                    continue
                yield value
                yield _unescape(value)
            key = self._key_and_colon.search(text, end)

        if '\\"' in text:  # a string in the text may itself hold JSON
            for token in _TOKEN.finditer(text):
                string = token["string"] or ""
                unescaped = _unescape(string)
                if unescaped != string:
                    yield from self.values(unescaped)


def _tokens_of_value(text: str, start: int) -> Iterator[re.Match[str]]:
    """Yield the tokens of the value at `start`: a single one, or all up to its closing bracket."""
    depth = 0
    for token in _TOKEN.finditer(text, start):
        yield token
        if token["open"]:
            depth += 1
        elif token["close"]:
            depth -= 1
        if depth <= 0:
            return


def _unescape(string: str) -> str:
    if "\\" not in string:
        return string
    try:
        return str(json.loads(f'"{string}"'))
    except ValueError:
        return string

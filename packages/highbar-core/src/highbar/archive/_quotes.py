"""Finding where texts quote any of many secrets, without trying each secret at each place."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus

_PREFIX = 4  # a secret shorter than this counts only as a word of its own
_GROWTH = 4


class Quotes:
    def __init__(self, secrets: Iterable[str]) -> None:
        once = {form for secret in secrets for form in _spellings(secret)}
        # Twice, as in an error that quotes JSON text.
        self._forms = {form for each in once for form in _spellings(each) if form}
        # A coarse trie: prefixes of 4, 16, 64… characters. A form's longest has its length.
        self._lengths: dict[str, set[int]] = {}
        short = []
        for form in self._forms:
            if len(form) < _PREFIX:
                short.append(re.escape(form))
            size = _PREFIX
            while size <= len(form):
                lengths = self._lengths.setdefault(form[:size], set())
                size *= _GROWTH
                if size > len(form):
                    lengths.add(len(form))
        words = "|".join(sorted(short, key=len, reverse=True))
        # Only ASCII joins a word to its neighbours: some scripts are written with no spaces.
        whole_word = rf"(?<![A-Za-z0-9])(?:{words})(?![A-Za-z0-9])"
        self._short = re.compile(whole_word) if short else None

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        if self._short is not None:
            yield from (match.span() for match in self._short.finditer(text))
        for start in range(len(text) if self._lengths else 0):
            size = _PREFIX
            while (
                start + size <= len(text) and (head := text[start : start + size]) in self._lengths
            ):
                for length in self._lengths[head]:
                    if start + length <= len(text) and text[start : start + length] in self._forms:
                        yield start, start + length
                size *= _GROWTH


def _spellings(secret: str) -> set[str]:
    """Return a secret as it is, and as an error message, JSON text or a URL would hold it."""
    quoted = (
        repr(secret),
        ascii(secret),
        json.dumps(secret),
        json.dumps(secret, ensure_ascii=False),
    )
    raw = secret.encode(errors="replace")
    return {
        *(secret, secret.strip(), repr(f'"{secret}')[2:-1]),
        *(text[1:-1] for text in quoted),
        *(quote(raw), quote(raw, safe=""), quote_plus(raw)),
    }

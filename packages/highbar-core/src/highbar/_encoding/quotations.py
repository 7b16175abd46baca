"""Finding the places where a text quotes a secret."""

from __future__ import annotations

import html
import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus

#: A secret shorter than this counts only as a whole word, or it would be found everywhere.
_SHORTEST_PREFIX = 4
#: Each indexed prefix is this many times as long as the one before: 4, 16, 64 and so on.
_PREFIX_GROWTH = 4


class QuotationFinder:
    """Finds secrets in texts, as they are or escaped for JSON, Python or a URL.

    There can be thousands of secrets, too many to try each at every place in a text. So they are
    indexed by their prefixes, and most places cost one look-up.
    """

    def __init__(self, secrets: Iterable[str]) -> None:
        escaped_once: set[str] = set()
        for secret in secrets:
            escaped_once |= _spellings_of(secret)
        # An error that quotes JSON text escapes what is in it a second time.
        self._spellings: set[str] = set()
        for spelling in escaped_once:
            self._spellings |= _spellings_of(spelling)
        self._spellings.discard("")

        #: For each prefix, the lengths of the spellings that have it as their longest prefix.
        self._lengths_by_prefix: dict[str, set[int]] = {}
        short = []
        for spelling in self._spellings:
            if len(spelling) < _SHORTEST_PREFIX:
                short.append(spelling)
            else:
                self._add_to_index(spelling)
        self._short_words = _whole_word_pattern(short)

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        """Yield the start and end of each quotation. They come in no order, and may overlap."""
        if self._short_words is not None:
            for match in self._short_words.finditer(text):
                yield match.span()
        if not self._lengths_by_prefix:
            return
        for start in range(len(text)):
            size = _SHORTEST_PREFIX
            while start + size <= len(text):
                lengths = self._lengths_by_prefix.get(text[start : start + size])
                if lengths is None:
                    break
                for length in lengths:
                    end = start + length
                    if end <= len(text) and text[start:end] in self._spellings:
                        yield start, end
                size *= _PREFIX_GROWTH

    def _add_to_index(self, spelling: str) -> None:
        size = _SHORTEST_PREFIX
        while size * _PREFIX_GROWTH <= len(spelling):
            # This entry only tells a search to go on to the next longer prefix.
            self._lengths_by_prefix.setdefault(spelling[:size], set())
            size *= _PREFIX_GROWTH
        self._lengths_by_prefix.setdefault(spelling[:size], set()).add(len(spelling))


def _whole_word_pattern(words: list[str]) -> re.Pattern[str] | None:
    if not words:
        return None
    longest_first = sorted(map(re.escape, words), key=len, reverse=True)
    any_word = "|".join(longest_first)
    # Not `\b`: some scripts are written without spaces, so only an ASCII neighbour extends a word.
    return re.compile(rf"(?<![A-Za-z0-9])(?:{any_word})(?![A-Za-z0-9])")


def _spellings_of(secret: str) -> set[str]:
    """Return a secret as it is, and as an error message, JSON text or a URL would hold it."""
    as_bytes = secret.encode(errors="replace")
    return {
        secret,
        secret.strip(),
        repr(secret)[1:-1],
        repr(f'"{secret}')[2:-1],  # `repr` escapes a ' only in a text that also holds a "
        ascii(secret)[1:-1],
        json.dumps(secret)[1:-1],
        json.dumps(secret, ensure_ascii=False)[1:-1],
        quote(as_bytes),
        quote(as_bytes, safe=""),
        quote_plus(as_bytes),
        quote(as_bytes, safe="!$&'()*+,;=:@/?"),  # as little as a URL's path or query needs
        repr(as_bytes)[2:-1],
        html.escape(secret),
    }

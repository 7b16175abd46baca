"""`Scrubber`: takes secrets out of plain data, for traces, envelopes and recordings alike."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from .._guard import import_before_fork
from .converters import NON_TEXT_SCALARS
from .secret_keys import SecretKeys
from .text import parse_json_text, pointer_step, quote

#: What stands in the place of a value that is withheld.
REDACTED = "[redacted]"
REDACTED_JSON = quote(REDACTED)

#: A key, and the value that was withheld under it.
Secret = tuple[str, Any]

import_before_fork("highbar._encoding.secrets_in_text")


class Scrubber:
    """Returns scrubbed copies, and notes what it took out and where.

    Args:
        keys: The keys whose values it removes.
        is_printed: Whether the texts are a program's output, such as a result or an error. In any
            other text, `key=value` is taken to be the user's own words unless it is in a URL.
        find_more: Yields the start and end of anything else to remove from a text or a number.
        is_harmless: Returns whether a value may stay although its key is secret.
    """

    __slots__ = ("_find_more", "_is_harmless", "_is_printed", "found", "keys", "pointers")

    def __init__(
        self,
        keys: SecretKeys,
        is_printed: bool = False,
        find_more: Callable[[str], Iterable[tuple[int, int]]] | None = None,
        is_harmless: Callable[[Any], bool] | None = None,
    ) -> None:
        self.keys = keys
        #: A JSON Pointer to each value that was changed.
        self.pointers: list[str] = []
        self.found: list[Secret] = []
        self._is_printed = is_printed
        self._find_more = find_more
        self._is_harmless = is_harmless

    def withholds(self, key: object, value: object) -> bool:
        """Whether the value under this key is a secret, which is then noted."""
        if type(key) is bytes:
            key = key.decode("latin-1")
        if type(key) is not str or not self.keys.hides(key, value):
            return False
        if self._is_harmless is not None and self._is_harmless(value):
            return False
        self.found.append((key, value))
        return True

    def withholds_pair(self, item: Any) -> bool:
        """As `withholds`, for a list item that may be a key and a value, such as a header."""
        is_pair = (type(item) is list or type(item) is tuple) and len(item) == 2
        return is_pair and self.withholds(*item)

    def scrub(self, value: Any, pointer: str = "") -> Any:
        kind = type(value)
        if kind is dict:
            return self._scrub_dict(value, pointer)
        if kind is list or kind is tuple:
            return self._scrub_list(value, pointer)
        if value is None or kind is bool:
            return value
        if kind is str or self._find_more is not None:  # a number that holds a secret becomes text
            text = str(value)
            scrubbed = self.scrub_text(text)
            if scrubbed != text:
                self.pointers.append(pointer)
                return scrubbed
        return value

    def _scrub_dict(self, members: dict[str, Any], pointer: str) -> dict[str, Any]:
        scrubbed = {}
        ordinary = self.keys.ordinary if self._find_more is None else ()
        for key, item in members.items():
            kind = type(item)
            if key in ordinary and (
                kind in NON_TEXT_SCALARS
                or (kind is str and not ('"' in item or "'" in item or "=" in item or "@" in item))
            ):
                scrubbed[key] = item  # the usual case; this shortcut halves the time for a table
                continue
            name = key if key.isidentifier() and self._find_more is None else self.scrub_text(key)
            if name != key:
                name = f"{name}#{len(scrubbed)}"  # or two scrubbed keys could be the same
                self.pointers.append(pointer)
            place = f"{pointer}/{pointer_step(name)}"
            if self.withholds(key, item):
                self.pointers.append(place)
                scrubbed[name] = REDACTED
            else:
                scrubbed[name] = self.scrub(item, place)
        return scrubbed

    def _scrub_list(self, items: Iterable[Any], pointer: str) -> list[Any]:
        scrubbed = []
        for number, item in enumerate(items):
            if type(item) is dict:
                item = self._scrub_dict(item, f"{pointer}/{number}")
            elif self.withholds_pair(item):
                self.pointers.append(f"{pointer}/{number}/1")
                item = [item[0], REDACTED]
            elif type(item) not in NON_TEXT_SCALARS or self._find_more is not None:
                item = self.scrub(item, f"{pointer}/{number}")
            scrubbed.append(item)
        return scrubbed

    def scrub_text(self, text: str) -> str:
        spans: list[tuple[int, int, str]] = []
        if self.keys.may_be_in_text(text):
            parsed = parse_json_text(text, or_string=True)
            if parsed is None:
                spans += self._spans_by_key(text)
            else:
                text = self._scrub_json_text(text, parsed)
        if self._find_more is not None:
            spans += [(start, end, REDACTED) for start, end in self._find_more(text)]
        return _replace(text, spans) if spans else text

    def _scrub_json_text(self, text: str, parsed: Any) -> str:
        inner = Scrubber(self.keys, self._is_printed, is_harmless=self._is_harmless)
        inner.found = self.found
        try:
            scrubbed = inner.scrub(parsed)
            return json.dumps(scrubbed, ensure_ascii=False) if inner.pointers else text
        except RecursionError:
            return REDACTED

    def _spans_by_key(self, text: str) -> Iterator[tuple[int, int, str]]:
        try:
            # Slow to import, and seldom needed.
            from .secrets_in_text import find_secrets, strings_and_numbers_in
        except ImportError:  # as when a deploy has replaced the files: withhold it all
            yield 0, len(text), REDACTED
            return
        for start, end, key, mark, is_public in find_secrets(text, self.keys, self._is_printed):
            value = text[start:end]
            if self._is_harmless is not None and self._is_harmless(value):
                continue
            if re.match(r"[\w.]*[\[({<]", value) and value != REDACTED and not is_public:
                self.found.append((key, list(map(_unescaped, strings_and_numbers_in(value)))))
            self.found += [(key, each) for each in _unescaped("" if is_public else value)]
            yield start, end, f"{mark}{REDACTED}{mark}"


def _unescaped(text: str) -> set[str]:
    """Return a part of a text as it stands, and as it was before any escaping."""
    from urllib.parse import unquote_plus

    spellings = {text, unquote_plus(text)} if "%" in text else {text}
    with suppress(ValueError):
        while "\\" in text:
            text = json.loads('"' + text.replace("\\'", "'") + '"')
            spellings.add(text)
    return spellings


def _replace(text: str, spans: list[tuple[int, int, str]]) -> str:
    """Replace each span, and each run of overlapping ones, once."""
    parts = []
    handled_up_to = 0
    for start, end, replacement in sorted(spans):
        if start == end:  # a pattern can match the empty text
            continue
        if start >= handled_up_to:  # otherwise it overlaps the span before, and extends that
            parts += [text[handled_up_to:start], replacement]
        handled_up_to = max(handled_up_to, end)
    parts.append(text[handled_up_to:])
    return "".join(parts)

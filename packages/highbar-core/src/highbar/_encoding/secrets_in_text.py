"""Finding secrets by their keys in a text that cannot be parsed.

The text may be Python's or JSON, be cut short or escaped several times, and stand in the middle of
a sentence. So a key is known by the punctuation around it, and its value is read from there.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from .secret_keys import SecretKeys

# 'key': value, or ('key', value)
_QUOTED_KEY = re.compile(
    r"""(?<!\\)(?=(?P<quote>\\*+["'])(?P<key>[^"'\\\n]{1,200}+)(?P=quote)\s*+(?P<mark>[:,])\s*+(?P<value>))"""
)
# key=value, key = "value", or user[key]=value
_ASSIGNED_KEY = re.compile(
    r"""(?<![\w.-])(?P<key>[\w.-]++)(?:]|%5[Dd])?(?: ?= ?(?=[bru]?\\*+["'])|=(?!=))"""
)
# Digits and a slash or the like are a port, with an @ further on.
_URL_PASSWORD = re.compile(
    r""":(?:\\*+/){2}(?P<user>[^\s/:?#\["',|]{0,200}+):(?!\d++[/?,;|'\])])"""
    r"""(?P<password>[^\s/"]{1,2000}|[^\s@"']{1,200}+)@"""
)
# A line break is `\n` in a text that has been escaped.
_SPACE = r"(?:\s|\\+[nrt])*"
_ENDS_IN_ITEM_START = re.compile(rf"[{{,]{_SPACE}[bru]?\Z")
_ENDS_IN_PAIR_START = re.compile(rf"(?:[\[({{]|[\])],){_SPACE}[\[(]{_SPACE}[bru]?\Z")
_PAIR_END = re.compile(rf"""\\*["']?{_SPACE}[\])]""")
_OPENING_QUOTE = re.compile(r"""[bfru]?(\\*+)(["'])""")
_OPENING_BRACKET = re.compile(r"(?:[A-Za-z_][\w.]*+)?[\[({]|<")
_QUOTE_OR_BRACKET = re.compile(r"""(?<!\\)\\*+["']|[\[\](){}<>]""")
# It ends at a space, an `&`, a closing quote or the next `key=`.
_BARE_VALUE = re.compile(
    r"(?:(?i:bearer|basic|token) )?"
    r"""(?:[^\s&"'\\<,;]|["'](?=\w)|\\++(?![nr"'])|[,;](?![\w-]++=))++"""
)
_COOKIES = re.compile(r"""(?:[^\s&"'\\<]|(?<=;) (?=[\w-]++=))++""")
_BARE_ITEM = re.compile(r"""[^\s,\])}"'\\]++""")
_PYTHON_AND_JSON_WORDS = {"None": None, "null": None, "True": True, "False": False}
_PYTHON_AND_JSON_WORDS |= {"true": True, "false": False}
_LOOK_BACK = 200


class Place(NamedTuple):
    """Where a secret stands in a text."""

    start: int
    end: int
    key: str
    #: The quote that its replacement needs, if it stands in a dict and is no string.
    quote: str = ""
    #: Whether the same text is harmless elsewhere, as with `postgres:postgres@` or
    #: `api_key=os.environ["KEY"]`.
    is_public: bool = False


def find_secrets(text: str, keys: SecretKeys, is_printed: bool) -> Iterator[Place]:
    """Yield the places in no order. They may overlap.

    `key=value` counts in a URL's query, and anywhere in a text that `is_printed`.
    """
    if "@" in text and "password" in keys:
        for match in _URL_PASSWORD.finditer(text):
            is_public = match["user"] == match["password"]
            yield Place(*match.span("password"), "password", is_public=is_public)
    if keys.is_named_in(text):
        yield from _after_quoted_keys(text, keys)
        yield from _after_assigned_keys(text, keys, is_printed)


def strings_and_numbers_in(text: str) -> Iterator[str]:
    """Yield the values in a printed list, dict or object, and none of its keys."""
    position = 0
    token = re.compile(r"""(?<!\\)\\*+["']|(?<![\w.])-?\d[\d.]*+""")
    while match := token.search(text, position):
        position = match.end()
        if match[0][-1] not in "\"'":
            yield match[0]
            continue
        end = _end_of_string(text, position, match[0])
        string, position = text[position:end], end + len(match[0])
        if not (string.isidentifier() and text.startswith(":", position)):
            yield string


def _after_quoted_keys(text: str, keys: SecretKeys) -> Iterator[Place]:
    end = 0
    for match in _QUOTED_KEY.finditer(text):
        if match.start() < end or match["key"] not in keys:
            continue
        before = text[max(match.start() - _LOOK_BACK, 0) : match.start()]
        is_pair = match["mark"] == ","
        if is_pair and not _ENDS_IN_PAIR_START.search(before):
            continue
        # In `the "password": is safe`, the word is no value.
        bare = _BARE_ITEM if is_pair or _ENDS_IN_ITEM_START.search(before) else None
        place = _value_at(text, match.start("value"), match["key"], keys, bare, match["quote"])
        if place is None or (is_pair and place.end < len(text) and not _is_last(text, place)):
            continue
        end = place.end
        yield place


def _is_last(text: str, place: Place) -> bool:
    return _PAIR_END.match(text, place.end) is not None


def _after_assigned_keys(text: str, keys: SecretKeys, is_printed: bool) -> Iterator[Place]:
    is_one_word = not re.search(r"\s", text)  # as a form's body or a line of an environment is
    end = 0
    for match in _ASSIGNED_KEY.finditer(text):
        start, key = match.start(), match["key"]
        before = text[start - 1 : start]
        if before == "%":  # `user%5Bpassword%5D`
            key = key[2:]
        elif before == "\\" and key not in keys:  # after `\n`, or JSON's `\u0026` for `&`
            key, before = (key[5:], "&") if key.startswith("u0026") else (key[1:], "")
        if start < end or key not in keys:
            continue
        if is_printed or is_one_word or before in ("?", "&", "#"):
            bare = _COOKIES if key.lower().endswith("cookie") else _BARE_VALUE
            place = _value_at(text, match.end(), key, keys, bare, "")
            if place is not None:
                end = place.end
                yield place


def _value_at(
    text: str, start: int, key: str, keys: SecretKeys, bare: re.Pattern[str] | None, quote: str
) -> Place | None:
    """`bare` matches a value that has no quotes or brackets, if one can stand here."""
    if opening := _OPENING_QUOTE.match(text, start):
        return Place(
            opening.end(), _end_of_string(text, opening.end(), opening[1] + opening[2]), key
        )
    end = start
    if opening := _OPENING_BRACKET.match(text, start):
        end = _end_of_brackets(text, opening.end())
    # `p(ss)w0rd` only begins like a call.
    if bare is not None and (rest := bare.match(text, end)):
        end += len(rest[0].rstrip(",;.)]}>"))
    word = text[start:end]
    if not word or not keys.hides(key, _PYTHON_AND_JSON_WORDS.get(word, word)):
        return None
    return Place(start, end, key, quote, word.startswith(("os.environ", "os.getenv")))


def _end_of_string(text: str, start: int, quote: str) -> int:
    """Return where a string's closing quote is. `quote` includes the backslashes before it."""
    level = len(quote) - 1
    for match in re.compile(rf"(?<!\\)(\\*+){quote[-1]}").finditer(text, start):
        backslashes = len(match[1])
        # More backslashes mean an escaped quote, or a string that ends in a backslash.
        ends_in_backslash = backslashes % (2 * level + 2) == level and (
            text[match.end() : match.end() + 1] in ("", ",", ")", "]", "}")
        )
        if backslashes <= level or ends_in_backslash:
            return max(match.end() - len(quote), match.start())
    return len(text)


def _end_of_brackets(text: str, position: int) -> int:
    """Return the end of the bracket that has just been opened, or of a text that was cut short."""
    depth = 1
    while match := _QUOTE_OR_BRACKET.search(text, position):
        position = match.end()
        if match[0][-1] in "\"'":
            position = _end_of_string(text, position, match[0]) + len(match[0])
        elif match[0] in "[({<":
            depth += 1
        else:
            depth -= 1
            if depth == 0:
                return position
    return len(text)

"""The texts in a withheld value, which are then looked for wherever they could be quoted."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from .._frameworks import ClassSet
from .._guard import reraise_if_from_host
from .argument_converters import argument_converter_for
from .converters import DESCRIPTION, OBJECT, VALUE, defining_class, raw_getattr
from .scrubber import REDACTED, Secret
from .secret_keys import CREDENTIAL_NAMES, fold
from .text import parse_json_text

#: A shorter text could stand anywhere by chance.
MIN_LENGTH = 6
_MAX_LENGTH = 4_096
_LONGEST_PLAIN_WORD = 12
_SECRET_HOLDERS = ClassSet("pydantic._SecretBase", "pydantic.SecretStr", "pydantic.SecretBytes")


def texts_by_key(
    secrets: Iterable[Secret], max_parts: int, min_length: int = MIN_LENGTH, with_words: bool = True
) -> dict[str, str]:
    """Return each text and number in some secrets, with its key. None of their code is run.

    Only the first `max_parts` parts of them are looked at, and the shallow ones come first.
    A plain word inside a withheld object, such as "shipped", counts only `with_words`.
    """
    found: dict[str, str] = {}
    remaining = list(islice(secrets, max_parts))
    first_without_words = max_parts if with_words else len(remaining)
    for position, (key, part) in enumerate(remaining):  # the list grows during the loop
        for text in _texts_of(part):
            if position >= first_without_words and is_plain_word(text):
                continue
            if len(text) >= min_length and text != REDACTED and not _is_a_label(text, key):
                found.setdefault(text[:_MAX_LENGTH], key)
        try:
            # No one long list may use up all that is allowed.
            room = min(max_parts - len(remaining), max_parts // 10)
            remaining += [(key, inner) for inner in islice(_parts_of(part), max(room, 0))]
        except Exception as error:  # what cannot be read is not recorded either
            reraise_if_from_host(error)
    return found


def is_plain_word(text: str) -> bool:
    return len(text) <= _LONGEST_PLAIN_WORD and text.isalpha() and text.islower()


def may_be_quoted_in(json_text: str, secret: str) -> bool:
    """Rule most secrets out quickly: no way of escaping a text changes its letters and digits."""
    return longest_word_of(secret) in json_text


def longest_word_of(secret: str) -> str:
    words: list[str] = re.findall(r"[A-Za-z0-9]+", secret)
    return max(words, key=len, default="")


def _texts_of(value: Any) -> Iterator[str]:
    kind = type(value)
    if kind is bytes:
        yield value[:_MAX_LENGTH].decode(errors="replace")
    elif kind is str:
        yield value
        scheme, _, token = value[:_MAX_LENGTH].partition(" ")
        if token and scheme.lower() in ("bearer", "basic"):
            yield token
    elif kind in _SECRET_HOLDERS:
        yield from _texts_of(raw_getattr(value, "__dict__").get("_secret_value"))
    elif kind is float or (kind is int and value.bit_length() < _MAX_LENGTH):
        yield repr(value).removesuffix(".0")  # 85000.0 may be quoted as 85000


def _is_a_label(text: str, key: str) -> bool:
    """Whether it only names a secret, as a test's "password" or the code `self.api_key` does."""
    if len(text) > 100:
        return False
    name = fold(text).rpartition(".")[2]
    return name in CREDENTIAL_NAMES or name == fold(key)


def _parts_of(value: Any) -> Iterator[object]:
    cls = type(value)
    if cls is str:
        parsed = parse_json_text(value)
        if parsed is not None:
            yield parsed
        return
    if value is None or cls in (int, float, bool):
        return
    kind, read = argument_converter_for(cls)
    if kind is OBJECT:
        for key, item in read(value).items():
            yield item
            # An inner key like "street" is only a label. One like "ann@x.example" is data.
            if type(key) is str and not key.replace("-", "_").isidentifier():
                yield key
    elif cls in _SECRET_HOLDERS or defining_class(cls, "model_dump"):
        yield raw_getattr(value, "__dict__")
    elif kind is VALUE:
        yield read(value)
    elif kind is not DESCRIPTION:
        yield from read(value)

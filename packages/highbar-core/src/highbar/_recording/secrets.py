"""Keeping a withheld argument out of an error that quotes it, as `int(card)` does.

An error travels up through outer calls and turns, perhaps across threads and inside other
exceptions. All of those began before it was raised. So a secret that an error quoted is looked
for in the errors of whatever began earlier, and of nothing that begins later.
"""

from __future__ import annotations

import json
import re
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import islice, takewhile
from typing import Any

from .._encoding.argument_converters import argument_converter_for
from .._encoding.converters import (
    DESCRIPTION,
    NON_TEXT_SCALARS,
    OBJECT,
    VALUE,
    defining_class,
    raw_getattr,
)
from .._encoding.encoder import Encoder
from .._encoding.redaction import REDACTED, RedactedKeys
from .._encoding.text import parse_json_text
from .._encoding.walk import Encoded
from .._frameworks import ClassSet
from .._guard import import_before_fork, reraise_if_from_host
from .lines import next_number

_MAX_REMEMBERED = 1_000
_ROOM_FOR_A_SECRET = 100_000
_VISITS_AT_START = 100
_VISITS_ON_FAILURE = 20_000
#: A shorter text could stand in an error by chance.
_MIN_LENGTH = 6
#: An error may quote only the start of a long secret, so each piece of it is looked for.
_PIECE_LENGTH = 32
_MAX_LENGTH = 4_096
_SECRET_HOLDERS = ClassSet("pydantic._SecretBase", "pydantic.SecretStr", "pydantic.SecretBytes")

#: Secrets that errors have quoted, each with a number from the sequence that ids are made of.
_quoted: deque[tuple[int, set[str]]] = deque(maxlen=_MAX_REMEMBERED)


import_before_fork("highbar._encoding.quotations")


class WithheldValues:
    """The arguments of a call in which something is redacted, and those that are omitted.

    They are searched a little at once, since the tool may take a secret out of them, and in depth
    only if the call fails.
    """

    def __init__(self, encoder: Encoder, args: object, omitted: list[object]) -> None:
        self._keys = encoder.redacted
        self._args = args if self._keys.keys else None
        self._omitted = omitted
        self._found_at_start = self._find(_VISITS_AT_START)

    def texts(self) -> set[str]:
        return self._found_at_start | self._find(_VISITS_ON_FAILURE)

    def _find(self, max_visits: int) -> set[str]:
        redacted = _find_secrets(self._args, self._keys, False, max_visits)
        return redacted | _find_secrets(self._omitted, self._keys, True, max_visits)


class Secrets:
    """What the error of one call or turn must not quote.

    Args:
        number: The turn's sequence number, or the call's if it has no turn.
        own: What is withheld of the call's own arguments, or of the turn's context.
    """

    def __init__(self, number: int, own: Sequence[WithheldValues] = ()) -> None:
        self._number = number
        self._own = own

    def encode(self, encoder: Encoder, value: object, pointer: str, max_bytes: int) -> Encoded:
        since = takewhile(lambda entry: entry[0] > self._number, reversed(_quoted.copy()))
        of_others = {secret for _, secrets in since for secret in secrets}
        of_its_own = {secret for values in self._own for secret in values.texts()}
        if of_others or of_its_own:
            # It is cut only afterwards, since a cut could leave the first part of a secret.
            text = encoder.encode(value, pointer, max_bytes + _ROOM_FOR_A_SECRET).text
            own_pieces = _pieces_that_may_be_in(text, of_its_own)
            pieces = own_pieces | _pieces_that_may_be_in(text, of_others)
            plain = json.loads(text)
            scrubbed = _without_quotations(plain, pieces) if pieces else plain
            if scrubbed != plain:
                if own_pieces:
                    _quoted.append((next_number(), own_pieces))
                return Encoded(encoder.encode(scrubbed, pointer, max_bytes).text, (pointer,))
        return encoder.encode(value, pointer, max_bytes)


def _find_secrets(
    value: object, keys: RedactedKeys, is_withheld: bool, max_visits: int
) -> set[str]:
    """Return the texts under redacted keys in an argument, or with `is_withheld` all of them.

    None of the argument's code is run.
    """
    secrets = set()
    remaining = [(value, is_withheld)]
    for part, is_secret in islice(remaining, max_visits):  # it grows: the shallow ones come first
        if is_secret and type(part) is bytes:
            part = part[:_MAX_LENGTH].decode(errors="replace")
        if is_secret and type(part) is str and len(part) >= _MIN_LENGTH:
            secrets.add(part[:_MAX_LENGTH])
        if len(remaining) >= max_visits:
            continue
        try:
            # No one long list may use up the visits.
            for key, item in islice(_parts_of(part), max_visits // 10):
                if type(item) not in NON_TEXT_SCALARS:
                    remaining.append((item, is_secret or (type(key) is str and key in keys)))
        except Exception as error:  # what cannot be read is not recorded either
            reraise_if_from_host(error)
    return secrets


def _parts_of(value: Any) -> Iterable[tuple[object, object]]:
    """Return what a value holds, each with its key if it has one."""
    cls = type(value)
    if cls is str:
        return [(None, parse_json_text(value))]
    kind, read = argument_converter_for(cls)
    if kind is OBJECT:
        return read(value).items()  # type: ignore[no-any-return]
    if cls in _SECRET_HOLDERS or defining_class(cls, "model_dump"):
        return [(None, raw_getattr(value, "__dict__"))]
    if kind is DESCRIPTION:
        return ()
    if kind is VALUE:
        return [(None, read(value))]
    return enumerate(read(value))


def _pieces_that_may_be_in(json_text: str, secrets: Iterable[str]) -> set[str]:
    """Rule most pieces out quickly: no way of escaping a text changes its letters and digits."""
    found = set()
    for secret in secrets:
        starts = {*range(0, len(secret) - _PIECE_LENGTH, _PIECE_LENGTH // 2), -_PIECE_LENGTH}
        for piece in {secret[start:][:_PIECE_LENGTH] for start in starts}:
            if all(word in json_text for word in re.findall(r"[A-Za-z0-9]+", piece)):
                found.add(piece)
    return found


def _without_quotations(value: Any, secrets: Iterable[str]) -> Any:
    """Return plain data with each quotation of a secret replaced. It is equal if there is none."""
    try:
        # Slow to import, and seldom needed.
        from .._encoding.quotations import QuotationFinder, replace_spans
    except ImportError:  # as when a deploy has replaced the files: withhold it all
        return REDACTED

    finder = QuotationFinder(secrets)

    def scrub(part: Any) -> Any:
        if isinstance(part, dict):
            return {scrub(key): scrub(item) for key, item in part.items()}
        if isinstance(part, list):
            return [scrub(item) for item in part]
        text = str(part)
        scrubbed = replace_spans(text, finder.spans(text), REDACTED)
        return part if scrubbed == text else scrubbed

    return scrub(value)
